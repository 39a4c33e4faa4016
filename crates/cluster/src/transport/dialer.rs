//! Connections to other nodes. Each is made when first used, and again after it breaks, with a
//! fresh look-up of the name.

use std::sync::OnceLock;

use engine::NodeId;
use foldhash::HashMap;
use parking_lot::Mutex;
use store::Format;
use tls::Tls;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Endpoint;

use super::channel::CheckedChannel;
use super::connector::Connector;
use super::credentials::{Credentials, Trust};
use super::keepalive::{PING_INTERVAL, PING_TIMEOUT};
use super::{MAX_FRAME_BYTES, MAX_MESSAGE_BYTES, WINDOW_BYTES, call, unavailable};
use crate::error::Error;
use crate::proto;

pub(crate) type PeerClient =
    proto::peer_client::PeerClient<InterceptedService<CheckedChannel, Credentials>>;
pub(crate) type AdminClient =
    proto::admin_client::AdminClient<InterceptedService<CheckedChannel, Credentials>>;

/// A kind of traffic between two nodes. Each has its own connection, so that a large message never
/// delays a heartbeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Traffic {
    Control,
    Replication,
    Forwarding,
    Snapshot,
}

pub(crate) struct Dialer {
    secret: String,
    pub(super) tls: Option<Tls>,
    cluster: OnceLock<u64>,
    format: Mutex<Format>,
    channels: Mutex<HashMap<(String, Traffic), CheckedChannel>>,
}

impl Dialer {
    pub(crate) fn new(Trust { secret, tls }: Trust) -> Self {
        Self {
            secret: secret.unwrap_or_default(),
            tls,
            cluster: OnceLock::new(),
            format: Mutex::default(),
            channels: Mutex::default(),
        }
    }

    pub(super) fn secret(&self) -> &str {
        &self.secret
    }

    pub(crate) fn cluster(&self) -> Option<u64> {
        self.cluster.get().copied()
    }

    /// From here on the node takes part in Raft, so the cluster's id must already be on disk.
    pub(crate) fn enter_cluster(&self, cluster: u64) {
        self.cluster.get_or_init(|| cluster);
    }

    /// From here on, calls to peers reach only those that support `format`.
    pub(crate) fn require_format(&self, format: Format) {
        *self.format.lock() = format;
    }

    pub(crate) fn format(&self) -> Format {
        *self.format.lock()
    }

    pub(crate) fn peer(
        &self,
        node: NodeId,
        address: &str,
        traffic: Traffic,
    ) -> Result<PeerClient, Error> {
        let cluster = self.cluster().ok_or_else(|| Error::failed("not in a cluster yet"))?;
        let credentials = Credentials::new(&self.secret).for_member(cluster, node, self.format());
        let service = InterceptedService::new(self.channel(address, traffic)?, credentials);
        Ok(PeerClient::new(service).max_decoding_message_size(MAX_MESSAGE_BYTES))
    }

    pub(crate) fn admin(&self, address: &str) -> Result<AdminClient, Error> {
        let channel = self.channel(address, Traffic::Control)?;
        Ok(AdminClient::new(InterceptedService::new(channel, Credentials::new(&self.secret))))
    }

    /// Asks the node at `address` about itself.
    pub(crate) async fn describe(
        &self,
        address: &str,
    ) -> Result<proto::Description, tonic::Status> {
        let channel = self.channel(address, Traffic::Control).map_err(unavailable)?;
        let service = InterceptedService::new(channel.clone(), Credentials::new(&self.secret));
        let description = call(AdminClient::new(service).describe(proto::Empty {})).await?;
        // This may be the wrong node. If `address` is only an alias, reconnecting is harmless.
        if description.node.as_ref().is_some_and(|node| node.address != address) {
            channel.mark_wrong_peer();
        }
        Ok(description)
    }

    fn channel(&self, address: &str, traffic: Traffic) -> Result<CheckedChannel, Error> {
        let mut channels = self.channels.lock();
        let key = (address.to_owned(), traffic);
        if let Some(channel) = channels.get(&key).filter(|channel| !channel.has_wrong_peer()) {
            return Ok(channel.clone());
        }
        let channel =
            endpoint(address)?.connect_with_connector_lazy(Connector::new(self.tls.clone()));
        Ok(channels.entry(key).insert_entry(CheckedChannel::new(channel)).get().clone())
    }
}

pub(crate) fn endpoint(address: &str) -> Result<Endpoint, Error> {
    let is_plain = |endpoint: &Endpoint| {
        let uri = endpoint.uri();
        let (host, port) = (uri.host().unwrap_or_default(), uri.port_u16().unwrap_or_default());
        !host.is_empty() && port != 0 && format!("{host}:{port}") == address
    };
    let endpoint = Endpoint::from_shared(format!("http://{address}")).ok().filter(is_plain);
    let endpoint =
        endpoint.ok_or_else(|| Error::Config(format!("{address:?} is not HOST:PORT")))?;
    Ok(endpoint
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_frame_size(MAX_FRAME_BYTES))
}
