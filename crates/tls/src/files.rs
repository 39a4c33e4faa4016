//! From PEM files to rustls's settings, with every check that can be made before a peer comes.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, InvalidDnsNameError, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::{CertificateError, ClientConfig, RootCertStore, ServerConfig};

use crate::crypto::{client_builder, provider, server_builder};
use crate::text::read_pem;

/// gRPC's protocol, which is all that nodes speak to each other.
const HTTP2: &[u8] = b"h2";

/// It prints as one line, which names the file and never quotes it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path:?} {problem}")]
pub struct Error {
    path: PathBuf,
    problem: String,
}

pub struct Files {
    /// The certificate, followed by any intermediate ones.
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// With this, TLS is mutual: callers need a certificate from one of these authorities.
    pub authorities: Option<PathBuf>,
    /// Whether the callers are nodes, which this one also calls with the same certificate.
    pub is_between_nodes: bool,
    /// The host at which other nodes reach this one, and which its certificate must name.
    pub host: Option<String>,
}

#[derive(PartialEq, Eq)]
pub(crate) struct Contents {
    certificate: Vec<u8>,
    key: Vec<u8>,
    authorities: Option<Vec<u8>>,
}

pub(crate) struct Loaded {
    pub contents: Contents,
    pub server: Arc<ServerConfig>,
    /// Only between nodes.
    pub client: Option<Arc<ClientConfig>>,
}

impl Files {
    pub(crate) fn read(&self) -> Result<Contents, Error> {
        let read = |path: &Path| read_pem(path).map_err(blame(path, "cannot be read"));
        Ok(Contents {
            certificate: read(&self.certificate)?,
            key: read(&self.key)?,
            authorities: self.authorities.as_deref().map(read).transpose()?,
        })
    }

    pub(crate) fn load(&self, contents: Contents) -> Result<Loaded, Error> {
        let chain = certificates(&self.certificate, &contents.certificate)?;
        let key = PrivateKeyDer::from_pem_slice(&contents.key)
            .map_err(|error| malformed(&self.key, "unencrypted private key", &error))?;
        let server = server_builder().map_err(|error| self.unusable(error))?;
        let Some((path, text)) = self.authorities.as_ref().zip(contents.authorities.as_ref())
        else {
            let server = server.with_no_client_auth().with_single_cert(chain, key);
            let server = Arc::new(server.map_err(|error| self.unusable(error))?);
            return Ok(Loaded { contents, server, client: None });
        };

        let mut roots = RootCertStore::empty();
        for authority in certificates(path, text)? {
            roots.add(authority).map_err(blame(path, "holds a bad certificate"))?;
        }
        let roots = Arc::new(roots);
        let callers =
            WebPkiClientVerifier::builder_with_provider(roots.clone(), provider()).build();
        let callers = callers.map_err(blame(path, "is unusable"))?;
        if !self.is_between_nodes {
            let server = server.with_client_cert_verifier(callers).with_single_cert(chain, key);
            let server = Arc::new(server.map_err(|error| self.unusable(error))?);
            return Ok(Loaded { contents, server, client: None });
        }
        let callees = WebPkiServerVerifier::builder_with_provider(roots, provider()).build();
        let callees = callees.map_err(blame(path, "is unusable"))?;

        // The others trust the same authorities, so they would judge it as this does.
        let (own, intermediates, now) = (&chain[0], &chain[1..], UnixTime::now());
        let refused = |error| self.refused(path, error);
        callers.verify_client_cert(own, intermediates, now).map_err(refused)?;
        if let Some(host) = &self.host {
            let name =
                server_name(host).map_err(blame(&self.certificate, "cannot name the node"))?;
            callees.verify_server_cert(own, intermediates, &name, &[], now).map_err(refused)?;
        }

        let mut server = server
            .with_client_cert_verifier(callers)
            .with_single_cert(chain.clone(), key.clone_key())
            .map_err(|error| self.unusable(error))?;
        let mut client = client_builder()
            .map_err(|error| self.unusable(error))?
            .with_webpki_verifier(callees)
            .with_client_auth_cert(chain, key)
            .map_err(|error| self.unusable(error))?;
        (server.alpn_protocols, client.alpn_protocols) = (vec![HTTP2.into()], vec![HTTP2.into()]);
        Ok(Loaded { contents, server: Arc::new(server), client: Some(Arc::new(client)) })
    }

    fn unusable(&self, error: rustls::Error) -> Error {
        match error {
            rustls::Error::InconsistentKeys(_) => Error {
                path: self.key.clone(),
                problem: format!("is not the key of {:?}", self.certificate),
            },
            rustls::Error::InvalidCertificate(why) => blame(&self.certificate, "is unusable")(why),
            error => blame(&self.key, "is unusable")(error),
        }
    }

    fn refused(&self, authorities: &Path, error: rustls::Error) -> Error {
        use CertificateError::{BadSignature, ExpiredContext, NotValidYetContext, UnknownIssuer};
        let problem = match error {
            rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature) => {
                format!("is not signed by an authority in {authorities:?}")
            }
            // rustls would tell the time, and so make a new complaint of each attempt.
            rustls::Error::InvalidCertificate(ExpiredContext { .. }) => "has expired".into(),
            rustls::Error::InvalidCertificate(NotValidYetContext { .. }) => {
                "is not valid yet".into()
            }
            rustls::Error::InvalidCertificate(why) => format!("would be refused by a node: {why}"),
            error => format!("would be refused by a node: {error}"),
        };
        Error { path: self.certificate.clone(), problem }
    }
}

/// `host` is a name or an address, which for IPv6 may be in brackets.
pub(crate) fn server_name(host: &str) -> Result<ServerName<'static>, InvalidDnsNameError> {
    ServerName::try_from(host.trim_matches(['[', ']']).to_owned())
}

/// At least one.
fn certificates(path: &Path, text: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text).collect();
    found
        .and_then(|found| if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) })
        .map_err(|error| malformed(path, "certificate", &error))
}

fn malformed(path: &Path, wanted: &str, error: &pem::Error) -> Error {
    let problem = match error {
        pem::Error::NoItemsFound => format!("holds no {wanted} in PEM form"),
        _ => "is cut short, or is not valid PEM".into(),
    };
    Error { path: path.to_owned(), problem }
}

/// For `map_err`.
fn blame<E: Display>(path: &Path, problem: &str) -> impl FnOnce(E) -> Error {
    move |cause| Error { path: path.to_owned(), problem: format!("{problem}: {cause}") }
}
