//! Accepts browsers.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::serve::Listener;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use server::Running;
use tls::Tls;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::either::Either;

use crate::for_shards;
use crate::history::History;
use crate::routes::{self, App, Response};
use crate::sessions::Sessions;
use crate::visit::Problem;

/// Further browsers wait, so that they cannot use up the files and threads that the node needs.
const MAX_CONNECTIONS: usize = 128;
/// For the TLS handshake, the request's head, and its body.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection carries one request. An action that takes longer than this still goes on to its end.
const CONNECTION_LIFE: Duration = Duration::from_secs(600);
const MAX_BODY_BYTES: usize = 4 << 20;

/// It answers before the node has started, to say so.
#[derive(Clone)]
pub struct Console {
    app: Arc<OnceLock<App>>,
    port: u16,
    tls: Option<Tls>,
}

/// Has a server that has started answer its `console`, and the consoles of any other shards.
pub fn attach(console: Option<&Console>, server: &Running) {
    let history = History::default();
    for_shards::serve(server, &history);
    let Some(Console { app, port, tls }) = console else { return };
    history.start(server.node().admin().queues());
    let sessions = Sessions::new(*port, tls.is_some());
    app.get_or_init(|| App {
        server: server.clone(),
        history,
        sessions,
        censuses: Default::default(),
    });
}

impl Console {
    /// Answers on `address` until the process ends.
    pub async fn listen(address: SocketAddr, tls: Option<Tls>) -> io::Result<Self> {
        let console = Self { app: Arc::default(), port: address.port(), tls };
        tokio::spawn(console.clone().accept(TcpListener::bind(address).await?));
        Ok(console)
    }

    async fn accept(self, mut listener: TcpListener) {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(place) = places.clone().acquire_owned().await {
            let (stream, peer) = Listener::accept(&mut listener).await;
            tokio::spawn(timeout(CONNECTION_LIFE, self.clone().serve(stream, peer, place.into())));
        }
    }

    async fn serve(
        self,
        stream: TcpStream,
        peer: SocketAddr,
        place: Arc<OwnedSemaphorePermit>,
    ) -> Option<()> {
        let stream = match &self.tls {
            None => Either::Left(stream),
            Some(tls) => Either::Right(tls.accept(stream, READ_TIMEOUT).await?),
        };
        let service = service_fn(|request| {
            let answer = self.clone().answer(request, peer, place.clone());
            async move { Ok::<_, Infallible>(answer.await.unwrap_or_else(routes::refusal)) }
        });
        let mut options = http1::Builder::new();
        options.keep_alive(false).timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT);
        options.serve_connection(TokioIo::new(stream), service).await.ok()
    }

    async fn answer(
        self,
        request: Request<Incoming>,
        peer: SocketAddr,
        place: Arc<OwnedSemaphorePermit>,
    ) -> Result<Response, Problem> {
        let (head, body) = request.into_parts();
        let body = timeout(READ_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await;
        let body = body.ok().and_then(Result::ok).ok_or_else(|| {
            let advice = format!(
                "A form may hold {} MiB. Send a larger message with a client.",
                MAX_BODY_BYTES >> 20
            );
            Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "The form is too large, or did not arrive",
                advice,
            )
        })?;
        // On a thread of its own, a large page keeps no client waiting, and an action is not cut short if
        // the browser goes.
        let answered = spawn_blocking(move || {
            let _place = place;
            Handle::current().block_on(routes::answer(self.app.get(), &head, body.to_bytes(), peer))
        });
        answered.await.map_err(|_| {
            Problem::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                "The console has failed",
                "The node's log has the cause.",
            )
        })
    }
}
