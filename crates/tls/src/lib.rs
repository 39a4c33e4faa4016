//! TLS for one port, from files that may be replaced while it is in use.
//!
//! A new certificate serves the connections made from then on. Those that are open stay.

mod crypto;
mod files;
mod text;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};
use tracing::{debug, info, warn};

pub use self::crypto::{client_builder, fill_randomly, server_builder};
use self::files::Loaded;
pub use self::files::{Error, Files};
pub use self::text::{BYTE_ORDER_MARK, read_pem, read_text};

/// The contents are compared, since neither a time stamp nor a watch on the file would show that a
/// link on the way to it was swapped, which is how Kubernetes updates a secret.
const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
/// Anyone can fail a handshake, so that must not fill the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

pub type Accepted = server::TlsStream<TcpStream>;
pub type Dialled = client::TlsStream<TcpStream>;

/// Clones share the certificate.
#[derive(Clone)]
pub struct Tls(Arc<State>);

struct State {
    files: Files,
    loaded: Mutex<Arc<Loaded>>,
    warned_at: Mutex<Option<Instant>>,
}

impl Tls {
    pub fn load(files: Files) -> Result<Self, Error> {
        let loaded = Mutex::new(Arc::new(files.load(files.read()?)?));
        Ok(Self(Arc::new(State { files, loaded, warned_at: Mutex::default() })))
    }

    /// Takes up the files whenever they change, unless they are unusable. It never returns.
    pub async fn keep_fresh(self) {
        let (certificate, mut complaint) = (&self.0.files.certificate, None);
        loop {
            sleep(RELOAD_INTERVAL).await;
            let tls = self.clone();
            let Ok(reloaded) = spawn_blocking(move || tls.reload()).await else { continue };
            match &reloaded {
                Ok(true) => info!(?certificate, "reloaded a TLS certificate"),
                Err(error) if complaint.as_ref() != Some(error) => {
                    warn!("keeping the old TLS certificate: {error}");
                }
                _ => {}
            }
            complaint = reloaded.err();
        }
    }

    /// Shakes hands with a caller. A failure is logged here.
    pub async fn accept(&self, stream: TcpStream, limit: Duration) -> Option<Accepted> {
        let (peer, port) = (stream.peer_addr().ok()?, stream.local_addr().ok()?.port());
        let handshake = TlsAcceptor::from(self.loaded().server.clone()).accept(stream);
        let error = match timeout(limit, handshake).await {
            Ok(Ok(stream)) => return Some(stream),
            Ok(Err(error)) => error,
            Err(elapsed) => elapsed.into(),
        };
        // A health check that connects and hangs up is no news.
        if error.kind() == io::ErrorKind::InvalidData && self.may_warn() {
            warn!(%peer, port, "a TLS handshake failed: {error}");
        } else {
            debug!(%peer, port, "a TLS handshake failed: {error}");
        }
        None
    }

    /// Shakes hands with a node, whose certificate must name `host`.
    pub async fn connect(&self, host: &str, stream: TcpStream) -> io::Result<Dialled> {
        let config = self.loaded().client.clone().ok_or(io::ErrorKind::Unsupported)?;
        let name = files::server_name(host).map_err(io::Error::other)?;
        TlsConnector::from(config).connect(name, stream).await
    }

    /// Returns whether anything has changed.
    fn reload(&self) -> Result<bool, Error> {
        let contents = self.0.files.read()?;
        if contents == self.loaded().contents {
            return Ok(false);
        }
        let loaded = self.0.files.load(contents)?;
        *self.0.loaded.lock() = Arc::new(loaded);
        Ok(true)
    }

    fn loaded(&self) -> Arc<Loaded> {
        self.0.loaded.lock().clone()
    }

    fn may_warn(&self) -> bool {
        let mut warned_at = self.0.warned_at.lock();
        warned_at.take_if(|at| at.elapsed() >= WARNING_INTERVAL);
        let is_due = warned_at.is_none();
        warned_at.get_or_insert_with(Instant::now);
        is_due
    }
}
