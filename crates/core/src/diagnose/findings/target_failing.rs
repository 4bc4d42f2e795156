//! One of the user's own targets fails, or takes longer than its `maxLatency`.

use super::prelude::*;
use crate::analysis::service::Flaw;
use crate::analysis::service::target::{Reach, families, reach};
use crate::model;
use crate::model::{Failure, LATENCY_RUNS, TargetHost, TargetKind};

pub static FINDING: Definition = Definition {
    rank: Rank::Symptom,
    checks: &[Check::Targets],
    reads: &[Source::TargetServices],
    shows_in_a_pod: true,
    traced: Some(SummaryEdit::Added),
    raise,
    affects: Affects::Nothing,
    ..Definition::named("target-failing")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |target: &model::Target| {
        let probes = view.probes.filter(|probe| probe.id.name == target.name);
        let failing = probes.of(&[ProbeKind::Target]).dead();
        let endpoints = probes.of(&[ProbeKind::TargetEndpoint]);
        let dead_endpoints = endpoints.dead().filter(|probe| view.may_blame(probe));
        let flaw = service_flaw(view, target);
        let name = &target.name;
        let (summary, steps) = match (&flaw, failing.first().and_then(|probe| probe.failure.as_ref())) {
            (Some(flaw), _) => (format!("Target {name} fails: {flaw}."), inspect(target, "connect")),
            (None, Some(failure)) => {
                (format!("Target {name} fails at the {} phase.", phase(failure)), inspect(target, phase(failure)))
            }
            (None, None) if dead_endpoints.any() => (
                format!(
                    "Target {name} fails at the connect phase for its endpoints on {}.",
                    list(dead_endpoints.nodes(), 3)
                ),
                inspect(target, "connect"),
            ),
            (None, None) => return slowness(view, target, &probes),
        };
        let shown = failing.and(&dead_endpoints);
        let suspicion = Suspicion::critical_if(target.severity == Severity::Critical, summary)
            .subject(name)
            .family(shown.sole_family().filter(|_| probes.any_passed()))
            .facts(flaw.clone())
            .facts(peculiarity(view, target))
            .facts(expectation(target).filter(|_| failing.because(&[Reason::Status]).any()))
            .facts(view.quote(&shown.and(&endpoints)))
            .facts(
                (failing.any() && endpoints.all_passed())
                    .then_some("its endpoints answer, so the fault is in this node's Service rules"),
            )
            .next_steps(steps);
        // A flaw in the Service is the target's own, whatever else is broken on this node.
        Some(if flaw.is_some() {
            suspicion.breaks(shown.addresses().into_iter().map(|ip| Hop::Backend(ip).spoils(Flows::ALL)))
        } else {
            suspicion.shown_by(shown)
        })
    };
    view.own_targets().filter_map(suspicion).collect()
}

/// Most of the latest runs must be slow, so that a stray one opens nothing. Fewer keep the finding open.
fn slowness<'a>(view: &View<'a>, target: &model::Target, probes: &Probes<'a>) -> Option<Suspicion<'a>> {
    let (name, limit) = (&target.name, humantime::format_duration(target.max_latency?));
    let is_open = |onset: &model::Onset| onset.id == FINDING.id && onset.subject == *name && onset.stage.is_open();
    let least = match view.history.onsets.iter().any(is_open) {
        _ if view.mode().is_one_shot() => 1,
        true => LATENCY_RUNS / 2,
        false => LATENCY_RUNS / 2 + 1,
    };
    let slow = probes.filter(|probe| probe.runs_too_slow() >= least);
    slow.first()?;
    let fact = |probe: &ProbeResult| {
        let way = match (&probe.id.node, probe.id.family) {
            (Some(node), _) => format!(" to its endpoint on {node}"),
            (None, Some(family)) => format!(" over {family}"),
            (None, None) => String::new(),
        };
        let (runs, took) = (probe.runs_too_slow(), probe.micros? as f64 / 1000.0);
        Some(Fact::Probe(format!("{runs} of the latest tries{way} took over {limit}; the last took {took:.0} ms")))
    };
    let summary = format!("Target {name} answers, but takes longer than its maxLatency of {limit}.");
    let suspicion = Suspicion::critical_if(target.severity == Severity::Critical, summary)
        .subject(name)
        .facts(slow.iter().filter_map(fact).take(4))
        .next_steps([
            step("See whether other nodes find it slow too.").command("nodenet cluster"),
            step("If all do, look at the target's own load and log. If few do, look at their way to it."),
        ]);
    Some(suspicion)
}

fn expectation(target: &model::Target) -> Option<String> {
    let statuses = target.expect_status.iter().map(|range| match (range.start(), range.end()) {
        (first, last) if first == last => first.to_string(),
        (first, _) => format!("{}xx", first / 100),
    });
    (!target.expect_status.is_empty()).then(|| format!("its expectStatus is {}", Vec::from_iter(statuses).join(", ")))
}

fn phase(failure: &Failure) -> &'static str {
    match failure.reason {
        _ if failure.resolving => "resolve",
        Reason::Certificate | Reason::Tls => "TLS",
        Reason::Status | Reason::NoReply | Reason::Malformed => "status",
        _ => "connect",
    }
}

fn inspect(target: &model::Target, phase: &str) -> Vec<NextStep> {
    let look_up = |name: &Name| {
        step("Check the name's spelling, and look it up from a pod.")
            .command(format!("getent hosts {}", shell_word(name)))
    };
    match (&target.kind, phase) {
        (TargetKind::Service { service, .. }, _) => vec![
            step("Look at the Service and its endpoints.")
                .command(format!("kubectl describe service {}", kubectl_name(service))),
            step("Look at the pods behind it."),
        ],
        (TargetKind::Dns { name }, _) => vec![look_up(name)],
        (TargetKind::Tcp { host: TargetHost::Name(name), .. }, "resolve")
        | (TargetKind::Http { host: TargetHost::Name(name), .. }, "resolve") => vec![look_up(name)],
        (TargetKind::Http { host, port, .. }, "TLS") => {
            let server = match host {
                TargetHost::Address(ip) => SocketAddr::new(*ip, *port).to_string(),
                TargetHost::Name(name) => format!("{name}:{port}"),
            };
            vec![step("Check the certificate's names, dates and issuer.").command(steps::read_certificate(server))]
        }
        (_, "status") => vec![step("Read the target's own log, since the network path to it works.")],
        _ => vec![step("Check that the target listens."), step("Check the firewalls and NetworkPolicies on the way.")],
    }
}

/// What the API alone shows to be wrong with a Service target.
fn service_flaw(view: &View, target: &model::Target) -> Option<String> {
    let TargetKind::Service { service: name, port } = &target.kind else { return None };
    let Some(service) = view.cluster.target_services.get(name)?.get()? else {
        return Some(format!("there is no Service {name}"));
    };
    let flaw = match reach(view, target, service, port) {
        Reach::PortNotExposed => {
            let ports = list(service.ports.iter().map(|port| port.port), 8);
            return Some(format!("the Service has no port {port}, only {ports}"));
        }
        Reach::Direct { flaw, .. } => flaw?,
        Reach::ByName { .. } | Reach::NotTcp => return None,
    };
    Some(match flaw {
        Flaw::FamilyMismatch => format!("the Service has no {} address", list(families(view, target), 2)),
        Flaw::NoReadyEndpoint => "the Service has no ready endpoint, so nothing can connect".into(),
        Flaw::TargetPortWrong => "none of the Service's endpoints has its targetPort".into(),
        Flaw::NoLocalEndpoint => {
            "the Service's internalTrafficPolicy is Local, and no ready endpoint is on this node".into()
        }
    })
}

/// What sets this Service apart from an ordinary one, where that could be why it fails.
fn peculiarity(view: &View, target: &model::Target) -> Option<String> {
    let TargetKind::Service { service, port } = &target.kind else { return None };
    let service = view.cluster.target_services.get(service)?.get()?.as_ref()?;
    if let Some(name) = &service.external_name {
        return Some(format!("the Service is an ExternalName for {name}"));
    }
    if service.addresses.is_empty() {
        let port = service.port(port)?;
        let meant = port.endpoint_port.filter(|meant| *meant != port.port)?;
        return Some(format!(
            "the Service is headless, so nothing translates {} to its targetPort, {meant}",
            port.port
        ));
    }
    (service.local && (service.polled || service.endpoints.get().is_none()))
        .then(|| "its internalTrafficPolicy is Local, so it needs a ready endpoint on this node".into())
}

/// The names of the targets whose Service's port is not TCP.
pub(crate) fn never_probed<'a>(view: &'a View) -> Vec<&'a str> {
    let is_not_tcp = |target: &&model::Target| {
        let TargetKind::Service { service, port } = &target.kind else { return false };
        let service = view.cluster.target_services.get(service).and_then(|service| service.get()?.as_ref());
        service.is_some_and(|service| matches!(reach(view, target, service, port), Reach::NotTcp))
    };
    view.own_targets().filter(is_not_tcp).map(|target| target.name.as_str()).collect()
}

pub(crate) fn why_unprobed(view: &View, target: &model::Target) -> String {
    if target.by_label && view.own_node().is_none() {
        return "it has a nodeSelector, and this Node's labels are unknown".into();
    }
    if target.vantage == Vantage::Pod && matches!(view.canary, Canary::Absent { .. }) {
        return "the canary is not connected".into();
    }
    let TargetKind::Service { service, port } = &target.kind else { return "its first probe has not finished".into() };
    match view.cluster.target_services.get(service) {
        Some(Observed::Unknown(reason) | Observed::NotApplicable(reason)) => reason.to_string(),
        Some(Observed::Present(Some(service)))
            if service.port(port).is_some_and(|port| port.protocol != Protocol::Tcp) =>
        {
            "only TCP ports can be probed".into()
        }
        Some(Observed::Pending) => "the Service has not been read yet".into(),
        Some(Observed::Present(_)) => "the Service has no address to probe".into(),
        None => "a Service can be found only from inside a cluster".into(),
    }
}
