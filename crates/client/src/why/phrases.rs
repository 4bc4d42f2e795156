//! The pieces of sentences and commands that several steps use.

use std::fmt::Display;

use nodenet_core::prose::{self, shell_word};

pub const ASK_THE_AGENTS: &str = "See what the nodes' agents find.";
const MOST_LISTED: usize = 4;

/// "a, b and c", without repeats; a long list ends in "and 4 more".
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut seen = std::collections::BTreeSet::new();
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()).filter(|item| seen.insert(item.clone())));
    match &items[..] {
        [] => "none".into(),
        [rest @ .., last] if (1..=MOST_LISTED).contains(&rest.len()) => {
            format!("{} and {last}", prose::list(rest, MOST_LISTED))
        }
        all => prose::list(all, MOST_LISTED),
    }
}

/// "; did you mean X?", or nothing when nothing is known. A prefix counts as near, since pods' names have suffixes.
pub fn did_you_mean(given: &str, known: impl IntoIterator<Item = String>) -> String {
    let likeness = |name: &String| {
        let name = name.rsplit('/').next().unwrap_or(name);
        strsim::normalized_damerau_levenshtein(given, name).max(if name.starts_with(given) { 0.7 } else { 0.0 })
    };
    // Of equals, the first.
    let nearest = known.into_iter().min_by(|one, other| likeness(other).total_cmp(&likeness(one)));
    nearest.map(|name| format!("; did you mean {name}?")).unwrap_or_default()
}

/// `kubectl -n NAMESPACE VERB OBJECT`.
pub fn kubectl(namespace: &str, verb: &str, object: &str) -> String {
    format!("kubectl -n {} {verb} {}", shell_word(namespace), shell_word(object))
}
