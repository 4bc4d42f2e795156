//! When packets really came, by the kernel's own clock. The process may get to them much later.

use std::io::{self, IoSliceMut};
use std::net::{SocketAddr, SocketAddrV4, SocketAddrV6};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use nix::sys::socket::{ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, setsockopt, sockopt};
use nix::sys::time::TimeSpec;
use nodenet_io::sock_diag;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use tokio::io::Interest;
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::Instant;

/// Has the kernel stamp what this socket receives. False if it will not: arrivals are then timed as they are read.
pub fn stamp_arrivals(socket: &impl AsFd) -> bool {
    // The kernel patches its own code when the first such socket opens and the last one closes, so one stays open.
    static KEPT: OnceLock<Option<OwnedFd>> = OnceLock::new();
    KEPT.get_or_init(|| {
        let kept = rustix::net::socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None).ok()?;
        setsockopt(&kept, sockopt::ReceiveTimestampns, &true).ok().map(|()| kept)
    });
    setsockopt(socket, sockopt::ReceiveTimestampns, &true).is_ok()
}

pub struct Arrival {
    pub length: usize,
    pub sender: Option<SocketAddr>,
    at: SystemTime,
}

impl Arrival {
    pub fn age(&self) -> Duration {
        self.at.elapsed().unwrap_or_default()
    }
}

/// The moment just before something is sent.
#[derive(Clone, Copy)]
pub struct Departure {
    pub instant: Instant,
    at: SystemTime,
}

impl Departure {
    pub fn now() -> Self {
        Self { instant: Instant::now(), at: SystemTime::now() }
    }

    /// Stamps are by the wall clock, which may have been set meanwhile.
    pub fn until(self, arrival: &Arrival) -> Duration {
        let at_most = self.instant.elapsed();
        arrival.at.duration_since(self.at).map_or(at_most, |took| took.min(at_most))
    }
}

pub async fn receive(socket: &UdpSocket, buffer: &mut [u8]) -> io::Result<Arrival> {
    socket.async_io(Interest::READABLE | Interest::ERROR, || take(socket, buffer)).await
}

/// What has come already.
pub fn take(socket: &impl AsRawFd, buffer: &mut [u8]) -> io::Result<Arrival> {
    read(socket, buffer, MsgFlags::empty())
}

/// Waits for the next byte, and leaves it unread.
pub async fn peek(stream: &TcpStream) -> io::Result<Arrival> {
    stream.async_io(Interest::READABLE, || read(stream, &mut [0], MsgFlags::MSG_PEEK)).await
}

fn read(socket: &impl AsRawFd, buffer: &mut [u8], flags: MsgFlags) -> io::Result<Arrival> {
    let (mut parts, mut control) = ([IoSliceMut::new(buffer)], nix::cmsg_space!(TimeSpec));
    let message = recvmsg::<SockaddrStorage>(socket.as_raw_fd(), &mut parts, Some(&mut control), flags)?;
    let stamp = message.cmsgs().into_iter().flatten().find_map(|control| match control {
        ControlMessageOwned::ScmTimestampns(stamp) => SystemTime::UNIX_EPOCH.checked_add(stamp.into()),
        _ => None,
    });
    let sender = message.address.and_then(|address| {
        let ipv4 = address.as_sockaddr_in().map(|address| SocketAddrV4::from(*address).into());
        ipv4.or_else(|| address.as_sockaddr_in6().map(|address| SocketAddrV6::from(*address).into()))
    });
    Ok(Arrival { length: message.bytes, sender, at: stamp.unwrap_or_else(SystemTime::now) })
}

pub struct Handshake {
    /// Of the SYN that was answered. Zero if it was sent again, and the peer's answer does not say to which.
    pub round_trip: Duration,
    pub resent: u32,
}

/// What the kernel measured of a connection that has sent nothing yet. `None` if it lacks `sock_diag`, or withholds it.
pub fn handshake(stream: &TcpStream) -> Option<Handshake> {
    let info = sock_diag::tcp_info(stream.local_addr().ok()?, stream.peer_addr().ok()?)?;
    Some(Handshake { round_trip: Duration::from_micros(info.rtt.into()), resent: info.total_retrans })
}
