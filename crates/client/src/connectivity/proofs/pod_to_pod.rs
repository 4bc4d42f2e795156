//! `pod-to-pod` and `large-packets`: from each client to the server on its own node, and to its neighbours' servers.

use std::rc::Rc;
use std::time::Duration;

use nodenet_core::model::Protocol;
use nodenet_core::request::ProbeAction;

use crate::connectivity::locate::on_paths;
use crate::connectivity::nodes::pairs;
use crate::connectivity::rig::{Rig, Scope};
use crate::connectivity::tally::Tally;
use crate::connectivity::trial::{Site, Trial, Via};
use crate::connectivity::wire::{ECHO_PORT, Goal, LARGE_PATH, Probe, WEB_PORT};
use crate::request::wire::Effort;

/// For other nodes to hear of a new pod's address.
const PATIENCE: Duration = Duration::from_secs(8);
/// The path works, so this is only for a second look.
const SIZE_PATIENCE: Duration = Duration::from_secs(2);

pub fn paths(sites: &[Rc<Site>]) -> impl Iterator<Item = (&Rc<Site>, &Rc<Site>)> {
    sites.iter().map(|site| (site, site)).chain(pairs(sites))
}

pub async fn small(rig: &Rig<'_>, scope: &Scope, tally: &mut Tally) {
    // A node that takes no orders is still probed by others. They also pair up among themselves, so that a fault of its
    // own is not taken for theirs.
    let to_the_deaf = pairs(&rig.sites).filter(|(_, to)| rig.surroundings(to).is_none());
    let mut trials = Vec::new();
    for (from, to) in paths(&scope.sites).chain(to_the_deaf) {
        for (what, protocol) in [("TCP", Protocol::Tcp), ("UDP", Protocol::Udp)] {
            let probe = |address| Probe::repeat(ProbeAction::Echo { address, protocol }, Goal::Steady, PATIENCE);
            trials.extend(Trial::each(from, Some(to), (Via::Pod, what), (&to.server.addresses, ECHO_PORT), probe));
        }
    }
    tally.record(&rig.send(trials).await, on_paths);
}

pub async fn large(rig: &Rig<'_>, scope: &Scope, tally: &mut Tally) {
    let datagram = |address| Probe::repeat(ProbeAction::PathMtu { address }, Goal::Open, SIZE_PATIENCE);
    let stream = |address| Probe::fetches(address, LARGE_PATH, Effort { count: Some(2), ..Effort::default() });
    let trials = paths(&scope.sites).flat_map(|(from, to)| {
        let addresses = &to.server.addresses[..];
        let udp = Trial::each(from, Some(to), (Via::Pod, "full-size UDP"), (addresses, ECHO_PORT), datagram);
        udp.into_iter().chain(Trial::each(from, Some(to), (Via::Pod, "full-size TCP"), (addresses, WEB_PORT), stream))
    });
    tally.record(&rig.send(trials).await, on_paths);
}
