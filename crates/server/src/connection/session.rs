//! A connection's entry in the registry of clients, its login and its database.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Instant;

use commands::acl::Principal;
use tokio::net::TcpStream;

use crate::clients::Client;
use crate::login::{self, LoginError};
use crate::shared::Shared;

/// The client is listed for as long as this lives.
pub(crate) struct Session {
    pub client: Arc<Client>,
    pub db: u8,
    /// When it must have authenticated by, until it has.
    pub login_deadline: Option<Instant>,
    shared: Arc<Shared>,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.shared.clients.remove(&self.client);
        self.client.ended.cancel();
    }
}

impl Session {
    pub fn new(shared: Arc<Shared>, peer: SocketAddr, stream: &TcpStream) -> io::Result<Self> {
        let client =
            Client::new(shared.new_client_id(), peer, stream.local_addr()?, stream.as_raw_fd());
        shared.clients.add(client.clone());
        let mut session = Self { client, db: 0, login_deadline: None, shared };
        session.sign_out();
        Ok(session)
    }

    pub fn is_authenticated(&self) -> bool {
        self.login_deadline.is_none()
    }

    /// Whose rights its runs have.
    pub fn principal(&self) -> Principal {
        let state = self.client.state.lock();
        state.login.as_ref().map_or(Principal::Nobody, |login| login.principal.clone())
    }

    pub async fn authenticate(&mut self, user: &[u8], password: &[u8]) -> Result<(), LoginError> {
        login::sign_in(&self.shared, &self.client, user, password).await?;
        self.login_deadline = None;
        Ok(())
    }

    /// Signing out again gives no more time to sign in.
    pub fn sign_out(&mut self) {
        let deadline =
            self.login_deadline.unwrap_or(Instant::now() + self.shared.config.login_timeout);
        let is_signed_in = login::sign_in_by_default(&self.shared, &self.client);
        self.login_deadline = (!is_signed_in).then_some(deadline);
    }
}
