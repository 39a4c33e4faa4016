//! Mutual TLS on the cluster port, adapted to tonic. tonic's own TLS cannot reload certificates.

use std::error::Error;
use std::io;
use std::time::Duration;

use futures::future::ready;
use futures::{Stream, StreamExt};
use tls::{Accepted, Dialled, Tls};
use tokio::net::TcpStream;
use tonic::Status;
use tonic::transport::server::TcpIncoming;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);
/// Further callers wait in the kernel's accept queue, so that unauthenticated connections cannot
/// use up the node's file descriptors.
const MAX_HANDSHAKES: usize = 256;

/// The callers that have shown a certificate.
pub(super) fn accept(incoming: TcpIncoming, tls: Tls) -> impl Stream<Item = io::Result<Accepted>> {
    let shake_hands = move |stream: io::Result<TcpStream>| {
        let tls = tls.clone();
        async move {
            match stream {
                Ok(stream) => tls.accept(stream, HANDSHAKE_TIMEOUT).await.map(Ok),
                Err(error) => Some(Err(error)),
            }
        }
    };
    incoming.map(shake_hands).buffer_unordered(MAX_HANDSHAKES).filter_map(ready)
}

pub(super) async fn connect(tls: &Tls, host: &str, stream: TcpStream) -> io::Result<Dialled> {
    tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.connect(host, stream)).await?
}

/// Why a call failed, if the node is up but TLS stood in the way.
pub(crate) fn tls_failure(status: &Status) -> Option<String> {
    // rustls's errors come as this kind, and only the kind and the text get through HTTP/2.
    let mut causes = std::iter::successors(status.source(), |cause| (*cause).source());
    causes.find_map(|cause| {
        let error = cause.downcast_ref::<io::Error>()?;
        (error.kind() == io::ErrorKind::InvalidData).then(|| error.to_string())
    })
}
