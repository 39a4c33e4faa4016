//! What a client has said about itself, and the commands that show or change it.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::time::Instant;

use bytes::BytesMut;
use commands::connection::ConnectionCommand;
use commands::{Args, DATABASES, Error, Result};
use resp::{Protocol, Reply};
use subtle::ConstantTimeEq;
use tokio::net::TcpStream;

use crate::shared::Shared;
use crate::{REDIS_VERSION, info};

const ONLY_USER: &[u8] = b"default";

pub(crate) struct Session {
    pub peer: SocketAddr,
    pub db: u8,
    pub authenticated: bool,
    pub quit: bool,
    id: u64,
    local_address: SocketAddr,
    descriptor: RawFd,
    connected_at: Instant,
    name: String,
    library_name: String,
    library_version: String,
    shared: Arc<Shared>,
}

impl Session {
    pub fn new(shared: Arc<Shared>, peer: SocketAddr, stream: &TcpStream) -> io::Result<Self> {
        Ok(Self {
            peer,
            db: 0,
            authenticated: shared.config.password.is_none(),
            quit: false,
            id: shared.new_client_id(),
            local_address: stream.local_addr()?,
            descriptor: stream.as_raw_fd(),
            connected_at: Instant::now(),
            name: String::new(),
            library_name: String::new(),
            library_version: String::new(),
            shared,
        })
    }

    /// `input` is what the connection has read beyond this command.
    pub async fn answer(
        &mut self,
        command: ConnectionCommand,
        mut args: Args<'_>,
        input: &BytesMut,
        reply: &mut Reply,
    ) -> Result<()> {
        match command {
            ConnectionCommand::Auth => self.auth(args, reply)?,
            ConnectionCommand::ClientGetName if self.name.is_empty() => reply.null(),
            ConnectionCommand::ClientGetName => reply.bulk(&self.name),
            ConnectionCommand::ClientId => reply.integer(self.id),
            ConnectionCommand::ClientInfo => self.describe(args, input, reply),
            ConnectionCommand::ClientSetInfo => self.set_library(args, reply)?,
            ConnectionCommand::ClientSetName => {
                self.name = label(args.take()?, b"Client names")?;
                reply.ok();
            }
            ConnectionCommand::Hello => self.hello(args, reply)?,
            ConnectionCommand::Info => {
                reply.verbatim(info::report(&self.shared, args.rest()).await)
            }
            ConnectionCommand::Ping => match args.rest() {
                [] => reply.simple("PONG"),
                [message] => reply.bulk(message),
                _ => return Err(Error::arity("ping")),
            },
            ConnectionCommand::Quit => {
                self.quit = true;
                reply.ok();
            }
            ConnectionCommand::Reset => self.reset(reply),
            ConnectionCommand::Select => self.select(args, reply)?,
            ConnectionCommand::Time => {
                let now = info::unix_time();
                reply.array(2);
                reply.bulk(now.as_secs().to_string());
                reply.bulk(now.subsec_micros().to_string());
            }
        }
        Ok(())
    }

    fn auth(&mut self, args: Args, reply: &mut Reply) -> Result<()> {
        match args.rest() {
            [_] if self.shared.config.password.is_none() => Err(Error::new(
                "ERR AUTH <password> called without any password configured for the default \
                 user. Are you sure your configuration is correct?",
            )),
            [password] => self.authenticate(ONLY_USER, password),
            [user, password] => self.authenticate(user, password),
            _ => Err(Error::syntax()),
        }?;
        reply.ok();
        Ok(())
    }

    /// A failed attempt leaves the client as it was.
    fn authenticate(&mut self, user: &[u8], attempt: &[u8]) -> Result<()> {
        let password = self.shared.config.password.as_ref();
        if user != ONLY_USER || password.is_some_and(|it| !is_password(attempt, it.as_bytes())) {
            return Err(Error::new(
                "WRONGPASS invalid username-password pair or user is disabled.",
            ));
        }
        self.authenticated = true;
        Ok(())
    }

    fn hello(&mut self, mut args: Args, reply: &mut Reply) -> Result<()> {
        let protocol = match args.take_optional().map(resp::parse_integer) {
            None => reply.protocol(),
            Some(Some(2)) => Protocol::Resp2,
            Some(Some(3)) => Protocol::Resp3,
            Some(Some(_)) => return Err(Error::new("NOPROTO unsupported protocol version")),
            Some(None) => {
                return Err(Error::new("ERR Protocol version is not an integer or out of range"));
            }
        };
        let (mut credentials, mut name) = (None, None);
        while let [option, rest @ ..] = args.rest() {
            if rest.len() >= 2 && args.flag("AUTH") {
                credentials = Some((args.take()?, args.take()?));
            } else if let Some(text) = args.option("SETNAME") {
                name = Some(label(text, b"Client names")?);
            } else {
                return Err(Error::quoting("ERR Syntax error in HELLO option '{}'", &[option]));
            }
        }

        if let Some((user, password)) = credentials {
            self.authenticate(user, password)?;
        }
        if !self.authenticated {
            return Err(Error::new(
                "NOAUTH HELLO must be called with the client already authenticated, otherwise \
                 the HELLO <proto> AUTH <user> <pass> option can be used to authenticate the \
                 client and select the RESP protocol version at the same time",
            ));
        }
        if let Some(name) = name {
            self.name = name;
        }
        reply.set_protocol(protocol);
        self.greet(reply);
        Ok(())
    }

    fn greet(&self, reply: &mut Reply) {
        reply.map(7);
        // Clients check for this name. `INFO server` says what is really here.
        for word in ["server", "redis", "version", REDIS_VERSION] {
            reply.bulk(word);
        }
        reply.bulk("proto");
        reply.integer(version(reply.protocol()));
        reply.bulk("id");
        reply.integer(self.id);
        for word in ["mode", "standalone", "role", "master"] {
            reply.bulk(word);
        }
        reply.bulk("modules");
        reply.array(0);
    }

    /// As in Redis, the library's name and version stay.
    fn reset(&mut self, reply: &mut Reply) {
        self.db = 0;
        self.name = String::new();
        self.authenticated = self.shared.config.password.is_none();
        reply.set_protocol(Protocol::Resp2);
        reply.simple("RESET");
    }

    fn select(&mut self, mut args: Args, reply: &mut Reply) -> Result<()> {
        let Ok(index) = i32::try_from(args.take_integer()?) else {
            return Err(Error::new(
                "ERR value is out of range, value must between -2147483648 and 2147483647",
            ));
        };
        let db = u8::try_from(index).ok().filter(|&db| db < DATABASES);
        self.db = db.ok_or_else(|| Error::new("ERR DB index is out of range"))?;
        reply.ok();
        Ok(())
    }

    fn set_library(&mut self, mut args: Args, reply: &mut Reply) -> Result<()> {
        let attribute = args.take()?;
        let field = if attribute.eq_ignore_ascii_case(b"LIB-NAME") {
            &mut self.library_name
        } else if attribute.eq_ignore_ascii_case(b"LIB-VER") {
            &mut self.library_version
        } else {
            return Err(Error::quoting("ERR Unrecognized option '{}'", &[attribute]));
        };
        *field = label(args.take()?, attribute)?;
        reply.ok();
        Ok(())
    }

    fn describe(&self, args: Args, input: &BytesMut, reply: &mut Reply) {
        let Self { id, peer, local_address, descriptor, name, db, .. } = self;
        let Self { library_name, library_version, .. } = self;
        let age = self.connected_at.elapsed().as_secs();
        let (unread, free) = (input.len(), input.capacity() - input.len());
        let arguments: usize = args.whole().iter().map(|word| word.len()).sum();
        let (unwritten, protocol) = (reply.len(), version(reply.protocol()));
        let total = unread + free + arguments + unwritten;
        reply.verbatim(format!(
            "id={id} addr={peer} laddr={local_address} fd={descriptor} name={name} age={age} \
             idle=0 flags=N db={db} sub=0 psub=0 ssub=0 multi=-1 watch=0 qbuf={unread} \
             qbuf-free={free} argv-mem={arguments} obl={unwritten} oll=0 omem=0 tot-mem={total} \
             cmd=client|info user=default redir=-1 resp={protocol} lib-name={library_name} \
             lib-ver={library_version}\n"
        ));
    }
}

fn version(protocol: Protocol) -> u8 {
    match protocol {
        Protocol::Resp2 => 2,
        Protocol::Resp3 => 3,
    }
}

/// Text that is safe to show in a line of `name=value` pairs. `what` names it in the error.
fn label(text: &[u8], what: &[u8]) -> Result<String> {
    if !text.iter().all(u8::is_ascii_graphic) {
        let template = "ERR {} cannot contain spaces, newlines or special characters.";
        return Err(Error::quoting(template, &[what]));
    }
    Ok(String::from_utf8_lossy(text).into_owned())
}

/// Takes a time that depends on the attempt's length alone, not even on the password's.
fn is_password(attempt: &[u8], password: &[u8]) -> bool {
    let pairs = attempt.iter().zip(password.iter().cycle());
    let same_length = attempt.len().ct_eq(&password.len());
    pairs.fold(same_length, |same, (tried, expected)| same & tried.ct_eq(expected)).into()
}

#[cfg(test)]
mod tests {
    use super::is_password;

    #[test]
    fn only_the_whole_password_is_the_password() {
        assert!(is_password(b"open", b"open"));
        for attempt in ["", "ope", "opeN", "openo", "openopen"] {
            assert!(!is_password(attempt.as_bytes(), b"open"), "{attempt}");
        }
    }
}
