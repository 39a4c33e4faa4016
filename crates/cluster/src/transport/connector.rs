//! Makes the connections beneath the dialer's channels.

use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use tls::{Dialled, Tls};
use tokio::net::TcpStream;
use tokio_util::either::Either;
use tonic::codegen::{Service, StdError};
use tonic::transport::Uri;

use super::keepalive::KeptAlive;
use super::secured;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Connector {
    tcp: HttpConnector,
    tls: Option<Tls>,
}

impl Connector {
    pub(super) fn new(tls: Option<Tls>) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        Self { tcp, tls }
    }
}

impl Service<Uri> for Connector {
    type Response = TokioIo<KeptAlive<Either<TcpStream, Dialled>>>;
    type Error = StdError;
    type Future = BoxFuture<'static, Result<Self::Response, StdError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), StdError>> {
        self.tcp.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let (connecting, tls) = (self.tcp.call(uri.clone()), self.tls.clone());
        async move {
            let stream = connecting.await?.into_inner();
            let host = uri.host().unwrap_or_default();
            let stream = match tls {
                Some(tls) => Either::Right(secured::connect(&tls, host, stream).await?),
                None => Either::Left(stream),
            };
            Ok(TokioIo::new(KeptAlive::new(stream)))
        }
        .boxed()
    }
}
