//! Secrets, given on the command line or in a file.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

#[derive(Args)]
pub struct ClusterSecret {
    /// What nodes must give to each other. Required unless --cluster-listen is on loopback
    #[arg(long, env = "RAFTMQ_CLUSTER_SECRET", value_name = "SECRET")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    cluster_secret: Option<String>,

    /// A file that holds the cluster's secret
    #[arg(long, env = "RAFTMQ_CLUSTER_SECRET_FILE", value_name = "FILE")]
    #[arg(conflicts_with = "cluster_secret")]
    cluster_secret_file: Option<PathBuf>,
}

impl ClusterSecret {
    pub fn read(&self) -> Result<Option<String>> {
        secret(
            "--cluster-secret",
            self.cluster_secret.as_deref(),
            self.cluster_secret_file.as_deref(),
        )
    }
}

/// The secret given by `flag`, or by its `-file` form.
pub fn secret(flag: &str, value: Option<&str>, file: Option<&Path>) -> Result<Option<String>> {
    let Some(file) = file else {
        ensure!(value != Some(""), "{flag} is empty");
        return Ok(value.map(str::to_owned));
    };
    let source = format!("{flag}-file {}", file.display());
    let text = fs::read_to_string(file).with_context(|| format!("cannot read {source}"))?;
    let secret = text.trim_end_matches(['\r', '\n']);
    ensure!(!secret.is_empty(), "{source} is empty");
    Ok(Some(secret.to_owned()))
}
