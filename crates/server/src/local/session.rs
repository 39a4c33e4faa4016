//! What a client has said about itself, and the commands that show or change it.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use commands::acl::{Caller, DEFAULT_USER};
use commands::{Args, Error, Result};
use resp::{Protocol, Reply};
use tokio::net::TcpStream;

use crate::REDIS_VERSION;
use crate::clients::Card;
use crate::login::LoginError;
use crate::shared::Shared;

/// The client is listed for as long as this lives.
pub(crate) struct Session {
    pub card: Arc<Card>,
    pub db: u8,
    /// When it must have authenticated by, until it has.
    pub login_deadline: Option<Instant>,
    shared: Arc<Shared>,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.shared.clients.remove(&self.card);
        self.card.ended.cancel();
    }
}

impl Session {
    pub fn new(shared: Arc<Shared>, peer: SocketAddr, stream: &TcpStream) -> io::Result<Self> {
        let card = Arc::new(Card {
            id: shared.new_client_id(),
            peer,
            local_address: stream.local_addr()?,
            descriptor: stream.as_raw_fd(),
            connected_at: Instant::now(),
            facts: Default::default(),
            killed: Default::default(),
            ended: Default::default(),
            began_to_wait: Default::default(),
            unblocked: Default::default(),
        });
        shared.clients.add(card.clone());
        let mut session = Self { card, db: 0, login_deadline: None, shared };
        session.sign_out();
        Ok(session)
    }

    pub fn get_name(&self, reply: &mut Reply) {
        match self.card.facts.lock().name.as_str() {
            "" => reply.null(),
            name => reply.bulk(name),
        }
    }

    pub fn set_name(&mut self, mut args: Args, reply: &mut Reply) -> Result<()> {
        self.card.facts.lock().name = label(args.take()?, b"Client names")?;
        reply.ok();
        Ok(())
    }

    pub fn is_authenticated(&self) -> bool {
        self.login_deadline.is_none()
    }

    /// Whose rights its runs have.
    pub fn caller(&self) -> Bytes {
        let login = self.card.facts.lock().login.as_ref().map(|login| login.encoded.clone());
        login.unwrap_or_else(|| Caller::nobody().to_bytes())
    }

    pub async fn auth(&mut self, args: Args<'_>, reply: &mut Reply) -> Result<(), LoginError> {
        match args.rest() {
            [_] if !self.shared.default_needs_password() => Err(Error::new(
                "ERR AUTH <password> called without any password configured for the default \
                 user. Are you sure your configuration is correct?",
            )
            .into()),
            [password] => self.authenticate(DEFAULT_USER, password).await,
            [user, password] => self.authenticate(user, password).await,
            _ => Err(Error::syntax().into()),
        }?;
        reply.ok();
        Ok(())
    }

    async fn authenticate(&mut self, user: &[u8], password: &[u8]) -> Result<(), LoginError> {
        self.shared.sign_in(&self.card, user, password).await?;
        self.login_deadline = None;
        Ok(())
    }

    /// Signing out again gives no more time to sign in.
    fn sign_out(&mut self) {
        let deadline =
            self.login_deadline.unwrap_or(Instant::now() + self.shared.config.login_timeout);
        self.login_deadline = (!self.shared.sign_in_by_default(&self.card)).then_some(deadline);
    }

    pub async fn hello(&mut self, mut args: Args<'_>, reply: &mut Reply) -> Result<(), LoginError> {
        let protocol = match args.take_optional().map(resp::parse_integer) {
            None => reply.protocol(),
            Some(Some(2)) => Protocol::Resp2,
            Some(Some(3)) => Protocol::Resp3,
            Some(Some(_)) => return Err(Error::new("NOPROTO unsupported protocol version").into()),
            Some(None) => {
                return Err(
                    Error::new("ERR Protocol version is not an integer or out of range").into()
                );
            }
        };
        let (mut credentials, mut name) = (None, None);
        while let [option, rest @ ..] = args.rest() {
            if rest.len() >= 2 && args.flag("AUTH") {
                credentials = Some((args.take()?, args.take()?));
            } else if let Some(text) = args.option("SETNAME") {
                name = Some(label(text, b"Client names")?);
            } else {
                return Err(
                    Error::quoting("ERR Syntax error in HELLO option '{}'", &[option]).into()
                );
            }
        }

        if let Some((user, password)) = credentials {
            self.authenticate(user, password).await?;
        }
        if !self.is_authenticated() {
            return Err(Error::new(
                "NOAUTH HELLO must be called with the client already authenticated, otherwise \
                 the HELLO <proto> AUTH <user> <pass> option can be used to authenticate the \
                 client and select the RESP protocol version at the same time",
            )
            .into());
        }
        if let Some(name) = name {
            self.card.facts.lock().name = name;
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
        reply.integer(self.card.id);
        for word in ["mode", "standalone", "role", "master"] {
            reply.bulk(word);
        }
        reply.bulk("modules");
        reply.array(0);
    }

    /// As in Redis, the library's name and version stay.
    pub fn reset(&mut self, reply: &mut Reply) {
        self.db = 0;
        self.card.facts.lock().name = String::new();
        self.sign_out();
        reply.set_protocol(Protocol::Resp2);
        reply.simple("RESET");
    }

    pub fn select(&mut self, mut args: Args, reply: &mut Reply) -> Result<()> {
        self.db = commands::parse_database(args.take()?)?;
        reply.ok();
        Ok(())
    }

    pub fn set_library(&mut self, mut args: Args, reply: &mut Reply) -> Result<()> {
        let (attribute, mut facts) = (args.take()?, self.card.facts.lock());
        let field = if attribute.eq_ignore_ascii_case(b"LIB-NAME") {
            &mut facts.library_name
        } else if attribute.eq_ignore_ascii_case(b"LIB-VER") {
            &mut facts.library_version
        } else {
            return Err(Error::quoting("ERR Unrecognized option '{}'", &[attribute]));
        };
        *field = label(args.take()?, attribute)?;
        reply.ok();
        Ok(())
    }
}

pub(crate) fn version(protocol: Protocol) -> u8 {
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
