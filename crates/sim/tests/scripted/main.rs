//! The engine against faults and set-ups that the lab cannot make, or only slowly.

mod addresses;
mod any_failure;
mod balancers;
mod budgets;
mod causes;
mod data_planes;
mod delay;
mod hiding;
mod inspector;
mod ipams;
mod life_cycle;
mod loss;
mod many_replicas;
mod nameservers;
mod new_work;
mod node_caches;
mod old_passes;
mod one_shot;
mod other_proxies;
mod outside;
mod overrides;
mod pending;
mod platforms;
mod quiet;
mod routing;
mod service_targets;
mod slow_addresses;
mod slow_dns;
mod target_options;
mod tenants;
mod timing;
mod traffic;
mod upstream;
mod verdicts;

use nodenet_core::model::ProbeKind::*;
use nodenet_core::model::*;
use nodenet_sim::fixture::*;
use nodenet_sim::scripted::*;

fn sole_finding(mut report: Report) -> (String, Severity) {
    assert_eq!(report.findings.len(), 1, "{:#?}", report.findings);
    let finding = report.findings.remove(0);
    (finding.id, finding.severity)
}

/// Forwarding goes off for IPv4, and pods' probes fail by it.
fn switch_forwarding_off(agent: &mut Scripted) {
    agent.sysctl("net.ipv4.ip_forward", 0);
    agent.fail(Reason::Timeout, |id| forwarded(id) && id.family == Some(Family::Ipv4) && id.kind != DnsService);
    agent.lose(Reason::Timeout, 4, |id| forwarded(id) && id.family == Some(Family::Ipv4) && id.kind == DnsService);
}

/// A pod waits for its sandbox, and Events give this reason.
fn refuse_pod(agent: &mut Scripted, name: &str, error: &str, count: u32) {
    present(&mut agent.sources().cluster.pods).push(Pod { name: name.into(), ..Pod::default() });
    let message = format!("failed to setup network for sandbox \"1f\": plugin failed (add): {error}");
    let failure = SandboxFailure { pod: name.into(), message: message.as_str().into(), count };
    agent.sources().cluster.sandbox_failures.push(failure);
}

fn hop_states(finding: &Finding) -> Vec<(&str, HopState)> {
    finding.path.iter().map(|hop| (hop.name.as_str(), hop.state)).collect()
}
