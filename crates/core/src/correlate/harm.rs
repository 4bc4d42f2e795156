//! What a finding does to traffic between its node and others.

use crate::diagnose::{PeerRole, definition};
use crate::model::{Break, Effect, Finding, Hop, Reachability, Vantage};

pub(super) fn role_of(id: &str) -> PeerRole {
    definition(id).map_or(PeerRole::None, |definition| definition.peers)
}

/// What it complains of in the node that is its subject.
pub fn complaint_of(finding: &Finding) -> Option<Reachability> {
    match role_of(&finding.id) {
        PeerRole::Sees(seen) | PeerRole::SuffersFrom(seen) if !finding.subject.is_empty() => Some(seen),
        _ => None,
    }
}

/// Whether it tells how other nodes answer the mesh's probes, and not why.
pub fn is_of_mesh(finding: &Finding) -> bool {
    matches!(role_of(&finding.id), PeerRole::Sees(_))
}

/// The node that it says the mesh's probes have trouble with.
pub fn unreached_peer(finding: &Finding) -> Option<&str> {
    Some(&*finding.subject).filter(|peer| !peer.is_empty() && is_of_mesh(finding))
}

/// The worst that its breaks do, or the symptoms that it hides.
pub fn harm_to_peers(finding: &Finding) -> Option<Reachability> {
    let own = match role_of(&finding.id) {
        PeerRole::Sees(seen) => return Some(seen),
        // Records from before `breaks` have none, nor has what an agent with `restrictRoutes` gives.
        PeerRole::Causes(usual) if finding.breaks.is_empty() => Some(usual),
        PeerRole::Causes(_) => finding.breaks.iter().filter_map(harm_of).max(),
        PeerRole::None | PeerRole::SuffersFrom(_) => {
            // A route may lead elsewhere than to a peer.
            let is_sure = |broken: &&Break| broken.effect == Effect::Drops && !matches!(broken.hop, Hop::Route(_));
            finding.breaks.iter().filter(is_sure).filter_map(harm_of).max()
        }
    };
    // A full queue may have been taken for an outage here, and is still only a full queue to its peers.
    if own.is_some() && finding.breaks.iter().any(|broken| broken.effect.delays()) {
        return own;
    }
    let hidden = finding.explains.iter().filter_map(|id| match role_of(id) {
        PeerRole::Sees(harm) | PeerRole::Causes(harm) => Some(harm),
        PeerRole::None | PeerRole::SuffersFrom(_) => None,
    });
    hidden.chain(own).max()
}

/// A hop stands for the way there and the way back, so peers cross it too.
fn harm_of(Break { hop, flows, effect, .. }: &Break) -> Option<Reachability> {
    let lost = match hop {
        Hop::Host | Hop::Uplink if flows.vantage != Some(Vantage::Pod) => Reachability::Lost,
        _ if flows.vantage == Some(Vantage::Host) => return None,
        Hop::Pod | Hop::Bridge | Hop::Firewall | Hop::Forwarding | Hop::Route(_) | Hop::PodNetwork | Hop::Uplink => {
            Reachability::PodsLost
        }
        _ => return None,
    };
    Some(match effect {
        _ if flows.only_large => Reachability::LargeLost,
        Effect::DropsSome | Effect::Degrades => Reachability::Lossy,
        Effect::Delays => Reachability::Slow,
        _ => lost,
    })
}
