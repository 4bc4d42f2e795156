//! The words that tell nothing of one cluster. Both lists are checked in, so a change to what they let through is seen.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use strum::IntoEnumIterator;

use crate::diagnose::definition;
use crate::model::{Incident, ProbeKind};

type List = LazyLock<HashSet<&'static str>>;

static NAMES: List = LazyLock::new(|| list(include_str!("known-names.txt")));
static WORDS: List = LazyLock::new(|| list(include_str!("known-words.txt")));

fn list(text: &'static str) -> HashSet<&'static str> {
    text.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).collect()
}

/// A letter or a digit of any script.
pub fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || !(c.is_ascii() || c == '…')
}

pub fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_in_word(c)).filter(|part| !part.is_empty())
}

/// A piece of a name that is the same on every cluster, such as `kube` or `eth0`.
pub fn is_name_part(part: &str) -> bool {
    let part = part.to_lowercase();
    let stem = part.trim_end_matches(|c: char| c.is_ascii_digit());
    NAMES.contains(&*part) || (part.len() - stem.len() <= 3 && NAMES.contains(&*format!("{stem}#")))
}

/// A word that messages have. Also one that is made of such, as `NetworkPluginNotReady` and `host-local` are.
pub fn is_word(text: &str) -> bool {
    let is_listed = |part: &str| WORDS.contains(&*part.to_lowercase()) || is_name_part(part);
    let has_listed_humps = |part: &str| {
        let starts: Vec<usize> = part.match_indices(char::is_uppercase).map(|it| it.0).chain([part.len()]).collect();
        starts[0] == 0 && starts.windows(2).all(|hump| hump[1] - hump[0] > 1 && is_listed(&part[hump[0]..hump[1]]))
    };
    !text.contains(['.', '/']) && parts(text).all(|part| is_listed(part) || has_listed_humps(part))
}

/// Whether one of these names stands in it, as runtimes write a pod: `NAMESPACE/NAME` or `NAMESPACE_NAME`.
pub fn holds_a_name(text: &str, names: &BTreeSet<String>) -> bool {
    names.contains(text) || text.split(['/', '_']).any(|piece| names.contains(piece))
}

pub fn takes_a_number(word: &str) -> bool {
    WORDS.contains(&*format!("{}#", word.to_lowercase()))
}

fn is_version(text: &str) -> bool {
    text.split('.').count() == 3 && text.split('.').all(|part| part.parse::<u8>().is_ok())
}

/// Such as `containerd://1.7.2`.
pub fn is_runtime(text: &str) -> bool {
    text.split_once("://")
        .is_some_and(|(name, version)| ["containerd", "cri-o", "docker"].contains(&name) && is_version(version))
}

/// A whole string that only nodenet writes: an id, a version or a span of time.
pub fn is_constant(text: &str) -> bool {
    definition(text).is_some()
        || ProbeKind::iter().any(|kind| <&str>::from(kind) == text)
        || Incident::is_id(text)
        || is_version(text)
        || humantime::parse_duration(text).is_ok()
}
