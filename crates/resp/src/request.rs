//! Commands in their canonical form: a RESP array of bulk strings.

use bytes::Bytes;
use smallvec::SmallVec;

use crate::{Protocol, Reply, guarded};

/// A command's name and arguments.
pub type Arguments<'a> = SmallVec<[&'a [u8]; 8]>;

/// One whole command with at least a name, however the client spelled it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub(crate) frame: Bytes,
}

impl Request {
    pub fn new<T: AsRef<[u8]>>(arguments: &[T]) -> Self {
        let mut frame = Reply::new(Protocol::Resp2);
        frame.array(arguments.len());
        for argument in arguments {
            frame.bulk(argument);
        }
        Self { frame: frame.into_bytes() }
    }

    /// The encoded command. Frames laid end to end can be read with [`Requests`].
    pub fn frame(&self) -> &Bytes {
        &self.frame
    }

    /// Keeps `guard` for as long as any part of the frame is in use.
    pub fn guarded_by(self, guard: impl Send + 'static) -> Self {
        Self { frame: guarded(self.frame, guard) }
    }

    pub fn arguments(&self) -> Arguments<'_> {
        Requests::new(&self.frame).next().unwrap_or_default()
    }
}

/// Iterates over frames laid end to end, and stops at anything else.
#[derive(Clone, Debug)]
pub struct Requests<'a> {
    rest: &'a [u8],
}

impl<'a> Requests<'a> {
    pub fn new(frames: &'a [u8]) -> Self {
        Self { rest: frames }
    }

    /// The frames not yet read.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Frames are canonical, so this needs none of [`crate::parse_integer`]'s checks.
    fn length(&mut self) -> Option<usize> {
        let (mut length, mut rest) = (0_usize, self.rest.get(1..)?);
        while let [digit @ b'0'..=b'9', after @ ..] = rest {
            (length, rest) =
                (length.checked_mul(10)?.checked_add(usize::from(digit - b'0'))?, after);
        }
        self.rest = rest.strip_prefix(b"\r")?.get(1..)?;
        Some(length)
    }
}

impl<'a> Iterator for Requests<'a> {
    type Item = Arguments<'a>;

    fn next(&mut self) -> Option<Arguments<'a>> {
        let count = self.length()?;
        let mut arguments = Arguments::with_capacity(count.min(self.rest.len()));
        for _ in 0..count {
            let length = self.length()?;
            let (argument, rest) = self.rest.split_at_checked(length)?;
            arguments.push(argument);
            self.rest = rest.get(2..)?;
        }
        Some(arguments)
    }
}
