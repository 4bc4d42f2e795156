//! The least that the exporter's probes can cost: a loop that sends them in one burst, and does nothing else.

use std::fs;
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hickory_resolver::proto::op::{Message, Query};
use hickory_resolver::proto::rr::{Name, RecordType};

const TIMEOUT: Duration = Duration::from_secs(2);

pub struct BareLoop {
    pub server: SocketAddr,
    pub name: &'static str,
    /// Of queries, and of connections.
    pub probes: usize,
    pub interval: Duration,
    pub rounds: u32,
}

impl BareLoop {
    /// Gives the CPU time that the rounds took on this thread.
    pub fn run(&self) -> Result<Duration> {
        let mut query = Message::query();
        query.add_query(Query::query(Name::from_ascii(self.name)?, RecordType::A));
        let query = query.to_vec()?;
        // The kernel brings a thread's total up to date when it sleeps.
        sleep(self.interval / 2);
        let before = cpu_time()?;
        for _ in 0..self.rounds {
            self.burst(&query)?;
            sleep(self.interval);
        }
        Ok(cpu_time()? - before)
    }

    fn burst(&self, query: &[u8]) -> Result<()> {
        let ask = |_| {
            let socket = UdpSocket::bind("0.0.0.0:0")?;
            socket.set_read_timeout(Some(TIMEOUT))?;
            socket.send_to(query, self.server).map(|_| socket)
        };
        let asked: Vec<UdpSocket> = (0..self.probes).map(ask).collect::<Result<_, _>>()?;
        for _ in 0..self.probes {
            TcpStream::connect_timeout(&self.server, TIMEOUT)?;
        }
        for socket in asked {
            ensure!(socket.recv(&mut [0; 512])? > query.len(), "the bare loop's query has no answer");
        }
        Ok(())
    }
}

fn cpu_time() -> Result<Duration> {
    let figures = fs::read_to_string("/proc/thread-self/schedstat")?;
    Ok(Duration::from_nanos(figures.split(' ').next().context("schedstat is empty")?.parse()?))
}
