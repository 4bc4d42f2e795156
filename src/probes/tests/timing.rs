//! Probers and servers that are slow to get to a packet. A test has one thread, so blocking it stalls all that it runs.

use std::thread;

use super::queries::{bytes, right};
use super::*;

const STALL: Duration = Duration::from_millis(1500);
/// Far below the stall, and far above what loopback takes on a busy machine.
const QUICK: u64 = 250_000;

/// Answers one datagram from a thread of its own, after this long.
fn server(after: Duration, answer: fn(&mut Vec<u8>)) -> SocketAddr {
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    thread::spawn(move || {
        let mut packet = vec![0; 512];
        let (length, client) = socket.recv_from(&mut packet).unwrap();
        packet.truncate(length);
        thread::sleep(after);
        answer(&mut packet);
        socket.send_to(&packet, client).unwrap();
    });
    address
}

/// As a responder that knows nothing of the held time.
fn plain_echo(after: Duration) -> ProbeAction {
    ProbeAction::Echo { address: server(after, |packet| packet[6] = 1), protocol: Protocol::Udp }
}

fn query(after: Duration) -> ProbeAction {
    let server = server(after, |packet| {
        *packet = bytes(right(&hickory_resolver::proto::op::Message::from_vec(packet).unwrap()));
    });
    let question = Question::HasAddress([10, 96, 0, 1].into());
    ProbeAction::Dns { server, protocol: Protocol::Udp, name: "kubernetes".into(), question }
}

/// Stalls the process when the runtime has turned this often.
async fn stall_after(turns: u32) {
    for _ in 0..turns {
        tokio::task::yield_now().await;
    }
    thread::sleep(STALL);
}

async fn listen(action: ProbeAction, timeout_ms: u64) -> (Attempt, Vec<Attempt>) {
    let (mut attempts, late) =
        Arc::new(Prober::default()).run_and_listen(Request { action, tries: 1, timeout_ms }).await;
    (attempts.remove(0), late.collect().await)
}

#[tokio::test]
async fn an_answer_that_sat_in_the_socket_passes_with_the_time_that_it_took() {
    let (prober, soon) = (Prober::default(), Duration::from_millis(20));
    // The kernel starts stamping a moment after the first socket asks for it.
    once(&prober, plain_echo(soon), PATIENT).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let connect = ProbeAction::Connect { address: listener.local_addr().unwrap() };
    let (echo, query, (connect, ())) =
        tokio::join!(once(&prober, plain_echo(soon), BRIEF), once(&prober, query(soon), BRIEF), async {
            sleep(Duration::from_millis(2)).await;
            tokio::join!(biased; once(&prober, connect, BRIEF), stall_after(0))
        },);
    for (attempt, least) in [(echo, 20_000), (query, 20_000), (connect, 1)] {
        assert!(attempt.failure.is_none() && (least..QUICK).contains(&attempt.micros), "{attempt:?}");
    }
}

#[tokio::test]
async fn an_exchange_of_several_steps_outlasts_a_stall() {
    let (address, prober) = https_server("127.0.0.1", |_| (200, "")).await;
    let action = ProbeAction::ApiHandshake { address, judge: true };
    let (attempt, ()) = tokio::join!(once(&prober, action, BRIEF / 3), stall_after(2));
    assert!(attempt.failure.is_none() && attempt.micros < 1_000_000, "{attempt:?}");
}

#[tokio::test]
async fn being_hung_up_on_counts_unless_the_prober_stalled() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let action = ProbeAction::Echo { address: listener.local_addr().unwrap(), protocol: Protocol::Tcp };
    thread::spawn(move || listener.incoming().take(2).for_each(drop));
    let (prober, request) = (Prober::default(), Request { action, tries: 1, timeout_ms: PATIENT });
    assert_eq!(prober.run(&request).await.iter().map(reason).collect::<Vec<_>>(), [Some(Reason::NoReply)]);
    assert_eq!(tokio::join!(biased; prober.run(&request), stall_after(0)).0, []);
}

#[tokio::test]
async fn an_answer_after_the_timeout_is_reported_after_the_failure() {
    let (echo, query) = tokio::join!(listen(plain_echo(STALL), 200), listen(query(STALL), 200));
    for (attempt, late) in [echo, query] {
        assert_eq!((reason(&attempt), attempt.micros), (Some(Reason::Timeout), 200_000));
        assert!(matches!(late[..], [Attempt { micros: 1_500_000.., failure: None, .. }]), "{late:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn listening_on_holds_up_no_result_and_ends() {
    let silent = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let action = ProbeAction::Echo { address: silent.local_addr().unwrap(), protocol: Protocol::Udp };
    let began = tokio::time::Instant::now();
    let (_, late) = Arc::new(Prober::default()).run_and_listen(Request { action, tries: 1, timeout_ms: BRIEF }).await;
    assert!(began.elapsed() < Duration::from_millis(BRIEF + 20));
    assert_eq!(late.count().await, 0);
    assert_eq!(began.elapsed().as_secs(), 6);
}

#[tokio::test]
async fn the_time_for_which_a_responder_sat_on_an_echo_is_not_the_networks() {
    let (_responder, address) = responder(3);
    let action = ProbeAction::Echo { address, protocol: Protocol::Udp };
    once(&Prober::default(), action.clone(), PATIENT).await;
    sleep(Duration::from_millis(100)).await;
    let prober = thread::spawn(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(listen(action, 200))
    });
    thread::sleep(STALL);
    let (attempt, late) = tokio::task::spawn_blocking(|| prober.join().unwrap()).await.unwrap();
    assert_eq!(reason(&attempt), Some(Reason::Timeout));
    assert!(matches!(late[..], [Attempt { micros: ..QUICK, failure: None, .. }]), "{late:?}");
}

#[tokio::test]
async fn a_request_with_no_room_for_the_held_time_gets_the_plain_reply() {
    let (_responder, address) = responder(4);
    let (socket, mut reply) = (connect::udp(address).unwrap(), [0; 64]);
    socket.send(b"nodnet\0\x0012345678").await.unwrap();
    let length = socket.recv(&mut reply).await.unwrap();
    assert_eq!(&reply[..length], b"nodnet\x01\x0012345678");
}
