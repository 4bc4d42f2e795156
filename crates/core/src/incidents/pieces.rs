//! Records taken apart into stretches of time that each have one cause.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::correlate::{LONGEST_LAG, PROMPT, complaint_of, harm_to_peers};
use crate::model::{Incident, Reachability, Scope, Severity, Spell};

/// A spell of a record, or a part of one.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    /// The record's place in the list.
    pub index: usize,
    pub record: &'a Incident,
    pub start: Timestamp,
    /// The present, while it is open.
    pub end: Timestamp,
    pub is_open: bool,
    pub severity: Severity,
    /// False for the stretch in which the record no longer lists its spells. That takes complaints, and adds no time.
    pub is_listed: bool,
}

impl Piece<'_> {
    pub fn spell(&self) -> Spell {
        Spell { start: self.start, end: Some(self.end).filter(|_| !self.is_open), severity: Some(self.severity) }
    }

    pub fn is_end_unseen(&self) -> bool {
        self.record.end_unseen && self.record.end == Some(self.end)
    }

    /// The record's evidence is of this very stretch.
    pub fn has_evidence(&self) -> bool {
        (self.start..=self.end).contains(&self.record.seen_at())
    }
}

/// Oldest first.
pub fn of(records: &[Incident], now: Timestamp) -> Vec<Piece<'_>> {
    // The nodes' clocks may be ahead of the reader's.
    let spells = records.iter().flat_map(|record| &record.spells);
    let now = spells.map(|spell| spell.end.unwrap_or(spell.start)).fold(now, Timestamp::max);
    let mut whole: Vec<Piece> = records.iter().enumerate().flat_map(|record| spells_of(record, now)).collect();
    whole.sort_by_key(|piece| piece.start);
    end_as_witnessed(&mut whole);
    let mut outages: BTreeMap<&str, Vec<(Piece, Reachability)>> = BTreeMap::new();
    for piece in whole.iter().filter(|piece| complaint_of(&piece.record.finding).is_none()) {
        let harm = harm_to_peers(&piece.record.finding).filter(|harm| harm.class() == Reachability::Lost);
        outages.entry(&piece.record.node).or_default().extend(harm.map(|harm| (*piece, harm)));
    }
    let parts = |piece: &Piece<'_>| {
        let (finding, seen) = (&piece.record.finding, complaint_of(&piece.record.finding));
        let there = outages.get(&*finding.subject).into_iter().flatten();
        let causes = there.filter(|(_, harm)| seen.is_some_and(|seen| harm.includes(seen)));
        turning_points(piece, causes.map(|(cause, _)| cause))
    };
    let mut pieces: Vec<Piece> = whole.iter().flat_map(|piece| split(*piece, parts(piece))).collect();
    pieces.sort_by_key(|piece| piece.start);
    pieces
}

/// A node that went away did not see a shared fault end. The others that had it then did.
fn end_as_witnessed(pieces: &mut [Piece]) {
    let is_guessed = |piece: &Piece| piece.is_end_unseen() || (piece.is_open && piece.record.from_events);
    let is_shared = |piece: &Piece| piece.record.finding.scope == Scope::Cluster;
    let seen = Vec::from_iter(pieces.iter().copied().filter(|piece| is_shared(piece) && !is_guessed(piece)));
    for piece in pieces.iter_mut().filter(|piece| is_shared(piece) && is_guessed(piece)) {
        let witnesses = seen.iter().filter(|other| {
            other.record.is_of(&piece.record.finding)
                && other.start.duration_since(piece.start) <= PROMPT
                && other.end >= piece.start
        });
        if let Some(end) = witnesses.map(|other| other.end).max().filter(|end| *end < piece.end) {
            (piece.end, piece.is_open) = (end, false);
        }
    }
}

fn spells_of((index, record): (usize, &Incident), now: Timestamp) -> Vec<Piece<'_>> {
    let piece = |spell: &Spell| Piece {
        index,
        record,
        start: spell.start,
        end: spell.end.unwrap_or(now).max(spell.start),
        is_open: spell.end.is_none(),
        severity: spell.severity.unwrap_or(record.finding.severity),
        is_listed: true,
    };
    let mut pieces: Vec<Piece> = record.spells.iter().map(piece).collect();
    match pieces[..] {
        [] => pieces.push(piece(&Spell::new(record.start, record.end))),
        [first, next, ..] if record.unlisted_spells() > 0 && complaint_of(&record.finding).is_none() => {
            pieces.push(Piece { start: first.end, end: next.start.max(first.end), is_listed: false, ..first });
        }
        _ => {}
    }
    pieces
}

/// The moments at which a complaint that never closed passed from one cause to the next, or to none that is known.
fn turning_points<'a>(complaint: &Piece, causes: impl Iterator<Item = &'a Piece<'a>>) -> Vec<Timestamp> {
    let is_long = |from: Timestamp, to: Timestamp| to.duration_since(from) > LONGEST_LAG;
    let (mut points, mut explained_until) = (Vec::new(), None);
    for cause in causes.filter(|cause| cause.start < complaint.end && cause.end > complaint.start) {
        match explained_until {
            Some(until) if cause.start < until => {}
            Some(until) if is_long(until, cause.start) => points.extend([until, cause.start]),
            Some(_) => points.push(cause.start),
            None => points.extend(Some(cause.start).filter(|start| is_long(complaint.start, *start))),
        }
        explained_until = explained_until.max(Some(cause.end));
    }
    points.extend(explained_until.filter(|until| is_long(*until, complaint.end)));
    points
}

fn split(mut rest: Piece<'_>, points: Vec<Timestamp>) -> Vec<Piece<'_>> {
    let mut parts = Vec::new();
    for point in points {
        parts.push(Piece { end: point, is_open: false, ..rest });
        rest.start = point;
    }
    parts.push(rest);
    parts
}
