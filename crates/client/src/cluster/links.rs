//! How a node's packets fare on the way to each of its peers.

use std::collections::{BTreeMap, BTreeSet};

use nodenet_core::model::ProbeKind::{Peer, PeerMtu};
use nodenet_core::model::{Finding, HopKind, HopState, ProbeReport, Report, Vantage};
use serde::Serialize;

/// Ordered from good to bad.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    Works,
    /// Its probes fail, and no finding says that this matters.
    Unconfirmed,
    Lossy,
    LargeLost,
    PodsLost,
    Lost,
}

impl Link {
    pub fn is_bad(self) -> bool {
        self > Self::Unconfirmed
    }

    /// Whether a fault that does this would also be seen as `other`.
    pub fn includes(self, other: Self) -> bool {
        self == other || (self, other) == (Self::Lost, Self::PodsLost)
    }

    /// A node that is silent and one whose pods are silent are often the same fault, seen earlier or later.
    pub fn class(self) -> Self {
        if self == Self::PodsLost { Self::Lost } else { self }
    }

    /// What a finding reports that says no more than how other nodes answer.
    pub fn of_symptom(id: &str) -> Option<Self> {
        match id {
            "peer-node-unreachable" | "node-isolated" => Some(Self::Lost),
            "peer-pods-unreachable" => Some(Self::PodsLost),
            "mtu-blackhole" => Some(Self::LargeLost),
            "packet-loss" => Some(Self::Lossy),
            _ => None,
        }
    }

    /// What a finding does to traffic with other nodes, by what it is, what it hides and which hop it breaks.
    pub fn by(finding: &Finding) -> Option<Self> {
        let of_id = |id: &String| Self::of_symptom(id).or((id == "forward-blocked").then_some(Self::PodsLost));
        let broken = finding.path.iter().filter(|hop| hop.state == HopState::Broken);
        let of_hops = broken.filter_map(|hop| match hop.hop {
            HopKind::Uplink => Some(Self::Lost),
            HopKind::Forwarding | HopKind::Route | HopKind::Tunnel => Some(Self::PodsLost),
            _ => None,
        });
        of_id(&finding.id).or_else(|| finding.explains.iter().filter_map(of_id).max()).or_else(|| of_hops.max())
    }
}

fn is_dead(probe: &ProbeReport) -> bool {
    probe.failed > 0 && probe.failed >= probe.sent
}

/// The few probes that [`of`] needs, since thousands of reports are held at once.
pub fn mesh_probes(probes: &[ProbeReport]) -> Vec<ProbeReport> {
    let mut seen = BTreeSet::new();
    let of_mesh = probes.iter().filter(|probe| probe.probe == Peer || (probe.probe == PeerMtu && is_dead(probe)));
    let distinct = of_mesh.filter(|probe| seen.insert((&probe.node, probe.probe, probe.vantage, is_dead(probe))));
    distinct.map(|probe| ProbeReport { target: String::new(), error: None, ..probe.clone() }).collect()
}

/// By the peer's name.
pub fn of(report: &Report) -> BTreeMap<String, Link> {
    let peers = report.probes.iter().filter(|probe| probe.probe == Peer).filter_map(|probe| probe.node.as_ref());
    BTreeSet::from_iter(peers).into_iter().map(|peer| (peer.clone(), to(report, peer))).collect()
}

fn to(report: &Report, peer: &str) -> Link {
    let probes = |kind| report.probes.iter().filter(move |it| it.probe == kind && it.node.as_deref() == Some(peer));
    let from = |vantage| probes(Peer).filter(move |probe| probe.vantage == vantage);
    let is_named = |link: Link| {
        let about_it = report.findings.iter().filter(|finding| finding.subject.is_empty() || finding.subject == peer);
        about_it.filter_map(Link::by).any(|harm| harm.includes(link))
    };
    let shown = [
        (Link::Lost, from(Vantage::Host).any(is_dead)),
        (Link::PodsLost, from(Vantage::Pod).any(is_dead)),
        (Link::LargeLost, probes(PeerMtu).any(is_dead)),
        (Link::Lossy, true),
    ];
    // Many networks filter the mesh's port between hosts, so pods have the last word.
    let main = if from(Vantage::Pod).next().is_some() { Vantage::Pod } else { Vantage::Host };
    match shown.into_iter().find(|(link, is_shown)| *is_shown && is_named(*link)) {
        Some((link, _)) => link,
        None if from(main).all(is_dead) => Link::Unconfirmed,
        None => Link::Works,
    }
}
