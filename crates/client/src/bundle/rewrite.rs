//! Making a redacted bundle of saved files.

use std::collections::{BTreeMap, BTreeSet};

use nodenet_core::hide;
use nodenet_core::model::{Incident, IncidentList, Name, clip};
use nodenet_io::clock;
use ring::rand::{SecureRandom, SystemRandom};

use super::writer::{Ticker, Writer};
use crate::redact::{Redactor, Survey};
use crate::saved::layout::Kind;
use crate::saved::{Document, Item, Manifest, Member, Visit, layout, refusal};
use crate::{Failure, saved};

pub struct Rewritten {
    /// With the original names, for the user's own eyes.
    pub manifest: Manifest,
    pub redactor: Redactor,
}

/// `read` goes through all of the files, and is called twice.
pub fn run(read: impl Fn(&mut Visit) -> Result<(), Failure>, writer: Writer) -> Result<Rewritten, Failure> {
    let mut secret = [0; 32];
    SystemRandom::new().fill(&mut secret).map_err(|_| Failure::Unknown("the kernel gives no random bytes".into()))?;
    let (mut survey, mut ticker) = (Survey::new(&secret), Ticker::new());
    let (mut members, mut recovered, mut total) = (BTreeMap::new(), Vec::new(), 0);
    let (mut taken, mut since, mut narrowed, mut lacks_events) = (clock::now(), None, false, false);
    read(&mut |Item { name, document, .. }| {
        total += 1;
        ticker.advance(|done| format!("read {done} files"));
        document.iter().try_for_each(|document| survey.see(document)).map_err(|cause| refusal(&name, cause))?;
        if let Ok(Document::Manifest(manifest)) = document {
            members.extend(manifest.nodes.into_iter().map(|member| (layout::folder_of(&member.node), member)));
            recovered.extend(manifest.recovered);
            narrowed |= manifest.narrowed;
            lacks_events |= manifest.why_no_events.is_some();
            (taken, since) = (manifest.taken, since.max(manifest.since));
        }
        saved::check_nodes(members.len())
    })?;

    let (written, lists) = Default::default();
    let mut rewriter = Rewriter { redactor: survey.finish(), writer, members, written, lists };
    let mut ticker = Ticker::new();
    read(&mut |item| {
        ticker.advance(|done| format!("redacted {done} of {total} files"));
        rewriter.add(item)
    })?;
    for (node, (list, _)) in std::mem::take(&mut rewriter.lists) {
        rewriter.write(&node, &Document::List(list))?;
    }

    let Rewriter { mut redactor, writer, members, .. } = rewriter;
    let members: Vec<Member> = members.into_values().collect();
    let failed = |error| Failure::Unknown(format!("cannot redact bundle.json: {error}"));
    let redacted = hide::rewrite(&members, &mut redactor).map_err(failed)?;
    let recovered = recovered.iter().map(|record| hide::incident(record, None, None, &mut redactor));
    let recovered = recovered.collect::<Result<_, _>>().map_err(failed)?;
    // A refusal names the user.
    let why_no_events = lacks_events.then(|| "they could not be read".into());
    // Sorted anew, or the order would tell of the original names. The cluster's name and address are left out.
    writer.finish(&Manifest {
        redacted: true,
        since,
        recovered,
        why_no_events,
        narrowed,
        ..Manifest::new(taken, redacted)
    })?;
    Ok(Rewritten { manifest: Manifest { redacted: true, ..Manifest::new(taken, members) }, redactor })
}

struct Rewriter {
    redactor: Redactor,
    writer: Writer,
    /// By their folders.
    members: BTreeMap<String, Member>,
    written: BTreeSet<String>,
    /// By node, each with the ids that it waits for: only an incident's snapshots give its sentences again.
    lists: BTreeMap<Name, (IncidentList, BTreeSet<String>)>,
}

impl Rewriter {
    fn add(&mut self, Item { name, folder, document }: Item) -> Result<(), Failure> {
        let (node, kind) = match &document {
            Ok(Document::Manifest(_)) => return Ok(()),
            Ok(document) => place_of(document),
            Err(_) => ("", Kind::Snapshot),
        };
        let node = folder.as_deref().unwrap_or(node);
        let new_member = || Member { node: node.into(), ..Member::default() };
        saved::check_nodes(self.members.len())?;
        let member = self.members.entry(layout::folder_of(node)).or_insert_with(new_member);
        let redact = |original| Ok((original, self.redactor.document(original).map_err(|error| error.to_string())?));
        let (original, redacted) = match document.as_ref().map_err(String::clone).and_then(redact) {
            Ok(both) => both,
            Err(cause) => {
                member.notes.push(format!("a file that cannot be redacted is left out: {}", clip(&cause)));
                return Ok(());
            }
        };
        if let Some((original, redacted)) = original.snapshot().zip(redacted.snapshot())
            && !self.redactor.keeps_diagnosis(original, redacted)
        {
            member
                .notes
                .push(format!("its snapshot of {} gives another diagnosis once it is redacted", original.taken));
        }
        if !self.written.insert(layout::path_of(node, kind)) {
            return Err(refusal(&name, format!("another file has the same of node {node}; a bundle holds only one")));
        }
        let node = member.node.clone();
        match redacted {
            Document::List(list) => {
                let awaited = list.incidents.iter().map(|incident| incident.id.clone()).collect();
                self.lists.insert(node, (list, awaited));
                Ok(())
            }
            Document::Incident(ref whole) => {
                self.write(&node, &redacted)?;
                self.complete_list(&node, &whole.incident)
            }
            _ => self.write(&node, &redacted),
        }
    }

    fn complete_list(&mut self, node: &Name, whole: &Incident) -> Result<(), Failure> {
        let Some((list, awaited)) = self.lists.get_mut(node) else { return Ok(()) };
        for listed in list.incidents.iter_mut().filter(|listed| listed.id == whole.id) {
            (listed.finding, listed.differences) = (whole.finding.clone(), whole.differences.clone());
        }
        awaited.remove(&whole.id);
        match awaited.is_empty().then(|| self.lists.remove(node)).flatten() {
            Some((list, _)) => self.write(node, &Document::List(list)),
            None => Ok(()),
        }
    }

    fn write(&mut self, node: &str, redacted: &Document) -> Result<(), Failure> {
        let path = layout::path_of(&self.redactor.name(node), place_of(redacted).1);
        self.writer.add(&path, &serde_json::to_vec(redacted).map_err(|error| refusal(&path, error))?)
    }
}

fn place_of(document: &Document) -> (&str, Kind<'_>) {
    match document {
        Document::Snapshot(snapshot) => (&snapshot.node, Kind::Snapshot),
        Document::List(list) => (&list.node, Kind::List),
        Document::Incident(whole) => (&whole.incident.node, Kind::Incident(&whole.incident.id)),
        Document::Manifest(_) => ("", Kind::Snapshot),
    }
}
