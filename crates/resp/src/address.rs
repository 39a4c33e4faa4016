//! Where a server listens, as the user gives it.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

/// `HOST:PORT`, where the host is a name, an IPv4 address, or an IPv6 address in brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address(String);

impl Address {
    /// An IPv6 `host` has no brackets here.
    pub fn new(host: &str, port: u16) -> Self {
        Self(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Without brackets.
    pub fn host(&self) -> &str {
        self.0.rsplit_once(':').unwrap_or_default().0.trim_matches(['[', ']'])
    }

    pub fn port(&self) -> u16 {
        self.0.rsplit_once(':').unwrap_or_default().1.parse().unwrap_or_default()
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let (host, port) = text.rsplit_once(':').ok_or("expected HOST:PORT")?;
        let in_name = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
        let is_name = !host.is_empty() && host.chars().all(in_name);
        if !matches!(port.parse::<u16>(), Ok(1..)) {
            Err("the port must be from 1 to 65535")
        } else if is_name || text.parse::<SocketAddr>().is_ok() {
            Ok(Self(text.to_owned()))
        } else {
            Err("expected HOST:PORT")
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_needs_a_host_and_a_port() {
        for text in
            ["", "6379", ":6379", "a:", "a:0", "a:65536", "::1:6379", "redis://a:1", "a b:1"]
        {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
