//! Whether anything at all reaches this pod.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use futures_util::future::join_all;
use nodenet_core::model::DNS_PORT;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::read;
use crate::request::wire::Silence;

/// Nothing listens there, so the node refuses at once.
const DISCARD_PORT: u16 = 9;
/// Long enough for ARP to give up, and for three SYNs.
const PATIENCE: Duration = Duration::from_millis(3500);
/// A link that is off its bridge still carries the node's own ARP and neighbour discovery.
const STRAY_PACKETS: u64 = 6;

/// Knocks at the gateway and the nameserver. `None` if either answers, or if other packets arrive meanwhile.
pub async fn test_link() -> Option<Silence> {
    let before = packets_received()?;
    let (gateway, nameserver) = (gateway(&read("net/route"), &read("net/ipv6_route")), nameserver());
    let answers = async |door: (IpAddr, u16)| match timeout(PATIENCE, TcpStream::connect(door)).await {
        Ok(Err(error)) => error.kind() == ErrorKind::ConnectionRefused,
        other => other.is_ok(),
    };
    let doors = [gateway.zip(Some(DISCARD_PORT)), nameserver.zip(Some(DNS_PORT))];
    let is_heard = join_all(doors.into_iter().flatten().map(answers)).await.contains(&true);
    let is_unresolved = gateway.is_some_and(|gateway| {
        let is_incomplete = |line: &str| {
            matches!(line.split_whitespace().collect::<Vec<_>>()[..], [address, _, "0x0", ..] if address == gateway.to_string())
        };
        read("net/arp").lines().any(is_incomplete)
    });
    let is_silent = !is_heard && packets_received()? <= before + STRAY_PACKETS;
    is_silent.then_some(Silence { gateway, is_unresolved, nameserver })
}

fn packets_received() -> Option<u64> {
    let devices = read("net/dev");
    let links = devices.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| name.trim() != "lo");
    links.map(|(_, counts)| counts.split_whitespace().nth(1)?.parse::<u64>().ok()).sum()
}

/// One on loopback is a sidecar, which says nothing of the link.
fn nameserver() -> Option<IpAddr> {
    let conf = std::fs::read_to_string("/etc/resolv.conf").ok()?;
    let mut servers = conf.lines().filter_map(|line| line.strip_prefix("nameserver")?.trim().parse().ok());
    servers.find(|server: &IpAddr| !server.is_loopback())
}

fn gateway(routes: &str, ipv6_routes: &str) -> Option<IpAddr> {
    let ipv4 = routes.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "00000000", via, ..] => Some(Ipv4Addr::from(u32::from_str_radix(via, 16).ok()?.to_ne_bytes()).into()),
        _ => None,
    });
    ipv4.or_else(|| {
        ipv6_routes.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "00", _, _, via, .., link] if link != "lo" => {
                Some(Ipv6Addr::from(u128::from_str_radix(via, 16).ok()?).into())
            }
            _ => None,
        })
    })
    // A route without a next hop would lead the knock to the pod itself.
    .filter(|gateway: &IpAddr| !gateway.is_unspecified())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gateway_is_the_next_hop_of_a_default_route() {
        let ipv4 =
            format!("Iface\tDestination\tGateway\neth0\t00000000\t{:08X}\t0003", u32::from_ne_bytes([10, 244, 11, 1]));
        let route = |via: u128, link| {
            format!("{0:032x} 00 {0:032x} 00 {via:032x} 00000400 00000001 00000000 00000003 {link}\n", 0)
        };
        let ipv6 = route(0, "lo") + &route(0xfd00 << 112 | 1, "eth0");
        assert_eq!(gateway(&ipv4, &ipv6), "10.244.11.1".parse().ok());
        assert_eq!(gateway("", &ipv6), "fd00::1".parse().ok());
        assert_eq!(gateway("", &route(0, "lo")), None);
    }
}
