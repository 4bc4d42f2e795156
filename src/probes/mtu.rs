//! Finding a path on which full-size packets vanish, and the largest size that passes. A full queue or a lossy link
//! drops large packets too, but not at the same byte time after time.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use nodenet_core::model::{Attempt, Learnt, Reason};
use rustix::io::Errno;
use rustix::net::sockopt::{self, Ipv4PathMtuDiscovery, Ipv6PathMtuDiscovery};
use tokio::net::UdpSocket;
use tokio::time::{Instant, sleep};

use super::{Outcome, connect, echo, failure, io_failure, stopwatch};
use crate::patience;

/// Jumbo frames are no larger; loopback's 65,536 need not be tested.
pub const LARGEST_PACKET: u32 = 9216;
const SMALL_PACKET: u32 = 68;
/// Enough copies that ordinary loss does not take them all.
const COPIES: usize = 4;
/// With this many sizes at once, four steps narrow 9,216 down to one. More would overflow the responder's socket.
const SIZES_AT_ONCE: u32 = 9;
/// How often the limit must show, and how far apart, so that a queue has moved on.
const CONFIRMATIONS: u32 = 3;
const CONFIRMATION_GAP: Duration = Duration::from_millis(60);
/// Leaves room to search again after a lost packet has led the search astray.
const MOST_BATCHES: u32 = 16;
/// For packets that the small ones behind them have overtaken.
const STRAGGLERS: Duration = Duration::from_millis(20);
/// Each hop with a smaller MTU may refuse once.
const MOST_REFUSALS: u32 = 3;

pub fn longest(timeout: Duration) -> Duration {
    (timeout + STRAGGLERS + CONFIRMATION_GAP) * (MOST_REFUSALS + 2 + MOST_BATCHES)
}

/// A measured limit is something learnt, and a failure too.
pub fn fail_if_blackholed(mut attempt: Attempt) -> Attempt {
    if let Some(Learnt::PathMtu { tried, largest }) = attempt.learnt {
        attempt.failure = Some(failure(Reason::Timeout, format!("{tried} bytes vanish, {largest} pass")));
    }
    attempt
}

pub async fn measure(address: SocketAddr, timeout: Duration) -> Outcome {
    let mut path = Path::open(address, timeout).map_err(io_failure)?;
    for _ in 0..MOST_REFUSALS {
        match path.test().await {
            // A router said what fits, and the kernel has taken note: path MTU discovery works.
            Err(error) if error.raw_os_error() == Some(Errno::MSGSIZE.raw_os_error()) => {}
            outcome => return outcome.map_err(io_failure)?,
        }
    }
    Ok(None)
}

struct Path {
    socket: UdpSocket,
    is_ipv4: bool,
    timeout: Duration,
    /// The header of each batch so far.
    requests: Vec<[u8; echo::HEADER]>,
    /// The largest packet that has come back, however late.
    largest: u32,
}

impl Path {
    fn open(address: SocketAddr, timeout: Duration) -> io::Result<Self> {
        let socket = connect::udp(address)?;
        if address.is_ipv4() {
            sockopt::set_ip_mtu_discover(&socket, Ipv4PathMtuDiscovery::DO)?;
        } else {
            sockopt::set_ipv6_mtu_discover(&socket, Ipv6PathMtuDiscovery::DO)?;
        }
        Ok(Self { socket, is_ipv4: address.is_ipv4(), timeout, requests: Vec::new(), largest: 0 })
    }

    fn headers(&self) -> u32 {
        if self.is_ipv4 { 28 } else { 48 }
    }

    async fn test(&mut self) -> io::Result<Outcome> {
        let known = if self.is_ipv4 { sockopt::ip_mtu(&self.socket) } else { sockopt::ipv6_mtu(&self.socket) }?;
        let full = known.clamp(SMALL_PACKET, LARGEST_PACKET);
        self.exchange(&[full], full, self.timeout / 4).await?;
        if self.largest < full {
            self.batch(&[full; COPIES], full).await?;
        }
        let (mut vanishes, mut confirmed) = (full, 0);
        for _ in 0..MOST_BATCHES {
            let passes = self.largest;
            if passes >= full {
                break;
            } else if passes >= vanishes {
                (vanishes, confirmed) = (full, 0);
            }
            if passes + 1 < vanishes {
                let step = (vanishes - passes).div_ceil(SIZES_AT_ONCE + 1);
                let sizes: Vec<u32> = (passes + step..vanishes).step_by(step as usize).collect();
                // The largest go first, so that a queue which fills up does not look like a limit.
                let twice: Vec<u32> = sizes.iter().rev().flat_map(|size| [*size; 2]).collect();
                self.batch(&twice, full).await?;
                vanishes = sizes.into_iter().find(|size| *size > self.largest).unwrap_or(vanishes);
                continue;
            }
            sleep(CONFIRMATION_GAP).await;
            let returned = self.batch(&[full, vanishes, passes].repeat(COPIES), full).await?;
            let copies = returned.iter().filter(|size| **size == passes).count();
            confirmed += u32::from(self.largest == passes && copies >= COPIES - 1);
            if confirmed == CONFIRMATIONS {
                return Ok(Ok(Some(Learnt::PathMtu { tried: full, largest: passes })));
            }
        }
        let vague = || failure(Reason::Timeout, "large packets are lost, at no fixed size");
        Ok(if self.largest >= full { Ok(None) } else { Err(vague()) })
    }

    /// Sends these with small packets behind them, whose return shows that the path and the responder work meanwhile.
    async fn batch(&mut self, sizes: &[u32], full: u32) -> io::Result<Vec<u32>> {
        let returned = self.exchange(&[sizes, &[SMALL_PACKET; COPIES]].concat(), full, self.timeout).await?;
        if returned.is_empty() && self.largest < full { Err(io::ErrorKind::TimedOut.into()) } else { Ok(returned) }
    }

    /// Sends packets of these sizes. Gives the sizes that came back before a full one did, or soon after a small one.
    async fn exchange(&mut self, sizes: &[u32], full: u32, wait: Duration) -> io::Result<Vec<u32>> {
        let request = echo::request();
        self.requests.push(request);
        let mut buffer = vec![0; (full - self.headers()) as usize];
        buffer[..echo::HEADER].copy_from_slice(&request);
        for size in sizes {
            self.socket.send(&buffer[..(size - self.headers()) as usize]).await?;
        }
        let sent = Instant::now();
        let (mut deadline, mut returned) = (sent + wait, Vec::new());
        // Bounded, whatever the other end sends.
        for _ in 0..sizes.len() + 4 * SIZES_AT_ONCE as usize {
            let Some(received) = patience::by(deadline, self.socket.recv(&mut buffer)).await else { break };
            let reply = &buffer[..received?];
            let size = u32::try_from(reply.len()).unwrap_or_default() + self.headers();
            let Some(answered) = self.requests.iter().find(|request| echo::read_reply(request, reply).is_ok()) else {
                continue;
            };
            self.largest = self.largest.max(size).max(SMALL_PACKET);
            if *answered == request {
                returned.push(size);
            }
            if size == full {
                break;
            } else if *answered == request && size == SMALL_PACKET {
                deadline = deadline.min(Instant::now() + STRAGGLERS);
            }
        }
        stopwatch::note(sent, sent.elapsed());
        Ok(returned)
    }
}
