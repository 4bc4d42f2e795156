//! The API servers themselves.

use std::time::Duration;

use crate::diagnose::case::Case;
use crate::diagnose::rule::{Rule, Suspicion};
use crate::diagnose::selection::Probes;
use crate::model::ProbeKind::*;
use crate::model::{Check, Protocol, Reason, Scope, Vantage};

/// One of several API servers restarts in about this long during an upgrade.
const RESTART: Duration = Duration::from_secs(10);

/// The host's probes of the API servers, or of the ClusterIP where their own addresses are unknown.
fn servers<'a>(case: &Case<'a>) -> Probes<'a> {
    case.probes.from(Vantage::Host).of(&[if case.cluster.api.servers.is_empty() { ApiService } else { ApiEndpoint }])
}

fn another_is_ready(case: &Case, failing: &Probes) -> bool {
    let ready = servers(case).over(Protocol::Https).filter(|probe| probe.passed());
    ready.addresses().difference(&failing.addresses()).next().is_some()
}

fn same_servers<'a>(case: &Case<'a>, failing: &Probes<'a>) -> Probes<'a> {
    let addresses = failing.addresses();
    case.probes.of(&[ApiEndpoint, ApiService]).filter(|probe| probe.ip().is_some_and(|ip| addresses.contains(&ip)))
}

pub static APISERVER_UNREACHABLE: Rule = Rule {
    id: "apiserver-unreachable",
    scope: Scope::Cluster,
    checks: &[Check::Service],
    explains: &["apiserver-not-ready", "peer-node-unreachable"],
    suspect: apiserver_unreachable,
    ..Rule::USUAL
};

fn apiserver_unreachable<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let servers = servers(case);
    let blind = case.cluster.api.servers.is_empty();
    let down = servers.over(Protocol::Tcp).silent().and(&servers.because(&[Reason::Tls]));
    // With only the ClusterIP to go by, a missing kube-proxy is the better explanation.
    if down.none() || (blind && case.probes.of(&[KubeProxy]).all_silent()) {
        return Vec::new();
    }
    let critical = !another_is_ready(case, &down);
    let nodes = down.nodes();
    let node = nodes.first().copied().filter(|node| nodes.len() == 1 && *node != case.node);
    // Only where the whole machine is silent is that node, rather than its API server, the thing to name.
    let silent_node = node.filter(|node| case.probes.on_node(node).of(&[Peer]).from(Vantage::Host).all_silent());
    let summary = match (critical, silent_node) {
        (_, Some(node)) => format!(
            "{node} cannot be reached from this node, and it runs {} API server.",
            if critical { "the only working" } else { "an" }
        ),
        (true, None) => "No API server answers this node.".to_owned(),
        (false, None) => "An API server does not answer this node, so some API connections fail.".to_owned(),
    };
    let reading = if blind {
        "the API servers' own addresses are unknown, so broken Service rules on this node fit too"
    } else if down.because(&[Reason::Tls]).any() {
        "the port accepts connections, so the process is frozen or overloaded"
    } else if down.all(|probe| probe.reason() == Some(Reason::Refused)) {
        "a refusal means that the process is not running, or that a firewall rejects this node"
    } else {
        "silence means that the machine is down, or that the network or a firewall cuts this node off from it"
    };
    // A frozen server has by now let both /readyz and a new handshake run out of time.
    let is_frozen =
        down.because(&[Reason::Tls]).iter().any(|probe| probe.failing_since.is_some_and(|since| since < probe.at));
    let suspicion = Suspicion::critical_if(critical, summary).subject(silent_node.unwrap_or_default())
        .facts(case.quote(&down))
        .fact(reading)
        .next_step("on the control-plane node: crictl ps -a --name kube-apiserver, then crictl logs on it; if it runs, check the firewall in between")
        .hold(if critical { is_frozen.then_some(Duration::ZERO) } else { Some(RESTART) })
        .covers(same_servers(case, &down))
        .covers(case.probes.of(&[DnsNameserver]).losing().filter(|_| case.cluster.dns_service.get().is_none() && blind))
        .covers(silent_node.map(|node| case.probes.on_node(node).losing()).unwrap_or_default())
        .shown_by(down);
    vec![suspicion]
}

pub static APISERVER_NOT_READY: Rule = Rule {
    id: "apiserver-not-ready",
    scope: Scope::Cluster,
    checks: &[Check::Service],
    suspect: apiserver_not_ready,
    ..Rule::USUAL
};

fn apiserver_not_ready<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let unready = servers(case).over(Protocol::Https).because(&[Reason::Status, Reason::NoReply, Reason::Malformed]);
    if unready.none() {
        return Vec::new();
    }
    let critical = !another_is_ready(case, &unready);
    let summary = if critical {
        "The API server is reachable but not ready, so nothing can be created or changed."
    } else {
        "One API server is reachable but not ready; another is serving."
    };
    // The server's own word needs no second look, and asking again takes it seconds.
    let said_so = unready.because(&[Reason::Status]).any();
    let suspicion = Suspicion::critical_if(critical, summary)
        .facts(case.quote(&unready))
        .fact("the TLS handshake succeeds, so the network path works")
        .next_step("kubectl get --raw '/readyz?verbose', then mend the check that fails, most often etcd")
        .hold(if critical { said_so.then_some(Duration::ZERO) } else { Some(RESTART) })
        .covers(case.probes.of(&[ApiService]).because(&[Reason::NoReply]))
        .shown_by(unready);
    vec![suspicion]
}

pub static APISERVER_CERT_INVALID: Rule = Rule {
    id: "apiserver-cert-invalid",
    scope: Scope::Cluster,
    checks: &[Check::Service],
    suspect: apiserver_cert_invalid,
    ..Rule::USUAL
};

fn apiserver_cert_invalid<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let rejected = case.probes.of(&[ApiService, ApiEndpoint]).because(&[Reason::Certificate]);
    let (Some(api), true) = (case.cluster.api.service, rejected.any()) else { return Vec::new() };
    let suspicion = Suspicion::critical(format!("Pods cannot trust the API server's certificate at https://{api}."))
        .facts(case.quote(&rejected))
        .next_step(format!(
            "openssl s_client -connect {api} </dev/null | openssl x509 -noout -issuer -dates -ext subjectAltName; reissue it from the cluster's CA with {}",
            api.ip()
        ))
        .shown_by(rejected);
    vec![suspicion]
}
