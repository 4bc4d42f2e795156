//! Signs that another machine than the peer answers for a peer's address.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use crate::model::{Family, Mac, MacHistory, Node, ProbeResult, Snapshot, Uptime};

const CHANGES_KEPT: usize = 4;
/// How long a change of MAC bears on the probes that are lost.
const RECENT: Duration = Duration::from_secs(60);
/// A change and the first lost probe are seen at most this far apart, when one causes the other.
const TOGETHER: Duration = Duration::from_secs(10);

pub fn remember(snapshot: &mut Snapshot) {
    let mut before = std::mem::take(&mut snapshot.history.routing.macs);
    for address in snapshot.cluster.peers.items().iter().flat_map(|peer| &peer.node.addresses) {
        let history = match (before.remove(address), snapshot.host.routing.neighbours.get(address)) {
            (Some(mut history), Some(mac)) if history.latest != *mac => {
                history.previous = Some(std::mem::replace(&mut history.latest, mac.clone()));
                history.changes.push(snapshot.uptime);
                history.changes.drain(..history.changes.len().saturating_sub(CHANGES_KEPT));
                history
            }
            (Some(history), _) => history,
            (None, Some(mac)) => MacHistory { latest: mac.clone(), ..MacHistory::default() },
            (None, None) => continue,
        };
        snapshot.history.routing.macs.insert(*address, history);
    }
}

/// For a peer to which probes have been lost since then. `to_its_agent` are the probes of the address itself.
pub fn signs_of_another_machine(
    snapshot: &Snapshot,
    peer: &Node,
    address: IpAddr,
    lost_since: Uptime,
    to_its_agent: &[&ProbeResult],
) -> Vec<String> {
    let is_silent = to_its_agent.iter().any(|probe| probe.all_failed());
    let macs = &snapshot.history.routing.macs;
    let changes = |address: IpAddr| macs.get(&address).map_or(&[][..], |history| &history.changes);
    let recent = changes(address).iter().filter(|at| snapshot.uptime.since(**at) <= RECENT).count();
    let came_with_the_loss =
        changes(address).last().is_some_and(|at| at.since(lost_since).max(lost_since.since(*at)) <= TOGETHER);
    // A failover or a new card changes the MAC of both families, though this node may hear of one first.
    let twin = twin_with_another_mac(snapshot, peer, address).filter(|(twin, _)| changes(*twin).is_empty());
    let went_on = changes(address).last().is_some_and(|at| lost_since.since(*at) <= TOGETHER);
    let is_contested = went_on && (recent > 2 || (is_silent && (recent == 2 || came_with_the_loss)));

    // A MAC by which the peer has answered is its own, however odd, as with some bonds.
    let has_answered = to_its_agent.iter().any(|probe| probe.last_passed > changes(address).last().copied());
    let is_in_doubt = is_silent && !has_answered;

    let change = macs.get(&address).filter(|_| is_contested).and_then(|history| {
        let (previous, latest) = (history.previous.as_ref()?, &history.latest);
        Some(match recent {
            0 | 1 => format!("the MAC of {address} went from {previous} to {latest} as it stopped answering"),
            _ => format!("the MAC of {address} keeps changing, last from {previous} to {latest}"),
        })
    });
    let twin =
        twin.filter(|_| is_in_doubt).map(|(twin, mac)| format!("{}'s other address, {twin}, is at {mac}", peer.name));
    let stranger = stranger(snapshot, peer, address).filter(|_| is_in_doubt || is_contested);
    [change, stranger, twin].into_iter().flatten().collect()
}

/// How the MAC that answers for the peer's address shows itself to be another machine's.
fn stranger(snapshot: &Snapshot, peer: &Node, address: IpAddr) -> Option<String> {
    let neighbours = &snapshot.host.routing.neighbours;
    let mac = neighbours.get(&address)?;
    let gateways =
        snapshot.host.default_routes.items().iter().filter_map(|route| Some((route.gateway?, "the gateway")));
    let peers = snapshot.cluster.peers.items().iter().map(|other| &other.node).filter(|other| other.name != peer.name);
    let owners = peers.flat_map(|other| other.addresses.iter().map(|address| (*address, other.name.as_str())));
    let others: BTreeMap<IpAddr, (&str, &Mac)> = gateways
        .chain(owners)
        .filter(|(other, _)| !peer.addresses.contains(other))
        .filter_map(|(other, owner)| Some((other, (owner, neighbours.get(&other)?))))
        .collect();
    // Where a router answers for everyone, as in some clouds, one MAC is normal.
    others.iter().find(|(other, (_, theirs))| Family::of(**other) == Family::of(address) && *theirs != mac)?;
    let (_, (owner, _)) = others.iter().find(|(_, (_, theirs))| *theirs == mac)?;
    Some(format!("{mac}, which answers for {address}, belongs to {owner}"))
}

/// The peer's address in the other family, where another MAC answers for it on the same link.
fn twin_with_another_mac<'a>(snapshot: &'a Snapshot, peer: &Node, address: IpAddr) -> Option<(IpAddr, &'a Mac)> {
    let twin = *peer.addresses.iter().find(|twin| Family::of(**twin) != Family::of(address))?;
    let (mac, twins) = (snapshot.host.routing.neighbours.get(&address)?, snapshot.host.routing.neighbours.get(&twin)?);
    let link = |address| snapshot.link_toward(address).map(|link| link.index);
    let is_proxied = snapshot
        .host
        .routing
        .neighbours
        .iter()
        .filter(|(other, _)| Family::of(**other) == Family::of(address))
        .all(|(_, theirs)| theirs == mac);
    (mac != twins && link(address) == link(twin) && !is_proxied).then_some((twin, twins))
}
