//! The passwords and certificates of a source and a target.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use migrate::client::{Access, Endpoint};

use crate::secret::password;

/// It holds secrets, so it is not `Debug`.
#[derive(Args)]
#[command(next_help_heading = "Passwords and TLS")]
pub struct Credentials {
    /// The source's password
    #[arg(long, env = "RAFTMQ_SOURCE_PASSWORD", value_name = "PASSWORD")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    source_password: Option<String>,

    /// A file that holds it
    #[arg(long, env = "RAFTMQ_SOURCE_PASSWORD_FILE", value_name = "FILE")]
    #[arg(conflicts_with = "source_password")]
    source_password_file: Option<PathBuf>,

    /// The authorities to trust for the source's certificate [default: the system's]
    #[arg(long, env = "RAFTMQ_SOURCE_CA_FILE", value_name = "FILE")]
    source_ca_file: Option<PathBuf>,

    /// A certificate to show to the source, if it asks for one
    #[arg(long, env = "RAFTMQ_SOURCE_CERT_FILE", value_name = "FILE")]
    #[arg(requires = "source_key_file")]
    source_cert_file: Option<PathBuf>,

    /// That certificate's private key
    #[arg(long, env = "RAFTMQ_SOURCE_KEY_FILE", value_name = "FILE")]
    #[arg(requires = "source_cert_file")]
    source_key_file: Option<PathBuf>,

    /// The target's password
    #[arg(long, env = "RAFTMQ_TARGET_PASSWORD", value_name = "PASSWORD")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    target_password: Option<String>,

    /// A file that holds it
    #[arg(long, env = "RAFTMQ_TARGET_PASSWORD_FILE", value_name = "FILE")]
    #[arg(conflicts_with = "target_password")]
    target_password_file: Option<PathBuf>,

    /// The authorities to trust for the target's certificate [default: the system's]
    #[arg(long, env = "RAFTMQ_TARGET_CA_FILE", value_name = "FILE")]
    target_ca_file: Option<PathBuf>,

    /// A certificate to show to the target, if it asks for one
    #[arg(long, env = "RAFTMQ_TARGET_CERT_FILE", value_name = "FILE")]
    #[arg(requires = "target_key_file")]
    target_cert_file: Option<PathBuf>,

    /// That certificate's private key
    #[arg(long, env = "RAFTMQ_TARGET_KEY_FILE", value_name = "FILE")]
    #[arg(requires = "target_cert_file")]
    target_key_file: Option<PathBuf>,
}

impl Credentials {
    pub fn source(&self, url: &str) -> Result<Endpoint> {
        let file = self.source_password_file.as_deref();
        let certificate = self.source_cert_file.as_deref();
        let access = Access {
            password: password("--source-password", self.source_password.as_deref(), file)?,
            authorities: self.source_ca_file.as_deref(),
            certificate_and_key: certificate.zip(self.source_key_file.as_deref()),
        };
        Endpoint::new("source", url, access)
    }

    pub fn target(&self, url: &str) -> Result<Endpoint> {
        let file = self.target_password_file.as_deref();
        let access = Access {
            password: password("--target-password", self.target_password.as_deref(), file)?,
            authorities: self.target_ca_file.as_deref(),
            certificate_and_key: self
                .target_cert_file
                .as_deref()
                .zip(self.target_key_file.as_deref()),
        };
        Endpoint::new("target", url, access)
    }
}
