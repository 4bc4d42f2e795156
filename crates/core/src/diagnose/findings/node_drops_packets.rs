//! A counter of this node's kernel or card shows that it drops packets that matter.

use super::prelude::*;
use super::shared::drop_counters::{Meaning, Proof, meaning};
use super::shared::full_links::has_had_a_backlog;
use super::shared::samples::{self, Sample, going_on, is_with_most_peers, leap, share};
use crate::diagnose::loss::{self, Loss};
use crate::model::{Counter, LinkTraffic};

pub static FINDING: Definition = Definition {
    rank: Rank::Loss,
    peers: PeerRole::Causes(Reachability::Lossy),
    checks: &[Check::Peers],
    hold: Duration::from_secs(15),
    is_rate: true,
    explains: &[&packet_loss::FINDING, &path_slow::FINDING],
    explained_by: &[&conntrack_full::FINDING, &neighbour_table_full::FINDING],
    reads: &[Source::Traffic],
    raise,
    extent: Extent::Partial,
    ..Definition::named("node-drops-packets")
};

/// For a counter to stand alone. Half as much keeps the finding open.
const LEAST_PER_MILLE: u64 = 10;
const LEAST_A_SECOND: u64 = 4;
const MOST_QUOTED: usize = 3;

/// One counter, of a link or of the whole node.
#[derive(Clone, Copy)]
struct Gauge<'a> {
    counter: Counter,
    link: Option<&'a Link>,
}

/// What a gauge has counted lately, where that matters.
struct Drops<'a> {
    gauge: Gauge<'a>,
    meaning: Meaning,
    dropped: u64,
    among: u64,
    over: Duration,
    loss: Option<(Probes<'a>, Loss)>,
}

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let samples = samples::samples(view.snapshot);
    let mut all: Vec<Drops> = gauges(view, &samples).filter_map(|gauge| judge(view, gauge, &samples)).collect();
    // One packet can be in several counters, of which the trusted ones say more.
    all.sort_by_key(|it| (it.loss.is_none(), it.meaning.proof == Proof::LeapAndLostProbes, u64::MAX - it.dropped));
    let Some(worst) = all.first() else { return Vec::new() };
    let Drops { gauge, meaning, .. } = worst;
    let amount = match meaning.proof {
        Proof::Rate => format!("{} packets a second", worst.dropped / worst.over.as_secs().max(1)),
        _ => format!("about {} of the packets", share(worst.dropped, worst.among)),
    };
    let place = gauge.link.map(|link| format!(" on {}", link.name)).unwrap_or_default();
    let link = gauge.link.map(|link| format!(" {}", shell_word(&link.name))).unwrap_or_default();
    let hop = match gauge.counter {
        Counter::LinkLocalAllowance => Some(Hop::Upstream),
        Counter::UdpBufferErrors => Some(Hop::Host),
        _ => gauge.link.map_or(Some(Hop::Uplink), |link| samples::hop_of(view, link)),
    };
    let lost = worst.loss.as_ref().map(|(probes, loss)| {
        Fact::Probe(format!("of {} probes to {}, {} were lost", loss.sent, list(probes.nodes(), 3), loss.lost))
    });
    // AWS queues what exceeds an allowance before it drops any.
    let queues =
        matches!(gauge.counter, Counter::InboundAllowance | Counter::OutboundAllowance | Counter::PacketAllowance);
    // As `packet-loss` would be, which it could not hide otherwise.
    let earlier = view.history.onsets.iter().find(|onset| onset.id == FINDING.id && onset.stage.is_open());
    let is_critical =
        worst.loss.as_ref().is_some_and(|(_, lost)| loss::cuts_off(view) || loss::stays_critical(earlier, lost));
    let effects = [Effect::DropsSome].into_iter().chain(queues.then_some(Effect::Delays));
    let suspicion = Suspicion::critical_if(is_critical, format!("This node drops {amount}{place}: {}.", meaning.cause))
        .facts(all.iter().take(MOST_QUOTED).map(quote))
        .facts(lost)
        .facts(samples::circumstances(view))
        .next_steps([
            step(format!("On the node, read {} twice.", meaning.name)).command(format!("{}{link}", meaning.command)),
            step(meaning.remedy),
        ])
        .hurts_peers_if(hop.as_ref().is_some_and(|hop| *hop != Hop::Upstream))
        .breaks(effects.filter_map(|effect| Some(hop.clone()?.has(effect, Flows::ALL))));
    vec![match &worst.loss {
        Some((probes, _)) => suspicion.shown_by(probes.clone()),
        None => suspicion,
    }]
}

/// Those that have risen lately.
fn gauges<'a>(view: &View<'a>, samples: &[Sample<'a>]) -> impl Iterator<Item = Gauge<'a>> {
    let mut risen = BTreeSet::new();
    for traffic in samples.iter().filter(|sample| sample.is_late()).map(|sample| sample.traffic) {
        risen.extend(traffic.counters.keys().map(|counter| (*counter, None)));
        risen.extend(traffic.links.iter().flat_map(|link| link.counters.keys().map(|it| (*it, Some(link.index)))));
    }
    let links = view.snapshot.host.links.items();
    risen.into_iter().filter_map(|(counter, index)| match index {
        Some(index) => Some(Gauge { counter, link: Some(links.iter().find(|link| link.index == index)?) }),
        None => Some(Gauge { counter, link: None }),
    })
}

fn judge<'a>(view: &View<'a>, gauge: Gauge<'a>, samples: &[Sample<'a>]) -> Option<Drops<'a>> {
    let meaning = meaning(gauge.counter)?;
    // That is a full queue, which is a fault only as far as `link-congested` says.
    if gauge.counter == Counter::QueueDrops && has_had_a_backlog(gauge.link?, samples) {
        return None;
    }
    let is_open = view.is_open(&FINDING);
    let sum = |samples: Vec<Sample>, loss| {
        let total = |count: &dyn Fn(&Sample) -> u64| samples.iter().map(count).fold(0, u64::saturating_add);
        let (dropped, among) = (total(&|sample| gauge.count(sample)), total(&|sample| gauge.among(sample)));
        let over = Duration::from_millis(total(&|sample| sample.traffic.millis));
        (dropped > 0).then_some(Drops { gauge, meaning, dropped, among, over, loss })
    };
    let rising = going_on(samples, is_open, |sample| gauge.count(sample) > 0);
    let with_probes = lost_probes(view, gauge).and_then(|loss| sum(rising, Some(loss))).filter(|drops| {
        let has_leapt = || {
            let now = (drops.dropped / drops.over.as_secs().max(1)).max(1);
            samples::is_raised(view, &FINDING) || leap(samples, now, |sample| gauge.count(sample)).is_some()
        };
        accounts_for_the_loss(drops, is_open) && (meaning.proof != Proof::LeapAndLostProbes || has_leapt())
    });
    let stands_alone = |sample: &Sample| {
        let count = gauge.count(sample).saturating_mul(if is_open { 2 } else { 1 });
        let is_a_share = count.saturating_mul(1000) >= gauge.among(sample).saturating_mul(LEAST_PER_MILLE);
        sample.per_second(count) >= LEAST_A_SECOND
            && (meaning.proof == Proof::Rate || (meaning.proof == Proof::Share && is_a_share))
    };
    with_probes.or_else(|| sum(going_on(samples, is_open, stands_alone), None))
}

/// The probes that pass the counter, if they lose packets to most peers.
fn lost_probes<'a>(view: &View<'a>, gauge: Gauge) -> Option<(Probes<'a>, Loss)> {
    let all = gauge.link.map_or_else(|| view.probes.of(&[Peer]), |link| samples::carried(view, link));
    let lossy = samples::lossy(view, &all);
    let could_be_its_doing = match gauge.counter {
        Counter::LinkLocalAllowance => false,
        // Pods count their own.
        Counter::UdpBufferErrors => lossy.from(Vantage::Pod).none() && all.from(Vantage::Pod).any(),
        _ => true,
    };
    let judge = if view.is_open(&FINDING) { Loss::continuing } else { Loss::lasting };
    let loss = judge(&lossy, view.uptime).filter(|loss| loss.lost > 0)?;
    (could_be_its_doing && is_with_most_peers(&lossy, &all)).then_some((lossy, loss))
}

/// A counter that drops one packet in a million does not explain the loss of one probe in ten.
fn accounts_for_the_loss(drops: &Drops, is_open: bool) -> bool {
    let Some((_, loss)) = &drops.loss else { return false };
    let allowance = if is_open { 20.0 } else { 8.0 };
    drops.dropped as f64 / drops.among.max(1) as f64 * allowance >= loss.lost as f64 / loss.sent.max(1) as f64
}

fn quote(drops: &Drops) -> Fact {
    let Drops { gauge, meaning, dropped, among, over, .. } = drops;
    let rise = format!("rose by {dropped} in {}, among {among} packets", span(*over));
    match gauge.link {
        Some(link) => {
            Fact::about(Setting::Link(link.name.clone()), format!("on {}, {} {rise}", link.name, meaning.name))
        }
        None => format!("{} {rise}", meaning.name).into(),
    }
}

impl Gauge<'_> {
    fn count(&self, sample: &Sample) -> u64 {
        let counters = match self.link {
            Some(link) => sample.traffic.link(link.index).map(|link| &link.counters),
            None => Some(&sample.traffic.counters),
        };
        counters.and_then(|counters| counters.get(&self.counter)).copied().unwrap_or(0)
    }

    /// The packets that it could have dropped, with those that it did.
    fn among(&self, sample: &Sample) -> u64 {
        use Counter::*;
        let passed = |link: &LinkTraffic| match self.counter {
            SendErrors | SendDrops | QueueDrops | OutboundAllowance | LinkLocalAllowance => link.sent.packets,
            PacketAllowance | ConntrackAllowance => link.sent.packets.saturating_add(link.received.packets),
            _ => link.received.packets,
        };
        let links = sample.traffic.links.iter().filter(|it| self.link.is_none_or(|link| link.index == it.index));
        let passed = links.map(passed).max().unwrap_or(0);
        match self.counter {
            ReceiveErrors | ReceiveOverruns | SendErrors | SendDrops | QueueDrops => {
                passed.saturating_add(self.count(sample))
            }
            _ => passed.max(self.count(sample)),
        }
    }
}
