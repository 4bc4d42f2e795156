//! A rule that stops pods' traffic at large. Where it spares some, as firewalld spares what goes to a Service, the
//! probes alone look like several faults elsewhere.

use std::collections::BTreeSet;

use super::current_trace;
use crate::diagnose::selection::Probes;
use crate::diagnose::view::View;
use crate::model::{Blockage, Break, Effect, Family, Flows, Hook, Hop, ProbeResult, RuleOwner, Vantage};

pub struct ShutOut<'a> {
    /// Those that such a rule was seen to stop.
    pub probes: Probes<'a>,
    pub breaks: Vec<Break>,
}

struct Stopped<'a> {
    probe: &'a ProbeResult,
    blockage: &'a Blockage,
    is_reply: bool,
}

pub fn pods_shut_out<'a>(view: &View<'a>, family: Family) -> Option<ShutOut<'a>> {
    let mut stopped = Vec::new();
    for probe in view.probes.family(family).iter().filter(|probe| probe.all_failed()) {
        let journeys = current_trace(view, probe, false).unwrap_or_default();
        for journey in journeys.iter().filter(|journey| !journey.is_tunnelled) {
            let blockage = journey.blockage().filter(|blockage| blockage.rule.owner != RuleOwner::KubeProxy);
            stopped.extend(blockage.map(|blockage| Stopped { probe, blockage, is_reply: journey.is_reply }));
        }
    }
    let by_the_same = |one: &Stopped| -> Vec<&Stopped> {
        stopped.iter().filter(|other| other.blockage.rule == one.blockage.rule).collect()
    };
    let widely: Vec<&Stopped> = stopped.iter().filter(|one| is_wide(&by_the_same(one))).collect();
    widely.first()?;
    let on_a_bridge = widely.iter().any(|one| is_on_a_bridge(one));
    let from_pods = [Hop::Firewall, Hop::Forwarding].map(|hop| hop.has(Effect::DropsAtTimes, Flows::from_pods(family)));
    let bridge = on_a_bridge.then(|| Hop::Bridge.has(Effect::DropsAtTimes, family));
    Some(ShutOut {
        probes: view.probes.filter(|probe| widely.iter().any(|one| one.probe.id == probe.id)),
        breaks: from_pods.into_iter().chain(bridge).collect(),
    })
}

fn is_on_a_bridge(stopped: &Stopped) -> bool {
    stopped.blockage.rule.family == "bridge"
}

/// It picks out neither one port nor one address, and the host's own traffic passes.
fn is_wide(all: &[&Stopped]) -> bool {
    let far_end =
        |one: &&Stopped| if one.is_reply { one.blockage.packet.source } else { one.blockage.packet.destination };
    let is_of_a_pod = |one: &&Stopped| one.probe.id.vantage == Vantage::Pod || is_on_a_bridge(one);
    all.iter().all(|one| is_of_a_pod(one) && one.blockage.hook != Hook::Input)
        && all.iter().map(far_end).collect::<BTreeSet<_>>().len() > 1
        && all.iter().map(|one| one.blockage.packet.port).collect::<BTreeSet<_>>().len() > 1
}
