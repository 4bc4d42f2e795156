//! What one trace covers: some failing probes, sent once more, and perhaps other nodes' probes as they arrive.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use super::inspecting::InspectorJob;
use super::plan::Planned;
use crate::model::{
    Aim, DNS_PORT, Family, ProbeFlow, ProbeId, ProbeKind, ProbeSender, Protocol, Snapshot, TraceRequest, Vantage,
    Wrapping,
};
use crate::request::{BURST, ProbeAction, Request, TargetRequest};

/// Time for a busy canary to send, and for the replies.
const SHORTEST: Duration = Duration::from_millis(1200);
const LONGEST: Duration = Duration::from_secs(8);
const PROBE_TIMEOUT_MS: u64 = 1000;
const MOST_OWN_ADDRESSES: usize = 6;
const MOST_PEER_ADDRESSES: usize = 6;
const MOST_TUNNELS: usize = 3;
const MOST_LINKS: usize = 8;

/// Also gives the probes that it covers, in the order of its flows.
pub fn job(
    snapshot: &Snapshot,
    plan: &[Planned],
    chosen: &[ProbeId],
    listening: Option<Duration>,
) -> (Vec<ProbeId>, InspectorJob) {
    let (mut ids, mut flows, mut probes) = (Vec::new(), Vec::new(), Vec::new());
    for planned in plan.iter().filter(|planned| chosen.contains(&planned.id)) {
        let Some((flow, request)) = again(snapshot, planned) else { continue };
        ids.push(planned.id.clone());
        flows.push(flow);
        probes.push(request);
    }
    if listening.is_some() {
        flows.extend(arrivals(snapshot));
    }
    let links = || snapshot.host.links.items().iter();
    let vxlan = links().filter_map(|link| Some(Wrapping::Vxlan { port: link.vxlan.as_ref()?.port }));
    let ip_in_ip = links().any(|link| link.kind == "ipip" && link.up).then_some(Wrapping::IpInIp);
    let tunnels: BTreeSet<Wrapping> = vxlan.chain(ip_in_ip).collect();
    let entrances = snapshot.uplinks().chain(links().filter(|link| link.is_tunnel())).map(|link| link.index);
    let canary_link = snapshot.canary.pod().and_then(|pod| pod.host_link);
    let request = TraceRequest {
        flows,
        tunnels: tunnels.into_iter().take(MOST_TUNNELS).collect(),
        links: canary_link.into_iter().chain(entrances).take(MOST_LINKS).collect(),
        millis: listening.unwrap_or_default().clamp(SHORTEST, LONGEST).as_millis() as u64,
    };
    (ids, InspectorJob::Trace(request, probes))
}

fn again(snapshot: &Snapshot, Planned { id, action, .. }: &Planned) -> Option<(ProbeFlow, Request)> {
    let family = id.family?;
    // Only a connection's first packets are traced, so nothing is asked of a server.
    let (action, port) = match action {
        ProbeAction::ApiHandshake { address, .. }
        | ProbeAction::ApiReady { address, .. }
        | ProbeAction::Get { address, .. } => (ProbeAction::Connect { address: *address }, address.port()),
        ProbeAction::Target(target) => {
            (ProbeAction::Target(TargetRequest { path: None, tls: false, ..target.clone() }), target.port?)
        }
        other => (other.clone(), id.address?.port()),
    };
    let sender = match id.vantage {
        Vantage::Pod => {
            ProbeSender::Canary(*snapshot.canary.pod()?.addresses.iter().find(|ip| Family::of(**ip) == family)?)
        }
        // The shell fills it in.
        Vantage::Host => ProbeSender::Agent { first_port: 0 },
    };
    let is_dead = snapshot.probes.iter().any(|probe| probe.id == *id && probe.all_failed());
    let tries = match id.kind {
        ProbeKind::PeerMtu => 1,
        kind if is_dead && kind.traits().aim == Aim::ClusterIp => BURST / 2,
        _ if is_dead || id.is_slow() => 2,
        _ => BURST,
    };
    let destination = id.address.map(|address| address.ip());
    let flow = ProbeFlow { family, is_tcp: id.protocol != Protocol::Udp, sender, destination, port };
    Some((flow, Request { action, tries, timeout_ms: PROBE_TIMEOUT_MS }))
}

/// Whatever comes to the mesh's port, and what the peers' canaries ask of DNS and the API here.
fn arrivals(snapshot: &Snapshot) -> Vec<ProbeFlow> {
    let Some(mesh_port) = snapshot.settings.mesh_port else { return Vec::new() };
    let flow = |ip: IpAddr, sender, destination, (is_tcp, port)| ProbeFlow {
        family: Family::of(ip),
        is_tcp,
        sender,
        destination,
        port,
    };
    let canary = snapshot.canary.pod().into_iter().flat_map(|pod| &pod.addresses);
    let own = canary.chain(snapshot.own_node().into_iter().flat_map(|node| &node.addresses)).take(MOST_OWN_ADDRESSES);
    let to_mesh =
        own.flat_map(|ip| [false, true].map(|is_tcp| flow(*ip, ProbeSender::Peer, Some(*ip), (is_tcp, mesh_port))));

    let own_server = snapshot.cluster.api.servers.iter().find(|server| snapshot.is_own_address(server.ip()));
    let services = [Some((false, DNS_PORT)), own_server.map(|server| (true, server.port()))];
    let peers = snapshot.cluster.peers.items().iter().flat_map(|peer| &peer.canary_addresses).take(MOST_PEER_ADDRESSES);
    let from_peers = peers
        .flat_map(|ip| services.into_iter().flatten().map(move |to| flow(*ip, ProbeSender::Canary(*ip), None, to)));
    to_mesh.chain(from_peers).collect()
}
