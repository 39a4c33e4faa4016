//! A server as the user names it: a URL, a password and certificates.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use resp::Address;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

const DEFAULT_PORT: u16 = 6379;

/// It holds a password, so it is not `Debug`.
#[derive(Clone)]
pub struct Endpoint {
    /// What messages call it. The flags of a `source` or a `target` begin with that word too.
    pub side: &'static str,
    pub address: Address,
    pub user: Option<Vec<u8>>,
    pub password: Option<Vec<u8>>,
    pub db: Option<u32>,
    pub tls: Option<Arc<ClientConfig>>,
}

/// What the flags add to a URL.
#[derive(Default)]
pub struct Access<'a> {
    pub password: Option<String>,
    pub authorities: Option<&'a Path>,
    pub certificate_and_key: Option<(&'a Path, &'a Path)>,
}

impl Endpoint {
    /// No error repeats any part of `url`, since a password may be anywhere in a malformed one.
    pub fn new(side: &'static str, url: &str, access: Access) -> Result<Self> {
        let malformed =
            || format!("the {side} must be redis[s]://[[USER:]PASSWORD@]HOST[:PORT][/DATABASE]");
        let (scheme, rest) = url.trim().split_once("://").with_context(malformed)?;
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        // A login without a colon is the password, as in redis-cli, unless a flag gives the
        // password.
        let alone = if access.password.is_some() { (login, "") } else { ("", login) };
        let (user, password) = login.split_once(':').unwrap_or(alone);
        let (host, db) = place.split_once('/').unwrap_or((place, ""));
        let address = host.parse().or_else(|_| format!("{host}:{DEFAULT_PORT}").parse()).ok();
        let decoded = |text: &str| (!text.is_empty()).then(|| percent_decode_str(text).collect());

        ensure!(
            password.is_empty() || access.password.is_none(),
            "the {side} has a password both in its URL and in {}",
            flag(side, "password")
        );
        let has_files = access.authorities.is_some() || access.certificate_and_key.is_some();
        let tls = match &*scheme.to_ascii_lowercase() {
            "rediss" | "valkeys" => Some(Arc::new(tls_config(side, &access)?)),
            "redis" | "valkey" if has_files => {
                bail!("the {side} has certificates, so its URL must begin with rediss://")
            }
            "redis" | "valkey" => None,
            _ => bail!(malformed()),
        };
        Ok(Self {
            side,
            address: address.with_context(malformed)?,
            user: decoded(user),
            password: access.password.map(String::into_bytes).or(decoded(password)),
            db: (!db.is_empty()).then(|| db.parse().ok().with_context(malformed)).transpose()?,
            tls,
        })
    }

    /// Another node, with the same login.
    pub fn at(&self, host: &str, port: u16) -> Self {
        Self { address: Address::new(host, port), ..self.clone() }
    }
}

pub(super) fn flag(side: &str, name: &str) -> String {
    match side {
        "source" | "target" => format!("--{side}-{name}"),
        _ => format!("--{name}"),
    }
}

fn tls_config(side: &str, access: &Access) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match access.authorities {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    ensure!(!roots.is_empty(), "there is no authority to trust; give {}", flag(side, "ca-file"));
    let config = tls::client_builder()?.with_root_certificates(roots);
    let Some((certificate, key)) = access.certificate_and_key else {
        return Ok(config.with_no_client_auth());
    };
    // The parser's own errors may quote the key.
    let parsed = PrivateKeyDer::from_pem_slice(&read(key)?).ok();
    let parsed = parsed.with_context(|| format!("{key:?} holds no unencrypted key in PEM form"))?;
    let config = config.with_client_auth_cert(certificates(certificate)?, parsed);
    config.with_context(|| format!("cannot use {certificate:?} with {key:?}"))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>();
    let found = found.ok().filter(|found| !found.is_empty());
    found.with_context(|| format!("{path:?} holds no certificate in PEM form"))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    tls::read_pem(path).with_context(|| format!("cannot read {path:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(url: &str) -> Result<String> {
        let Endpoint { address, user, password, db, .. } =
            Endpoint::new("source", url, Access::default())?;
        let [user, password] =
            [user, password].map(|it| it.unwrap_or_default().escape_ascii().to_string());
        Ok(format!("{address} {user} {password} {db:?}"))
    }

    #[test]
    fn a_url_may_leave_out_all_but_the_host() {
        for (url, expected) in [
            (" REDIS://host/\r\n", "host:6379   None"),
            ("redis://[::1]", "[::1]:6379   None"),
            ("valkey://ann:@[::1]:7/3", "[::1]:7 ann  Some(3)"),
            ("redis://a%2Fb@host", "host:6379  a/b None"),
            ("redis://:a%2Fb@host", "host:6379  a/b None"),
            ("redis://ann:a/b:c@d@host:1", "host:1 ann a/b:c@d None"),
        ] {
            assert_eq!(parts(url).unwrap(), expected);
        }
    }

    #[test]
    fn a_lone_word_is_the_user_if_a_flag_gives_the_password() {
        let access = Access { password: Some("hush".into()), ..Access::default() };
        let endpoint = Endpoint::new("source", "redis://ann@host", access).unwrap();
        assert_eq!((endpoint.user, endpoint.password), (Some("ann".into()), Some("hush".into())));
    }

    #[test]
    fn a_malformed_url_is_not_repeated() {
        for url in [
            ":hush@host",
            "http://:hush@host",
            "redis://ann:hush",
            "redis://:hush@",
            "redis://host/0?password=hush",
            "redis://host?password=hush",
        ] {
            let error = format!("{:#}", parts(url).unwrap_err());
            assert!(error.starts_with("the source must be") && !error.contains("hush"), "{error}");
        }
    }
}
