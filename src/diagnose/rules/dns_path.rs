//! Cluster DNS that is set up rightly, and fails on the way or in part.

use std::collections::BTreeSet;

use crate::diagnose::case::Case;
use crate::diagnose::loss::{LOSS_WINDOW, Loss};
use crate::diagnose::memory::CONNTRACK_INSERT_FAILURES;
use crate::diagnose::rule::{FAMILIES, Rule, Suspicion};
use crate::diagnose::selection::Probes;
use crate::diagnose::words::{list, span};
use crate::model::ProbeKind::*;
use crate::model::{Check, Family, ProbeResult, Protocol, Reason, Scope, Severity, Vantage};

fn dns_pods(case: &Case) -> String {
    match case.dns_service().and_then(|service| Some((service.name.split_once('/')?.0, &service.selector))) {
        Some((namespace, selector)) if !selector.is_empty() => format!("-n {namespace} -l {selector}"),
        _ => "-n kube-system -l k8s-app=kube-dns".into(),
    }
}

/// The probes from the same vantage to the same address.
fn same_way<'a>(case: &Case<'a>, probe: &ProbeResult) -> Probes<'a> {
    case.probes.from(probe.id.vantage).filter(|other| other.ip() == probe.ip())
}

pub static DNS_PORT_BLOCKED: Rule = Rule {
    id: "dns-port-blocked",
    checks: &[Check::Dns],
    explains: &["dns-replica-failing"],
    suspect: dns_port_blocked,
    ..Rule::USUAL
};

/// Whether the server is reached in some other way than this silent one.
fn answers_otherwise(case: &Case, probe: &ProbeResult) -> bool {
    let same_way = same_way(case, probe);
    let port_53 = same_way.of(&[probe.id.kind]);
    let replicas = case
        .probes
        .of(&[DnsReplica])
        .from(probe.id.vantage)
        .over(probe.id.protocol)
        .filter(|replica| replica.id.family == probe.id.family);
    match probe.id.kind {
        // A closed port's refusal shows that the pod is reached, unless a firewall is rejecting. Its refusals are
        // rate-limited, so they show as a mix of refusals and timeouts.
        DnsReplica => {
            let other_port = same_way.of(&[ReplicaPod]);
            let family = case.probes.filter(|other| other.id.family == probe.id.family);
            let other_ports = family.of(&[ReplicaPod]).filter(|other| other.ip() == probe.ip());
            let refuses_otherwise = other_ports.all(|other| other.reason() == Some(Reason::Refused))
                && family.of(&[DnsService, DnsReplica]).because(&[Reason::Refused]).none();
            port_53.any_passed() || (port_53.all_silent() && (other_port.any_passed() || refuses_otherwise))
        }
        DnsService => {
            let host_passes =
                case.probes.of(&[DnsService]).from(Vantage::Host).filter(|host| host.ip() == probe.ip()).any_passed();
            (port_53.any_passed() || host_passes) && replicas.iter().all(ProbeResult::passed)
        }
        _ => case.probes.of(&[DnsNameserver]).filter(|other| other.ip() == probe.ip()).any_passed(),
    }
}

fn dns_port_blocked<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |family: Family| {
        let silent = case.probes.family(family).of(&[DnsNameserver, DnsService, DnsReplica]).silent();
        let blocked = silent
            .filter(|probe| answers_otherwise(case, probe) && (probe.id.kind != DnsReplica || case.may_blame(probe)));
        let protocols: BTreeSet<Protocol> = blocked.iter().map(|probe| probe.id.protocol).collect();
        let over =
            protocols.iter().map(|protocol| protocol.to_string().to_uppercase()).collect::<Vec<_>>().join(" and ");
        let nodes = blocked.nodes();
        let others_answer = case
            .remote()
            .family(family)
            .of(&[DnsReplica])
            .filter(|probe| blocked.iter().all(|other| other.ip() != probe.ip()))
            .any_passed();
        let node = nodes.first().filter(|node| nodes.len() == 1 && **node != case.node && others_answer);
        let critical = protocols.contains(&Protocol::Udp);
        let effect = if critical { "lookups fail" } else { "large answers are lost" };
        let otherwise = blocked.first().map(|probe| same_way(case, probe).without(&blocked)).unwrap_or_default();
        blocked.any().then(|| {
            Suspicion::critical_if(critical, format!("Port 53 over {over} is blocked on the way to cluster DNS ({FAMILIES}), so {effect}."))
                .family(family)
                .subject(node.copied().unwrap_or_default())
                .facts(case.quote(&blocked))
                .facts(case.quote(&otherwise))
                .next_step(format!("allow port 53 over {over} between nodes and pods: check security groups, nft list ruleset, and kubectl get networkpolicy -A"))
                .shown_by(blocked)
        })
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}

pub static DNS_REPLICA_FAILING: Rule = Rule {
    id: "dns-replica-failing",
    scope: Scope::Cluster,
    checks: &[Check::Dns],
    explains: &["dns-lossy", "dns-upstream-failing", "target-failing"],
    suspect: dns_replica_failing,
    ..Rule::USUAL
};

fn dns_replica_failing<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let dead = case.probes.of(&[DnsReplica]).dead().filter(|probe| case.may_blame(probe));
    let places: BTreeSet<(Option<&str>, Option<Family>)> =
        dead.iter().map(|probe| (probe.id.node.as_deref(), probe.id.family)).collect();
    let suspicion = |(node, family): (Option<&str>, Option<Family>)| {
        let failing = dead.filter(|probe| probe.id.node.as_deref() == node && probe.id.family == family);
        let addresses = failing.addresses();
        let endpoints = case.dns_service().map_or(&[][..], |service| service.endpoints.items());
        let pods = endpoints
            .iter()
            .filter(|endpoint| addresses.contains(&endpoint.address))
            .filter_map(|endpoint| endpoint.pod.as_deref());
        let neighbours = node
            .map(|node| case.probes.on_node(node).of(&[Peer, CanaryPod]).filter(|probe| probe.id.family == family))
            .unwrap_or_default();
        let place = node.map(|node| format!(" on {node}")).unwrap_or_default();
        let critical = case.loses_dns_or_api(&failing);
        let effect = if critical { "and no other does either" } else { "so a share of this node's lookups fail" };
        let whole_node = node.filter(|node| *node != case.node && !neighbours.any_passed());
        Suspicion::critical_if(critical, format!("A ready DNS replica{place} does not answer, {effect}."))
            .family(family)
            .subject(node.unwrap_or_default())
            .facts(case.quote(&failing))
            .facts(case.quote(&neighbours).into_iter().take(1))
            .facts(whole_node.map(|node| {
                format!("nothing else on {node} is seen to answer, so a fault of that whole node fits too")
            }))
            .facts(Some(list(pods, 3)).filter(|pods| !pods.is_empty()).map(|pods| format!("the pod is {pods}")))
            .next_step(format!("kubectl get pods {} -o wide; read that pod's log and delete it", dns_pods(case)))
            .shown_by(failing)
    };
    places.into_iter().map(suspicion).collect()
}

pub static DNS_LOSSY: Rule =
    Rule { id: "dns-lossy", checks: &[Check::Dns], is_rate: true, suspect: dns_lossy, ..Rule::USUAL };

fn dns_lossy<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |family: Family| {
        let probes = case
            .probes
            .family(family)
            .of(&[DnsNameserver, DnsService])
            .over(Protocol::Udp)
            .filter(|probe| !probe.recent.is_empty());
        let loss = Loss::lasting(&probes, case.uptime)?;
        // Loss between nodes may be the cause, and can take a little longer to count as lasting.
        let peer_losses =
            case.probes.of(&[Peer]).iter().flat_map(|probe| &probe.recent).filter(|run| run.failed > 0).count();
        if peer_losses > 1 && loss.over < LOSS_WINDOW * 3 / 4 {
            return None;
        }
        let races = case
            .host
            .conntrack
            .get()
            .and_then(|table| table.insert_failed)
            .filter(|_| case.is_rising(CONNTRACK_INSERT_FAILURES));
        let step = match races {
            Some(_) => {
                "conntrack -S; NodeLocal DNSCache, or the resolver option single-request-reopen, avoids this race"
                    .to_owned()
            }
            None => format!(
                "kubectl top pods {}, for overload; then ip -s link and conntrack -S on the node, for drops",
                dns_pods(case)
            ),
        };
        let suspicion =
            Suspicion::warning(format!("About {}% of this node's DNS queries are lost or slow.", loss.percent()))
                .family(family)
                .fact(format!(
                    "of {} queries to {} in the last {}, {} failed and {} were slow",
                    loss.sent,
                    list(probes.addresses(), 2),
                    span(loss.over),
                    loss.lost,
                    loss.slow
                ))
                .facts(races.map(|failures| format!("conntrack's insert_failed is rising, now {failures}")))
                .next_step(step)
                .shown_by(probes)
                .covers(case.probes.family(family).of(&[DnsReplica]).filter(|probe| !probe.all_failed()));
        Some(suspicion)
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}

pub static DNS_UPSTREAM_FAILING: Rule = Rule {
    id: "dns-upstream-failing",
    scope: Scope::Cluster,
    checks: &[Check::Dns],
    explains: &["target-failing"],
    suspect: dns_upstream_failing,
    ..Rule::USUAL
};

fn dns_upstream_failing<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let configured = !case.policy.external_names.is_empty();
    let cluster_names_resolve =
        |probe: &ProbeResult| same_way(case, probe).of(&[DnsService, DnsNameserver]).over(Protocol::Udp).any_passed();
    // In an air-gapped cluster outside names never resolved, and nobody misses them.
    let failing = case
        .probes
        .of(&[DnsUpstream])
        .dead()
        .filter(|probe| (configured || probe.ever_passed) && cluster_names_resolve(probe));
    if failing.none() {
        return Vec::new();
    }
    let summary = if configured {
        format!("Cluster names resolve, but {} does not.", list(failing.iter().map(|probe| &probe.id.name), 3))
    } else {
        "Cluster names resolve, but outside names have stopped resolving.".to_owned()
    };
    // A target with its own severity keeps it, unless this finding is at least as grave.
    let is_milder = |probe: &ProbeResult| {
        configured
            || case
                .policy
                .targets
                .iter()
                .any(|target| target.name == probe.id.name && target.severity == Severity::Warning)
    };
    let names = case
        .probes
        .of(&[Target])
        .filter(|probe| is_milder(probe) && probe.failure.as_ref().is_some_and(|failure| failure.resolving));
    let suspicion = Suspicion::critical_if(configured, summary)
        .facts(case.quote(&failing))
        .next_step(format!("kubectl logs {} --tail 20; check the servers that its forward plugin uses, normally the nodes' /etc/resolv.conf", dns_pods(case)))
        .shown_by(failing)
        .covers(names);
    vec![suspicion]
}
