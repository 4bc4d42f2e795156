//! The YAML settings file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use nodenet_io::encoding;

use super::declare::{Setting, Shape};
use super::error::unknown;
use super::settings::SETTINGS;
use super::yaml::{self, Misread, Node};
use super::{Error, Settings, findings, overrides, target};

/// As much as a ConfigMap holds.
const LARGEST: usize = 1 << 20;

/// Reads no further than is needed to see that it is too large.
pub fn read(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(LARGEST as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

pub fn load(path: &Path, settings: &mut Settings) -> Result<(), Error> {
    let name = path.display().to_string();
    let bytes =
        File::open(path).and_then(read).map_err(|error| Error(format!("config: cannot read {name}: {error}")))?;
    apply(&name, &bytes, settings)
}

pub fn parse(name: &str, bytes: &[u8]) -> Result<Node, Error> {
    if bytes.len() > LARGEST {
        return Err(Error("the file is larger than 1 MiB".into()).at(name));
    }
    encoding::decode(bytes)
        .map_err(|error| Misread { line: error.line, error: Error(error.to_string()) })
        .and_then(|text| yaml::parse(&text))
        .map_err(|misread| misread.in_file(name))
}

pub fn apply(name: &str, bytes: &[u8], settings: &mut Settings) -> Result<(), Error> {
    let first = apply_section("", &parse(name, bytes)?, settings).into_iter().next();
    first.map_or(Ok(()), |misread| Err(misread.in_file(name)))
}

/// Applies what it can, and gives the first fault of each other key.
pub fn apply_section(section: &str, node: &Node, settings: &mut Settings) -> Vec<Misread> {
    let key = |name: &str| if section.is_empty() { name.to_owned() } else { format!("{section}.{name}") };
    match node.entries(if section.is_empty() { "the file" } else { section }) {
        Ok(entries) => entries.iter().flat_map(|(name, node)| apply_key(&key(name), node, settings)).collect(),
        Err(misread) => vec![misread],
    }
}

pub fn apply_key(key: &str, node: &Node, settings: &mut Settings) -> Vec<Misread> {
    let sections = || SETTINGS.iter().filter_map(|setting| Some(setting.key.split_once('.')?.0));
    let applied = match SETTINGS.iter().find(|setting| setting.key == key) {
        Some(_) if node.is_null() => Ok(()),
        Some(setting) => apply_setting(setting, node, settings),
        None if key == "targets" => target::from_yaml(node).map(|read| settings.targets = read),
        None if key == "findings" => findings::from_yaml(node).map(|read| settings.findings = read),
        None if key == "overrides" => overrides::from_yaml(node).map(|read| settings.overrides = read),
        None if sections().any(|section| section == key) => return apply_section(key, node, settings),
        None => {
            let nested = ["targets", "findings", "overrides"];
            let known = SETTINGS.iter().map(|setting| setting.key).chain(sections()).chain(nested);
            let section = key.split_once('.').filter(|(first, _)| sections().any(|section| section == *first));
            let (prefix, name) = key.split_at(section.map_or(0, |(first, _)| first.len() + 1));
            let known = known.filter_map(|known| known.strip_prefix(prefix));
            Err(node.blame(unknown("key", prefix, name, known)))
        }
    };
    applied.err().into_iter().collect()
}

fn apply_setting(setting: &Setting, node: &Node, settings: &mut Settings) -> Result<(), Misread> {
    let key = setting.key;
    let text = match setting.shape {
        Shape::List(_) => node.items(key)?.iter().map(|item| item.text(key)).collect::<Result<Vec<_>, _>>()?.join(","),
        Shape::Number(_) => node.number(key)?.to_owned(),
        _ => node.text(key)?.to_owned(),
    };
    setting.apply(settings, &text).map_err(|error| node.blame(error))
}
