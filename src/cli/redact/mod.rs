//! Replacing every name and address in saved data, the same way wherever it stands.
//!
//! It knows no field by name. Every string and every key is replaced, except for the words of nodenet's own source.
//! A field that this release's model lacks is lost when the file is parsed, so it cannot slip through either.

mod addresses;
mod scan;
#[cfg(test)]
mod tests;
mod words;

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::Value;

use self::addresses::Addresses;
use self::scan::Piece;
use self::words::Words;
use super::saved::Document;
use crate::diagnose::diagnose;
use crate::model::{Incident, Observed, Report, Snapshot};

/// No machine's own: unset, broadcast, and what Calico gives every pod's link.
const COMMON_MACS: [&str; 3] = ["00:00:00:00:00:00", "ff:ff:ff:ff:ff:ff", "ee:ee:ee:ee:ee:ee"];

/// The first pass, which sees every document before any is redacted.
pub struct Survey(Redactor);

pub struct Redactor {
    addresses: Addresses,
    words: Words,
    macs: BTreeMap<String, String>,
}

fn json_of(document: &Document) -> Result<Value, String> {
    serde_json::to_value(document).map_err(|error| error.to_string())
}

fn is_sentence(text: &str) -> bool {
    text.contains(' ')
}

impl Survey {
    /// Whoever has the secret can work the addresses out again.
    pub fn new(secret: &[u8]) -> Self {
        Self(Redactor { addresses: Addresses::new(secret), words: Words::default(), macs: BTreeMap::new() })
    }

    pub fn see(&mut self, document: &Document) -> Result<(), String> {
        json_of(document).map(|json| self.walk(&json))
    }

    fn walk(&mut self, json: &Value) {
        match json {
            Value::String(text) if !is_sentence(text) => {
                let names = scan::pieces(text).into_iter().filter(|(piece, _)| *piece == Piece::Words);
                names.for_each(|(_, name)| self.0.words.learn(name));
            }
            Value::Array(items) => items.iter().for_each(|item| self.walk(item)),
            Value::Object(fields) => {
                let address = |key| fields.get(key)?.as_str()?.parse::<IpAddr>().ok();
                if let Some((start, end)) = address("start").zip(address("end")) {
                    self.0.addresses.keep_range(start, end);
                }
                fields.values().for_each(|value| self.walk(value));
            }
            _ => {}
        }
    }

    pub fn finish(self) -> Redactor {
        self.0
    }
}

impl Redactor {
    pub fn document(&mut self, document: &Document) -> Result<Document, String> {
        let json = serde_json::to_vec(&self.json(json_of(document)?)).map_err(|error| error.to_string())?;
        let mut redacted = Document::parse(&json)?;
        match &mut redacted {
            Document::Snapshot(snapshot) => sort_again(snapshot),
            Document::Incident(whole) => {
                let snapshots = [&mut whole.snapshot, &mut whole.worst_snapshot, &mut whole.healthy_snapshot];
                snapshots.into_iter().flatten().for_each(sort_again);
            }
            Document::List(_) | Document::Manifest(_) => {}
        }
        Ok(redacted)
    }

    fn json(&mut self, json: Value) -> Value {
        match json {
            Value::String(text) => self.text(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.json(item)).collect(),
            Value::Object(fields) => {
                let field = |(key, value): (String, Value)| {
                    (if words::is_key(&key) { key } else { self.text(&key) }, self.json(value))
                };
                Value::Object(fields.into_iter().map(field).collect())
            }
            other => other,
        }
    }

    pub fn text(&mut self, text: &str) -> String {
        let pieces = scan::pieces(text);
        if pieces.len() == 1 && (words::is_constant(text) || Incident::is_id(text)) {
            return text.into();
        }
        let mut new = String::with_capacity(text.len());
        for (piece, original) in pieces {
            match piece {
                Piece::Address(address) => new += &self.addresses.address(address).to_string(),
                Piece::Network(network) => new += &self.addresses.network(network).to_string(),
                Piece::Mac => new += &self.mac(original.to_lowercase()),
                Piece::Fragment => new += self.words.pseudonym(original),
                Piece::Time => new += original,
                Piece::Words => self.words.replace(original, is_sentence(text), &mut new),
            }
        }
        new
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
        expected.findings.iter_mut().for_each(|finding| finding.subject = self.text(&finding.subject).into());
        gist(expected) == gist(diagnose(redacted))
    }

    /// Each replacement and what it stands for.
    pub fn originals(&self) -> BTreeMap<String, String> {
        let addresses = self.addresses.replaced.iter().filter(|(old, new)| old != new);
        let others = self.words.replaced.iter().chain(&self.macs).map(|(old, new)| (new.clone(), old.clone()));
        addresses.map(|(old, new)| (new.to_string(), old.to_string())).chain(others).collect()
    }
}

fn sort_again(snapshot: &mut Snapshot) {
    if let Observed::Present(leases) = &mut snapshot.cni.leases {
        leases.sort_by_key(|lease| lease.address);
    }
}
