//! Probes against servers on loopback that misbehave as real ones cannot be made to.

mod both_types;
mod kube_proxy;
mod lookups;
mod queries;
mod sizes;
mod timing;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use nodenet_core::model::{Family, Protocol, ResolvConf, TargetHost};
use nodenet_core::request::{Question, TargetRequest};
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, UdpSocket};
use tokio_rustls::TlsAcceptor;

use super::responder::Responder;
use super::*;

/// For probes that get an answer; they end as soon as it comes.
const PATIENT: u64 = 20_000;
/// For probes that must run out of time.
const BRIEF: u64 = 1000;

async fn once(prober: &Prober, action: ProbeAction, timeout_ms: u64) -> Attempt {
    prober.run(&Request { action, tries: 1, timeout_ms }).await.remove(0)
}

fn reason(attempt: &Attempt) -> Option<Reason> {
    attempt.failure.as_ref().map(|failure| failure.reason)
}

/// A responder on a loopback address of its own, so that tests cannot meet.
fn responder(host: u8) -> (Responder, SocketAddr) {
    let mut responder = Responder::default();
    let mut ports = (20_000..21_000).map(|port| SocketAddr::from(([127, 99, 0, host], port)));
    let address = ports.find(|address| responder.listen_on(*address).is_ok()).unwrap();
    (responder, address)
}

#[tokio::test]
async fn the_responder_answers_and_passes_on_its_nodes_fault() {
    let (responder, address) = responder(1);
    let prober = Prober::default();
    assert_eq!(once(&prober, ProbeAction::PathMtu { address }, PATIENT).await.failure, None);
    for (at_fault, protocol) in
        [(false, Protocol::Udp), (true, Protocol::Udp), (false, Protocol::Tcp), (true, Protocol::Tcp)]
    {
        responder.admit_fault(at_fault);
        let attempt = once(&prober, ProbeAction::Echo { address, protocol }, PATIENT).await;
        assert_eq!((attempt.failure, attempt.learnt), (None, at_fault.then_some(Learnt::PeerAtFault)));
    }
}

#[tokio::test]
async fn the_responder_ignores_strangers_and_never_amplifies() {
    let (_responder, address) = responder(2);
    let socket = connect::udp(address).unwrap();
    let request = echo::request();
    let mut a_reply = request;
    assert!(echo::answer(&mut a_reply, false));
    let padded = [&request[..], &[7; 100]].concat();
    for datagram in [&[][..], b"GET / HTTP/1.1\r\n\r\n", &request[..15], &a_reply, &padded] {
        socket.send(datagram).await.unwrap();
    }
    // Replies come in order, so the first would be to a stranger if any were answered.
    assert_eq!(
        tokio::time::timeout(Duration::from_millis(PATIENT), socket.recv(&mut [0; 2000])).await.unwrap().unwrap(),
        padded.len()
    );
}

/// An HTTPS server whose certificate has this one name, and a prober that trusts it.
async fn https_server(name: &str, answer: fn(&str) -> (u16, &'static str)) -> (SocketAddr, Prober) {
    let key = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(nodenet_io::tls::provider())
        .with_safe_default_protocol_versions()
        .unwrap();
    let secret = PrivateKeyDer::try_from(key.signing_key.serialize_der()).unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(
        config.with_no_client_auth().with_single_cert(vec![key.cert.der().clone()], secret).unwrap(),
    ));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(mut stream) = acceptor.accept(stream).await else { continue };
            let mut buffer = [0; 1024];
            while let Ok(length @ 1..) = stream.read(&mut buffer).await {
                let (status, body) = answer(str::from_utf8(&buffer[..length]).unwrap().split(' ').nth(1).unwrap());
                let response = format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len());
                stream.write_all(response.as_bytes()).await.unwrap();
            }
        }
    });
    let prober = Prober::default();
    prober.trust(&key.cert.pem(), None);
    (address, prober)
}

async fn ask_api(certificate_name: &str, answer: fn(&str) -> (u16, &'static str)) -> Option<(Reason, String)> {
    let (address, prober) = https_server(certificate_name, answer).await;
    let attempt =
        once(&prober, ProbeAction::ApiReady { address, service: "fd00:10:96::1".parse().unwrap() }, PATIENT).await;
    attempt.failure.map(|failure| (failure.reason, failure.detail.into()))
}

#[tokio::test]
async fn certificate_addresses_are_compared_as_addresses() {
    assert_eq!(ask_api("fd00:10:96:0:0:0:0:1", |_| (200, "\"apps/v1\"")).await, None);
    let (reason, detail) = ask_api("fd00:10:96::2", |_| (200, "")).await.unwrap();
    assert_eq!((reason, detail.as_str()), (Reason::Certificate, "it lacks fd00:10:96::1, and names fd00:10:96::2"));
}

#[tokio::test]
async fn only_the_servers_own_trouble_makes_it_unready() {
    const NAME: &str = "fd00:10:96::1";
    assert_eq!(ask_api(NAME, |_| (401, "")).await, None);
    assert_eq!(ask_api(NAME, |_| (429, "")).await, None);
    let failing = ask_api(NAME, |_| (500, "[+]ping ok\n[-]etcd failed: reason withheld\n")).await;
    assert_eq!(failing, Some((Reason::Status, "/readyz gives 500; failing checks: etcd".into())));
    let no_apps = ask_api(NAME, |path| if path == "/readyz" { (200, "ok") } else { (404, "") }).await;
    assert!(no_apps.unwrap().1.contains("lacks apps/v1"));
}

#[tokio::test]
async fn a_target_fails_in_the_phase_that_is_broken() {
    let (address, trusting) = https_server("127.0.0.1", |path| if path == "/up" { (204, "") } else { (503, "") }).await;
    let expecting = |path: &str, expect_status| {
        let (host, resolver) = (TargetHost::Address(address.ip()), ResolvConf::default());
        ProbeAction::Target(TargetRequest {
            host,
            family: Family::Ipv4,
            resolver,
            port: Some(address.port()),
            path: Some(path.into()),
            tls: true,
            expect_status,
        })
    };
    let target = |path| expecting(path, Vec::new());
    assert_eq!(reason(&once(&trusting, expecting("/down", vec![503..=503]), PATIENT).await), None);
    assert_eq!(reason(&once(&trusting, expecting("/up", vec![200..=200]), PATIENT).await), Some(Reason::Status));
    assert_eq!(reason(&once(&trusting, target("/up"), PATIENT).await), None);
    assert_eq!(reason(&once(&trusting, target("/down"), PATIENT).await), Some(Reason::Status));
    assert_eq!(reason(&once(&Prober::default(), target("/up"), PATIENT).await), Some(Reason::Certificate));
}
