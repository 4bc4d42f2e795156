//! The TLS pieces that the probes and the API client share.

use std::sync::Arc;

use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::kx_group;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is far smaller than the alternative")]
pub fn provider() -> Arc<CryptoProvider> {
    // Only the first group's key is made for each handshake. P-384's costs many times more, and servers in FIPS mode
    // refuse X25519.
    let kx_groups = vec![kx_group::SECP256R1, kx_group::X25519, kx_group::SECP384R1];
    Arc::new(CryptoProvider { kx_groups, ..rustls::crypto::ring::default_provider() })
}

pub fn roots(pem: &str) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
    roots
}
