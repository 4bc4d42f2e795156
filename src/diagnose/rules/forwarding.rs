//! The way from a pod, over the bridge, and through the node.

use std::time::Duration;

use crate::diagnose::case::Case;
use crate::diagnose::rule::{FAMILIES, Rule, Suspicion};
use crate::diagnose::selection::Probes;
use crate::diagnose::words::is_twin;
use crate::model::ProbeKind::*;
use crate::model::{Check, Family, Observed, ProbeResult, Protocol, Reason, Vantage};

/// Where the fault may be another node's, its agent gets this long to say so.
const FAR_SIDE_PATIENCE: Duration = Duration::from_secs(4);

/// What fails when this node does not forward: pods' traffic, and that of a DNS replica here to its upstream.
fn forwarded_failures<'a>(case: &Case<'a>, family: Family) -> Probes<'a> {
    case.path_failures(family).filter(|probe| probe.id.vantage == Vantage::Pod || probe.id.kind == DnsUpstream)
}

pub static IP_FORWARDING_OFF: Rule = Rule {
    id: "ip-forwarding-off",
    checks: &[Check::Service],
    explains: &["forward-blocked"],
    suspect: ip_forwarding_off,
    ..Rule::USUAL
};

fn ip_forwarding_off<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |family: Family| {
        let failures = forwarded_failures(case, family);
        let critical = case.hurts(&failures);
        let keys = forwarding_keys_off(case, family, critical);
        let summary = if critical {
            format!("Pods cannot leave this node over {FAMILIES}: forwarding is off.")
        } else {
            format!("Forwarding is off for {FAMILIES}, which pods need in order to leave this node.")
        };
        let suspicion = Suspicion::critical_if(critical, summary)
            .family(family)
            .next_step(format!("sysctl -w {}=1, then find what reset it", keys.first()?))
            .facts(keys.iter().map(|key| format!("{key} is 0")))
            .facts(case.quote(&failures))
            .covers(failures);
        Some(suspicion.hurts_peers())
    };
    case.pod_families().into_iter().filter_map(suspicion).collect()
}

fn forwarding_keys_off(case: &Case, family: Family, probes_fail: bool) -> Vec<String> {
    let is_off = |key: &String| case.sysctl(key) == Some(0);
    if family == Family::Ipv6 {
        return ["net.ipv6.conf.all.forwarding".to_owned()].into_iter().filter(is_off).collect();
    }
    // For IPv4 the receiving interface decides; the global switch only sets them all.
    let key_of = |name: &str| format!("net.ipv4.conf.{name}.forwarding");
    let on_the_way: Vec<String> =
        case.pod_bridge().into_iter().chain(case.uplinks()).map(|link| key_of(&link.name)).collect();
    let others = case
        .host
        .links
        .items()
        .iter()
        .map(|link| key_of(&link.name))
        .filter(|key| probes_fail && !on_the_way.contains(key));
    let off: Vec<String> = on_the_way.iter().cloned().chain(others).filter(is_off).collect();
    let global = "net.ipv4.ip_forward".to_owned();
    let overridden = off.is_empty() && on_the_way.iter().any(|key| case.sysctl(key).is_some());
    if is_off(&global) && !overridden { vec![global] } else { off }
}

pub static BRIDGE_NETFILTER_OFF: Rule = Rule {
    id: "bridge-netfilter-off",
    checks: &[Check::Service],
    explains: &["forward-blocked"],
    suspect: bridge_netfilter_off,
    ..Rule::USUAL
};

fn bridge_netfilter_off<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let Some(bridge) = case.pod_bridge().filter(|bridge| bridge.ports > 0) else { return Vec::new() };
    let suspicion = |family: Family| {
        let key = format!("net.bridge.bridge-nf-call-{}tables", if family == Family::Ipv4 { "ip" } else { "ip6" });
        let (fact, step) = match case.host.sysctls.get(&key)? {
            Observed::Present(0) => {
                (format!("{key} is 0"), format!("sysctl -w {key}=1, and make it last in /etc/sysctl.d"))
            }
            Observed::NotApplicable(_) => {
                ("the br_netfilter module is not loaded".into(), format!("modprobe br_netfilter && sysctl -w {key}=1"))
            }
            _ => return None,
        };
        let failures = case.probes.family(family).from(Vantage::Pod).of(&[DnsService, CanaryService, Target]).losing();
        let critical = case.hurts(&failures);
        let effect = if critical { "fail" } else { "will fail" };
        let summary = format!(
            "{FAMILIES} traffic on {} skips netfilter, so pods {effect} to reach Services through a backend on this node.",
            bridge.name
        );
        Some(
            Suspicion::critical_if(critical, summary)
                .family(family)
                .fact(fact)
                .facts(case.quote(&failures))
                .next_step(step)
                .covers(failures),
        )
    };
    case.pod_families().into_iter().filter_map(suspicion).collect()
}

pub static FORWARD_BLOCKED: Rule = Rule {
    id: "forward-blocked",
    checks: &[Check::Service],
    explains: &["peer-pods-unreachable", "hairpin-off"],
    suspect: forward_blocked,
    ..Rule::USUAL
};

fn forward_blocked<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |family: Family| {
        let probes = case.probes.family(family);
        let blocked = probes.from(Vantage::Pod).silent().filter(|probe| host_gets_through(&probes, probe));
        if !is_general(case, &probes, &blocked) {
            return None;
        }
        let firewall = if family == Family::Ipv4 { "iptables" } else { "ip6tables" };
        // Traffic for this node's own API server is not forwarded.
        let only_to_this_node = blocked.all(|probe| matches!(probe.id.kind, ApiService | ApiEndpoint))
            && case.remote().of(&[ApiEndpoint]).none();
        let chain = if only_to_this_node { "INPUT" } else { "FORWARD" };
        let direct = not_through_a_service(&blocked);
        let nodes = direct.nodes();
        let far_side = nodes.first().filter(|_| nodes.len() == 1 && direct.without(&case.remote()).none());
        let suspicion = Suspicion::critical(format!("Pods on this node cannot reach the cluster over {FAMILIES}, though the host can: something drops their traffic."))
            .family(family)
            .facts(case.quote(&blocked))
            .fact("a firewall rule on the node fits, and so does a NetworkPolicy on the canary")
            .facts(far_side.map(|node| format!("so does {node} having no route back to this node's pods")))
            .next_step(format!("{firewall} -S {chain}; nft list ruleset | grep -E 'drop|reject'; kubectl get networkpolicy -A"))
            .hold(far_side.map(|_| FAR_SIDE_PATIENCE)).shown_by(blocked)
            .covers(forwarded_failures(case, family));
        Some(if far_side.is_some() { suspicion } else { suspicion.hurts_peers() })
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}

/// The canary's Service counts as direct, since its one backend is known.
fn not_through_a_service<'a>(probes: &Probes<'a>) -> Probes<'a> {
    probes.filter(|probe| !matches!(probe.id.kind, DnsService | ApiService | DnsNameserver))
}

fn host_gets_through(probes: &Probes, from_pod: &ProbeResult) -> bool {
    // A pass from before the failure began is nothing to compare with.
    let mut host =
        probes.iter().filter(|probe| probe.id.vantage == Vantage::Host && Some(probe.at) >= from_pod.failing_since);
    match from_pod.id.kind {
        Peer => host.any(|probe| probe.id.kind == CanaryPod && probe.ip() == from_pod.ip() && !probe.silent()),
        ReplicaPod => {
            let dns_fails_too =
                from_pod.ip().is_some_and(|ip| probes.from(Vantage::Pod).of(&[DnsReplica]).to(ip).all_silent());
            // A closed port refuses the host; only another kind of failure from the pod is a difference.
            let differs = |probe: &ProbeResult| {
                !probe.silent() || (probe.reason() == Some(Reason::Refused) && probe.reason() != from_pod.reason())
            };
            dns_fails_too && host.any(|probe| is_twin(&probe.id, &from_pod.id) && differs(probe))
        }
        // One try through a Service may meet a bad backend by chance. The bursts to the same address speak for these.
        DnsSearch => false,
        ApiService if from_pod.id.protocol == Protocol::Https => false,
        kind if kind.is_essential() => host.any(|probe| is_twin(&probe.id, &from_pod.id) && !probe.silent()),
        _ => false,
    }
}

/// False where the blocked probes all fit something narrower: one port, one pod, one other node, or hairpin.
fn is_general(case: &Case, probes: &Probes, blocked: &Probes) -> bool {
    let from_pod = probes.from(Vantage::Pod);
    let dns = blocked.of(&[DnsService, DnsReplica, DnsNameserver]);
    let beyond_dns = blocked.without(&dns);
    let only_hairpin = beyond_dns.all(|probe| probe.id.kind == CanaryService) && dns.over(Protocol::Tcp).none();
    if beyond_dns.none() || only_hairpin {
        return false;
    }
    let replicas = blocked.of(&[DnsReplica, ReplicaPod]);
    let only_one_replica =
        replicas.addresses().len() == 1 && blocked.without(&replicas).iter().all(|probe| probe.id.kind == DnsService);
    if only_one_replica && from_pod.of(&[DnsReplica, CanaryService, Peer]).any_passed() {
        return false;
    }
    let direct = not_through_a_service(blocked);
    let each_on_a_silent_peer = direct.all(|probe| {
        probe.id.node.as_ref().is_some_and(|node| *node != case.node && from_pod.of(&[Peer]).on_node(node).all_silent())
    });
    if !each_on_a_silent_peer {
        return true;
    }
    let others_answer = case.remote().filter(|probe| from_pod.contains(probe)).of(&[Peer, DnsReplica]).any_passed();
    // Where the host cannot reach a node's pods either, that node's replies to pods here are lost between the two.
    let is_beyond_this_node =
        |node: &str| case.admits_fault(node) || probes.of(&[CanaryPod]).on_node(node).all_silent();
    !others_answer && !direct.nodes().into_iter().all(is_beyond_this_node)
}

pub static HAIRPIN_OFF: Rule =
    Rule { id: "hairpin-off", checks: &[Check::Service], suspect: hairpin_off, ..Rule::USUAL };

fn hairpin_off<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let port = case.canary.pod().and_then(|canary| canary.host_link);
    let bridge =
        case.pod_bridge().filter(|bridge| port.is_some_and(|port| bridge.ports_without_hairpin.contains(&port)));
    let suspicion = |family: Family| {
        let probes = case.probes.family(family).of(&[CanaryService]);
        let from_pod = probes.from(Vantage::Pod);
        (from_pod.all_silent() && probes.from(Vantage::Host).any_passed()).then(|| {
            Suspicion::warning("Pods on this node cannot reach themselves through their own Service.")
                .family(family)
                .facts(case.quote(&from_pod))
                .fact(match bridge {
                    Some(bridge) => format!("hairpin mode is off on the canary's port of {}", bridge.name),
                    None => "hairpin mode is not seen to be off: missing masquerading fits too, as does a NetworkPolicy on the canary".into(),
                })
                .next_step("bridge -d link show | grep -B1 'hairpin off'; set \"hairpinMode\": true in the CNI config and recreate the pods")
                .shown_by(from_pod)
        })
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}
