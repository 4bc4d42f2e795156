//! UDP ports that no recent probe has used. A datagram from an earlier probe's port follows that probe's conntrack
//! entry, and so reaches a Service that is gone, or misses one that is back.

use std::collections::VecDeque;
use std::io;
use std::sync::{LazyLock, Mutex, PoisonError};

use nodenet_core::model::Family;
use socket2::{Socket, Type};

use super::reserved::bound;

/// More than an outage's bursts use in the 30 s for which conntrack keeps an entry.
const REMEMBERED: usize = 4096;
/// A narrow `ip_local_port_range` may have no fresh port.
const MOST_DRAWS: usize = 8;

static RECENT: LazyLock<Mutex<VecDeque<u16>>> = LazyLock::new(|| VecDeque::with_capacity(REMEMBERED).into());

pub fn bind(family: Family) -> io::Result<Socket> {
    let draw = || bound(family, Type::DGRAM, 0);
    for _ in 1..MOST_DRAWS {
        let socket = draw()?;
        if socket.local_addr()?.as_socket().is_some_and(|own| claim(own.port())) {
            return Ok(socket);
        }
    }
    draw()
}

/// False if the port was used lately.
fn claim(port: u16) -> bool {
    let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    if recent.contains(&port) {
        return false;
    }
    if recent.len() == REMEMBERED {
        recent.pop_front();
    }
    recent.push_back(port);
    true
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use crate::probes::connect;

    /// Left to the kernel, about 17 of these would repeat.
    #[tokio::test]
    async fn a_thousand_probes_have_a_thousand_ports() {
        let mut ports = BTreeSet::new();
        for _ in 0..1000 {
            let socket = connect::udp("127.0.0.1:9".parse().unwrap()).unwrap();
            ports.insert(socket.local_addr().unwrap().port());
        }
        assert_eq!(ports.len(), 1000);
    }
}
