//! One probe from one node's client, and what became of it.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use nodenet_core::analysis::policy::Transport;
use nodenet_core::model::{self, Family, Protocol, Reason};
use nodenet_core::request::{BURST, ProbeAction, Request};

use super::wire::{Goal, Measured, NAME_PATH, Probe, Tries, WEB_PORT};
use crate::request::wire::{Connection, Effort, Fault, Held, Order, Results, Url};
use crate::request::words;

/// Far above any round trip within a cluster, and enough for a pod on a busy node to answer.
const TIMEOUT: Duration = Duration::from_secs(2);

/// A node on which both test pods run.
pub struct Site {
    pub node: String,
    /// In the names and labels of its objects.
    pub number: usize,
    pub node_addresses: Vec<IpAddr>,
    pub client: TestPod,
    pub server: TestPod,
}

pub struct TestPod {
    pub name: String,
    /// Never empty.
    pub addresses: Vec<IpAddr>,
}

impl TestPod {
    pub fn address(&self, family: Family) -> Option<IpAddr> {
        self.addresses.iter().copied().find(|address| Family::of(*address) == family)
    }

    /// This port on those of the addresses whose family the pod has.
    pub fn dialable(&self, addresses: &[IpAddr], port: u16) -> Vec<SocketAddr> {
        let in_family = |own: &IpAddr| addresses.iter().find(|address| address.is_ipv4() == own.is_ipv4());
        self.addresses.iter().filter_map(in_family).map(|address| SocketAddr::new(*address, port)).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Via {
    Pod,
    Service,
    Hairpin,
    NodePort,
    Api,
    Dns,
    Outside,
}

#[derive(Clone)]
pub struct Trial {
    pub from: Rc<Site>,
    /// The node that it is aimed at, if that is a tested one.
    pub to: Option<Rc<Site>>,
    /// Where `to` passes it on to, if it does.
    pub backend: Option<Rc<Site>>,
    pub via: Via,
    /// Such as "UDP". Trials that share it are compared with each other.
    pub what: String,
    pub dialled: Option<SocketAddr>,
    pub probe: Probe,
}

#[derive(Clone)]
pub enum Outcome {
    /// With how long it took to begin working.
    Passed(Duration),
    Failed(String),
    Unknown(String),
}

pub struct Tried {
    pub trial: Trial,
    pub outcome: Outcome,
}

impl Tried {
    pub fn failure(&self) -> Option<&str> {
        if let Outcome::Failed(fate) = &self.outcome { Some(fate) } else { None }
    }

    pub fn passed_after(&self) -> Option<Duration> {
        if let Outcome::Passed(after) = self.outcome { Some(after) } else { None }
    }
}

impl Probe {
    pub fn repeat(action: ProbeAction, goal: Goal, patience: Duration) -> Self {
        let tries = match action {
            ProbeAction::PathMtu { .. } => 1,
            ProbeAction::Search { .. } | ProbeAction::Get { .. } => BURST / 2,
            _ => BURST,
        };
        Self::Repeat { request: Request { action, tries, timeout_ms: TIMEOUT.as_millis() as u64 }, goal, patience }
    }

    /// Passes once this address leads to this very pod, every time.
    pub fn reaches(address: SocketAddr, pod: &TestPod, patience: Duration) -> Self {
        Self::repeat(ProbeAction::Get { address, path: format!("{NAME_PATH}{}", pod.name) }, Goal::Settled, patience)
    }

    /// Requests to a test pod's web server.
    pub fn fetches(address: SocketAddr, path: &str, effort: Effort) -> Self {
        let url = Url { tls: false, host: address.ip().to_string(), port: WEB_PORT, path: path.into() };
        Self::Order(Box::new(Order { addresses: [address].into(), url: Some(url), effort, ..Order::default() }))
    }

    pub fn patience(&self) -> Duration {
        if let Self::Repeat { patience, .. } = self { *patience } else { Duration::ZERO }
    }
}

impl Trial {
    /// For each family that the sender shares with these addresses.
    pub fn each(
        from: &Rc<Site>,
        to: Option<&Rc<Site>>,
        (via, what): (Via, &str),
        (addresses, port): (&[IpAddr], u16),
        probe: impl Fn(SocketAddr) -> Probe,
    ) -> Vec<Self> {
        let trial = |address| Self {
            from: from.clone(),
            to: to.cloned(),
            backend: None,
            via,
            what: what.into(),
            dialled: Some(address),
            probe: probe(address),
        };
        from.client.dialable(addresses, port).into_iter().map(trial).collect()
    }

    pub fn family(&self) -> Option<Family> {
        self.dialled.map(|address| Family::of(address.ip()))
    }

    pub fn goal(&self) -> Option<Goal> {
        if let Probe::Repeat { goal, .. } = self.probe { Some(goal) } else { None }
    }

    pub fn must_be_blocked(&self) -> bool {
        self.goal() == Some(Goal::Blocked)
    }

    pub fn transport(&self) -> Transport {
        let Probe::Repeat { request, .. } = &self.probe else { return Transport::Tcp };
        match request.action {
            ProbeAction::Echo { protocol: Protocol::Udp, .. }
            | ProbeAction::Dns { protocol: Protocol::Udp, .. }
            | ProbeAction::Search { .. }
            | ProbeAction::PathMtu { .. } => Transport::Udp,
            _ => Transport::Tcp,
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &String> {
        [&self.from].into_iter().chain(&self.to).map(|site| &site.node)
    }

    pub fn stays_on_its_node(&self) -> bool {
        self.nodes().all(|node| *node == self.from.node)
    }

    pub fn judge(&self, measured: Measured) -> Outcome {
        match (measured, &self.probe) {
            (Measured::Met(after), _) => Outcome::Passed(after),
            (Measured::Missed(tries), Probe::Repeat { goal, .. }) => judge_tries(&tries, *goal),
            (Measured::Results(results), Probe::Order(order)) => self.judge_results(&results, order),
            _ => Outcome::Unknown("the pod answers another question".into()),
        }
    }

    fn judge_results(&self, results: &Results, order: &Order) -> Outcome {
        if order.name.is_some() && results.lookups.resolved.is_empty() {
            let answer = results.lookups.example.queries.last().map_or("no address", |query| &query.answer);
            return Outcome::Failed(format!("its name does not resolve: {answer}"));
        }
        let mut worst = Outcome::Unknown("it has no address in a family of the pods".into());
        for family in Family::ALL.into_iter().filter(|family| self.from.client.address(*family).is_some()) {
            // A client goes on to a name's next address.
            let own = results.connections.iter().filter(|it| Family::of(it.address.ip()) == family);
            let Some(best) = own.min_by_key(|connection| connection.failed()) else { continue };
            match judge_connection(best, order.effort) {
                Outcome::Failed(fate) if order.name.is_some() => {
                    return Outcome::Failed(format!("over {family}, {fate}"));
                }
                passed @ Outcome::Passed(_) => worst = passed,
                other => return other,
            }
        }
        worst
    }
}

fn judge_tries(tries: &Tries, goal: Goal) -> Outcome {
    let Tries { sent, failures } = tries;
    if let Some(own) = failures.iter().find(|failure| failure.reason == Reason::Local) {
        return Outcome::Unknown(format!("the pod cannot send its probe: {}", own.detail));
    }
    match failures.last() {
        _ if *sent == 0 => Outcome::Unknown("the pod got too little CPU to tell".into()),
        _ if goal == Goal::Blocked => Outcome::Failed("still gets through".into()),
        Some(failure) if failures.len() == *sent => Outcome::Failed(fate(failure)),
        Some(failure) => Outcome::Failed(format!("{}, in {} of {sent} tries", fate(failure), failures.len())),
        None => Outcome::Unknown("the probe was cut short".into()),
    }
}

fn fate(model::Failure { reason, detail, .. }: &model::Failure) -> String {
    let words = match reason {
        Reason::Status if detail.as_str() == "HTTP 421" => return "another pod answers".into(),
        Reason::Timeout | Reason::Status | Reason::Local if !detail.is_empty() => return detail.to_string(),
        Reason::Timeout | Reason::Status | Reason::Local => "no answer",
        Reason::Refused => "refused",
        Reason::Unreachable => "unreachable",
        Reason::NoReply => "no reply on an open connection",
        Reason::Nxdomain => "NXDOMAIN",
        Reason::Servfail => "SERVFAIL",
        Reason::DnsRefused => "REFUSED",
        Reason::WrongAnswer | Reason::NoData | Reason::Malformed => "a wrong answer",
        Reason::Certificate => "a bad certificate",
        Reason::Tls => "no TLS handshake",
    };
    if detail.is_empty() { words.into() } else { format!("{words}: {detail}") }
}

fn judge_connection(connection: &Connection, effort: Effort) -> Outcome {
    // One stall among several tries may be a busy node's doing.
    let is_failing = connection.failed() >= connection.tries.min(2);
    match (connection.faults.first().filter(|_| is_failing), connection.passing_packet) {
        (_, Some(size)) => return Outcome::Failed(format!("it hangs, and passes in packets of {size} bytes")),
        (Some((Fault::Undecided(why), _)), _) => return Outcome::Unknown(why.clone()),
        (Some((fault, _)), _) => return Outcome::Failed(format!("the connection {}", words::fault(fault))),
        (None, None) => {}
    }
    let (held, ended) = (&connection.held, || connection.held.iter().filter(|held| **held != Held::Works));
    let how = match ended().next() {
        None if held.is_empty() && effort.idle.is_some() => return Outcome::Unknown("none could be opened".into()),
        None => return Outcome::Passed(Duration::ZERO),
        Some(Held::Closed(micros)) => format!("closed, one after {} s", micros / 1_000_000),
        Some(Held::Reset) => "reset".into(),
        Some(_) => "silently dropped".into(),
    };
    Outcome::Failed(format!("{} of {} were {how}", ended().count(), held.len()))
}
