//! Keeps other sites' pages from acting through the console.
//!
//! Such a page can submit a form to it, and the browser says so in the request's headers. The page can
//! also have its own name resolve to this node, and so seem to be of the same origin. Then the browser
//! sends no cookie of ours, so the only danger is a user who needs no password.

use std::net::IpAddr;

use hyper::HeaderMap;
use hyper::header::{HOST, ORIGIN};
use hyper::http::uri::Authority;

/// Nothing is loaded from elsewhere, no markup can run a script, and no page can frame ours.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

/// A request with neither header is not a browser's. Another port of the same host is another origin.
pub fn is_cross_origin(headers: &HeaderMap) -> bool {
    match (headers.get("sec-fetch-site"), headers.get(ORIGIN)) {
        (Some(site), _) => site != "same-origin" && site != "none",
        (None, Some(origin)) => {
            let authority = origin.to_str().ok().and_then(|it| Some(it.split_once("://")?.1));
            authority.zip(headers.get(HOST)).is_none_or(|(authority, host)| host != authority)
        }
        (None, None) => false,
    }
}

/// Whether the browser came by a name that someone else's DNS may control.
pub fn may_be_rebound(headers: &HeaderMap) -> bool {
    let authority = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_none_or(|authority| {
        let host = authority.host();
        !host.eq_ignore_ascii_case("localhost")
            && host.trim_matches(['[', ']']).parse::<IpAddr>().is_err()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn only_our_own_origin_is_not_cross_origin() {
        let from =
            |name, value| is_cross_origin(&headers(&[("host", "localhost:8379"), (name, value)]));
        assert!(!from("origin", "http://localhost:8379") && !from("sec-fetch-site", "same-origin"));
        for origin in
            ["null", "http://localhost:3000", "http://localhost", "https://localhost:8379.example"]
        {
            assert!(from("origin", origin), "{origin}");
        }
        assert!(from("sec-fetch-site", "same-site") && from("sec-fetch-site", "cross-site"));
    }

    #[test]
    fn only_an_address_or_localhost_cannot_be_rebound() {
        for host in ["localhost", "LocalHost:1", "127.0.0.1:8379", "[::1]:8379", "10.0.0.7"] {
            assert!(!may_be_rebound(&headers(&[("host", host)])), "{host}");
        }
        for host in ["", "mq1:8379", "localhost.example", "127.0.0.1.example:8379"] {
            assert!(may_be_rebound(&headers(&[("host", host)])), "{host}");
        }
        assert!(may_be_rebound(&HeaderMap::new()));
    }
}
