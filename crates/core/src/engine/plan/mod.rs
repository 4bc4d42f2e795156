//! What to probe, and how often, given what is known. Pure, like the findings that will read the results.

mod dns;
mod egress;
mod host_ports;
mod kube_proxy;
mod lookups;
mod mesh;
mod node_cache;
mod one_shot;
mod service;
mod sweep;
mod targets;

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

pub use dns::has_lost_a_stand_in;
pub use sweep::has_replicas_out_of_view;
pub use targets::max_latency;

use crate::model::{Family, ProbeId, ProbeKind, Protocol, Snapshot, Vantage};
use crate::request::ProbeAction;

#[derive(Debug, Clone)]
pub struct Planned {
    pub id: ProbeId,
    pub action: ProbeAction,
    pub cadence: Cadence,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cadence {
    /// In the rounds whose number leaves `turn` when divided by `rounds`.
    Every { rounds: u64, turn: u64 },
    /// Only to tell causes apart, while something else fails.
    InTrouble,
    /// One try, as soon as it is planned.
    Once,
}

impl Cadence {
    pub const ALWAYS: Self = Self::Every { rounds: 1, turn: 0 };

    fn every(rounds: usize, turn: usize) -> Self {
        let rounds = rounds.max(1) as u64;
        Self::Every { rounds, turn: turn as u64 % rounds }
    }

    pub fn is_due(self, round: u64) -> bool {
        matches!(self, Self::Every { rounds, turn } if round % rounds == turn)
    }
}

/// What the plan needs beside the snapshot.
#[derive(Debug, Clone, Copy)]
pub struct Context {
    /// Counts up from a random number, so that nodes do not all ask the same replica at once.
    pub round: u64,
    pub kube_proxy_port: u16,
    pub responder_port: u16,
    /// Ask every DNS replica, since the Service has lost a query.
    pub sweep: bool,
}

pub fn plan(snapshot: &Snapshot, context: Context) -> Vec<Planned> {
    let mut plan = Plan { snapshot, context, probes: Vec::new() };
    if snapshot.in_cluster() {
        dns::plan(&mut plan);
        lookups::plan(&mut plan);
        node_cache::plan(&mut plan);
        sweep::plan(&mut plan);
        service::plan(&mut plan);
        kube_proxy::plan(&mut plan);
        mesh::plan(&mut plan);
        egress::plan(&mut plan);
        host_ports::plan(&mut plan);
    }
    targets::plan(&mut plan);
    one_shot::adjust(&mut plan);
    plan.probes
}

struct Plan<'a> {
    snapshot: &'a Snapshot,
    context: Context,
    probes: Vec<Planned>,
}

impl Plan<'_> {
    fn main_vantage(&self) -> Vantage {
        self.snapshot.main_vantage()
    }

    /// The vantages from which this family should work.
    fn vantages(&self, family: Family) -> Vec<Vantage> {
        let snapshot = self.snapshot;
        // What the API and the nameservers use is needed, whatever addresses this node happens to have.
        let essential: BTreeSet<Family> = snapshot
            .cluster
            .api
            .service
            .map(|api| api.ip())
            .iter()
            .chain(snapshot.nameservers())
            .map(|ip| Family::of(*ip))
            .collect();
        let used = essential.contains(&family) || snapshot.pod_families().contains(&family);
        [(snapshot.own_vantage(), used), (Vantage::Pod, used && snapshot.canary.pod().is_some())]
            .into_iter()
            .filter_map(|(vantage, works)| works.then_some(vantage))
            .collect()
    }

    fn add(&mut self, id: ProbeId, action: ProbeAction, cadence: Cadence) {
        self.probes.push(Planned { id, action, cadence });
    }

    /// Whether the latest probe of this address failed.
    fn is_failing(&self, kind: ProbeKind, address: IpAddr) -> bool {
        self.snapshot.probes.iter().any(|probe| probe.id.kind == kind && probe.ip() == Some(address) && !probe.passed())
    }
}

fn probe_of(kind: ProbeKind, vantage: Vantage, protocol: Protocol, address: SocketAddr, node: Option<&str>) -> ProbeId {
    let family = Some(Family::of(address.ip()));
    ProbeId {
        kind,
        vantage,
        family,
        protocol,
        address: Some(address),
        name: Default::default(),
        node: node.map(Into::into),
    }
}

/// Up to `most` of the items from a moving start, with the failing ones first so that they stay in view.
fn in_view<T: Copy>(items: &[T], start: u64, most: usize, is_failing: impl Fn(T) -> bool) -> Vec<T> {
    let start = usize::try_from(start % items.len().max(1) as u64).unwrap_or_default();
    let rotated = items.iter().cycle().skip(start).take(items.len()).copied();
    let (mut failing, others): (Vec<T>, Vec<T>) = rotated.partition(|item| is_failing(*item));
    // Leave room for one that works, to compare with.
    failing.truncate(most - usize::from(!others.is_empty()));
    failing.into_iter().chain(others).take(most).collect()
}
