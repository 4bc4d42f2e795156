//! Answering other nodes' probes.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use nodenet_core::model::Uptime;
use nodenet_io::listen::Connections;
use nodenet_io::{clock, listen};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::mtu::LARGEST_PACKET;
use super::{echo, kernel_time};
use crate::patience;

/// A peer's burst is 8 connections, each over in a round trip.
const MOST_CONNECTIONS: usize = 128;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_VISITORS: usize = 64;

/// Who has sent a probe since the last look at this, and when last.
#[derive(Default, Clone)]
pub struct Visitors(Arc<Mutex<BTreeMap<IpAddr, Uptime>>>);

impl Visitors {
    pub fn note(&self, visitor: IpAddr, at: Uptime) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if all.len() < MOST_VISITORS {
            all.insert(visitor, at);
        }
    }

    pub fn take(&self) -> BTreeMap<IpAddr, Uptime> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Answers on every address that it was given, until it is dropped.
#[derive(Default)]
pub struct Responder {
    pub visitors: Visitors,
    at_fault: Arc<AtomicBool>,
    addresses: Vec<SocketAddr>,
    tasks: JoinSet<()>,
}

impl Responder {
    pub fn listen_on(&mut self, address: SocketAddr) -> io::Result<()> {
        if !self.addresses.contains(&address) {
            let (udp, tcp) = (listen::udp(address)?, listen::tcp(address)?);
            kernel_time::stamp_arrivals(&udp);
            self.tasks.spawn(answer_datagrams(udp, self.at_fault.clone(), self.visitors.clone()));
            self.tasks.spawn(answer_connections(tcp, self.at_fault.clone()));
            self.addresses.push(address);
        }
        Ok(())
    }

    pub fn admit_fault(&self, at_fault: bool) {
        self.at_fault.store(at_fault, Ordering::Relaxed);
    }
}

async fn answer_datagrams(socket: UdpSocket, at_fault: Arc<AtomicBool>, visitors: Visitors) {
    let mut buffer = vec![0; LARGEST_PACKET as usize];
    loop {
        // An error concerns one datagram, and its sender counts it as lost.
        if let Ok(arrival) = kernel_time::receive(&socket, &mut buffer).await
            && let (packet, Some(sender)) = (&mut buffer[..arrival.length], arrival.sender)
            && echo::answer(packet, at_fault.load(Ordering::Relaxed))
        {
            echo::note_held(packet, arrival.age());
            // A reply that a rule drops on its way out makes no visit.
            let sent = socket.send_to(packet, sender).await;
            sent.iter().for_each(|_| visitors.note(sender.ip(), clock::uptime()));
        }
    }
}

async fn answer_connections(listener: TcpListener, at_fault: Arc<AtomicBool>) {
    let mut connections = Connections::new(MOST_CONNECTIONS);
    loop {
        let (stream, _) = listen::accept(&listener).await;
        let answer = answer_one(stream, at_fault.load(Ordering::Relaxed));
        connections.spawn(patience::by(Instant::now() + CLIENT_TIMEOUT, answer));
    }
}

async fn answer_one(mut stream: TcpStream, at_fault: bool) -> io::Result<()> {
    let mut packet = [0; echo::HEADER];
    stream.read_exact(&mut packet).await?;
    if echo::answer(&mut packet, at_fault) {
        stream.write_all(&packet).await?;
    }
    Ok(())
}
