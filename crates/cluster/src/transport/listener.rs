//! Accepts calls on the cluster port, and lets through those with the right credentials.

use std::sync::Arc;

use engine::NodeId;
use futures::TryStreamExt;
use futures::future::ready;
use tokio::net::TcpListener;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Status};

use super::credentials::{Credentials, check_addressee};
use super::dialer::Dialer;
use super::keepalive::{KeptAlive, PING_INTERVAL, PING_TIMEOUT};
use super::strangers::{Stranger, Strangers};
use super::{MAX_FRAME_BYTES, MAX_MESSAGE_BYTES, WINDOW_BYTES, secured};
use crate::error::Error;
use crate::proto::admin_server::{Admin, AdminServer};
use crate::proto::peer_server::{Peer, PeerServer};

/// Callers must show the same credentials that `dialer` shows to others.
pub(crate) async fn serve(
    listener: TcpListener,
    dialer: Arc<Dialer>,
    node: NodeId,
    peer: impl Peer,
    admin: impl Admin,
) -> Result<(), Error> {
    let peer = PeerServer::new(peer).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let (credentials, tls) = (Credentials::new(dialer.secret()), dialer.tls.clone());
    let peer = InterceptedService::new(peer, move |request| {
        let request = authenticate(&Credentials::new(dialer.secret()), request);
        let cluster =
            dialer.cluster().ok_or_else(|| Status::unavailable("not in a cluster yet"))?;
        check_addressee(request?, cluster, node)
    });
    let admin = AdminServer::new(admin).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let admin = InterceptedService::new(admin, move |request| authenticate(&credentials, request));

    let router = Server::builder()
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_frame_size(MAX_FRAME_BYTES)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        .add_service(peer)
        .add_service(admin);
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let strangers = Arc::<Strangers>::default();
    let served = async {
        let Some(tls) = tls else {
            let admit =
                |stream| ready(strangers.admit(&stream).map(|it| KeptAlive::accepted(stream, it)));
            return router.serve_with_incoming(incoming.and_then(admit)).await;
        };
        // The handshake has its own bounds, and only a certificate of the cluster's gets through it.
        router.serve_with_incoming(secured::accept(incoming, tls).map_ok(KeptAlive::new)).await
    };
    tokio::select! {
        served = served => served.map_err(Error::failed),
        () = strangers.close_when_overdue() => Ok(()),
    }
}

fn authenticate(credentials: &Credentials, request: Request<()>) -> Result<Request<()>, Status> {
    let request = credentials.check(request)?;
    request.extensions().get::<Option<Stranger>>().into_iter().flatten().for_each(Stranger::trust);
    Ok(request)
}
