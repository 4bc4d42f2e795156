//! How a client meets a Service: which addresses it dials, and which backends can get its connections.

pub mod target;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

use crate::model::{Endpoint, Family, Hints, Name};

/// What stands between the Service's name and its backends.
#[derive(Debug, Clone, Copy)]
pub enum Front<'a> {
    /// An ExternalName: DNS answers with this other name, and no proxy takes part.
    Alias(&'a str),
    /// DNS answers with the ready backends' own addresses, so no port is translated.
    Headless,
    Proxied {
        /// Those of its addresses, the primary one first. Empty when they are not known.
        families: &'a [Family],
        /// The traffic policy is `Local`.
        local: bool,
    },
}

/// One address of one endpoint.
#[derive(Debug, Clone, Copy)]
pub struct Backend<'a> {
    /// Absent for a pod that exists only as a manifest.
    pub address: Option<IpAddr>,
    /// Absent when it has nothing for the Service's port.
    pub port: Option<u16>,
    pub ready: bool,
    /// Terminating but still serving.
    pub draining: bool,
    pub node: Option<&'a str>,
    pub hints: Option<&'a Hints>,
}

impl<'a> Backend<'a> {
    pub fn of(endpoint: &'a Endpoint, port: Option<u16>) -> Self {
        let Endpoint { address, ready, draining, .. } = *endpoint;
        Self {
            address: Some(address),
            port,
            ready,
            draining,
            node: endpoint.node.as_deref(),
            hints: endpoint.hints.as_deref(),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Client<'a> {
    /// The node whose proxy takes the connection, if it is known.
    pub node: Option<&'a str>,
    /// That node's.
    pub zone: Option<&'a str>,
    /// Empty when they are not known.
    pub families: &'a [Family],
}

#[derive(Debug, Clone, PartialEq)]
pub enum Way<'a> {
    Alias(&'a str),
    /// Indexes of the backends that can get the connection, in the first family that works.
    Backends(Vec<usize>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    FamilyMismatch,
    NoReadyEndpoint,
    TargetPortWrong,
    NoLocalEndpoint,
}

pub fn meet<'a>(front: Front<'a>, backends: &[Backend], client: Client) -> Result<Way<'a>, Flaw> {
    let offered: Vec<Family> = match front {
        Front::Alias(name) => return Ok(Way::Alias(name)),
        Front::Proxied { families, .. } if !families.is_empty() => families.into(),
        _ => backends.iter().filter_map(|backend| backend.address.map(Family::of)).collect(),
    };
    if offered.is_empty() {
        return choose(front, backends, client, None).map(Way::Backends);
    }
    let mut shared: Vec<Family> = Vec::new();
    for family in offered {
        if !shared.contains(&family) && (client.families.is_empty() || client.families.contains(&family)) {
            shared.push(family);
        }
    }
    // A client falls back on its other family.
    let tries = shared.into_iter().map(|family| choose(front, backends, client, Some(family)));
    let best = tries.reduce(|first, second| if first.is_err() && second.is_ok() { second } else { first });
    best.unwrap_or(Err(Flaw::FamilyMismatch)).map(Way::Backends)
}

/// The indexes of the backends that get the client's connections in one family. For a proxied Service this is
/// kube-proxy's `CategorizeEndpoints`.
pub fn choose(front: Front, backends: &[Backend], client: Client, family: Option<Family>) -> Result<Vec<usize>, Flaw> {
    let proxied = matches!(front, Front::Proxied { .. });
    let mut chosen: Vec<usize> = (0..backends.len()).collect();
    let mut keep = |flaw, wanted: &dyn Fn(&Backend) -> bool| {
        chosen.retain(|index| wanted(&backends[*index]));
        if chosen.is_empty() { Err(flaw) } else { Ok(()) }
    };
    let in_family = |backend: &Backend| backend.address.zip(family).is_none_or(|(ip, family)| Family::of(ip) == family);
    keep(Flaw::NoReadyEndpoint, &|backend| in_family(backend) && (backend.ready || (proxied && backend.draining)))?;
    keep(Flaw::TargetPortWrong, &|backend| backend.port.is_some())?;
    let local = matches!(front, Front::Proxied { local: true, .. });
    if let Some(node) = client.node.filter(|_| local) {
        keep(Flaw::NoLocalEndpoint, &|backend| match backend.node {
            Some(own) => own == node,
            // A manifest's pod may land anywhere; a real endpoint without a node is local to none.
            None => backend.address.is_none(),
        })?;
    }
    // Terminating endpoints serve only when no ready one is left, and then whatever their hints.
    if chosen.iter().any(|index| backends[*index].ready) {
        chosen.retain(|index| backends[*index].ready);
        if proxied && !local && !follow_hints(&mut chosen, backends, client.node, |hints| &hints.nodes) {
            follow_hints(&mut chosen, backends, client.zone, |hints| &hints.zones);
        }
    }
    Ok(chosen)
}

/// Keeps the backends that are meant for `own`, if every one has this kind of hint and some are. Says whether it did.
fn follow_hints(chosen: &mut Vec<usize>, backends: &[Backend], own: Option<&str>, of: fn(&Hints) -> &[Name]) -> bool {
    let names = |index: &usize| backends[*index].hints.map_or(&[][..], of);
    let is_ours = |index: &usize| names(index).iter().any(|name| Some(name.as_str()) == own);
    let applies = chosen.iter().all(|index| !names(index).is_empty()) && chosen.iter().any(is_ours);
    if applies {
        chosen.retain(is_ours);
    }
    applies
}
