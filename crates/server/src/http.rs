//! The HTTP port, for probes and monitoring. It changes nothing, and asks for no password.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::in_process::Running;
use crate::shared::Shared;

/// Further callers wait, so that they cannot use up the files that the node needs.
const MAX_CONNECTIONS: usize = 256;
/// A connection carries one request, and is closed after this long in any case.
const CONNECTION_LIFE: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: usize = 16 << 10;

/// It answers before the node has started, which can take long: a node that is replaying its log,
/// or waiting for a majority to copy from, must not be taken for dead.
#[derive(Clone, Default)]
pub struct Http {
    shared: Arc<OnceLock<Arc<Shared>>>,
}

impl Http {
    /// Answers on `address` until the process ends.
    pub async fn listen(&self, address: SocketAddr) -> io::Result<()> {
        let routes = Router::new()
            .route("/livez", get(livez))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics))
            .with_state(self.clone());
        tokio::spawn(serve(TcpListener::bind(address).await?, routes));
        Ok(())
    }

    pub fn attach(&self, Running(shared): &Running) {
        self.shared.get_or_init(|| Arc::clone(shared));
    }

    /// The node, or what to answer while there is none.
    fn started(&self) -> Result<&Arc<Shared>, (StatusCode, String)> {
        self.shared.get().ok_or_else(|| unavailable("this node is starting"))
    }
}

async fn livez(State(http): State<Http>) -> Result<&'static str, (StatusCode, String)> {
    http.shared
        .get()
        .map_or(Ok(()), |shared| shared.node.admin().liveness())
        .map_err(unavailable)?;
    Ok("ok\n")
}

async fn readyz(State(http): State<Http>) -> Result<&'static str, (StatusCode, String)> {
    http.started()?.node.admin().readiness().await.map_err(unavailable)?;
    Ok("ok\n")
}

async fn metrics(State(http): State<Http>) -> Result<impl IntoResponse, (StatusCode, String)> {
    crate::metrics::scrape(http.started()?).await.map_err(unavailable)
}

fn unavailable(reason: impl std::fmt::Display) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n"))
}

/// `axum::serve` would keep any number of silent connections for ever.
async fn serve(mut listener: TcpListener, routes: Router) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let (stream, _) = Listener::accept(&mut listener).await;
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(MAX_REQUEST_BYTES)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        tokio::spawn(async move {
            let _place = place;
            timeout(CONNECTION_LIFE, connection).await.ok();
        });
    }
}
