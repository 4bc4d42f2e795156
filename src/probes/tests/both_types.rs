//! A and AAAA together.

use hickory_resolver::proto::op::Message;
use hickory_resolver::proto::op::ResponseCode::{self, *};
use hickory_resolver::proto::rr::RecordType;

use super::queries::{bytes, reply};
use super::*;

/// How a server treats one type: its code, and after how many milliseconds.
type Treatment = Option<(ResponseCode, u64)>;

/// The server answers nothing until both queries are in, and they must come from one socket.
async fn look_up(a: Treatment, aaaa: Treatment, is_uncached: bool) -> (Option<Reason>, Option<Learnt>) {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let serve = async {
        let (mut queries, mut buffer) = (Vec::new(), [0; 512]);
        for _ in 0..2 {
            let (length, client) = socket.recv_from(&mut buffer).await.unwrap();
            queries.push((Message::from_vec(&buffer[..length]).unwrap(), client));
        }
        assert_eq!(queries[0].1, queries[1].1);
        for ((query, client), (kind, treatment)) in queries.iter().zip([(RecordType::A, a), (RecordType::AAAA, aaaa)]) {
            assert_eq!(query.queries[0].query_type, kind);
            let Some((code, millis)) = treatment else { continue };
            tokio::time::sleep(Duration::from_millis(millis)).await;
            let address = ((kind, code) == (RecordType::A, NoError)).then_some([192, 0, 2, 1]);
            socket.send_to(&bytes(reply(query, code, address)), client).await.unwrap();
        }
    };
    let (server, question) = (socket.local_addr().unwrap(), Question::BothTypes { is_uncached });
    let action = ProbeAction::Dns { server, protocol: Protocol::Udp, name: "a.example".into(), question };
    let prober = Prober::default();
    let (attempt, ()) = tokio::join!(once(&prober, action, if a.and(aaaa).is_some() { PATIENT } else { BRIEF }), serve);
    (reason(&attempt), attempt.learnt)
}

#[tokio::test]
async fn a_failure_of_aaaa_alone_is_told_from_one_of_both() {
    let at_once = |code| Some((code, 0));
    let of_aaaa = |reason| (Some(reason), Some(Learnt::AaaaFails(reason)));
    for (a, aaaa, expected) in [
        (at_once(NoError), at_once(NoError), (None, None)),
        (at_once(NXDomain), at_once(NXDomain), (None, None)),
        (at_once(NXDomain), at_once(NoError), (None, None)),
        (at_once(NoError), at_once(NXDomain), of_aaaa(Reason::Nxdomain)),
        (at_once(NXDomain), at_once(ServFail), of_aaaa(Reason::Servfail)),
        (at_once(NoError), at_once(Refused), of_aaaa(Reason::DnsRefused)),
        (at_once(NoError), None, of_aaaa(Reason::Timeout)),
        (at_once(ServFail), at_once(ServFail), (Some(Reason::Servfail), None)),
        (None, at_once(NoError), (Some(Reason::Timeout), None)),
    ] {
        assert_eq!(look_up(a, aaaa, false).await, expected, "{a:?} {aaaa:?}");
    }
}

#[tokio::test]
async fn a_late_aaaa_answer_counts_only_where_no_cache_can_have_sped_up_the_other() {
    let (a, aaaa) = (Some((NoError, 0)), Some((NoError, 1000)));
    let outcomes = tokio::join!(look_up(a, aaaa, true), look_up(a, aaaa, false));
    assert_eq!(outcomes, ((None, Some(Learnt::AaaaLate)), (None, None)));
}
