//! The credentials that a call carries to show that it comes from this cluster.

use engine::NodeId;
use store::Format;
use subtle::ConstantTimeEq;
use tls::{BYTE_ORDER_MARK, Tls};
use tonic::metadata::BinaryMetadataValue;
use tonic::service::Interceptor;
use tonic::{Request, Status};

const SECRET: &str = "raftmq-secret-bin";
const ADDRESSEE: &str = "raftmq-addressee-bin";

/// The credentials that this node presents to other nodes, and requires of its own callers. If both
/// are set, a caller needs both.
#[derive(Clone, Default)]
pub struct Trust {
    pub secret: Option<String>,
    pub tls: Option<Tls>,
}

#[derive(Clone)]
pub(crate) struct Credentials {
    secret: BinaryMetadataValue,
    /// The ids of the cluster and of the node called. A node with a wiped disk has a voter's
    /// address but not that voter's log or vote, and must not answer in the voter's place.
    ///
    /// Above version 2, the active format comes after the ids. A node that does not support the
    /// format then refuses every call, so it is never sent an entry or a snapshot that it would
    /// misread.
    addressee: Option<BinaryMetadataValue>,
}

impl Credentials {
    pub(super) fn new(secret: &str) -> Self {
        let mut secret = BinaryMetadataValue::from_bytes(secret.as_bytes());
        secret.set_sensitive(true);
        Self { secret, addressee: None }
    }

    pub(super) fn for_member(self, cluster: u64, node: NodeId, format: Format) -> Self {
        let mut addressee = [cluster, node].map(u64::to_be_bytes).concat();
        if format.number() > 2 {
            addressee.extend(format.number().to_be_bytes());
        }
        Self { addressee: Some(BinaryMetadataValue::from_bytes(&addressee)), ..self }
    }

    /// Lets a request pass if it carries this secret.
    pub(super) fn check(&self, request: Request<()>) -> Result<Request<()>, Status> {
        let given = request.metadata().get_bin(SECRET).map(without_mark).unwrap_or_default();
        if !bool::from(given.ct_eq(&without_mark(&self.secret))) {
            return Err(Status::unauthenticated("the cluster secret is wrong"));
        }
        Ok(request)
    }
}

/// A secret's file may have been saved with a byte-order mark on some machines only.
fn without_mark(secret: &BinaryMetadataValue) -> Vec<u8> {
    let secret = secret.to_bytes().unwrap_or_default();
    secret.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(&secret).to_vec()
}

/// Lets a request pass if it is meant for this member, in a format that this program supports.
pub(super) fn check_addressee(
    request: Request<()>,
    cluster: u64,
    node: NodeId,
) -> Result<Request<()>, Status> {
    let addressee = request.metadata().get_bin(ADDRESSEE).and_then(|it| it.to_bytes().ok());
    let ids = [cluster, node].map(u64::to_be_bytes);
    let format = addressee.as_ref().and_then(|it| it.strip_prefix(ids.as_flattened()));
    let format = format.ok_or_else(|| Status::not_found("another node has this address now"))?;
    if let Some(number) = format.first_chunk() {
        Format::readable(u32::from_be_bytes(*number))
            .map_err(|format| Status::failed_precondition(format!("the cluster uses {format}")))?;
    }
    Ok(request)
}

impl Interceptor for Credentials {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert_bin(SECRET, self.secret.clone());
        if let Some(addressee) = &self.addressee {
            request.metadata_mut().insert_bin(ADDRESSEE, addressee.clone());
        }
        Ok(request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(own: &str, given: &str) -> bool {
        let request = Credentials::new(given).call(Request::new(())).unwrap();
        Credentials::new(own).check(request).is_ok()
    }

    #[test]
    fn a_byte_order_mark_is_no_part_of_the_secret() {
        assert!(admits("\u{feff}secret", "secret") && admits("secret", "\u{feff}secret"));
        assert!(!admits("\u{feff}secret", "\u{feff}other") && !admits("secret", ""));
    }
}
