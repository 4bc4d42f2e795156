//! How a node's packets fare on the way to each of its peers.

use std::collections::{BTreeMap, BTreeSet};

use nodenet_core::correlate::harm_to_peers;
use nodenet_core::model::ProbeKind::{Peer, PeerMtu};
use nodenet_core::model::{Break, Family, Hop, HopState, Machine, ProbeReport, Reachability, Report, Vantage};

fn is_dead(probe: &ProbeReport) -> bool {
    probe.failed > 0 && probe.failed >= probe.sent
}

/// The few probes that [`of`] needs, since thousands of reports are held at once.
pub fn mesh_probes(probes: &[ProbeReport]) -> Vec<ProbeReport> {
    let mut seen = BTreeSet::new();
    let of_mesh = probes.iter().filter(|probe| probe.probe == Peer || (probe.probe == PeerMtu && is_dead(probe)));
    let distinct = of_mesh.filter(|probe| {
        let outcome = (is_dead(probe), probe.slow.is_some(), probe.loss.is_some());
        seen.insert((&probe.node, probe.probe, probe.vantage, probe.family, outcome))
    });
    distinct.map(|probe| ProbeReport { target: String::new(), error: None, ..probe.clone() }).collect()
}

/// What is measured on the way to one peer.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Figures {
    /// Of the slowest kind of round trip.
    pub seconds: Option<f64>,
    /// From 0 to 1.
    pub loss: Option<f64>,
    /// The family in trouble, where the other is not.
    pub family: Option<Family>,
}

pub fn figures(report: &Report, peer: &str, link: Reachability) -> Figures {
    let to_peer = || report.probes.iter().filter(|probe| probe.node.as_deref() == Some(peer));
    let is_hit = |probe: &&ProbeReport| match link {
        Reachability::Works => false,
        Reachability::Slow => probe.slow.is_some(),
        Reachability::Lossy => probe.loss.map_or(probe.failed > 0, |loss| loss.lost > 0),
        Reachability::LargeLost => probe.probe == PeerMtu && is_dead(probe),
        Reachability::PodsLost => probe.probe == Peer && probe.vantage == Vantage::Pod && is_dead(probe),
        Reachability::Unconfirmed | Reachability::Lost => probe.probe == Peer && is_dead(probe),
    };
    let echoes = || to_peer().filter(|probe| probe.probe == Peer);
    let hit: BTreeSet<_> = to_peer().filter(is_hit).filter_map(|probe| probe.family).collect();
    let family = hit.first().copied().filter(|only| hit.len() == 1 && echoes().any(|it| it.family != Some(*only)));
    let told = || echoes().filter(|probe| family.is_none() || probe.family == family);
    // Loss that only pods or only hosts suffer is not watered down by the others' tries.
    let loses = |vantage| told().any(|it| it.vantage == vantage && it.loss.is_some_and(|loss| loss.lost > 0));
    let counts = told().filter(|probe| loses(probe.vantage)).filter_map(|probe| probe.loss);
    let (lost, sent) = counts.fold((0.0, 0.0), |sum, it| (sum.0 + f64::from(it.lost), sum.1 + f64::from(it.sent)));
    let times = told().filter_map(|probe| probe.slow.map(|slow| slow.seconds).or(probe.seconds));
    let is_cut = link >= Reachability::PodsLost || link == Reachability::Unconfirmed;
    Figures {
        seconds: times.reduce(f64::max).filter(|_| !is_cut),
        loss: (sent > 0.0 && !is_cut).then(|| lost / sent),
        family,
    }
}

/// By the peer's name.
pub fn of(report: &Report) -> BTreeMap<String, Reachability> {
    let peers = report.probes.iter().filter(|probe| probe.probe == Peer).filter_map(|probe| probe.node.as_ref());
    BTreeSet::from_iter(peers).into_iter().map(|peer| (peer.clone(), to(report, peer))).collect()
}

fn takes_the_address_of(peer: &str, broken: &Break) -> bool {
    broken.hop == Hop::FarHost(Machine::node(peer)) && broken.state == Some(HopState::Broken)
}

fn to(report: &Report, peer: &str) -> Reachability {
    let probes = |kind| report.probes.iter().filter(move |it| it.probe == kind && it.node.as_deref() == Some(peer));
    let from = |vantage| probes(Peer).filter(move |probe| probe.vantage == vantage);
    let is_named = |link: Reachability| {
        let about_it = report.findings.iter().filter(|finding| ["", peer, &report.node].contains(&&*finding.subject));
        let mut breaks = report.findings.iter().flat_map(|finding| &finding.breaks);
        about_it.filter_map(harm_to_peers).any(|harm| harm.includes(link))
            || (link == Reachability::Lost && breaks.any(|broken| takes_the_address_of(peer, broken)))
    };
    let shown = [
        (Reachability::Lost, from(Vantage::Host).any(is_dead)),
        (Reachability::PodsLost, from(Vantage::Pod).any(is_dead)),
        (Reachability::LargeLost, probes(PeerMtu).any(is_dead)),
        (Reachability::Lossy, true),
        (Reachability::Slow, probes(Peer).any(|probe| probe.slow.is_some())),
    ];
    // Many networks filter the mesh's port between hosts, so pods have the last word.
    let main = if from(Vantage::Pod).next().is_some() { Vantage::Pod } else { Vantage::Host };
    match shown.into_iter().find(|(link, is_shown)| *is_shown && is_named(*link)) {
        Some((link, _)) => link,
        None if from(main).all(is_dead) => Reachability::Unconfirmed,
        None => Reachability::Works,
    }
}
