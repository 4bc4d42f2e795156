//! Paths that lose large packets, for their size or otherwise.

use super::*;

/// What the probe makes of a path that lets through the sizes for which this holds.
async fn measure(mut passes: impl FnMut(u32) -> bool + Send + 'static) -> Attempt {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    socket2::SockRef::from(&socket).set_recv_buffer_size(1 << 20).unwrap();
    let address = socket.local_addr().unwrap();
    tokio::spawn(async move {
        let mut buffer = [0; 10_000];
        while let Ok((length, client)) = socket.recv_from(&mut buffer).await {
            if passes(length as u32 + 28) && echo::answer(&mut buffer[..length], false) {
                socket.send_to(&buffer[..length], client).await.unwrap();
            }
        }
    });
    once(&Prober::default(), ProbeAction::PathMtu { address }, 2 * BRIEF).await
}

fn limit(largest: u32) -> Option<Learnt> {
    Some(Learnt::PathMtu { tried: mtu::LARGEST_PACKET, largest })
}

#[tokio::test]
async fn the_search_finds_the_exact_size_at_which_packets_vanish() {
    for largest in [68, 1404, 9215] {
        let attempt = measure(move |size| size <= largest).await;
        assert_eq!((reason(&attempt), attempt.learnt), (Some(Reason::Timeout), limit(largest)));
    }
}

#[tokio::test]
async fn a_limit_is_found_on_a_lossy_path_too() {
    let mut random = fastrand::Rng::with_seed(1);
    assert_eq!(measure(move |size| size <= 1404 && random.u8(..10) > 0).await.learnt, limit(1404));
}

#[tokio::test]
async fn a_full_queue_and_heavy_loss_are_no_limit() {
    let trials = (0..10).flat_map(|seed| {
        let (mut room, mut luck) = (fastrand::Rng::with_seed(seed), fastrand::Rng::with_seed(seed));
        [measure(move |size| size <= room.u32(68..1500)).boxed(), measure(move |_| luck.u8(..10) < 3).boxed()]
    });
    for attempt in join_all(trials).await {
        assert_eq!(attempt.learnt, None);
    }
}
