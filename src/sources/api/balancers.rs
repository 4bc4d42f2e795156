//! The addresses in front of the API servers that this node uses. No object lists them, so its connections tell.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::context::Context;
use crate::apiserver::addresses::{self, BALANCERS_FILE};
use crate::apiserver::backoff::about;
use crate::apiserver::connection::leads_to_the_api;
use crate::apiserver::feed::replace;
use crate::apiserver::sockets::{self, Socket};

/// The kernel walks its whole table of sockets for each look.
const ROUTINE: Duration = Duration::from_secs(300);
/// Soon enough to see that the node has moved on to another address, before a finding opens about the old one.
const IN_DOUBT: Duration = Duration::from_secs(5);
const IN_AN_OUTAGE: Duration = Duration::from_secs(30);
/// By then the servers are listed.
const SETTLING: Duration = Duration::from_secs(2);
/// A Node whose kubelet is cut off stays Ready for up to 55 s.
const UNUSED_FOR: Duration = Duration::from_secs(90);
const MOST: usize = 4;
const MOST_SERVERS: usize = 256;
/// A balancer that was met in the middle of a failover gets another try after so many looks.
const LOOKS_PER_RETRY: u32 = 6;

pub async fn follow(context: Arc<Context>) {
    let known = addresses::remembered(&context.settings.state_dir, BALANCERS_FILE);
    context.client.status.set_balancers(known.clone());
    let _ = context.cluster.subscribe().wait_for(|cluster| cluster.node.get().is_some()).await;
    sleep(SETTLING).await;
    let mut search = Search { known, ..Search::default() };
    let mut queries = context.queries.subscribe();
    let mut pause = IN_DOUBT;
    loop {
        search.look(&context).await;
        sleep(pause).await;
        pause = if queries.borrow().balancer_fails { (pause * 2).min(IN_AN_OUTAGE) } else { IN_DOUBT };
        let _ = timeout(about(ROUTINE), queries.wait_for(|queries| queries.balancer_fails)).await;
    }
}

#[derive(Default)]
struct Search {
    known: Vec<SocketAddr>,
    /// Those that are or were API servers.
    servers: BTreeSet<SocketAddr>,
    /// Those that did not show the cluster's certificate.
    strangers: BTreeSet<SocketAddr>,
    looks: u32,
    unused_since: Option<Instant>,
}

impl Search {
    async fn look(&mut self, context: &Context) {
        let api = context.client.status.get();
        let proc_dir = context.settings.proc_dir.clone();
        let Ok(sockets) = spawn_blocking(move || sockets::to_api_ports(&proc_dir)).await else { return };
        let mut in_use = Vec::new();
        let node = context.read(|cluster| cluster.node.get().cloned().flatten()).unwrap_or_default();
        for address in self.candidates(&sockets, &api.servers, &node.addresses) {
            if self.known.contains(&address) || leads_to_the_api(&context.client, address).await {
                in_use.push(address);
            } else {
                self.strangers.insert(address);
            }
        }
        if self.settle(in_use, node.ready && api.stale_since.is_none(), Instant::now()) {
            context.client.status.set_balancers(self.known.clone());
            if let Err(error) = addresses::remember(&context.settings.state_dir, BALANCERS_FILE, &self.known) {
                tracing::warn!(%error, "cannot remember the address in front of the API servers (stateDir)");
            }
        }
    }

    fn candidates(&mut self, sockets: &[Socket], servers: &[SocketAddr], own: &[IpAddr]) -> Vec<SocketAddr> {
        self.looks = (self.looks + 1) % LOOKS_PER_RETRY;
        if self.looks == 0 {
            self.strangers.clear();
        }
        if self.servers.len() > MOST_SERVERS {
            self.servers.clear();
        }
        self.servers.extend(servers);
        // An API server on this node answers at each of the node's addresses.
        let is_served_here = |port| servers.iter().any(|server| server.port() == port && own.contains(&server.ip()));
        let is_own_server = |it: &Socket| it.local == it.remote.ip() && is_served_here(it.remote.port());
        let is_used = |it: &&Socket| self.known.contains(&it.remote) || (it.is_open && !is_own_server(it));
        let used: BTreeSet<SocketAddr> = sockets.iter().filter(is_used).map(|socket| socket.remote).collect();
        let open = used.difference(&self.servers).copied().filter(|address| !self.strangers.contains(address));
        let (known, new): (Vec<_>, Vec<_>) = open.partition(|address| self.known.contains(address));
        known.into_iter().chain(new).take(MOST).collect()
    }

    /// Says whether that changed anything. An address that refuses leaves no socket, so it is kept until the node has
    /// shown that it does without.
    fn settle(&mut self, in_use: Vec<SocketAddr>, does_without: bool, now: Instant) -> bool {
        self.unused_since = (in_use.is_empty() && does_without).then(|| self.unused_since.unwrap_or(now));
        let is_certain = !in_use.is_empty() || self.unused_since.is_some_and(|since| now - since >= UNUSED_FOR);
        is_certain && replace(&mut self.known, in_use)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> SocketAddr {
        text.parse().unwrap()
    }

    fn socket(remote: &str, is_open: bool) -> Socket {
        Socket { local: [192, 0, 2, 11].into(), remote: address(remote), is_open }
    }

    #[test]
    fn no_api_server_is_a_candidate_though_it_is_no_longer_listed_or_has_another_address() {
        let mut search = Search::default();
        let sockets = ["192.0.2.1:6443", "192.0.2.11:6443", "192.0.2.100:8443"].map(|remote| socket(remote, true));
        for server in ["192.0.2.1:6443", "192.0.2.2:6443"].map(address) {
            assert_eq!(search.candidates(&sockets, &[server], &[server.ip()]), [address("192.0.2.100:8443")]);
        }
    }

    #[test]
    fn a_proxy_on_a_worker_may_have_the_servers_port() {
        let (proxy, server) = (socket("192.0.2.11:6443", true), address("192.0.2.1:6443"));
        let (own, expected) = ([proxy.local], [proxy.remote]);
        assert_eq!(Search::default().candidates(&[proxy], &[server], &own), expected);
    }

    #[test]
    fn strangers_crowd_out_no_known_address_and_are_tried_again() {
        let known = address("192.0.2.100:8443");
        let sockets = [1, 2, 3, 4, 100].map(|host| socket(&format!("192.0.2.{host}:8443"), true));
        let mut search = Search { known: vec![known], ..Search::default() };
        assert_eq!(search.candidates(&sockets, &[], &[])[0], known);
        search.strangers.extend(sockets[..4].iter().map(|socket| socket.remote));
        let tried = Vec::from_iter((1..LOOKS_PER_RETRY).map(|_| search.candidates(&sockets, &[], &[]).len()));
        assert_eq!(tried, [1, 1, 1, 1, MOST]);
    }

    #[test]
    fn an_unanswered_attempt_keeps_an_address_and_brings_no_new_one() {
        let mut search = Search { known: vec![address("192.0.2.100:8443")], ..Search::default() };
        let sockets = ["192.0.2.100:8443", "192.0.2.101:8443"].map(|remote| socket(remote, false));
        assert_eq!(search.candidates(&sockets, &[], &[]), [address("192.0.2.100:8443")]);
    }

    #[test]
    fn an_address_is_forgotten_only_for_another_or_once_the_node_does_without() {
        let mut search = Search { known: vec![address("192.0.2.100:8443")], ..Search::default() };
        let start = Instant::now();
        assert!(!search.settle(Vec::new(), false, start) && !search.settle(Vec::new(), false, start + ROUTINE));
        assert!(search.settle(vec![address("192.0.2.101:8443")], false, start + ROUTINE));
        assert!(!search.settle(Vec::new(), true, start + ROUTINE));
        assert!(search.settle(Vec::new(), true, start + ROUTINE + UNUSED_FOR) && search.known.is_empty());
    }
}
