//! Secrets, given on the command line or in a file, and certificates.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use cluster::Trust;
use tls::{BYTE_ORDER_MARK, Files, Tls};

/// What opens the cluster port, to a node or to an operator.
#[derive(Args)]
pub struct ClusterSecret {
    /// What nodes must give to each other. Off loopback, they need this or certificates
    #[arg(long, env = "RAFTMQ_CLUSTER_SECRET", value_name = "SECRET")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    cluster_secret: Option<String>,

    /// A file that holds the cluster's secret
    #[arg(long, env = "RAFTMQ_CLUSTER_SECRET_FILE", value_name = "FILE")]
    #[arg(conflicts_with = "cluster_secret")]
    cluster_secret_file: Option<PathBuf>,

    /// The certificate to show on the cluster port, in PEM. It turns on mutual TLS there
    #[arg(long, env = "RAFTMQ_CLUSTER_TLS_CERT_FILE", value_name = "FILE")]
    #[arg(requires_all = ["cluster_tls_key_file", "cluster_tls_ca_file"])]
    cluster_tls_cert_file: Option<PathBuf>,

    /// That certificate's private key
    #[arg(long, env = "RAFTMQ_CLUSTER_TLS_KEY_FILE", value_name = "FILE")]
    #[arg(requires = "cluster_tls_cert_file")]
    cluster_tls_key_file: Option<PathBuf>,

    /// The authorities whose certificates are trusted on the cluster port
    #[arg(long, env = "RAFTMQ_CLUSTER_TLS_CA_FILE", value_name = "FILE")]
    #[arg(requires = "cluster_tls_cert_file")]
    cluster_tls_ca_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct ClientTls {
    /// The certificate to show to clients, in PEM. With it, the client port speaks only TLS
    #[arg(long, env = "RAFTMQ_TLS_CERT_FILE", value_name = "FILE", requires = "tls_key_file")]
    tls_cert_file: Option<PathBuf>,

    /// That certificate's private key
    #[arg(long, env = "RAFTMQ_TLS_KEY_FILE", value_name = "FILE", requires = "tls_cert_file")]
    tls_key_file: Option<PathBuf>,

    /// With this, a client must show a certificate from one of these authorities
    #[arg(long, env = "RAFTMQ_TLS_CA_FILE", value_name = "FILE", requires = "tls_cert_file")]
    tls_ca_file: Option<PathBuf>,
}

impl ClusterSecret {
    pub fn read(&self) -> Result<Trust> {
        self.read_for_node(None)
    }

    /// `host` is where other nodes reach this one, if there are any.
    pub fn read_for_node(&self, host: Option<String>) -> Result<Trust> {
        let file = self.cluster_secret_file.as_deref();
        let secret = secret("--cluster-secret", self.cluster_secret.as_deref(), file)?;
        let pair = self.cluster_tls_cert_file.clone().zip(self.cluster_tls_key_file.clone());
        let authorities = self.cluster_tls_ca_file.clone();
        let files = pair.map(|(certificate, key)| Files {
            certificate,
            key,
            authorities,
            is_between_nodes: true,
            host,
        });
        Ok(Trust { secret, tls: load(files).context("cannot use TLS on the cluster port")? })
    }
}

impl ClientTls {
    pub fn read(&self) -> Result<Option<Tls>> {
        let pair = self.tls_cert_file.clone().zip(self.tls_key_file.clone());
        let files = pair.map(|(certificate, key)| Files {
            certificate,
            key,
            authorities: self.tls_ca_file.clone(),
            is_between_nodes: false,
            host: None,
        });
        load(files).context("cannot use TLS on the client port")
    }
}

/// Loads a certificate, and from then on keeps it up to date.
fn load(files: Option<Files>) -> Result<Option<Tls>> {
    let tls = files.map(Tls::load).transpose()?;
    tls.clone().map(Tls::keep_fresh).map(tokio::spawn);
    Ok(tls)
}

/// The password given by `flag`, or by its `-file` form.
pub fn password(flag: &str, value: Option<&str>, file: Option<&Path>) -> Result<Option<String>> {
    Ok(secret(flag, value, file)?.map(|text| text.trim_start_matches(BYTE_ORDER_MARK).to_owned()))
}

/// Keeps any byte-order mark, since a node of format 2 compares it as part of the secret.
fn secret(flag: &str, value: Option<&str>, file: Option<&Path>) -> Result<Option<String>> {
    let is_empty = |text: &str| text.trim_start_matches(BYTE_ORDER_MARK).is_empty();
    let Some(file) = file else {
        ensure!(!value.is_some_and(is_empty), "{flag} is empty");
        return Ok(value.map(str::to_owned));
    };
    let source = format!("{flag}-file {}", file.display());
    let text = tls::read_text(file).with_context(|| format!("cannot read {source}"))?;
    let text = String::from_utf8(text).ok().with_context(|| format!("{source} is not text"))?;
    let secret = text.trim_end_matches(['\r', '\n']);
    ensure!(!is_empty(secret), "{source} is empty");
    Ok(Some(secret.to_owned()))
}
