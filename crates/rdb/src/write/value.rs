//! Turns parts into a value.

use std::io::{Seek, Write};

use super::output::{Count, Output};
use super::stream::Stream;
use crate::codes;
use crate::error::{Error, Result};
use crate::value::{Kind, Part};
use crate::version::Version;

/// A value that is being written.
pub struct Value {
    version: Version,
    body: Body,
}

enum Body {
    /// A count, of bytes or of elements, and then those.
    Counted {
        code: u8,
        count: Count,
    },
    Stream(Box<Stream>),
}

impl Value {
    /// Writes the type, the name if there is one, and the start of the value.
    pub fn begin<W>(
        output: &mut Output<W>,
        name: Option<&[u8]>,
        kind: &Kind,
        version: Version,
    ) -> Result<Self> {
        let code = code(kind, version)?;
        output.bytes(&[code]);
        if let Some(name) = name {
            output.string(name);
        }
        if code == codes::HASH_WITH_DEADLINES {
            // Deadlines are counted from this time, and are stored one too high.
            output.time(Some(1));
        }
        let count = output.begin_count();
        let body = match kind {
            Kind::Stream => Body::Stream(Box::new(Stream::new(code, count))),
            _ => Body::Counted { code, count },
        };
        Ok(Self { version, body })
    }

    pub fn part(&mut self, output: &mut Output<impl Write + Seek>, part: &Part) -> Result<()> {
        if !self.version.holds(part) {
            return Err(Error::Unwritable("it needs a newer version of the format"));
        }
        let (code, count) = match &mut self.body {
            Body::Stream(stream) => return stream.part(output, part),
            Body::Counted { code, count } => (*code, count),
        };
        match (code, part) {
            (codes::STRING, Part::Bytes(bytes)) => {
                output.bytes(bytes);
                count.value += bytes.len() as u64;
                return Ok(());
            }
            (codes::LIST | codes::SET, Part::Element(element)) => output.string(element),
            (codes::SORTED_SET, Part::Scored { member, score }) if !score.is_nan() => {
                output.string(member);
                output.bytes(&score.to_le_bytes());
            }
            (
                codes::HASH | codes::HASH_WITH_DEADLINES | codes::VALKEY_HASH_WITH_DEADLINES,
                Part::Field(field),
            ) => {
                if code == codes::HASH_WITH_DEADLINES {
                    output.number(field.expires_at.map_or(0, |deadline| deadline.max(1)));
                }
                output.string(&field.name);
                output.string(&field.value);
                if code == codes::VALKEY_HASH_WITH_DEADLINES {
                    output.time(field.expires_at);
                }
            }
            _ => return Err(Error::Unwritable("a part does not belong to its type")),
        }
        count.value += 1;
        Ok(())
    }

    /// Returns the oldest version that loads the value, or `None` for an empty collection, which no
    /// server loads.
    pub fn end(self, output: &mut Output<impl Write + Seek>) -> Result<Option<Version>> {
        match self.body {
            Body::Counted { code, count } if count.value == 0 && code != codes::STRING => Ok(None),
            Body::Counted { code, count } => {
                output.end_count(&count).map(|()| Some(version_of(code)))
            }
            Body::Stream(mut stream) => {
                stream.end(output)?;
                Ok(Some(match self.version {
                    _ if !stream.has_disputed_size => version_of(stream.code),
                    version => version.max(Version::Redis8_8),
                }))
            }
        }
    }
}

fn code(kind: &Kind, version: Version) -> Result<u8> {
    Ok(match (kind, version) {
        (Kind::String, _) => codes::STRING,
        (Kind::List, _) => codes::LIST,
        (Kind::Set, _) => codes::SET,
        (Kind::SortedSet, _) => codes::SORTED_SET,
        (Kind::Hash, Version::Valkey9) => codes::VALKEY_HASH_WITH_DEADLINES,
        (Kind::Hash, _) if version >= Version::Redis7_4 => codes::HASH_WITH_DEADLINES,
        (Kind::Hash, _) => codes::HASH,
        (Kind::Stream, Version::Redis6_2) => codes::STREAM,
        (Kind::Stream, Version::Redis7_0) => codes::STREAM_WITH_COUNTERS,
        (Kind::Stream, Version::Redis8_6) => codes::STREAM_WITH_IDEMPOTENCE,
        (Kind::Stream, Version::Redis8_8) => codes::STREAM_WITH_RELEASES,
        (Kind::Stream, _) => codes::STREAM_WITH_ACTIVE_TIMES,
        (Kind::Array | Kind::Module(_), _) => {
            return Err(Error::Unwritable("its type is only ever skipped"));
        }
    })
}

fn version_of(code: u8) -> Version {
    match code {
        codes::STREAM_WITH_COUNTERS => Version::Redis7_0,
        codes::STREAM_WITH_ACTIVE_TIMES => Version::Redis7_2,
        codes::HASH_WITH_DEADLINES => Version::Redis7_4,
        codes::STREAM_WITH_IDEMPOTENCE => Version::Redis8_6,
        codes::STREAM_WITH_RELEASES => Version::Redis8_8,
        codes::VALKEY_HASH_WITH_DEADLINES => Version::Valkey9,
        _ => Version::OLDEST,
    }
}
