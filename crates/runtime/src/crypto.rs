//! The one provider of cryptography for TLS.

use rustls::crypto::CryptoProvider;

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but kube and rcgen use it, and it builds with no CMake"
)]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// With the cloud SDKs there are two providers, and rustls will not choose.
pub fn install_provider() {
    _ = provider().install_default();
}
