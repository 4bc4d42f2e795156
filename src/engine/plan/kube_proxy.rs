//! kube-proxy itself. Its rules outlive it, so the Services that are probed keep working while new ones fail.

use std::net::{Ipv4Addr, SocketAddr};

use super::{Cadence, Plan, probe_of};
use crate::model::ProbeKind::{KubeProxy, KubeProxySync};
use crate::model::{Protocol, Vantage};
use crate::probes::Action;

const METRICS_PORT: u16 = 10249;
/// An hour, at the default interval. Only a new Service makes its metrics worth reading again.
const ANSWERED: usize = 720;

pub fn plan(plan: &mut Plan) {
    let snapshot = plan.snapshot;
    let on_loopback = |kind, port| {
        let address = SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port);
        (probe_of(kind, Vantage::Host, Protocol::Http, address, None), address)
    };
    let (id, address) = on_loopback(KubeProxy, plan.context.kube_proxy_port);
    let cadence = if snapshot.history.had_kube_proxy { Cadence::every(2, 1) } else { Cadence::every(12, 3) };
    // Its /healthz fails on purpose while the node is being removed.
    plan.add(id, Action::Get { address, path: "/livez".into() }, cadence);

    let Some(arrival) = snapshot.cluster.service_arrival.as_ref().filter(|_| snapshot.history.had_kube_proxy) else {
        return;
    };
    let (id, address) = on_loopback(KubeProxySync, METRICS_PORT);
    let cadence = match snapshot.probes.iter().find(|probe| probe.id == id) {
        Some(last) if last.at < arrival.noticed || last.shows_deaf_proxy() => Cadence::ALWAYS,
        _ => Cadence::every(ANSWERED, 0),
    };
    plan.add(id, Action::ProxyHeardSince { address, since: arrival.absent_at }, cadence);
}
