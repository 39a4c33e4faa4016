//! Asks Kubernetes which pods a StatefulSet is meant to have.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail};
use cluster::Roster;
use http_body_util::{BodyExt, Limited};
use hyper::header::{AUTHORIZATION, HOST};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use resp::Address;
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use serde::Deserialize;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

const TIMEOUT: Duration = Duration::from_secs(2);
/// Kubernetes stores no object this large.
const MAX_REPLY_BYTES: usize = 4 << 20;

struct StatefulSet {
    name: String,
    /// What follows a pod's name in its address.
    suffix: String,
    api_server: (String, u16),
    /// Kubernetes replaces the files here now and then, so they are read for each request.
    service_account: PathBuf,
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    deletion_timestamp: Option<String>,
}

#[derive(Deserialize)]
struct Spec {
    replicas: u16,
    #[serde(default)]
    ordinals: Ordinals,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u64,
}

/// The pods of the StatefulSet `name`, each with an address like `own`.
pub fn roster(name: &str, own: &Address, service_account: &Path) -> Result<Roster> {
    let name = name.trim();
    let suffix = after_pod_name(name, &own.to_string()).map(str::to_owned).with_context(|| {
        format!("with --stateful-set, --advertise must begin with a pod's name, such as {name}-0")
    })?;
    let variable = |name: &str| {
        env::var(name)
            .map_err(|_| anyhow!("--stateful-set works only in a pod, and {name} is not set"))
    };
    let host = variable("KUBERNETES_SERVICE_HOST")?;
    let port = variable("KUBERNETES_SERVICE_PORT")?.parse().context("KUBERNETES_SERVICE_PORT")?;
    let set = Arc::new(StatefulSet {
        name: name.to_owned(),
        suffix,
        api_server: (host, port),
        service_account: service_account.to_owned(),
    });
    set.credential("token")?;
    Ok(Roster::new(move || {
        let set = Arc::clone(&set);
        async move {
            let pods = timeout(TIMEOUT, set.pods()).await;
            pods.unwrap_or_else(|_| Err(anyhow!("no answer from Kubernetes"))).map_err(|error| {
                cluster::Error::Failed(format!("cannot read StatefulSet {}: {error:#}", set.name))
            })
        }
    }))
}

fn after_pod_name<'a>(set: &str, address: &'a str) -> Option<&'a str> {
    let rest = address.strip_prefix(set)?.strip_prefix('-')?;
    let (ordinal, suffix) = rest.split_at(rest.find(['.', ':'])?);
    ordinal.parse::<u32>().is_ok().then_some(suffix)
}

impl StatefulSet {
    async fn pods(&self) -> Result<BTreeSet<String>> {
        let object = self.get().await?.filter(|it| it.metadata.deletion_timestamp.is_none());
        let Some(Object { spec, .. }) = object else { return Ok(BTreeSet::new()) };
        let ordinals = (spec.ordinals.start..).take(spec.replicas.into());
        Ok(ordinals.map(|ordinal| format!("{}-{ordinal}{}", self.name, self.suffix)).collect())
    }

    async fn get(&self) -> Result<Option<Object>> {
        let (namespace, token) = (self.credential("namespace")?, self.credential("token")?);
        let path = format!("/apis/apps/v1/namespaces/{namespace}/statefulsets/{}", self.name);
        let request = Request::get(path)
            .header(HOST, "kubernetes.default.svc")
            .header(AUTHORIZATION, format!("Bearer {token}"))
            .body(String::new())?;

        let stream = TcpStream::connect(&self.api_server).await?;
        let name = ServerName::try_from(self.api_server.0.clone())?;
        let stream = TokioIo::new(self.connector()?.connect(name, stream).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        tokio::spawn(connection);
        let response = sender.send_request(request).await?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Ok(None),
            StatusCode::FORBIDDEN => bail!("the pod's service account is not allowed to get it"),
            status => bail!("Kubernetes answered {status}"),
        }
        let body = Limited::new(response.into_body(), MAX_REPLY_BYTES).collect().await;
        Ok(Some(serde_json::from_slice(&body.map_err(|error| anyhow!(error))?.to_bytes())?))
    }

    fn connector(&self) -> Result<TlsConnector> {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(self.credential("ca.crt")?.as_bytes()) {
            roots.add(certificate?)?;
        }
        let config = tls::client_builder()?.with_root_certificates(roots).with_no_client_auth();
        Ok(Arc::new(config).into())
    }

    fn credential(&self, name: &str) -> Result<String> {
        let path = self.service_account.join(name);
        let text = fs::read_to_string(&path)
            .with_context(|| format!("cannot read the service account's {}", path.display()))?;
        Ok(text.trim_start_matches(tls::BYTE_ORDER_MARK).trim().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_must_begin_with_the_name_of_one_of_the_pods() {
        assert_eq!(after_pod_name("mq", "mq-12.peers.svc:7379"), Some(".peers.svc:7379"));
        assert_eq!(after_pod_name("mq-1", "mq-1-0:7379"), Some(":7379"));
        for address in ["mq.peers:1", "mq-.peers:1", "mq-a-0.peers:1", "other-0:1", "10.0.0.1:1"] {
            assert_eq!(after_pod_name("mq", address), None, "{address}");
        }
    }
}
