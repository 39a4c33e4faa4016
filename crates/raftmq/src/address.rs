//! Addresses as the user gives them.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

/// `HOST:PORT`, where the host is a name, an IPv4 address, or an IPv6 address in brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address(String);

impl Address {
    pub fn host_and_port(&self) -> (String, u16) {
        let (host, port) = self.0.rsplit_once(':').unwrap_or_default();
        (host.trim_matches(['[', ']']).to_owned(), port.parse().unwrap_or_default())
    }

    /// Where to listen. A name may stand for several addresses, and IPv4 is preferred.
    pub async fn resolve(&self) -> Result<SocketAddr> {
        let cannot = || format!("cannot resolve {self}");
        let found = tokio::net::lookup_host(&self.0).await.with_context(cannot)?;
        found.min_by_key(SocketAddr::is_ipv6).with_context(cannot)
    }
}

impl FromStr for Address {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let (host, port) = text.rsplit_once(':').context("expected HOST:PORT")?;
        let in_name = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
        let is_name = !host.is_empty() && host.chars().all(in_name);
        ensure!(matches!(port.parse::<u16>(), Ok(1..)), "the port must be from 1 to 65535");
        ensure!(is_name || text.parse::<SocketAddr>().is_ok(), "expected HOST:PORT");
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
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

    #[test]
    fn an_address_needs_a_host_and_a_port() {
        for text in
            ["", "6379", ":6379", "a:", "a:0", "a:65536", "::1:6379", "redis://a:1", "a b:1"]
        {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
