//! The socket to one server, with TLS if its URL asks for that.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Result, anyhow};
use resp::Protocol;
use rustls::{ClientConnection, StreamOwned};

use super::endpoint::Endpoint;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
const BUFFER_BYTES: usize = 64 << 10;

pub(crate) trait Duplex: Read + Write + Send {}
impl<T: Read + Write + Send> Duplex for T {}

pub(super) struct Link {
    pub stream: BufReader<Box<dyn Duplex>>,
    pub socket: TcpStream,
    unsent: resp::Reply,
}

impl Link {
    pub fn open(endpoint: &Endpoint) -> Result<Self> {
        let (socket, stream) = connect(endpoint)?;
        let stream = BufReader::with_capacity(BUFFER_BYTES, stream);
        Ok(Self { stream, socket, unsent: resp::Reply::new(Protocol::Resp2) })
    }

    pub fn buffer(&mut self, command: &[Vec<u8>]) {
        self.unsent.array(command.len());
        command.iter().for_each(|word| self.unsent.bulk(word));
    }

    pub fn write(&mut self) -> io::Result<()> {
        if self.unsent.is_empty() {
            return Ok(());
        }
        let unsent = std::mem::replace(&mut self.unsent, resp::Reply::new(Protocol::Resp2));
        self.stream.get_mut().write_all(unsent.as_bytes())?;
        self.stream.get_mut().flush()
    }
}

fn connect(endpoint: &Endpoint) -> Result<(TcpStream, Box<dyn Duplex>)> {
    let mut connected = Err(ErrorKind::AddrNotAvailable.into());
    for address in endpoint.address.as_str().to_socket_addrs()? {
        connected = connected.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    let mut socket: TcpStream = connected?;
    socket.set_nodelay(true)?;
    socket.set_write_timeout(Some(REPLY_TIMEOUT))?;
    let Some(config) = endpoint.tls.clone() else {
        socket.set_read_timeout(Some(REPLY_TIMEOUT))?;
        return Ok((socket.try_clone()?, Box::new(socket)));
    };
    let mut tls = ClientConnection::new(config, endpoint.address.host().to_owned().try_into()?)?;
    // A server without TLS may read the handshake as the start of a command, and wait for the rest.
    socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
    while tls.is_handshaking() {
        tls.complete_io(&mut socket).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => anyhow!("it does not answer in TLS"),
            _ => anyhow!("TLS failed: {error}"),
        })?;
    }
    socket.set_read_timeout(Some(REPLY_TIMEOUT))?;
    Ok((socket.try_clone()?, Box::new(StreamOwned::new(tls, socket))))
}
