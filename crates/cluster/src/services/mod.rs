//! The services of the cluster port. They only translate between gRPC and the lower modules.

pub(crate) mod admin;
pub(crate) mod peer;
pub(crate) mod relay;

use tonic::{Response, Status};

pub(super) type Reply<T> = Result<Response<T>, Status>;
