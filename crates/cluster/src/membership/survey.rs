//! Asks nodes about themselves, which works without being a member of their cluster.

use std::collections::{BTreeMap, BTreeSet};

use engine::NodeId;
use futures::future::join_all;
use store::Format;
use tokio::time::timeout;
use tonic::Code;

use crate::error::Error;
use crate::proto::join_request::Purpose;
use crate::proto::{self, Description, JoinRequest};
use crate::raft::LEASE;
use crate::transport::call;
use crate::transport::dialer::Dialer;
use crate::transport::secured::tls_failure;

/// What some nodes said of themselves.
pub(crate) struct Survey {
    pub(crate) answers: Vec<Description>,
    /// The addresses that gave no answer, each with the reason if it is known.
    pub(crate) silent: Vec<String>,
    /// Whether any silent node is up, but disagrees about the secret or a certificate.
    pub(crate) refused: bool,
}

impl Survey {
    pub(crate) async fn take(dialer: &Dialer, addresses: &BTreeSet<String>) -> Self {
        let replies = join_all(addresses.iter().map(|address| dialer.describe(address))).await;
        let mut survey = Self { answers: Vec::new(), silent: Vec::new(), refused: false };
        for (address, reply) in addresses.iter().zip(replies) {
            match reply {
                Ok(description) => survey.answers.push(description),
                Err(status) if let Some(refusal) = Self::refusal(address, &status) => {
                    survey.refused = true;
                    survey.silent.push(refusal);
                }
                Err(_) => survey.silent.push(address.clone()),
            }
        }
        survey
    }

    /// Names a node and what is wrong, if it does not take our credentials, or we do not take its.
    pub(crate) fn refusal(address: &str, status: &tonic::Status) -> Option<String> {
        match status.code() {
            Code::Unauthenticated => Some(format!("{address} (it has another cluster secret)")),
            _ => tls_failure(status).map(|failure| format!("{address} (TLS failed: {failure})")),
        }
    }

    /// The latest leader that these nodes know of, in one cluster or in any.
    pub(crate) fn leader(&self, cluster: Option<u64>) -> Option<&proto::Member> {
        self.led_node(cluster)?.leader.as_ref()
    }

    /// Sends a request to the latest known leader. Returns the cluster's id if `node` is a member.
    pub(crate) async fn ask_leader(
        &self,
        dialer: &Dialer,
        cluster: Option<u64>,
        node: proto::Member,
        purpose: Purpose,
    ) -> Result<Option<u64>, Error> {
        let Some(Description { leader: Some(leader), cluster: Some(cluster), .. }) =
            self.led_node(cluster)
        else {
            return Err(Error::Failed(match &self.silent[..] {
                [] => "no peer knows of a leader".to_owned(),
                silent => {
                    format!("no peer knows of a leader; no answer from {}", silent.join(", "))
                }
            }));
        };
        let request = JoinRequest {
            cluster: *cluster,
            node: Some(node),
            purpose: purpose.into(),
            newest_format: Format::NEWEST.number(),
        };
        let reply = call(dialer.admin(&leader.address)?.join(request)).await;
        Ok(reply.map_err(|status| Error::failed(status.message()))?.member.then_some(*cluster))
    }

    fn led_node(&self, cluster: Option<u64>) -> Option<&Description> {
        let wanted =
            |it: &&Description| it.leader.is_some() && (cluster.is_none() || it.cluster == cluster);
        self.answers.iter().filter(wanted).max_by_key(|it| it.term)
    }
}

/// The descriptions of those `members` that answer right now with the expected id and address.
pub(crate) async fn describe_members(
    dialer: &Dialer,
    members: impl IntoIterator<Item = proto::Member>,
) -> BTreeMap<NodeId, Description> {
    let describe = async |member: proto::Member| {
        let description = timeout(LEASE, dialer.describe(&member.address)).await.ok()?.ok()?;
        (description.node.as_ref() == Some(&member)).then_some((member.id, description))
    };
    join_all(members.into_iter().map(describe)).await.into_iter().flatten().collect()
}
