//! kube-proxy itself. Its rules outlive it, so the Services that are probed keep working while new ones fail.

use std::net::{Ipv4Addr, SocketAddr};

use super::{Cadence, Plan, probe_of};
use crate::model::ProbeKind::{KubeProxy, KubeProxySync};
use crate::model::{KUBE_PROXY_METRICS_PORT, Protocol, Vantage};
use crate::request::ProbeAction;

/// An hour, at the default interval. Only a new Service makes its metrics worth reading again.
const ANSWERED: usize = 720;

pub fn plan(plan: &mut Plan) {
    let snapshot = plan.snapshot;
    let on_loopback = |kind, port| {
        let address = SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port);
        (probe_of(kind, Vantage::Host, Protocol::Http, address, None), address)
    };
    let is_free = |port| {
        !snapshot.history.taken_proxy_ports.contains(&port)
            && !snapshot.live_pods().any(|pod| pod.may_take_loopback_port(port))
    };
    let cadence = if snapshot.history.had_kube_proxy { Cadence::every(2, 1) } else { Cadence::every(12, 3) };
    // The health port's /healthz fails on purpose while the node is being removed. The metrics port only shows that
    // kube-proxy runs, and stands in while a pod's host port hides the other.
    let doors = [(plan.context.kube_proxy_port, "/livez"), (KUBE_PROXY_METRICS_PORT, "/healthz")];
    if let Some((port, path)) = doors.into_iter().find(|(port, _)| is_free(*port)) {
        let (id, address) = on_loopback(KubeProxy, port);
        plan.add(id, ProbeAction::Get { address, path: path.into() }, cadence);
    }

    let is_askable = snapshot.history.had_kube_proxy && is_free(KUBE_PROXY_METRICS_PORT);
    let Some(arrival) = snapshot.cluster.service_arrival.as_ref().filter(|_| is_askable) else {
        return;
    };
    let (id, address) = on_loopback(KubeProxySync, KUBE_PROXY_METRICS_PORT);
    let cadence = match snapshot.probes.iter().find(|probe| probe.id == id) {
        Some(last) if last.at < arrival.noticed || last.shows_deaf_proxy() => Cadence::ALWAYS,
        _ => Cadence::every(ANSWERED, 0),
    };
    plan.add(id, ProbeAction::ProxyHeardSince { address, since: arrival.absent_at }, cadence);
}
