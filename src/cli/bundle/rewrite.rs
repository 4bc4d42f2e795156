//! Making a redacted bundle of saved files.

use std::collections::{BTreeMap, BTreeSet};

use ring::rand::{SecureRandom, SystemRandom};

use super::writer::{Ticker, Writer};
use crate::cli::Failure;
use crate::cli::redact::{Redactor, Survey};
use crate::cli::saved::layout::{self, Kind};
use crate::cli::saved::{self, Document, Item, Manifest, Member, Visit, refusal};
use crate::clock;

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
    let (mut members, mut taken, mut total) = (BTreeMap::new(), clock::now(), 0);
    read(&mut |Item { name, document, .. }| {
        total += 1;
        ticker.advance(|done| format!("read {done} files"));
        document.iter().try_for_each(|document| survey.see(document)).map_err(|cause| refusal(&name, cause))?;
        if let Ok(Document::Manifest(manifest)) = document {
            members.extend(manifest.nodes.into_iter().map(|member| (layout::folder_of(&member.node), member)));
            taken = manifest.taken;
        }
        saved::check_nodes(members.len())
    })?;

    let mut rewriter = Rewriter { redactor: survey.finish(), writer, members, written: BTreeSet::new() };
    let mut ticker = Ticker::new();
    read(&mut |item| {
        ticker.advance(|done| format!("redacted {done} of {total} files"));
        rewriter.add(item)
    })?;

    let Rewriter { mut redactor, writer, members, .. } = rewriter;
    let manifest = Document::Manifest(Manifest::new(taken, true, members.into_values().collect()));
    match (redactor.document(&manifest), manifest) {
        (Ok(Document::Manifest(redacted)), Document::Manifest(manifest)) => {
            // Sorted anew, or the order would tell of the original names.
            writer.finish(&Manifest::new(taken, true, redacted.nodes))?;
            Ok(Rewritten { manifest, redactor })
        }
        (outcome, _) => {
            Err(Failure::Unknown(format!("cannot redact bundle.json: {}", outcome.err().unwrap_or_default())))
        }
    }
}

struct Rewriter {
    redactor: Redactor,
    writer: Writer,
    /// By their folders.
    members: BTreeMap<String, Member>,
    written: BTreeSet<String>,
}

impl Rewriter {
    fn add(&mut self, Item { name, folder, document }: Item) -> Result<(), Failure> {
        let (node, kind) = match &document {
            Ok(Document::Snapshot(snapshot)) => (&*snapshot.node, Kind::Snapshot),
            Ok(Document::List(list)) => (&*list.node, Kind::List),
            Ok(Document::Incident(whole)) => (&*whole.incident.node, Kind::Incident(&whole.incident.id)),
            Ok(Document::Manifest(_)) => return Ok(()),
            Err(_) => ("", Kind::Snapshot),
        };
        let node = folder.as_deref().unwrap_or(node);
        let new_member = || Member { node: node.into(), ..Member::default() };
        saved::check_nodes(self.members.len())?;
        let member = self.members.entry(layout::folder_of(node)).or_insert_with(new_member);
        let both = document.as_ref().map_err(String::clone).and_then(|it| Ok((it, self.redactor.document(it)?)));
        let (original, redacted) = match both {
            Ok(both) => both,
            Err(cause) => {
                member
                    .notes
                    .push(format!("a file that cannot be redacted is left out: {}", crate::model::clip(&cause)));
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
        let kind = match &redacted {
            Document::Incident(whole) => Kind::Incident(&whole.incident.id),
            _ => kind,
        };
        let path = layout::path_of(&self.redactor.text(&member.node), kind);
        if !self.written.insert(path.clone()) {
            return Err(refusal(&name, format!("another file has the same of node {node}; a bundle holds only one")));
        }
        self.writer.add(&path, &serde_json::to_vec(&redacted).map_err(|error| refusal(&name, error))?)
    }
}
