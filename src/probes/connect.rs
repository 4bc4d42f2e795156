//! Opening sockets. Each try has its own, so that it gets a fresh port and a fresh choice of backend.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use nodenet_core::model::{Failure, Family, Reason};
use nodenet_io::tls;
use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use rustls::{CertificateError, ClientConfig, RootCertStore};
use socket2::Type;
use tokio::net::{TcpSocket, TcpStream, UdpSocket};
use tokio::time::Instant;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::{failure, fresh_port, io_failure, kernel_time, reserved, stopwatch, within};

/// After how long the kernel sends a SYN again, at the least.
const SYN_TIMEOUT: Duration = Duration::from_secs(1);

pub fn udp(address: SocketAddr) -> io::Result<UdpSocket> {
    UdpSocket::from_std(unwatched_udp(address)?)
}

/// Connected, so that an ICMP refusal is reported and a reply from another address is not taken. It never blocks.
pub fn unwatched_udp(address: SocketAddr) -> io::Result<std::net::UdpSocket> {
    let socket = reserved::take(address, Type::DGRAM).map_or_else(|| fresh_port::bind(Family::of(address.ip())), Ok)?;
    socket.connect(&address.into())?;
    Ok(socket.into())
}

pub async fn tcp(address: SocketAddr, timeout: Duration) -> Result<TcpStream, Failure> {
    let connect = pin!(async {
        let stream = match reserved::take(address, Type::STREAM) {
            Some(socket) => TcpSocket::from_std_stream(socket.into()).connect(address).await?,
            None => TcpStream::connect(address).await?,
        };
        // Closing with a reset leaves no TIME_WAIT behind, and the API server does not log it as a failed handshake.
        stream.set_zero_linger()?;
        stream.set_nodelay(true)?;
        Ok(stream)
    });
    let (began, silence) = (Instant::now(), || failure(Reason::Timeout, ""));
    let connected = stopwatch::answer(began, timeout, silence(), connect).await?;
    let mut took = began.elapsed();
    let handshake = connected.as_ref().ok().and_then(kernel_time::handshake);
    if let Some(handshake) = handshake.filter(|handshake| !handshake.round_trip.is_zero()) {
        took = if handshake.round_trip > timeout {
            handshake.round_trip
        } else if handshake.resent > 0 && stopwatch::is_overdue() {
            // The try was lost, and the kernel's next one passed.
            return Err(silence());
        } else {
            took.min(handshake.round_trip + SYN_TIMEOUT * handshake.resent)
        };
    }
    stopwatch::note(began, took);
    connected.map_err(io_failure)
}

pub async fn secure(
    tcp: TcpStream,
    name: ServerName<'static>,
    roots: RootCertStore,
    timeout: Duration,
) -> Result<TlsStream<TcpStream>, Failure> {
    let builder = ClientConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| failure(Reason::Local, error.to_string()))?;
    let mut config = builder.with_root_certificates(roots).with_no_client_auth();
    // A resumed session would not show the certificate.
    config.resumption = Resumption::disabled();
    let handshake = TlsConnector::from(Arc::new(config)).connect(name, tcp);
    within(timeout, Reason::Tls, async { handshake.await.map_err(handshake_failure) }).await
}

fn handshake_failure(error: io::Error) -> Failure {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature)) => {
            failure(Reason::Certificate, "its issuer is not trusted")
        }
        Some(rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext { expected, presented })) => {
            let bare = |name: &String| {
                name.split_once('(').map_or(name.as_str(), |(_, rest)| rest).trim_matches(['"', ')']).to_owned()
            };
            let names: Vec<String> = presented.iter().take(12).map(bare).collect();
            failure(Reason::Certificate, format!("it lacks {}, and names {}", expected.to_str(), names.join(", ")))
        }
        Some(rustls::Error::InvalidCertificate(flaw)) => failure(Reason::Certificate, flaw.to_string()),
        _ => failure(Reason::Tls, error.to_string()),
    }
}
