//! Replacing every name and address in saved data, the same way wherever it stands.
//!
//! A field that this release's model lacks is lost when the file is parsed, so it cannot slip through.

mod addresses;
mod names;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use nodenet_core::diagnose::diagnose;
use nodenet_core::hide;
use nodenet_core::hide::tokens::{Token, tokens, without_comments};
use nodenet_core::hide::{Hider, LEFT_OUT, known};
use nodenet_core::model::{IncidentList, Ipam, Network, Report, Snapshot, TextType};

use self::addresses::Addresses;
use self::names::Names;
use super::saved::Document;

/// No machine's own: unset, broadcast, and what Calico gives every pod's link.
const COMMON_MACS: [&str; 3] = ["00:00:00:00:00:00", "ff:ff:ff:ff:ff:ff", "ee:ee:ee:ee:ee:ee"];

/// The first pass, which sees every document before any is redacted.
pub struct Survey(Redactor);

pub struct Redactor {
    addresses: Addresses,
    names: Names,
    /// Names that are also known words, such as a node called `server`.
    homonyms: BTreeSet<String>,
    macs: BTreeMap<String, String>,
}

impl Survey {
    /// Whoever has the secret can work the addresses out again.
    pub fn new(secret: &[u8]) -> Self {
        let (names, homonyms, macs) = Default::default();
        Self(Redactor { addresses: Addresses::new(secret), names, homonyms, macs })
    }

    pub fn see(&mut self, document: &Document) -> Result<(), hide::Error> {
        document.snapshots().into_iter().flat_map(networks).for_each(|network| self.keep_ranges(network));
        hide::visit(document, |kind, text| {
            if matches!(kind, Some(TextType::Name | TextType::TenantName)) {
                let words = names::labels(text).filter(|(is_label, label)| *is_label && known::is_word(label));
                self.0.homonyms.extend(words.map(|(_, word)| word.to_owned()));
            }
        })
    }

    fn keep_ranges(&mut self, network: &Network) {
        let Ipam::HostLocal(host_local) = &network.ipam else { return };
        for range in host_local.range_sets.items().iter().flat_map(|set| &set.0) {
            self.0.addresses.keep_range(range.start, range.end);
        }
    }

    pub fn finish(self) -> Redactor {
        self.0
    }
}

fn networks(snapshot: &Snapshot) -> impl Iterator<Item = &Network> {
    let proven = snapshot.history.proven_configs.iter().map(|config| &config.network);
    snapshot.network().into_iter().chain(&snapshot.cni.details.passed_over).chain(proven)
}

impl Hider for Redactor {
    fn text(&mut self, kind: Option<TextType>, text: &str) -> String {
        use TextType::*;
        let text = match kind {
            None if known::is_constant(text) => return text.into(),
            Some(Name) if known::is_runtime(text) => return text.into(),
            // A finding about two nodes has them in the order of their names, which pseudonyms do not keep.
            Some(Name) if text.contains(',') && !text.contains('/') => {
                let mut nodes = Vec::from_iter(text.split(',').map(|node| self.name(node)));
                nodes.sort();
                return nodes.join(",");
            }
            Some(FirewallText) => &without_comments(text),
            _ => text,
        };
        let mut new = String::with_capacity(text.len());
        for (token, original) in tokens(text) {
            match token {
                Token::Neutral => new += original,
                Token::Address(address) => new += &self.addresses.address(address).to_string(),
                Token::Network(network) => new += &self.addresses.network(network).to_string(),
                Token::Mac => new += &self.mac(original.to_lowercase()),
                Token::Login => new += LEFT_OUT,
                Token::Number if kind != Some(TenantText) => new += original,
                Token::Word
                    if !matches!(kind, Some(Name | TenantName | Mac))
                        && !known::holds_a_name(original, &self.homonyms) =>
                {
                    new += original
                }
                Token::Word | Token::Number | Token::Unknown => self.names.replace(original, &mut new),
            }
        }
        new
    }
}

impl Redactor {
    pub fn document(&mut self, document: &Document) -> Result<Document, hide::Error> {
        Ok(match document {
            Document::Snapshot(snapshot) => Document::Snapshot(hide::snapshot(snapshot, self)?.into()),
            Document::Incident(whole) => Document::Incident(hide::whole_incident((**whole).clone(), self)?.into()),
            Document::List(list) => {
                let incidents = list.incidents.iter().map(|incident| hide::incident(incident, None, None, self));
                let incidents = incidents.collect::<Result<_, _>>()?;
                let (node, notes) = hide::rewrite(&(list.node.clone(), list.notes.clone()), self)?;
                Document::List(IncidentList { node, incidents, notes, ..*list })
            }
            Document::Manifest(manifest) => Document::Manifest(hide::rewrite(manifest, self)?),
        })
    }

    pub fn name(&mut self, name: &str) -> String {
        self.text(Some(TextType::Name), name)
    }

    fn mac(&mut self, original: String) -> String {
        if COMMON_MACS.contains(&&*original) {
            return original;
        }
        let [.., a, b, c, d] = (self.macs.len() as u64 + 1).to_be_bytes();
        self.macs.entry(original).or_insert_with(|| format!("0e:00:{a:02x}:{b:02x}:{c:02x}:{d:02x}")).clone()
    }

    /// Whether the two give the same verdict, checks, findings and pools.
    pub fn keeps_diagnosis(&mut self, original: &Snapshot, redacted: &Snapshot) -> bool {
        let gist = |report: Report| {
            let findings =
                report.findings.into_iter().map(|it| (it.id, it.severity, it.family, it.subject, it.explains));
            let mut findings = Vec::from_iter(findings);
            findings.sort();
            let pools = report.pools.iter().map(|pool| (pool.capacity, pool.used, pool.leaked));
            let mut pools = Vec::from_iter(pools);
            pools.sort();
            (report.verdict, report.checks, findings, pools)
        };
        let mut expected = diagnose(original);
        expected.findings.iter_mut().for_each(|finding| finding.subject = self.name(&finding.subject).into());
        gist(expected) == gist(diagnose(redacted))
    }

    /// Each replacement and what it stands for.
    pub fn originals(&self) -> BTreeMap<String, String> {
        let addresses = self.addresses.replaced.iter().map(|(old, new)| (new.to_string(), old.to_string()));
        let networks = self.addresses.replaced_networks.iter().map(|(old, new)| (new.to_string(), old.to_string()));
        let others = self.names.replaced.iter().chain(&self.macs).map(|(old, new)| (new.clone(), old.clone()));
        addresses.chain(networks).chain(others).filter(|(new, old)| new != old).collect()
    }
}
