//! The TLS handshake, and what is wrong with a certificate in plain words.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use nodenet_core::prose::list;
use nodenet_io::http::Stream;
use nodenet_io::tls::{provider, roots};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::request::wire::{Fault, Phase, Trust};

#[derive(Debug)]
struct Authorities {
    verifier: Arc<dyn ServerCertVerifier>,
    /// The certificates that were given. A server may show one of these itself.
    given: Vec<CertificateDer<'static>>,
}

pub struct Securer {
    /// The name to ask for, and whom to trust unless it is anybody.
    setup: Result<(ServerName<'static>, Option<Arc<Authorities>>), String>,
}

/// What one handshake shows.
#[derive(Debug)]
struct Witness {
    authorities: Option<Arc<Authorities>>,
    objection: OnceLock<Fault>,
    wants_certificate: AtomicBool,
}

pub fn lacks_client_certificate() -> Fault {
    Fault::Undecided("the server wants a client's certificate, and the probe has none".into())
}

impl Securer {
    pub fn new(host: &str, trust: &Trust) -> Self {
        let name = ServerName::try_from(host.trim_end_matches('.').to_owned());
        let name = name.map_err(|_| format!("{host} cannot be named in a TLS handshake"));
        Self { setup: name.and_then(|name| Ok((name, Authorities::of(trust)?.map(Arc::new)))) }
    }

    /// Also says whether the server asked for a client's certificate.
    pub async fn secure(&self, tcp: TcpStream) -> Result<(Box<dyn Stream>, bool), Fault> {
        let (name, authorities) = self.setup.clone().map_err(Fault::Undecided)?;
        let witness = Arc::new(Witness { authorities, objection: OnceLock::new(), wants_certificate: false.into() });
        // A config of its own has no session to resume, so each try sees the certificate.
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| Fault::Undecided(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(witness.clone())
            .with_client_cert_resolver(witness.clone());
        let secured = TlsConnector::from(Arc::new(config)).connect(name, tcp).await;
        let wants_certificate = witness.wants_certificate.load(Ordering::Relaxed);
        match (secured, witness.objection.get()) {
            (Ok(stream), _) => Ok((Box::new(stream), wants_certificate)),
            (_, Some(objection)) => Err(objection.clone()),
            _ if wants_certificate => Err(lacks_client_certificate()),
            (Err(error), None) => Err(handshake_failure(&error)),
        }
    }
}

fn handshake_failure(error: &io::Error) -> Fault {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        None => Fault::Reset(Phase::Tls),
        Some(Error::InvalidMessage(_)) => Fault::Handshake("the port does not speak TLS".into()),
        Some(Error::AlertReceived(AlertDescription::UnrecognisedName | AlertDescription::InternalError)) => {
            Fault::Handshake("the server ends the handshake, as it does when it has no certificate for the name".into())
        }
        // The probe has only TLS 1.2 and 1.3 with modern ciphers, and the real client may have more.
        Some(other) => Fault::Undecided(format!("the probe and the server cannot agree on TLS: {other}")),
    }
}

impl Authorities {
    fn of(trust: &Trust) -> Result<Option<Self>, String> {
        let unusable = |error: &dyn std::fmt::Display| format!("there is no authority to trust: {error}");
        let (pem, public) = match trust {
            Trust::Anything => return Ok(None),
            Trust::System => {
                let verifier = rustls_platform_verifier::Verifier::new(provider()).map_err(|error| unusable(&error))?;
                return Ok(Some(Self { verifier: Arc::new(verifier), given: Vec::new() }));
            }
            Trust::PublicAnd(pem) => (pem, webpki_roots::TLS_SERVER_ROOTS),
            Trust::Only(pem) => (pem, &[][..]),
        };
        let mut roots = roots(pem);
        roots.extend(public.iter().cloned());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
        let given = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect();
        Ok(Some(Self { verifier: verifier.map_err(|error| unusable(&error))?, given }))
    }

    fn object(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        now: UnixTime,
    ) -> Option<Fault> {
        let Err(error) = self.verifier.verify_server_cert(own, chain, name, &[], now) else { return None };
        let (mut flaws, mut is_untrusted) = (Vec::new(), false);
        // The verifier stops at the first flaw, and the name comes last.
        let naming = ParsedCertificate::try_from(own).and_then(|parsed| verify_server_name(&parsed, name));
        if let Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext { presented, .. })) = &naming {
            let bare = |name: &String| {
                name.split_once('(').map_or(name.as_str(), |(_, rest)| rest).trim_matches(['"', ')']).to_owned()
            };
            flaws.push(match &presented[..] {
                [] => format!("lists no name, so it is not for {}", name.to_str()),
                names => format!("is for {}, not for {}", list(names.iter().map(bare), 4), name.to_str()),
            });
        }
        let Error::InvalidCertificate(flaw) = error else { return Some(Fault::Undecided(error.to_string())) };
        // What `openssl req -x509` makes is an authority's certificate, which most clients take for a server's too.
        let is_authority = format!("{flaw:?}").contains("CaUsedAsEndEntity");
        match flaw {
            CertificateError::UnknownIssuer | CertificateError::BadSignature => {
                is_untrusted = !self.given.contains(own)
            }
            _ if is_authority => is_untrusted = !self.given.contains(own),
            CertificateError::ExpiredContext { not_after, .. } => flaws.push(format!("expired at {}", date(not_after))),
            CertificateError::NotValidYetContext { not_before, .. } => {
                flaws.push(format!("is not valid before {}", date(not_before)));
            }
            CertificateError::Expired => flaws.push("has expired".into()),
            CertificateError::Revoked => flaws.push("is revoked".into()),
            CertificateError::InvalidPurpose | CertificateError::InvalidPurposeContext { .. } => {
                flaws.push("is not meant for a server".into());
            }
            _ if !flaws.is_empty() => {}
            other => flaws.push(format!("is not accepted: {other}")),
        }
        (is_untrusted || !flaws.is_empty()).then_some(Fault::Certificate { flaws, is_untrusted })
    }
}

fn date(time: UnixTime) -> String {
    let time = i64::try_from(time.as_secs()).ok().and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
    time.map_or("an unknown time".into(), |time| time.to_string())
}

impl ServerCertVerifier for Witness {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.authorities.as_ref().and_then(|authorities| authorities.object(own, chain, name, now)) {
            None => Ok(ServerCertVerified::assertion()),
            Some(objection) => {
                self.objection.get_or_init(|| objection);
                Err(CertificateError::ApplicationVerificationFailure.into())
            }
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.authorities.as_ref().map_or(Ok(HandshakeSignatureValid::assertion()), |authorities| {
            authorities.verifier.verify_tls12_signature(message, certificate, signature)
        })
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.authorities.as_ref().map_or(Ok(HandshakeSignatureValid::assertion()), |authorities| {
            authorities.verifier.verify_tls13_signature(message, certificate, signature)
        })
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}

impl ResolvesClientCert for Witness {
    fn resolve(&self, _issuers: &[&[u8]], _schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.wants_certificate.store(true, Ordering::Relaxed);
        None
    }

    fn has_certs(&self) -> bool {
        false
    }
}
