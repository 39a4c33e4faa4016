//! The one choice of cryptography and protocol versions, for every TLS connection and for secrets.

use std::io;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, ConfigBuilder, Error, ServerConfig, WantsVerifier};

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far quicker to build")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn client_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, Error> {
    ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()
}

pub fn server_builder() -> Result<ConfigBuilder<ServerConfig, WantsVerifier>, Error> {
    ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()
}

/// Fills `bytes` with randomness that is fit for secrets.
pub fn fill_randomly(bytes: &mut [u8]) -> io::Result<()> {
    provider().secure_random.fill(bytes).map_err(|_| io::Error::other("no randomness"))
}
