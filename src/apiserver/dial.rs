//! Opens a verified TLS connection to whichever of the API server's addresses answers first.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nodenet_io::tls;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

pub const SERVER_NAME: &str = "kubernetes.default.svc";
/// Long enough for a healthy handshake, short enough that a silent ClusterIP barely delays the first verdict.
const STAGGER: Duration = Duration::from_millis(300);
/// Allows for two lost SYNs.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(4);

/// Tries `candidates` in order, starting the next as soon as one fails or is slow. `name` is sent as the TLS server
/// name, by which a firewall or a proxy in between may pick its way.
pub async fn first_to_answer(
    candidates: &[SocketAddr],
    service: Option<SocketAddr>,
    name: &str,
    ca_pem: &str,
) -> Result<(SocketAddr, TlsStream<TcpStream>), String> {
    let chain = WebPkiServerVerifier::builder_with_provider(tls::roots(ca_pem).into(), tls::provider())
        .build()
        .map_err(|_| "the service account's ca.crt holds no certificate")?;

    let mut waiting = candidates.iter().copied();
    let mut attempts = FuturesUnordered::new();
    let mut failures = Vec::new();
    loop {
        if let Some(address) = waiting.next() {
            let addresses = [Some(address), service].into_iter().flatten().map(|known| known.ip().into());
            let others = addresses.chain(ServerName::try_from(SERVER_NAME)).collect();
            let attempt = handshake(address, name, AnyApiName { chain: chain.clone(), others });
            attempts.push(async move { (address, timeout(ATTEMPT_TIMEOUT, attempt).await) });
        }
        tokio::select! {
            finished = attempts.next() => match finished {
                Some((address, Ok(Ok(stream)))) => return Ok((address, stream)),
                Some((address, Ok(Err(error)))) => failures.push(format!("{address}: {error}")),
                Some((address, Err(_))) => failures.push(format!("{address}: timed out")),
                None => break,
            },
            () = sleep(STAGGER), if waiting.len() > 0 => {}
        }
    }
    if failures.is_empty() {
        return Err("no address of the API server is known: set api.addresses".into());
    }
    failures.sort();
    Err(format!("cannot reach the API server ({})", failures.join("; ")))
}

async fn handshake(address: SocketAddr, name: &str, verifier: AnyApiName) -> io::Result<TlsStream<TcpStream>> {
    let mut config = ClientConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec()];
    config.resumption = rustls::client::Resumption::disabled();
    let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
    let tcp = TcpStream::connect(address).await?;
    tcp.set_nodelay(true)?;
    let stream = TlsConnector::from(Arc::new(config)).connect(name, tcp).await?;
    match stream.get_ref().1.alpn_protocol() {
        Some(b"h2") => Ok(stream),
        _ => Err(io::Error::other("it does not offer HTTP/2")),
    }
}

/// Full verification against the cluster's CA, under any of the API server's names. A certificate that lacks one of
/// them is a fault to report, and the report needs the API.
#[derive(Debug)]
struct AnyApiName {
    chain: Arc<WebPkiServerVerifier>,
    others: Vec<ServerName<'static>>,
}

impl ServerCertVerifier for AnyApiName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verify = |name: &ServerName| self.chain.verify_server_cert(certificate, intermediates, name, ocsp, now);
        verify(name).or_else(|error| self.others.iter().find_map(|other| verify(other).ok()).ok_or(error))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chain.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chain.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chain.supported_verify_schemes()
    }
}
