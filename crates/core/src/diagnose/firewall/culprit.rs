//! Whether a rule that a packet met is to blame, and how that is said.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use crate::diagnose::view::View;
use crate::model::{
    Blockage, Endpoint, Family, FirewallRule, Hook, Journey, Packet, ProbeKind, ProbeResult, RuleOwner, Service,
    ServicePort, TCP, UDP,
};
use crate::prose::list;

const MOST_NAMED: usize = 4;

#[derive(Clone, Copy)]
pub struct Culprit<'a> {
    pub rule: &'a FirewallRule,
    pub journey: &'a Journey,
    /// Absent for a rule that diverts.
    pub blockage: Option<&'a Blockage>,
}

impl<'a> Culprit<'a> {
    pub fn stopping(journey: &'a Journey) -> Option<Self> {
        let blockage = journey.blockage()?;
        Some(Self { rule: &blockage.rule, journey, blockage: Some(blockage) })
    }

    pub fn of_probe(view: &View, probe: &ProbeResult, journey: &'a Journey) -> Option<Self> {
        let is_astray = journey.sent_to.is_some_and(|to| !is_meant_for(view, probe, to));
        let diverter = journey.sent_by.as_ref().filter(|rule| is_astray && rule.owner != RuleOwner::KubeProxy);
        if let Some(rule) = diverter {
            return Some(Self { rule, journey, blockage: None });
        }
        let is_to_a_service = is_cluster_ip(view, journey.packet.destination) || probe.ip().is_none();
        Self::stopping(journey).filter(|_| !(is_to_a_service && is_turned_down(journey)))
    }

    /// Of the packet that the rule saw, which for a tunnel need not be the probe's.
    pub fn family(&self) -> Family {
        Family::of(self.journey.packet.source)
    }

    pub fn sentence(&self) -> String {
        let FirewallRule { family, table, chain, handle, rule, .. } = self.rule;
        let packet = describe(self.journey, self.blockage.map_or(self.journey.packet, |blockage| blockage.packet));
        let what = match (handle, self.blockage, self.journey.sent_to) {
            (None, ..) => format!("no rule accepts {packet}, and the policy is drop"),
            (Some(handle), None, Some(to)) => format!("the rule with handle {handle} sends {packet} to {to}: {rule}"),
            (Some(handle), blockage, _) => {
                let hook = blockage.map(|blockage| blockage.hook).filter(|hook| *hook != Hook::Link);
                let hook = hook.map(|hook| format!(" at {hook}")).unwrap_or_default();
                format!("the rule with handle {handle} drops {packet}{hook}: {rule}")
            }
        };
        format!("{family} {table} {chain}: {what}")
    }
}

/// kube-proxy rejects what none of its NAT rules has matched, so that rule is a symptom.
pub fn is_turned_down(journey: &Journey) -> bool {
    journey.sent_to.is_none() && journey.blockage().is_some_and(|blockage| blockage.rule.owner == RuleOwner::KubeProxy)
}

/// One for each rule.
pub fn distinct<'a>(culprits: &[Culprit<'a>]) -> Vec<Culprit<'a>> {
    let mut seen = BTreeSet::new();
    culprits.iter().copied().filter(|culprit| seen.insert(culprit.rule)).take(MOST_NAMED).collect()
}

/// Such as "by ufw".
pub fn by_owner(culprits: &[Culprit]) -> String {
    let name = |culprit: &Culprit| match culprit.rule.owner {
        RuleOwner::Unknown if culprit.rule.handle.is_none() => "a firewall chain's policy".to_owned(),
        RuleOwner::Unknown => "a firewall rule".to_owned(),
        owner => owner.to_string(),
    };
    format!("by {}", list(culprits.iter().map(name).collect::<BTreeSet<_>>(), 3))
}

pub fn protocol_name(protocol: u8) -> String {
    match protocol {
        TCP => "tcp".into(),
        UDP => "udp".into(),
        other => other.to_string(),
    }
}

/// Such as `10.244.11.4 -> 10.244.12.3:53/udp`.
pub fn describe(journey: &Journey, packet: Packet) -> String {
    let Packet { source, destination, port, .. } = packet;
    let protocol = protocol_name(packet.protocol);
    match (journey.is_tunnelled, journey.is_reply) {
        (true, _) if port == 0 => format!("the tunnel's {source} -> {destination}, IP protocol {protocol}"),
        (true, _) => format!("the tunnel's {source} -> {}/{protocol}", SocketAddr::new(destination, port)),
        (_, true) => format!("the reply {}/{protocol} -> {destination}", SocketAddr::new(source, port)),
        _ => format!("{source} -> {}/{protocol}", SocketAddr::new(destination, port)),
    }
}

pub fn is_cluster_ip(view: &View, ip: IpAddr) -> bool {
    view.cluster.service_cidrs.items().iter().any(|range| range.contains(ip))
        || view.cluster.api.service.is_some_and(|api| api.ip() == ip)
        || view.watched_services().chain(view.canary_service()).any(|service| service.addresses.contains(&ip))
}

/// Whether that is a right place for NAT to send this probe. Where the endpoints are unknown, any may be.
pub fn is_meant_for(view: &View, probe: &ProbeResult, to: SocketAddr) -> bool {
    let has_it = |service: &Service| {
        let fits = |port: &ServicePort| port.endpoint_port.is_none_or(|port| port == to.port());
        let is_listed = |endpoints: &Vec<Endpoint>| endpoints.iter().any(|one| one.address == to.ip());
        probe.ip().is_none_or(|ip| service.addresses.contains(&ip))
            && service.endpoints.get().is_none_or(is_listed)
            && (service.ports.is_empty() || service.ports.iter().any(fits))
    };
    let servers = &view.cluster.api.servers;
    match probe.id.kind {
        ProbeKind::ApiService => servers.is_empty() || servers.contains(&to),
        ProbeKind::CanaryService => view.canary.pod().is_some_and(|pod| pod.addresses.contains(&to.ip())),
        ProbeKind::HostPort => view.live_pods().any(|pod| pod.addresses.contains(&to.ip())),
        _ => view.watched_services().any(has_it),
    }
}
