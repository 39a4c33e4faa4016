//! What the cluster port serves. These only translate between gRPC and the modules below.

pub(crate) mod admin;
pub(crate) mod peer;
pub(crate) mod relay;

use tonic::{Response, Status};

pub(super) type Reply<T> = Result<Response<T>, Status>;
