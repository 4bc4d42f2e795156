//! A link of this node is full, and others than those who fill it suffer.

use std::cmp::Reverse;

use super::prelude::*;
use super::shared::full_links::{self, FullLink, Way};
use super::shared::samples::{self, bit_rate, share};
use crate::diagnose::loss::LOSS_WINDOW;
use crate::diagnose::phrases::round_trip;
use crate::model::{PodTraffic, Snapshot};

pub static FINDING: Definition = Definition {
    rank: Rank::BetweenNodes,
    peers: PeerRole::Causes(Reachability::Lossy),
    checks: &[Check::Peers],
    // Pulling an image fills any link for a few seconds.
    hold: Duration::from_secs(15),
    is_rate: true,
    explains: &[&node_drops_packets::FINDING, &node_isolated::FINDING],
    reads: &[Source::Traffic],
    raise,
    extent: Extent::Partial,
    ..Definition::named("link-congested")
};

/// From this share of lost packets on, any probe may lose all its tries. Half as much keeps the finding critical.
const SWAMPED_PER_MILLE: u64 = 250;
const MOST_PODS_NAMED: usize = 3;

/// Whether it is worth reading every pod's link.
pub fn is_suspected(snapshot: &Snapshot) -> bool {
    samples::is_raised(snapshot, &FINDING)
}

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let Some(full) = full_links::find(view, &FINDING) else { return Vec::new() };
    let was_critical = view.history.onsets.iter().any(|onset| {
        let is_critical = onset.claim.as_ref().is_some_and(|claim| claim.severity == Severity::Critical);
        onset.id == FINDING.id && onset.stage.is_ongoing() && is_critical
    });
    // The probes are lost by chance, so the severity must not follow each round's luck.
    let stays_critical = was_critical && loses(view, &full, SWAMPED_PER_MILLE / 2, LOSS_WINDOW);
    let is_swamped = stays_critical || loses(view, &full, SWAMPED_PER_MILLE, samples::LATELY);
    let effects: &[Effect] = if is_swamped { &[Effect::Degrades] } else { &[Effect::Delays, Effect::DropsSome] };
    let hop = samples::hop_of(view, full.link);
    let breaks = hop.iter().flat_map(|hop| effects.iter().map(|effect| hop.clone().has(*effect, Flows::ALL)));
    let pods = heaviest(&full);
    let suspicion = Suspicion::critical_if(stays_critical, summary(&full))
        .fact(Fact::about(Setting::Link(full.link.name.clone()), measurements(&full)))
        .facts(pods.as_ref().map(|pods| senders(view, &full, pods)).unwrap_or_default())
        .facts(delay(view, &full))
        .facts(samples::circumstances(view))
        .next_steps(advice(view, &full, pods.as_deref().unwrap_or_default()))
        .hurts_peers_if(hop.is_some());
    let suspicion = if full.queue.is_some() { suspicion.breaks(breaks) } else { suspicion.suspects(breaks) };
    vec![if is_swamped { suspicion.critical_when(Escalation::Felt) } else { suspicion }]
}

/// Bulk TCP slows down for a full queue, so small bursts can lose far more than the queue's own share.
fn loses(view: &View, full: &FullLink, per_mille: u64, within: Duration) -> bool {
    const ENOUGH_TRIES: u64 = 24;
    let probes = samples::carried(view, full.link).of(&[Peer]).over(Protocol::Udp);
    let is_heavy = |node: &str| {
        let (sent, lost) = samples::sent_and_lost(view, &probes.on_node(node), within);
        sent >= ENOUGH_TRIES && lost * 1000 >= sent * per_mille
    };
    let heavy = probes.filter(|probe| probe.id.node.as_deref().is_some_and(is_heavy));
    full.drops_per_mille(per_mille) || samples::is_with_most_peers(&heavy, &probes)
}

fn summary(full: &FullLink) -> String {
    let (name, rate) = (&full.link.name, bit_rate(full.rate()));
    let verb = if full.way == Way::Out { "sends" } else { "receives" };
    let drops = full.drops_per_mille(1).then(|| share(full.dropped(), full.offered()));
    let wait = Some(full.wait().as_millis()).filter(|millis| *millis > 0);
    let harm = match (full.queue, drops, wait) {
        (Some(_), Some(drops), Some(wait)) => {
            format!("its queue drops {drops} of the packets and delays the rest by {wait} ms")
        }
        (Some(_), None, wait) => format!("its queue delays packets by {} ms", wait.unwrap_or(0)),
        (Some(_), Some(drops), None) => format!("its queue drops {drops} of the packets"),
        (None, Some(drops), _) => format!("a filter on it drops {drops} of the packets"),
        (None, None, _) => {
            return format!("The link {name} seems full: since it {verb} {rate}, round trips to other nodes are slow.");
        }
    };
    format!("The link {name} is full: it {verb} {rate}, and {harm}.")
}

fn measurements(full: &FullLink) -> String {
    let (name, dropped, offered) = (&full.link.name, full.dropped(), full.offered());
    let length = span(full.sample.length());
    match full.queue {
        Some(queue) => {
            let limit = queue.limit.map(|limit| format!(", limited to {},", bit_rate(limit))).unwrap_or_default();
            let (kind, backlog) = (&queue.kind, queue.backlog);
            format!(
                "the {kind} queue of {name}{limit} dropped {dropped} of {offered} packets in {length}, and held {backlog} bytes"
            )
        }
        None if full.drops_per_mille(1) => {
            format!(
                "since the traffic of {name} leapt, its ingress filters drop packets: {dropped} of {offered} in {length}"
            )
        }
        None => format!(
            "the traffic of {name} leapt to a steady level as the delay began, and no queue on this node is full"
        ),
    }
}

/// `None` until the pods' links have been read.
fn heaviest<'a>(full: &FullLink<'a>) -> Option<Vec<&'a PodTraffic>> {
    let carried = full.way.of_link(full.traffic).bytes;
    let bytes = |pod: &PodTraffic| full.way.of_pod(pod).bytes;
    let mut pods: Vec<&PodTraffic> = full.sample.traffic.pods.as_ref()?.iter().collect();
    pods.retain(|pod| bytes(pod) >= carried / 10);
    // A pod that moves far more than was offered to the link is talking to its neighbours on the node.
    let passed = full.offered().saturating_sub(full.dropped());
    let offered = carried as f64 * full.offered() as f64 / passed.max(1) as f64;
    let is_local = |pod: &PodTraffic| bytes(pod) as f64 > offered * 3.0;
    if pods.iter().any(|pod| !is_local(pod)) {
        pods.retain(|pod| !is_local(pod));
    }
    pods.sort_by_key(|pod| Reverse(bytes(pod)));
    Some(pods)
}

fn owner<'a>(view: &View<'a>, traffic: &PodTraffic) -> Option<&'a Pod> {
    view.snapshot.live_pods().find(|pod| pod.addresses.iter().any(|address| traffic.addresses.contains(address)))
}

fn senders(view: &View, full: &FullLink, pods: &[&PodTraffic]) -> Vec<String> {
    let verb = if full.way == Way::Out { "sends" } else { "receives" };
    let rate = |pod: &PodTraffic| full.sample.per_second(full.way.of_pod(pod).bytes);
    let line = |pod: &&PodTraffic| {
        let who = match (owner(view, pod), pod.addresses.first()) {
            (Some(owner), _) => format!("pod {}", owner.name),
            (None, Some(address)) => format!("the pod at {address}"),
            (None, None) => "a pod".into(),
        };
        format!("{who} {verb} {} through its link {}", bit_rate(rate(pod)), pod.link)
    };
    let by_pods = pods.iter().map(|pod| rate(pod)).fold(0, u64::saturating_add);
    let rest = (by_pods < full.rate() / 2).then(|| {
        "most of it is no single pod's: it comes from many, or from the node itself, or from a pod on the host's network".into()
    });
    pods.iter().take(MOST_PODS_NAMED).map(line).chain(rest).collect()
}

fn delay(view: &View, full: &FullLink) -> Option<Fact> {
    let slow = full_links::delayed(view, &samples::carried(view, full.link));
    let delay = slow.first()?.delay?;
    let (nodes, now, usual) = (list(slow.nodes(), 3), round_trip(delay.micros), round_trip(delay.usual_micros));
    Some(Fact::Probe(format!("round trips to {nodes} take about {now}, where {usual} is usual")))
}

fn advice(view: &View, full: &FullLink, pods: &[&PodTraffic]) -> Vec<NextStep> {
    let name = shell_word(&full.link.name);
    let look = match full.queue {
        Some(_) => step("On the node, look at the queue.").command(format!("tc -s qdisc show dev {name}")),
        None => step("On the node, look at the link's traffic.").command(format!("ip -s link show {name}")),
    };
    let who = match pods.first() {
        Some(pod) => match owner(view, pod) {
            Some(owner) => step("See what the busiest pod is.")
                .command(format!("kubectl describe pod {}", kubectl_name(&owner.name))),
            None => step("See which pod that is.").command(steps::pods_on_node(view)),
        },
        None => step("See which of the node's own connections carry the most.").command("ss -tuinp"),
    };
    let way = if full.way == Way::Out { "egress" } else { "ingress" };
    let limit = match pods {
        [] => "slow that program down".to_owned(),
        _ => format!("limit that pod with the annotation kubernetes.io/{way}-bandwidth"),
    };
    vec![look, who, step(format!("If the traffic can wait, {limit}. If not, the link or its limit is too small."))]
}
