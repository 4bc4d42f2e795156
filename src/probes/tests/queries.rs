//! Single DNS queries.

use hickory_resolver::proto::op::{Message, MessageType, Query, ResponseCode};
use hickory_resolver::proto::rr::{Name, RData, Record, RecordType};

use super::*;

pub fn reply(query: &Message, code: ResponseCode, address: Option<[u8; 4]>) -> Message {
    let mut reply = query.clone();
    reply.metadata.message_type = MessageType::Response;
    reply.metadata.response_code = code;
    let name = query.queries[0].name.clone();
    reply.answers.extend(address.map(|ip| Record::from_rdata(name, 5, RData::A(std::net::Ipv4Addr::from(ip).into()))));
    reply
}

pub fn right(query: &Message) -> Message {
    reply(query, ResponseCode::NoError, Some([10, 96, 0, 1]))
}

pub fn bytes(message: Message) -> Vec<u8> {
    message.to_vec().unwrap()
}

/// Answers one query with these datagrams.
pub async fn answer(socket: &UdpSocket, replies: impl Fn(&Message) -> Vec<Vec<u8>>) {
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
    let action = ProbeAction::Dns {
        server,
        protocol: Protocol::Udp,
        name: "kubernetes.default.svc.cluster.local".into(),
        question,
    };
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

#[tokio::test]
async fn a_denied_service_is_known_if_its_address_has_its_name() {
    const NAME: &str = "empty.shop.svc.cluster.local";
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let (server, question) = (socket.local_addr().unwrap(), Question::KnowsService([10, 96, 0, 7].into()));
    let action = ProbeAction::Dns { server, protocol: Protocol::Udp, name: NAME.into(), question };
    let prober = Prober::default();
    for (holder, expected) in [(NAME, None), ("deleted.shop.svc.cluster.local", Some(Reason::Nxdomain))] {
        let reverse = |query: &Message| {
            let mut reply = reply(query, ResponseCode::NoError, None);
            let holder = hickory_resolver::proto::rr::rdata::PTR(Name::from_ascii(format!("{holder}.")).unwrap());
            reply.answers.push(Record::from_rdata(query.queries[0].name.clone(), 5, RData::PTR(holder)));
            vec![bytes(reply)]
        };
        let serve = async {
            answer(&socket, |query| vec![bytes(reply(query, ResponseCode::NXDomain, None))]).await;
            answer(&socket, reverse).await;
            std::future::pending().await
        };
        let attempt =
            tokio::select! { attempt = once(&prober, action.clone(), PATIENT) => attempt, never = serve => never };
        assert_eq!(reason(&attempt), expected);
    }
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

pub fn truncated(query: &Message) -> Vec<Vec<u8>> {
    let mut reply = reply(query, ResponseCode::NoError, None);
    reply.metadata.truncation = true;
    vec![bytes(reply)]
}

#[tokio::test]
async fn a_truncated_answer_without_tcp_is_no_answer() {
    assert_eq!(ask_dns(BRIEF, truncated).await, Some(Reason::Malformed));
}

#[test]
fn only_nxdomain_shows_that_a_name_is_absent() {
    use ResponseCode::*;
    let question = Question::IsAbsent(Family::Ipv4);
    let query = dns::query("made-up.corp.example", &question).unwrap();
    let judged = |code, address| dns::judge(&reply(&query, code, address), &question).err();
    assert_eq!(judged(NXDomain, None), None);
    assert_eq!(judged(NoError, None), Some(failure(Reason::NoData, "")));
    assert_eq!(judged(ServFail, None).unwrap().reason, Reason::Servfail);
    // This reason stands for a wildcard record, so no other reply may have it.
    assert_eq!(judged(NoError, Some([10, 0, 0, 9])).unwrap().reason, Reason::WrongAnswer);
    assert_eq!(judged(NotImp, None).unwrap().reason, Reason::Malformed);
}
