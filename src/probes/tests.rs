//! Probes against servers on loopback that misbehave as real ones cannot be made to.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hickory_resolver::proto::op::{Message, MessageType, Query, ResponseCode};
use hickory_resolver::proto::rr::{Name, RData, Record, RecordType};
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, UdpSocket};
use tokio_rustls::TlsAcceptor;

use super::responder::Responder;
use super::*;
use crate::model::{Family, Protocol, ResolvConf, TargetHost};

/// For probes that get an answer; they end as soon as it comes.
const PATIENT: u64 = 20_000;
/// For probes that must run out of time.
const BRIEF: u64 = 1000;

async fn once(prober: &Prober, action: Action, timeout_ms: u64) -> Attempt {
    prober.run(&Request { action, tries: 1, timeout_ms }).await.remove(0)
}

fn reason(attempt: &Attempt) -> Option<Reason> {
    attempt.failure.as_ref().map(|failure| failure.reason)
}

fn reply(query: &Message, code: ResponseCode, address: Option<[u8; 4]>) -> Message {
    let mut reply = query.clone();
    reply.metadata.message_type = MessageType::Response;
    reply.metadata.response_code = code;
    let name = query.queries[0].name.clone();
    reply.answers.extend(address.map(|ip| Record::from_rdata(name, 5, RData::A(std::net::Ipv4Addr::from(ip).into()))));
    reply
}

fn right(query: &Message) -> Message {
    reply(query, ResponseCode::NoError, Some([10, 96, 0, 1]))
}

fn bytes(message: Message) -> Vec<u8> {
    message.to_vec().unwrap()
}

/// Answers one query with these datagrams.
async fn answer(socket: &UdpSocket, replies: impl Fn(&Message) -> Vec<Vec<u8>>) {
    let mut buffer = [0; 512];
    let (length, client) = socket.recv_from(&mut buffer).await.unwrap();
    for datagram in replies(&Message::from_vec(&buffer[..length]).unwrap()) {
        socket.send_to(&datagram, client).await.unwrap();
    }
}

/// Asks a server that sends back these datagrams.
async fn ask_dns(timeout_ms: u64, replies: fn(&Message) -> Vec<Vec<u8>>) -> Option<Reason> {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let server = socket.local_addr().unwrap();
    let question = Question::HasAddress([10, 96, 0, 1].into());
    let action =
        Action::Dns { server, protocol: Protocol::Udp, name: "kubernetes.default.svc.cluster.local".into(), question };
    let prober = Prober::default();
    let (attempt, ()) = tokio::join!(once(&prober, action, timeout_ms), answer(&socket, replies));
    assert!(socket.try_recv(&mut [0; 512]).is_err(), "a second query would hide loss");
    reason(&attempt)
}

#[tokio::test]
async fn dns_keeps_each_kind_of_answer_apart() {
    use ResponseCode::*;
    assert_eq!(ask_dns(PATIENT, |query| vec![bytes(right(query))]).await, None);
    assert_eq!(ask_dns(PATIENT, |query| vec![bytes(reply(query, NXDomain, None))]).await, Some(Reason::Nxdomain));
    assert_eq!(ask_dns(PATIENT, |query| vec![bytes(reply(query, ServFail, None))]).await, Some(Reason::Servfail));
    assert_eq!(ask_dns(PATIENT, |query| vec![bytes(reply(query, Refused, None))]).await, Some(Reason::DnsRefused));
    assert_eq!(ask_dns(PATIENT, |query| vec![bytes(reply(query, NoError, None))]).await, Some(Reason::WrongAnswer));
    assert_eq!(
        ask_dns(PATIENT, |query| vec![bytes(reply(query, NoError, Some([10, 0, 0, 9])))]).await,
        Some(Reason::WrongAnswer)
    );
    assert_eq!(ask_dns(BRIEF, |_| Vec::new()).await, Some(Reason::Timeout));
}

fn to_another_question(query: &Message) -> Vec<u8> {
    let mut reply = right(query);
    reply.queries = vec![Query::query(Name::from_ascii("other.example.").unwrap(), RecordType::A)];
    bytes(reply)
}

/// As the answer to an earlier query would be.
fn late(query: &Message) -> Vec<u8> {
    let mut reply = right(query);
    reply.metadata.id ^= 1;
    bytes(reply)
}

#[tokio::test]
async fn dns_takes_no_stray_for_the_answer() {
    let outcomes = tokio::join!(
        ask_dns(BRIEF, |query| vec![to_another_question(query)]),
        ask_dns(BRIEF, |query| vec![late(query)]),
        ask_dns(BRIEF, |query| vec![bytes(right(query))[..20].to_vec(), Vec::new()]),
        ask_dns(BRIEF, |query| vec![bytes(query.clone())]),
    );
    assert_eq!(<[_; 4]>::from(outcomes), [Some(Reason::Malformed); 4]);
}

#[tokio::test]
async fn dns_waits_past_strays_and_ignores_duplicates() {
    let noisy = |query: &Message| {
        vec![vec![0xff; 40], late(query), to_another_question(query), bytes(right(query)), bytes(right(query))]
    };
    assert_eq!(ask_dns(PATIENT, noisy).await, None);
}

fn truncated(query: &Message) -> Vec<Vec<u8>> {
    let mut reply = reply(query, ResponseCode::NoError, None);
    reply.metadata.truncation = true;
    vec![bytes(reply)]
}

#[tokio::test]
async fn a_truncated_answer_without_tcp_is_no_answer() {
    assert_eq!(ask_dns(BRIEF, truncated).await, Some(Reason::Malformed));
}

async fn look_up(servers: &[SocketAddr]) -> Result<Vec<IpAddr>, Reason> {
    let found = lookup::ask_in_turn(servers, "db.example.", Family::Ipv4, Duration::from_millis(PATIENT)).await;
    found.map_err(|failure| failure.reason)
}

/// Looks an absolute name up on servers that answer with these codes.
async fn look_up_on(codes: [ResponseCode; 2]) -> Result<Vec<IpAddr>, Reason> {
    let sockets = join_all(codes.map(|_| async { UdpSocket::bind("127.0.0.1:0").await.unwrap() })).await;
    let servers: Vec<_> = sockets.iter().map(|socket| socket.local_addr().unwrap()).collect();
    let serve = async {
        for (socket, code) in sockets.iter().zip(codes) {
            let address = (code == ResponseCode::NoError).then_some([10, 96, 0, 1]);
            answer(socket, |query| vec![bytes(reply(query, code, address))]).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        found = look_up(&servers) => found,
        never = serve => never,
    }
}

#[tokio::test]
async fn an_absolute_name_goes_to_the_next_server_only_after_a_failure() {
    use ResponseCode::*;
    let found = Ok(vec![IpAddr::from([10, 96, 0, 1])]);
    assert_eq!(look_up_on([NoError, NXDomain]).await, found);
    assert_eq!(look_up_on([ServFail, NoError]).await, found);
    assert_eq!(look_up_on([Refused, NoError]).await, found);
    assert_eq!(look_up_on([NXDomain, NoError]).await, Err(Reason::Nxdomain));
    assert_eq!(look_up_on([ServFail, Refused]).await, Err(Reason::Servfail));
}

#[tokio::test]
async fn a_long_answer_for_an_absolute_name_comes_over_tcp() {
    // No other test uses this address, so the port is free for TCP too.
    let socket = UdpSocket::bind("127.99.1.1:0").await.unwrap();
    let server = socket.local_addr().unwrap();
    let listener = TcpListener::bind(server).await.unwrap();
    let serve = async {
        answer(&socket, truncated).await;
        let (mut stream, _) = listener.accept().await.unwrap();
        let mut query = vec![0; stream.read_u16().await.unwrap().into()];
        stream.read_exact(&mut query).await.unwrap();
        let reply = bytes(right(&Message::from_vec(&query).unwrap()));
        stream.write_u16(reply.len().try_into().unwrap()).await.unwrap();
        stream.write_all(&reply).await.unwrap();
        std::future::pending().await
    };
    let found = tokio::select! {
        found = look_up(std::slice::from_ref(&server)) => found,
        never = serve => never,
    };
    assert_eq!(found, Ok(vec![IpAddr::from([10, 96, 0, 1])]));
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
    assert_eq!(once(&prober, Action::PathMtu { address }, PATIENT).await.failure, None);
    for (at_fault, protocol) in
        [(false, Protocol::Udp), (true, Protocol::Udp), (false, Protocol::Tcp), (true, Protocol::Tcp)]
    {
        responder.admit_fault(at_fault);
        let attempt = once(&prober, Action::Echo { address, protocol }, PATIENT).await;
        assert_eq!((attempt.failure, attempt.learnt), (None, at_fault.then_some(Learnt::PeerAtFault)));
    }
}

#[tokio::test]
async fn the_responder_ignores_strangers_and_never_amplifies() {
    let (_responder, address) = responder(2);
    let socket = connect::udp(address).await.unwrap();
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

#[tokio::test]
async fn the_search_finds_the_exact_size_at_which_packets_vanish() {
    const LIMIT: usize = 1404;
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    socket2::SockRef::from(&socket).set_recv_buffer_size(1 << 20).unwrap();
    let address = socket.local_addr().unwrap();
    tokio::spawn(async move {
        let mut buffer = [0; 10_000];
        while let Ok((length, client)) = socket.recv_from(&mut buffer).await {
            if length + 28 <= LIMIT && echo::answer(&mut buffer[..length], false) {
                socket.send_to(&buffer[..length], client).await.unwrap();
            }
        }
    });
    let attempt = once(&Prober::default(), Action::PathMtu { address }, 2 * BRIEF).await;
    assert_eq!(attempt.learnt, Some(Learnt::PathMtu { tried: mtu::LARGEST_PACKET, largest: LIMIT as u32 }));
    assert!(attempt.failure.is_some());
}

/// An HTTPS server whose certificate has this one name, and a prober that trusts it.
async fn https_server(name: &str, answer: fn(&str) -> (u16, &'static str)) -> (SocketAddr, Prober) {
    let key = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(crate::tls::provider())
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
    let attempt = once(&prober, Action::ApiReady { address, service: "fd00:10:96::1".parse().unwrap() }, PATIENT).await;
    attempt.failure.map(|failure| (failure.reason, failure.detail))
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
    let target = |path: &str| {
        let (host, resolver) = (TargetHost::Address(address.ip()), ResolvConf::default());
        Action::Target(TargetRequest {
            host,
            family: Family::Ipv4,
            resolver,
            port: Some(address.port()),
            path: Some(path.into()),
            tls: true,
        })
    };
    assert_eq!(reason(&once(&trusting, target("/up"), PATIENT).await), None);
    assert_eq!(reason(&once(&trusting, target("/down"), PATIENT).await), Some(Reason::Status));
    assert_eq!(reason(&once(&Prober::default(), target("/up"), PATIENT).await), Some(Reason::Certificate));
}
