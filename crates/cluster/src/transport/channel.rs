//! A connection that notices when it has reached the wrong node.
//!
//! A cached DNS answer can lead to an address that now belongs to another node. A connection to
//! that node would never break, and so the name would never be looked up again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use tonic::body::Body;
use tonic::codegen::Service;
use tonic::codegen::http::{Request, Response};
use tonic::transport::{Channel, Error};
use tonic::{Code, Status};

#[derive(Clone)]
pub(crate) struct CheckedChannel {
    channel: Channel,
    wrong_peer: Arc<AtomicBool>,
}

impl CheckedChannel {
    pub(super) fn new(channel: Channel) -> Self {
        Self { channel, wrong_peer: Arc::default() }
    }

    pub(super) fn has_wrong_peer(&self) -> bool {
        self.wrong_peer.load(Ordering::Relaxed)
    }

    pub(super) fn mark_wrong_peer(&self) {
        self.wrong_peer.store(true, Ordering::Relaxed);
    }
}

impl Service<Request<Body>> for CheckedChannel {
    type Response = Response<Body>;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Self::Response, Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.channel.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let wrong_peer = self.wrong_peer.clone();
        let note_refusal = move |response: &Response<Body>| {
            let code = Status::from_header_map(response.headers()).map(|status| status.code());
            if matches!(code, Some(Code::NotFound | Code::Unauthenticated)) {
                wrong_peer.store(true, Ordering::Relaxed);
            }
        };
        self.channel.call(request).inspect_ok(note_refusal).boxed()
    }
}
