//! Addresses to listen on, and lists of peers.

use std::net::SocketAddr;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use resp::Address;

/// Where to listen. A name may stand for several addresses, and IPv4 is preferred.
pub async fn resolve(address: &Address) -> Result<SocketAddr> {
    let cannot = || format!("cannot resolve {address}");
    let found = tokio::net::lookup_host(address.as_str()).await.with_context(cannot)?;
    found.min_by_key(SocketAddr::is_ipv6).with_context(cannot)
}

/// Distinct addresses, separated by commas.
#[derive(Clone, Debug, Default)]
pub struct Peers(pub Vec<Address>);

impl FromStr for Peers {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut peers = Vec::new();
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let peer = item.parse().map_err(|error| anyhow::anyhow!("{item}: {error}"))?;
            ensure!(!peers.contains(&peer), "{peer} is listed twice");
            peers.push(peer);
        }
        Ok(Self(peers))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peers_may_have_spaces_and_a_trailing_comma() {
        let Peers(peers) = " a.example:1, 10.0.0.2:2 ,[::1]:3,".parse().unwrap();
        let peers: Vec<_> = peers.iter().map(Address::to_string).collect();
        assert_eq!(peers, ["a.example:1", "10.0.0.2:2", "[::1]:3"]);
    }
}
