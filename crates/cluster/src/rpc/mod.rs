//! How nodes reach each other, and what they check of a caller.

mod admin;
mod connector;
mod credentials;
mod dialer;
mod keepalive;
mod line;
mod peer;
mod secured;

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use tokio::net::TcpListener;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Response, Status};

pub use self::credentials::Trust;
use self::credentials::{Credentials, check_addressee};
pub(crate) use self::dialer::{AdminClient, Dialer, Lane, PeerClient, endpoint};
use self::keepalive::{KeptAlive, PING_INTERVAL, PING_TIMEOUT};
pub(crate) use self::secured::tls_failure;
use crate::Error;
use crate::member::Member;
use crate::proto::admin_server::AdminServer;
use crate::proto::peer_server::PeerServer;

pub(crate) const MAX_MESSAGE_BYTES: usize = 256 << 20;
// An entry must fit in a message, with the megabyte of entries that may be sent before it.
const _: () = assert!(engine::MAX_ENTRY_BYTES + (8 << 20) <= MAX_MESSAGE_BYTES);
const WINDOW_BYTES: u32 = 8 << 20;
const MAX_FRAME_BYTES: u32 = 1 << 20;
const CALL_TIMEOUT: Duration = Duration::from_secs(3);

/// Gives a short call its deadline.
pub(crate) async fn call<T>(
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, Status> {
    let reply = tokio::time::timeout(CALL_TIMEOUT, call).await;
    Ok(reply.map_err(|_| Status::deadline_exceeded("no answer"))??.into_inner())
}

pub(crate) async fn serve(member: Arc<Member>, listener: TcpListener) -> Result<(), Error> {
    let peer = PeerServer::new(peer::PeerService::new(member.clone()))
        .max_decoding_message_size(MAX_MESSAGE_BYTES);
    let (dialer, node) = (member.dialer.clone(), member.id);
    let peer = InterceptedService::new(peer, move |request| {
        let cluster =
            dialer.cluster().ok_or_else(|| Status::unavailable("not in a cluster yet"))?;
        check_addressee(Credentials::new(dialer.secret()).check(request)?, cluster, node)
    });
    let (credentials, tls) = (Credentials::new(member.dialer.secret()), member.dialer.tls.clone());
    let admin = AdminServer::new(admin::AdminService(member));
    let admin = InterceptedService::new(admin, move |request| credentials.check(request));

    let router = Server::builder()
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_frame_size(MAX_FRAME_BYTES)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        .add_service(peer)
        .add_service(admin);
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let served = match tls {
        Some(tls) => {
            router.serve_with_incoming(secured::accept(incoming, tls).map_ok(KeptAlive::new)).await
        }
        None => router.serve_with_incoming(incoming.map_ok(KeptAlive::new)).await,
    };
    served.map_err(Error::failed)
}

fn unavailable(error: impl ToString) -> Status {
    Status::unavailable(error.to_string())
}

/// Tells a request that cannot succeed as things are from one that is worth another try.
fn refusal(error: Error) -> Status {
    match error {
        Error::Config(message) => Status::failed_precondition(message),
        Error::Damaged(message) => Status::data_loss(message),
        Error::Failed(message) => Status::unavailable(message),
    }
}
