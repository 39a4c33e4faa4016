//! A connection that notices when it has reached the wrong node.
//!
//! A cached name can lead to an address that another node has since been given. That connection
//! would never break, and so the name would never be looked up again.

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
pub(crate) struct Line {
    channel: Channel,
    misdialled: Arc<AtomicBool>,
}

impl Line {
    pub(super) fn new(channel: Channel) -> Self {
        Self { channel, misdialled: Arc::default() }
    }

    pub(super) fn is_misdialled(&self) -> bool {
        self.misdialled.load(Ordering::Relaxed)
    }

    pub(super) fn set_misdialled(&self) {
        self.misdialled.store(true, Ordering::Relaxed);
    }
}

impl Service<Request<Body>> for Line {
    type Response = Response<Body>;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Self::Response, Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.channel.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let misdialled = self.misdialled.clone();
        let note_refusal = move |response: &Response<Body>| {
            let code = Status::from_header_map(response.headers()).map(|status| status.code());
            if matches!(code, Some(Code::NotFound | Code::Unauthenticated)) {
                misdialled.store(true, Ordering::Relaxed);
            }
        };
        self.channel.call(request).inspect_ok(note_refusal).boxed()
    }
}
