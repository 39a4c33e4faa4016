use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use tokio::net::TcpSocket;

/// Below the ports that Linux and macOS give to outgoing connections.
const RANGE: Range<u16> = 20_000..30_000;
const MAX_ATTEMPTS: usize = 10_000;

/// A loopback TCP port that no other test takes while this lives, even when nothing listens on it.
///
/// The claim is a UDP socket on the same number: every process sees it, and it ends with ours.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        let [port] = Self::reserve_at_offsets([0]);
        port
    }

    /// Ports that lie at these distances above some number.
    pub fn reserve_at_offsets<const N: usize>(offsets: [u16; N]) -> [Self; N] {
        let attempt = |_| {
            let base = fastrand::u16(RANGE);
            let ports = offsets.iter().map_while(|offset| Self::claim(base + offset));
            ports.collect::<Vec<_>>().try_into().ok()
        };
        (0..MAX_ATTEMPTS).find_map(attempt).expect("no free port on loopback")
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    fn claim(number: u16) -> Option<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let claim = UdpSocket::bind(address).ok()?;
        // Bound but not listening, this cannot get in the way of the port's real listener, even if
        // a child that another thread is starting holds a copy of it for a moment.
        let probe = TcpSocket::new_v4().ok()?;
        probe.set_reuseaddr(true).ok()?;
        probe.bind(address).ok()?;
        Some(Self { address, _claim: claim })
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_reserved_port_can_be_listened_on_but_not_reserved_again() {
        let port = Port::reserve();
        assert!(Port::claim(port.number()).is_none());
        TcpListener::bind(port.address()).unwrap();
    }
}
