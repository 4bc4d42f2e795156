//! The YAML settings file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::declare::Shape;
use super::error::unknown;
use super::settings::SETTINGS;
use super::yaml::{self, Misread, Node};
use super::{Error, Settings, findings, target};
use crate::encoding;

/// As much as a ConfigMap holds.
const LARGEST: usize = 1 << 20;

pub fn load(path: &Path, settings: &mut Settings) -> Result<(), Error> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Error(format!("config: cannot read {name}: {error}")))?;
    apply(&name, &bytes, settings)
}

pub fn apply(name: &str, bytes: &[u8], settings: &mut Settings) -> Result<(), Error> {
    if bytes.len() > LARGEST {
        return Err(Error("the file is larger than 1 MiB".into()).at(name));
    }
    encoding::decode(bytes)
        .map_err(|error| Misread { line: error.line, error: Error(error.to_string()) })
        .and_then(|text| yaml::parse(&text))
        .and_then(|document| apply_section("", &document, settings))
        .map_err(|Misread { line, error }| error.at(&format!("{name}, line {line}")))
}

fn apply_section(section: &str, node: &Node, settings: &mut Settings) -> Result<(), Misread> {
    let sections = || SETTINGS.iter().filter_map(|setting| Some(setting.key.split_once('.')?.0));
    for (name, node) in node.entries(if section.is_empty() { "the file" } else { section })? {
        let key = if section.is_empty() { name.clone() } else { format!("{section}.{name}") };
        match SETTINGS.iter().find(|setting| setting.key == key) {
            Some(_) if node.is_null() => {}
            Some(setting) => {
                let text = match setting.shape {
                    Shape::List(_) => {
                        let items = node.items(&key)?.iter().map(|item| item.text(&key));
                        items.collect::<Result<Vec<_>, _>>()?.join(",")
                    }
                    Shape::Number(_) => node.number(&key)?.to_owned(),
                    _ => node.text(&key)?.to_owned(),
                };
                setting.apply(settings, &text).map_err(|error| node.blame(error))?;
            }
            None if key == "targets" => settings.targets = target::from_yaml(node)?,
            None if key == "findings" => settings.findings = findings::from_yaml(node)?,
            None if sections().any(|section| section == key) => apply_section(&key, node, settings)?,
            None => {
                let known = SETTINGS.iter().map(|setting| setting.key).chain(sections()).chain(["targets", "findings"]);
                let section = key.split_once('.').filter(|(first, _)| sections().any(|section| section == *first));
                let (prefix, name) = key.split_at(section.map_or(0, |(first, _)| first.len() + 1));
                let known = known.filter_map(|known| known.strip_prefix(prefix));
                return Err(node.blame(unknown("key", prefix, name, known)));
            }
        }
    }
    Ok(())
}
