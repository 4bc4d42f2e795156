//! Datagrams sent from a socket of their own, and their answers. A round's go out together and are read together.

use std::cell::Cell;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::Duration;

use tokio::io::Interest;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until};

use super::connect;
use super::kernel_time::{self, Departure};

/// Above the 512 bytes that a DNS server may send without EDNS, to be lenient.
const LARGEST_ANSWER: usize = 1500;
/// Within a cluster, nearly every answer has come by then.
const GATHERING: Duration = Duration::from_millis(3);

pub struct Exchange {
    /// The socket, for as long as the runtime does not watch it. An answer then wakes nobody.
    unwatched: Option<UdpSocket>,
    /// The same socket, once an answer has had to be waited for.
    watched: Option<tokio::net::UdpSocket>,
    is_stamped: bool,
    sent: Departure,
}

pub struct Answer {
    pub bytes: Vec<u8>,
    /// Until the kernel had it.
    pub took: Duration,
}

impl Exchange {
    /// For a few small datagrams, which a new socket always has room for.
    pub async fn send(address: SocketAddr, datagrams: &[impl AsRef<[u8]>]) -> io::Result<Self> {
        let socket = connect::unwatched_udp(address)?;
        let is_stamped = kernel_time::stamp_arrivals(&socket);
        // The round's other sockets are opened first, so that a peer is woken once for all of its packets.
        yield_now().await;
        let sent = Departure::now();
        for datagram in datagrams {
            socket.send(datagram.as_ref())?;
        }
        Ok(Self { unwatched: Some(socket), watched: None, is_stamped, sent })
    }

    pub fn sent(&self) -> Instant {
        self.sent.instant
    }

    /// Waits a moment, which ends for all of a round's exchanges at once. It adds nothing to an answer's time.
    pub async fn let_answers_gather(&self) {
        thread_local! {
            static ENDS: Cell<Option<Instant>> = const { Cell::new(None) };
        }
        if self.is_stamped {
            let ends = ENDS.get().filter(|ends| *ends > self.sent()).unwrap_or(self.sent() + GATHERING);
            ENDS.set(Some(ends));
            sleep_until(ends).await;
        }
    }

    /// Cancel-safe.
    pub async fn receive(&mut self) -> io::Result<Answer> {
        match self.unwatched.as_ref().map(|socket| self.read(socket)) {
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {
                self.watched = self.unwatched.take().map(tokio::net::UdpSocket::from_std).transpose()?;
            }
            Some(answer) => return answer,
            None => {}
        }
        let socket = self.watched.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        socket.async_io(Interest::READABLE | Interest::ERROR, || self.read(socket)).await
    }

    /// The buffer is on the stack, since hundreds of tries wait at once in an outage.
    fn read(&self, socket: &impl AsRawFd) -> io::Result<Answer> {
        let mut buffer = [0; LARGEST_ANSWER];
        let arrival = kernel_time::take(socket, &mut buffer)?;
        Ok(Answer { bytes: buffer[..arrival.length].to_vec(), took: self.sent.until(&arrival) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn exchanges_that_begin_close_together_wake_together() {
        let server = UdpSocket::bind("127.0.0.1:0").unwrap();
        let wakes = async |after_ms| {
            tokio::time::sleep(Duration::from_millis(after_ms)).await;
            Exchange::send(server.local_addr().unwrap(), &[b"?"]).await.unwrap().let_answers_gather().await;
            Instant::now()
        };
        let began = Instant::now();
        let (first, second, later) = tokio::join!(wakes(0), wakes(1), wakes(50));
        assert_eq!([first - began, second - began], [GATHERING; 2]);
        assert_eq!(later - began, Duration::from_millis(50) + GATHERING);
    }
}
