//! The families that the cluster declares, against those that the node and its pods have.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnetwork::IpNetwork;

use crate::diagnose::case::Case;
use crate::diagnose::rule::{Rule, Suspicion};
use crate::diagnose::selection::Probes;
use crate::diagnose::words::list;
use crate::model::{Check, Family, RangeSet, Vantage};

fn families(addresses: impl IntoIterator<Item = IpAddr>) -> BTreeSet<Family> {
    addresses.into_iter().map(Family::of).collect()
}

fn cidr_families(case: &Case) -> BTreeSet<Family> {
    families(case.pod_cidrs().iter().map(IpNetwork::ip))
}

/// The probes that fail because the canary has no address in the family that the API or DNS uses.
fn stranded<'a>(case: &Case<'a>, family: Family) -> Probes<'a> {
    let lacks = case.canary.pod().is_some_and(|canary| !families(canary.addresses.iter().copied()).contains(&family));
    case.path_failures(family).from(Vantage::Pod).filter(|_| lacks)
}

pub static POD_CIDR_FAMILY_MISSING: Rule = Rule {
    id: "pod-cidr-family-missing",
    checks: &[Check::Dualstack],
    explains: &["forward-blocked"],
    causes: &["pod-address-family-missing"],
    suspect: pod_cidr_family_missing,
    ..Rule::USUAL
};

fn pod_cidr_family_missing<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let present = cidr_families(case);
    if present.is_empty() || case.ipam_ignores_pod_cidr() {
        return Vec::new();
    }
    let suspicion = |family: &Family| {
        let failures = stranded(case, *family);
        Suspicion::critical_if(case.hurts(&failures), format!("The cluster has {family} Services, but this node has no {family} pod CIDR."))
            .family(*family)
            .covers(failures).fact(format!("the Node's pod CIDRs are {}", list(case.pod_cidrs(), 2)))
            .fact(format!("the cluster's Services use {}", list(case.service_families(), 2)))
            .next_step(format!("check --cluster-cidr on kube-controller-manager; pod CIDRs cannot change, so drain {0}, kubectl delete node {0}, and let it register again", case.node))
    };
    case.service_families().difference(&present).map(suspicion).collect()
}

pub static NODE_ADDRESS_FAMILY_MISSING: Rule = Rule {
    id: "node-address-family-missing",
    checks: &[Check::Dualstack],
    suspect: node_address_family_missing,
    ..Rule::USUAL
};

fn node_address_family_missing<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let wanted = cidr_families(case);
    let Some(node) = case.own_node().filter(|node| !node.addresses.is_empty() && wanted.len() == 2) else {
        return Vec::new();
    };
    let suspicion = |family: &Family| {
        Suspicion::warning(format!("This node has an {family} pod CIDR, but no {family} address of its own."))
            .family(*family)
            .fact(format!("the Node's addresses are {}", list(&node.addresses, 4)))
            .fact(format!("its pod CIDRs are {}", list(&node.pod_cidrs, 2)))
            .next_step("give kubelet both addresses, --node-ip=IPV4,IPV6, and restart it")
    };
    wanted.difference(&families(node.addresses.iter().copied())).map(suspicion).collect()
}

pub static POD_ADDRESS_FAMILY_MISSING: Rule = Rule {
    id: "pod-address-family-missing",
    checks: &[Check::Dualstack],
    explains: &["forward-blocked"],
    suspect: pod_address_family_missing,
    ..Rule::USUAL
};

fn pod_address_family_missing<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let wanted = if case.ipam_ignores_pod_cidr() { case.service_families() } else { cidr_families(case) };
    let configured: BTreeSet<Family> = case.range_sets().iter().filter_map(RangeSet::family).collect();
    let suspicion = |family: &Family| {
        let lacks =
            |addresses: &[IpAddr]| !addresses.is_empty() && !families(addresses.iter().copied()).contains(family);
        let pods: Vec<&str> = case
            .live_pods()
            .filter(|pod| !pod.terminating && lacks(&pod.addresses))
            .map(|pod| pod.name.as_str())
            .collect();
        let config = case.network().filter(|_| !configured.is_empty() && !configured.contains(family));
        let canary = case.canary.pod().filter(|canary| lacks(&canary.addresses));
        let facts: Vec<String> = [
            config.map(|network| format!("{} has no {family} range", network.file)),
            (!pods.is_empty()).then(|| format!("pods with no {family} address: {}", list(&pods, 5))),
            canary.map(|canary| format!("the canary has only {}", list(&canary.addresses, 2))),
        ]
        .into_iter()
        .flatten()
        .collect();
        let step = match config {
            Some(network) => format!("add the {family} range to {}, then recreate the pods on this node", network.file),
            None => format!("check that the CNI hands out {family} addresses, then recreate those pods"),
        };
        (!facts.is_empty()).then(|| {
            let failures = stranded(case, *family);
            Suspicion::critical_if(
                case.hurts(&failures),
                format!("This node is dual-stack, but pods here get no {family} address."),
            )
            .covers(failures)
            .family(*family)
            .facts(facts)
            .next_step(step)
        })
    };
    wanted.iter().filter(|_| wanted.len() == 2).filter_map(suspicion).collect()
}

pub static FAMILY_ORDER_MISMATCH: Rule =
    Rule { id: "family-order-mismatch", checks: &[Check::Dualstack], suspect: family_order_mismatch, ..Rule::USUAL };

fn family_order_mismatch<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let (Some(api), Some(node)) = (case.cluster.api.service, case.own_node()) else { return Vec::new() };
    let first = Family::of(api.ip());
    let disagrees = |addresses: &[IpAddr]| {
        families(addresses.iter().copied()).len() == 2 && addresses.first().is_some_and(|ip| Family::of(*ip) != first)
    };
    let mut dual_pods = case.live_pods().filter(|pod| pod.addresses.len() > 1).peekable();
    let example = dual_pods.peek().copied();
    // Kubelet reorders pods' addresses one by one, so a few in the old order mean nothing.
    let pod = example.filter(|_| dual_pods.all(|pod| disagrees(&pod.addresses)));
    if case.expected_families().len() < 2 || (!disagrees(&node.addresses) && pod.is_none()) {
        return Vec::new();
    }
    let suspicion = Suspicion::warning(format!("Services put {first} first, but this node or its pods do not."))
        .fact(format!("the kubernetes Service is {}", api.ip()))
        .fact(format!("the Node's addresses are {}", list(&node.addresses, 4)))
        .facts(pod.map(|pod| format!("pod {} has {}", pod.name, list(&pod.addresses, 2))))
        .next_step(format!("put the {first} address first in kubelet's --node-ip, and restart it"));
    vec![suspicion]
}
