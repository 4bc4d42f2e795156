//! Whole lookups, which must end as glibc's do.

use std::net::IpAddr;

use hickory_resolver::proto::op::{Message, ResponseCode};

use super::queries::{answer, bytes, reply, right, truncated};
use super::*;

async fn look_up(servers: &[SocketAddr]) -> Result<Vec<IpAddr>, Reason> {
    resolve(servers, "db.example.", PATIENT).await
}

async fn resolve(servers: &[SocketAddr], name: &str, timeout_ms: u64) -> Result<Vec<IpAddr>, Reason> {
    let conf = ResolvConf { search: vec!["svc.test".into(), "corp.test".into()], ndots: 5, ..ResolvConf::default() };
    let found = lookup::resolve_on(servers, &conf, name, Family::Ipv4, Duration::from_millis(timeout_ms)).await;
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

/// A server that gives each name this code after this many milliseconds, or no answer.
async fn server(delay_ms: u64, code_of: fn(&str) -> Option<ResponseCode>) -> SocketAddr {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    tokio::spawn(async move {
        let mut buffer = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut buffer).await {
            let query = Message::from_vec(&buffer[..length]).unwrap();
            let Some(code) = code_of(&query.queries[0].name.to_ascii()) else { continue };
            sleep(Duration::from_millis(delay_ms)).await;
            let address = (code == ResponseCode::NoError).then_some([10, 96, 0, 1]);
            socket.send_to(&bytes(reply(&query, code, address)), client).await.unwrap();
        }
    });
    address
}

fn knows(name: &str, known: &str) -> Option<ResponseCode> {
    Some(if name == known { ResponseCode::NoError } else { ResponseCode::NXDomain })
}

#[tokio::test]
async fn a_silent_nameserver_delays_a_lookup_and_does_not_fail_it() {
    let silent = server(0, |_| None).await;
    let working = server(0, |name| knows(name, "db.corp.test.")).await;
    let (second, third) = ([silent, working], [silent, silent, working]);
    let (absolute, searched, after_two, absent, unanswered) = tokio::join!(
        resolve(&second, "db.corp.test.", 3 * BRIEF),
        resolve(&second, "db", 3 * BRIEF),
        resolve(&third, "db", 3 * BRIEF),
        resolve(&second, "other", 3 * BRIEF),
        resolve(&third[..2], "db.corp", BRIEF),
    );
    let found = Ok(vec![IpAddr::from([10, 96, 0, 1])]);
    assert_eq!([&absolute, &searched, &after_two], [&found; 3]);
    assert_eq!((absent, unanswered), (Err(Reason::Nxdomain), Err(Reason::Timeout)));
}

#[tokio::test]
async fn a_slow_first_nameserver_outranks_a_second_that_knows_nothing() {
    let slow = server(1200, |name| knows(name, "db.test.")).await;
    let outsider = server(0, |_| Some(ResponseCode::NXDomain)).await;
    assert!(resolve(&[slow, outsider, outsider], "db.test.", 3 * BRIEF).await.is_ok());
}

#[tokio::test]
async fn a_search_goes_on_past_a_broken_domain() {
    let silent = server(0, |name| knows(name, "db.test.").filter(|_| !name.ends_with("corp.test."))).await;
    let failing = server(0, |name| {
        if name.ends_with("svc.test.") { Some(ResponseCode::ServFail) } else { knows(name, "db.corp.test.") }
    });
    assert!(resolve(&[failing.await], "db", PATIENT).await.is_ok());
    assert!(resolve(&[silent], "db.test", 2 * BRIEF).await.is_ok());
}
