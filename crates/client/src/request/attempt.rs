//! One try: a connection, and for a URL its TLS handshake and one GET.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http_body_util::BodyExt;
use nodenet_core::analysis::policy::Transport;
use nodenet_core::model::DNS_PORT;
use nodenet_io::http::{self as client, Stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream, UdpSocket};

use super::clock::Clock;
use super::kernel;
use super::tls::Securer;
use crate::request::wire::{Fault, Micros, Order, Phase, Phases, STALL, Url};

/// Long enough for a lost SYN to be sent twice more.
const CONNECT_PATIENCE: Duration = Duration::from_millis(3500);
/// For the handshake, for the reply's head, and for each piece of its body.
pub const REPLY_PATIENCE: Duration = Duration::from_secs(5);
/// How long a bare connection stays open, to see whether the server resets it unprovoked.
const BARE_STAY: Duration = Duration::from_millis(100);
const CLOSE_PATIENCE: Duration = Duration::from_secs(1);
/// Dozens of full packets, which is enough to meet any MTU.
const MOST_BODY: usize = 64 * 1024;
/// A body that still flows after this long is left.
const LONGEST_BODY: Micros = 500_000;
/// TCP's shortest wait before it sends data again.
const SHORTEST_RETRANSMISSION: Micros = 200_000;

#[derive(Default)]
pub struct Try {
    pub fault: Option<Fault>,
    pub times: Phases,
    pub is_opened: bool,
    pub round_trip: Micros,
    /// It waited for something to be sent again.
    pub is_resent: bool,
    pub status: Option<u16>,
    /// The server spoke first.
    pub is_greeted: bool,
    /// The server did not close a bare connection after we had.
    pub is_left_open: bool,
    /// A body of no stated length stopped coming, as a stream may.
    pub is_unfinished: bool,
    /// Its own address and the server's.
    ends: Option<(SocketAddr, SocketAddr)>,
}

/// What the kernel knows of one connection.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct SocketFacts {
    pub resent: u32,
    pub round_trip: Micros,
}

#[derive(Clone, Copy, Default)]
pub struct Manner<'a> {
    pub url: Option<&'a Url>,
    /// The largest IP packet that either side may send.
    pub packet: Option<u16>,
}

pub struct Dialler<'a> {
    pub order: &'a Order,
    pub clock: &'a Clock,
    securer: Option<Securer>,
}

impl<'a> Dialler<'a> {
    pub fn new(order: &'a Order, clock: &'a Clock) -> Self {
        let securer = order.url.as_ref().filter(|url| url.tls).map(|url| Securer::new(&url.host, &order.trust));
        Self { order, clock, securer }
    }

    pub async fn attempt(&self, address: SocketAddr, manner: Manner<'_>) -> Try {
        let mut this = Try::default();
        let work = async {
            match (self.order.transport, manner.url) {
                (Transport::Sctp, _) => Err(Fault::Undecided("SCTP is not probed".into())),
                (Transport::Udp, _) => self.exchange(address, &mut this).await,
                (Transport::Tcp, None) => {
                    let stream = self.connect(address, None, &mut this).await?;
                    self.stay(stream, &mut this).await
                }
                (Transport::Tcp, Some(url)) => {
                    let stream = self.connect(address, manner.packet, &mut this).await?;
                    self.request(stream, url, &mut this).await.map(drop)
                }
            }
        };
        this.fault = work.await.err();
        let Phases { connect, tls, reply, body, .. } = this.times;
        this.times.total = connect + tls + reply + body;
        this
    }

    pub async fn connect(&self, address: SocketAddr, packet: Option<u16>, this: &mut Try) -> Result<TcpStream, Fault> {
        let started = self.clock.now();
        let connect = async {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            if let Some(size) = packet {
                limit_packets(&socket, size - if address.is_ipv4() { 40 } else { 60 })?;
            }
            socket.connect(address).await
        };
        let stream = self.clock.within(CONNECT_PATIENCE, connect).await.ok_or(Fault::Timeout)?.map_err(failure_to_open);
        this.times.connect = self.clock.since(started);
        this.is_opened = !stream.as_ref().is_err_and(Fault::is_before_opening);
        let stream = stream?;
        // As HTTP clients do, lest the request wait for the handshake's last ACK.
        let _ = stream.set_nodelay(true);
        this.ends = stream.local_addr().ok().map(|own| (own, address));
        (this.is_resent, this.round_trip) = match this.ends.and_then(kernel::socket) {
            // A SYN that meets an old connection's remains is sent again at once, and was not lost.
            Some(socket) => (socket.resent > 0 && this.times.connect >= SHORTEST_RETRANSMISSION, socket.round_trip),
            None => (this.times.connect >= STALL, this.times.connect),
        };
        Ok(stream)
    }

    /// Waits for the server to close too, so that our connections do not pile up in its accept queue.
    async fn stay(&self, mut stream: TcpStream, this: &mut Try) -> Result<(), Fault> {
        let mut scrap = [0; 1024];
        match self.clock.within(BARE_STAY, stream.read(&mut scrap)).await {
            Some(Err(_)) => return Err(Fault::Reset(Phase::Open)),
            Some(Ok(read)) => this.is_greeted = read > 0,
            None if stream.shutdown().await.is_ok() => {
                this.is_left_open = self.clock.within(CLOSE_PATIENCE, stream.read(&mut scrap)).await.is_none();
            }
            None => {}
        }
        Ok(())
    }

    pub async fn request(&self, stream: TcpStream, url: &Url, this: &mut Try) -> Result<client::Connection, Fault> {
        let (mut connection, wants_certificate) = self.speak(stream, url, this).await?;
        match self.get(&mut connection, url, this).await {
            // Under TLS 1.3 the refusal comes after the handshake.
            Err(Fault::Reset(Phase::Reply)) if wants_certificate => Err(super::tls::lacks_client_certificate()),
            other => other.map(|()| connection),
        }
    }

    /// Also says whether the server asked for a client's certificate.
    pub async fn speak(&self, tcp: TcpStream, url: &Url, this: &mut Try) -> Result<(client::Connection, bool), Fault> {
        let (stream, wants_certificate): (Box<dyn Stream>, _) = match &self.securer {
            None => (Box::new(tcp), false),
            Some(securer) => {
                let started = self.clock.now();
                let secured = self.clock.within(REPLY_PATIENCE, securer.secure(tcp)).await;
                this.times.tls = self.clock.since(started);
                secured.ok_or(Fault::Hung(Phase::Tls))??
            }
        };
        let host = if url.host.contains(':') { format!("[{}]", url.host) } else { url.host.clone() };
        let host = if url.port == if url.tls { 443 } else { 80 } { host } else { format!("{host}:{}", url.port) };
        Ok((client::Connection::over(stream, host).await.map_err(failure_to_ask)?, wants_certificate))
    }

    pub async fn get(&self, connection: &mut client::Connection, url: &Url, this: &mut Try) -> Result<(), Fault> {
        let started = self.clock.now();
        let response = self.clock.within(REPLY_PATIENCE, connection.get(&url.path, None)).await;
        let (head, mut body) = response.ok_or(Fault::Hung(Phase::Reply))?.map_err(failure_to_ask)?.into_parts();
        this.times.reply = self.clock.since(started);
        if this.times.tls + this.times.reply >= SHORTEST_RETRANSMISSION {
            this.is_resent |= this.ends.and_then(kernel::socket).is_some_and(|socket| socket.resent > 0);
        }
        if head.status.is_server_error() {
            return Err(Fault::Status(head.status.as_u16()));
        }
        this.status = Some(head.status.as_u16());
        if head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            return Ok(());
        }
        let has_length = head.headers.contains_key(CONTENT_LENGTH);
        let has_end = has_length || head.headers.contains_key(TRANSFER_ENCODING);
        let (started, mut read) = (self.clock.now(), 0);
        while read < MOST_BODY && self.clock.since(started) < LONGEST_BODY {
            match self.clock.within(REPLY_PATIENCE, body.frame()).await {
                Some(Some(Ok(frame))) => read += frame.data_ref().map_or(0, bytes::Bytes::len),
                Some(Some(Err(_))) if has_end => return Err(Fault::Reset(Phase::Body)),
                Some(_) => break,
                None if has_length => return Err(Fault::Hung(Phase::Body)),
                None => {
                    this.is_unfinished = true;
                    break;
                }
            }
        }
        // A stream takes as long as it likes.
        this.times.body = if has_length { self.clock.since(started) } else { 0 };
        Ok(())
    }

    /// A DNS server answers this query for the root's name servers. Any other gets an empty datagram.
    async fn exchange(&self, address: SocketAddr, this: &mut Try) -> Result<(), Fault> {
        const ROOT_QUERY: &[u8] = &[0x6e, 0x6e, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 1];
        let any: IpAddr = if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let started = self.clock.now();
        let exchange = async {
            let socket = UdpSocket::bind((any, 0)).await?;
            socket.connect(address).await?;
            socket.send(if address.port() == DNS_PORT { ROOT_QUERY } else { &[] }).await?;
            // Windows fails a read into a buffer that is too short, and reports a refusal as a reset.
            socket.recv(&mut vec![0; usize::from(u16::MAX)]).await.map_err(|error| match error.kind() {
                ErrorKind::ConnectionReset => ErrorKind::ConnectionRefused.into(),
                _ => error,
            })
        };
        self.clock.within(CONNECT_PATIENCE, exchange).await.ok_or(Fault::Timeout)?.map_err(failure_to_open)?;
        (this.is_opened, this.times.connect) = (true, self.clock.since(started));
        Ok(())
    }
}

/// Announces this segment size, which binds the server too.
fn limit_packets(socket: &TcpSocket, segment: u16) -> io::Result<()> {
    cfg_select! {
        unix => socket2::SockRef::from(socket).set_tcp_mss(segment.into()),
        _ => {
            let _ = (socket, segment);
            Err(ErrorKind::Unsupported.into())
        }
    }
}

fn failure_to_open(error: io::Error) -> Fault {
    match error.kind() {
        ErrorKind::TimedOut => Fault::Timeout,
        ErrorKind::ConnectionRefused => Fault::Refused,
        ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => Fault::Reset(Phase::Open),
        ErrorKind::AddrNotAvailable | ErrorKind::AddrInUse => Fault::NoSource,
        _ => Fault::Unreachable,
    }
}

fn failure_to_ask(error: client::Error) -> Fault {
    match error {
        client::Error::Request(_) => Fault::Undecided("the URL cannot be put in a request".into()),
        client::Error::Exchange(error) if error.is_parse() => {
            Fault::Undecided("the reply is not HTTP/1, which is all that the probe speaks".into())
        }
        client::Error::Exchange(error) => match error.source().and_then(|source| source.downcast_ref::<io::Error>()) {
            Some(error) if error.kind() == ErrorKind::TimedOut => Fault::Hung(Phase::Reply),
            _ => Fault::Reset(Phase::Reply),
        },
    }
}
