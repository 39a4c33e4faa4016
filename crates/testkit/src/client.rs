use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use resp::{Protocol, Request, Value};

use crate::{PATIENCE, ValueExt};

const READ_BYTES: usize = 256 << 10;

/// A blocking connection that never retries or reconnects. An error reply is a [`Value`].
#[derive(Debug)]
pub struct Client {
    stream: TcpStream,
    input: BytesMut,
    chunk: Box<[u8]>,
}

impl Client {
    #[track_caller]
    pub fn connect(address: SocketAddr) -> Self {
        Self::try_connect(address).expect("cannot connect")
    }

    pub fn try_connect(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect_timeout(&address, PATIENCE)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { stream, input: BytesMut::new(), chunk: vec![0; READ_BYTES].into() })
    }

    /// Switches a new connection to `protocol`.
    #[track_caller]
    pub fn speaking(mut self, protocol: Protocol) -> Self {
        if protocol == Protocol::Resp3 {
            assert_eq!(self.run("HELLO 3").field("proto").integer(), 3);
        }
        self
    }

    /// How long one read or write may take, instead of [`PATIENCE`].
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.stream.set_read_timeout(Some(timeout)).expect("the timeout is zero");
        self.stream.set_write_timeout(Some(timeout)).expect("the timeout is zero");
    }

    pub fn stream(&self) -> &TcpStream {
        &self.stream
    }

    /// Calls the command whose words are separated by spaces in `line`.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> Value {
        self.call(&words(line))
    }

    /// Runs commands that end with a line or a semicolon. None may fail.
    pub fn run_all(&mut self, script: &str) -> Vec<Value> {
        let run = |line| match self.run(line) {
            error @ Value::Error(_) => panic!("{line}: {error}"),
            reply => reply,
        };
        script.split(['\n', ';']).filter(|line| !line.trim().is_empty()).map(run).collect()
    }

    pub fn try_run(&mut self, line: &str) -> io::Result<Value> {
        self.try_call(&words(line))
    }

    /// Sends what [`run`](Self::run) would, and leaves the reply to [`receive`](Self::receive).
    #[track_caller]
    pub fn begin(&mut self, line: &str) {
        self.send(&words(line));
    }

    #[track_caller]
    pub fn call<T: AsRef<[u8]>>(&mut self, command: &[T]) -> Value {
        self.send(command);
        self.receive()
    }

    pub fn try_call<T: AsRef<[u8]>>(&mut self, command: &[T]) -> io::Result<Value> {
        self.try_send_raw(Request::new(command).frame())?;
        self.try_receive()
    }

    /// Writes all the commands before it reads any reply.
    #[track_caller]
    pub fn pipeline<C: AsRef<[T]>, T: AsRef<[u8]>>(&mut self, commands: &[C]) -> Vec<Value> {
        let mut frames = Vec::new();
        for command in commands {
            frames.extend_from_slice(Request::new(command.as_ref()).frame());
        }
        self.send_raw(&frames);
        commands.iter().map(|_| self.receive()).collect()
    }

    #[track_caller]
    pub fn send<T: AsRef<[u8]>>(&mut self, command: &[T]) {
        self.send_raw(Request::new(command).frame());
    }

    #[track_caller]
    pub fn send_raw(&mut self, bytes: &[u8]) {
        self.try_send_raw(bytes).expect("cannot send");
    }

    pub fn try_send_raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes)
    }

    #[track_caller]
    pub fn receive(&mut self) -> Value {
        self.try_receive().expect("no reply")
    }

    pub fn try_receive(&mut self) -> io::Result<Value> {
        loop {
            if let Some((value, length)) = Value::decode(&self.input).map_err(io::Error::other)? {
                self.input.advance(length);
                return Ok(value);
            }
            match self.stream.read(&mut self.chunk) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(length) => self.input.extend_from_slice(&self.chunk[..length]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// The replies that come before the server closes the connection.
    #[track_caller]
    pub fn receive_until_closed(&mut self) -> Vec<Value> {
        let mut replies = Vec::new();
        loop {
            match self.try_receive().map_err(|error| error.kind()) {
                Ok(reply) => replies.push(reply),
                Err(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => return replies,
                Err(kind) => panic!("the connection stayed open ({kind}) after {replies:?}"),
            }
        }
    }

    /// The fields of a section of `INFO`.
    #[track_caller]
    pub fn info(&mut self, section: &str) -> BTreeMap<String, String> {
        self.try_info(section).expect("no reply to INFO")
    }

    pub fn try_info(&mut self, section: &str) -> io::Result<BTreeMap<String, String>> {
        let reply = self.try_call(&["INFO", section])?;
        let fields = reply.text().lines().filter_map(|line| line.split_once(':'));
        Ok(fields.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}
