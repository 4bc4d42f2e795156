//! Which sorts of probe have passed on this node, so that a restart does not take an outage for the normal state.

use jiff::{SignedDuration, Timestamp};

use crate::model::{Aim, ProbeId, ProbeKind, Protocol, Vantage, Worked};

/// What has not worked for this long is taken to be gone on purpose.
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(7 * 24);
const REFRESHED_AFTER: SignedDuration = SignedDuration::from_hours(24);
/// Far above the sorts that the largest list of targets gives.
const MOST: usize = 1024;

#[derive(Debug, Clone, Default)]
pub struct WhatWorked {
    pub sorts: Vec<Worked>,
    /// Counts the changes, so that they are saved.
    pub revision: u64,
}

fn sort_of(id: &ProbeId, last: Timestamp) -> Worked {
    let sort = Worked { kind: id.kind, vantage: id.vantage, family: id.family, name: String::new(), last };
    match id.kind.traits().aim {
        // Whoever asks, and through whichever nameserver, the answer comes from the same upstream.
        Aim::OutsideName => Worked { vantage: Vantage::Pod, family: None, name: id.name.to_string(), ..sort },
        Aim::Nameserver => {
            Worked { name: id.address.map(|address| address.ip().to_string()).unwrap_or_default(), ..sort }
        }
        // Security groups often let only one transport through to the mesh's port.
        Aim::Peer if id.protocol == Protocol::Tcp => Worked { name: id.protocol.to_string(), ..sort },
        Aim::Machine if id.kind == ProbeKind::ApiBalancer => Worked { name: id.protocol.to_string(), ..sort },
        Aim::Target => Worked { name: id.name.to_string(), ..sort },
        _ => sort,
    }
}

impl WhatWorked {
    pub fn restored(mut sorts: Vec<Worked>, now: Timestamp) -> Self {
        sorts.retain(|sort| now.duration_since(sort.last) < FORGOTTEN_AFTER);
        sorts.truncate(MOST);
        Self { sorts, revision: 0 }
    }

    pub fn add(&mut self, mut earlier: Self) {
        earlier.sorts.retain(|sort| self.position(sort).is_none());
        self.sorts.extend(earlier.sorts);
        self.sorts.truncate(MOST);
    }

    fn position(&self, wanted: &Worked) -> Option<usize> {
        self.sorts.iter().position(|sort| {
            (sort.kind, sort.vantage, sort.family, &sort.name)
                == (wanted.kind, wanted.vantage, wanted.family, &wanted.name)
        })
    }

    pub fn includes(&self, id: &ProbeId) -> bool {
        self.position(&sort_of(id, Timestamp::UNIX_EPOCH)).is_some()
    }

    pub fn note(&mut self, id: &ProbeId, now: Timestamp) {
        let sort = sort_of(id, now);
        match self.position(&sort) {
            Some(index) if now.duration_since(self.sorts[index].last).abs() >= REFRESHED_AFTER => {
                self.sorts[index] = sort
            }
            None if self.sorts.len() < MOST => self.sorts.push(sort),
            _ => return,
        }
        self.revision += 1;
    }
}
