//! Finding a path on which full-size packets vanish, and the largest size that passes.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use nodenet_core::model::{Attempt, Learnt, Reason};
use rustix::io::Errno;
use rustix::net::sockopt::{self, Ipv4PathMtuDiscovery, Ipv6PathMtuDiscovery};
use tokio::net::UdpSocket;
use tokio::time::{Instant, timeout_at};

use super::{Outcome, connect, echo, failure, io_failure};

/// Jumbo frames are no larger; loopback's 65,536 need not be tested.
pub const LARGEST_PACKET: u32 = 9216;
const SMALL_PACKET: u32 = 68;
/// Enough copies that ordinary loss does not take them all.
const COPIES: usize = 4;
/// With this many sizes at once, three steps narrow 9,216 down to one.
const SIZES_AT_ONCE: u32 = 21;
const SEARCH_STEPS: u32 = 4;
/// Each hop with a smaller MTU may refuse once.
const MOST_REFUSALS: u32 = 3;

pub fn longest(timeout: Duration) -> Duration {
    timeout * (MOST_REFUSALS + 1 + SEARCH_STEPS)
}

/// A measured limit is something learnt, and a failure too.
pub fn fail_if_blackholed(mut attempt: Attempt) -> Attempt {
    if let Some(Learnt::PathMtu { tried, largest }) = attempt.learnt {
        attempt.failure = Some(failure(Reason::Timeout, format!("{tried} bytes vanish, {largest} pass")));
    }
    attempt
}

pub async fn measure(address: SocketAddr, timeout: Duration) -> Outcome {
    let path = Path::open(address).await.map_err(io_failure)?;
    for _ in 0..MOST_REFUSALS {
        match path.test(timeout).await {
            // A router said what fits, and the kernel has taken note: path MTU discovery works.
            Err(error) if error.raw_os_error() == Some(Errno::MSGSIZE.raw_os_error()) => {}
            outcome => return outcome.map_err(io_failure),
        }
    }
    Ok(None)
}

struct Path {
    socket: UdpSocket,
    is_ipv4: bool,
}

impl Path {
    async fn open(address: SocketAddr) -> io::Result<Self> {
        let socket = connect::udp(address).await?;
        if address.is_ipv4() {
            sockopt::set_ip_mtu_discover(&socket, Ipv4PathMtuDiscovery::DO)?;
        } else {
            sockopt::set_ipv6_mtu_discover(&socket, Ipv6PathMtuDiscovery::DO)?;
        }
        Ok(Self { socket, is_ipv4: address.is_ipv4() })
    }

    fn headers(&self) -> u32 {
        if self.is_ipv4 { 28 } else { 48 }
    }

    async fn test(&self, timeout: Duration) -> io::Result<Option<Learnt>> {
        let known = if self.is_ipv4 { sockopt::ip_mtu(&self.socket) } else { sockopt::ipv6_mtu(&self.socket) }?;
        let full = known.clamp(SMALL_PACKET, LARGEST_PACKET);
        let started = Instant::now();
        if self.returned(&[full], timeout / 4).await?.contains(&full) {
            return Ok(None);
        }
        let returned =
            self.returned(&[[SMALL_PACKET, full]; COPIES].concat(), timeout.saturating_sub(started.elapsed())).await?;
        match returned.last() {
            None => return Err(io::ErrorKind::TimedOut.into()),
            Some(size) if *size == full => return Ok(None),
            Some(_) => {}
        }
        let (mut passes, mut vanishes) = (SMALL_PACKET, full);
        for _ in 0..SEARCH_STEPS {
            let step = (vanishes - passes).div_ceil(SIZES_AT_ONCE + 1).max(1);
            let sizes: Vec<u32> = (passes + step..vanishes).step_by(step as usize).collect();
            if sizes.is_empty() {
                break;
            }
            passes = self.returned(&sizes.repeat(2), timeout / 4).await?.last().copied().unwrap_or(passes);
            vanishes = vanishes.min(passes + step);
        }
        // If all but the last byte passes, the full-size packets were simply lost.
        if passes + 1 >= full && self.returned(&[full; COPIES], timeout / 4).await?.contains(&full) {
            return Ok(None);
        }
        Ok(Some(Learnt::PathMtu { tried: full, largest: passes }))
    }

    /// Sends packets of these sizes, and gives the sizes that came back before the largest did or time ran out.
    async fn returned(&self, sizes: &[u32], wait: Duration) -> io::Result<BTreeSet<u32>> {
        let largest = sizes.iter().copied().max().unwrap_or(SMALL_PACKET);
        let request = echo::request();
        let mut buffer = vec![0; (largest - self.headers()) as usize];
        buffer[..echo::HEADER].copy_from_slice(&request);
        for size in sizes {
            self.socket.send(&buffer[..(size - self.headers()) as usize]).await?;
        }
        let deadline = Instant::now() + wait;
        let mut returned = BTreeSet::new();
        while !returned.contains(&largest)
            && Instant::now() < deadline
            && let Ok(received) = timeout_at(deadline, self.socket.recv(&mut buffer)).await
        {
            let length = received?;
            let size = u32::try_from(length).unwrap_or_default() + self.headers();
            if echo::read_reply(&request, &buffer[..length]).is_ok() && sizes.contains(&size) {
                returned.insert(size);
            }
        }
        Ok(returned)
    }
}
