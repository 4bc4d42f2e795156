//! kube-proxy itself. Its rules outlive it, so the Services that are probed keep working while new ones fail.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use super::{Cadence, Plan, probe_of};
use crate::model::ProbeKind::{KubeProxy, KubeProxySync};
use crate::model::{KUBE_PROXY_METRICS_PORT, Protocol, Reason, Snapshot, Vantage};
use crate::request::ProbeAction;

/// An hour, at the default interval. Only a new Service makes its metrics worth reading again.
const ANSWERED: usize = 720;

pub fn plan(plan: &mut Plan) {
    health(plan);
    last_change(plan);
}

fn is_free(snapshot: &Snapshot, port: u16) -> bool {
    !snapshot.history.taken_proxy_ports.contains(&port)
        && !snapshot.live_pods().any(|pod| pod.may_take_loopback_port(port))
}

fn health(plan: &mut Plan) {
    let snapshot = plan.snapshot;
    let has_answered = snapshot.history.had_kube_proxy || snapshot.history.had_other_proxy;
    let cadence = if has_answered { Cadence::every(2, 1) } else { Cadence::every(12, 3) };
    // The health port's /healthz fails on purpose while the node is being removed. The metrics port only shows that
    // kube-proxy runs, and stands in while a pod's host port hides the other.
    let doors = [(plan.context.kube_proxy_port, "/livez"), (KUBE_PROXY_METRICS_PORT, "/healthz")];
    if let Some((port, path)) = doors.into_iter().find(|(port, _)| is_free(snapshot, *port)) {
        let address = SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port);
        let id = probe_of(KubeProxy, Vantage::Host, Protocol::Http, address, None);
        plan.add(id, ProbeAction::Get { address, path: path.into() }, cadence);
    }
}

fn last_change(plan: &mut Plan) {
    let snapshot = plan.snapshot;
    let is_askable = snapshot.history.had_kube_proxy && is_free(snapshot, KUBE_PROXY_METRICS_PORT);
    let Some(arrival) = snapshot.cluster.service_arrival.as_ref().filter(|_| is_askable) else {
        return;
    };
    // With an IPv6 `bindAddress`, the metrics are on that loopback alone.
    for loopback in [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()] {
        let address = SocketAddr::new(loopback, KUBE_PROXY_METRICS_PORT);
        let id = probe_of(KubeProxySync, Vantage::Host, Protocol::Http, address, None);
        let last = snapshot.probes.iter().find(|probe| probe.id == id);
        let cadence = match last {
            Some(last) if last.at < arrival.noticed || last.shows_deaf_proxy() => Cadence::ALWAYS,
            _ => Cadence::every(ANSWERED, 0),
        };
        plan.add(id, ProbeAction::ProxyHeardSince { address, since: arrival.absent_at }, cadence);
        if last.is_none_or(|last| last.reason() != Some(Reason::Refused)) {
            break;
        }
    }
}
