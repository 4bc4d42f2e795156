//! Source ports that are taken before a probe is sent, so that a trace can tell its packets from all others.

use std::cell::RefCell;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use nodenet_core::model::{AGENT_PORTS, Family};
use socket2::{Domain, Socket, Type};

const MOST_TRIES: usize = 16;

tokio::task_local! {
    static LENT: RefCell<(Family, Type, Vec<Socket>)>;
}

/// Nothing else can send from these ports until it is dropped.
pub struct Reserved {
    pub first_port: u16,
    family: Family,
    kind: Type,
    sockets: Vec<Socket>,
}

impl Reserved {
    /// [`AGENT_PORTS`] in a row, from one that the kernel picks.
    pub fn new(family: Family, is_tcp: bool) -> io::Result<Self> {
        let kind = if is_tcp { Type::STREAM } else { Type::DGRAM };
        let bound = |port| bound(family, kind, port);
        let in_a_row = || {
            let first = bound(0)?;
            let first_port = first.local_addr()?.as_socket().map_or(0, |address| address.port());
            let last_port = first_port.checked_add(AGENT_PORTS - 1).ok_or(io::ErrorKind::AddrInUse)?;
            let sockets = [Ok(first)].into_iter().chain((first_port + 1..=last_port).map(bound));
            Ok(Self { first_port, family, kind, sockets: sockets.collect::<io::Result<_>>()? })
        };
        (1..MOST_TRIES).fold(in_a_row(), |outcome, _| outcome.or_else(|_| in_a_row()))
    }

    /// The probes in `work` send from these ports.
    pub async fn lend<T>(&self, work: impl Future<Output = T>) -> T {
        let copies = self.sockets.iter().filter_map(|socket| socket.try_clone().ok()).collect();
        LENT.scope(RefCell::new((self.family, self.kind, copies)), work).await
    }
}

/// For port 0, the kernel picks one.
pub fn bound(family: Family, kind: Type, port: u16) -> io::Result<Socket> {
    let any: IpAddr = if family == Family::Ipv4 { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let address = SocketAddr::new(any, port);
    let socket = Socket::new(Domain::for_address(address), kind.nonblocking(), None)?;
    socket.bind(&address.into()).map(|()| socket)
}

/// A socket for this destination, if the present task has been lent one.
pub fn take(destination: SocketAddr, wanted: Type) -> Option<Socket> {
    let taken = LENT.try_with(|lent| {
        let (family, kind, sockets) = &mut *lent.borrow_mut();
        (*family == Family::of(destination.ip()) && *kind == wanted).then(|| sockets.pop())
    });
    taken.ok()??
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::probes::connect;

    #[tokio::test]
    async fn a_lent_probe_sends_from_the_reserved_ports_and_they_stay_taken() {
        let server = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = server.local_addr().unwrap();
        let [tcp, udp] = [true, false].map(|is_tcp| Reserved::new(Family::Ipv4, is_tcp).unwrap());
        let stream = tcp.lend(connect::tcp(address, Duration::from_secs(5))).await.unwrap();
        assert!(stream.local_addr().unwrap().port() - tcp.first_port < AGENT_PORTS);
        let port = udp.lend(async { connect::udp(address) }).await.unwrap().local_addr().unwrap().port();
        assert!(port - udp.first_port < AGENT_PORTS);
        assert!(std::net::UdpSocket::bind(("127.0.0.1", port)).is_err());
    }
}
