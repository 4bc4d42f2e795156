//! Small pieces of sentences.

use std::fmt::Display;

const MOST_LISTED: usize = 4;

/// "a, b and c", without repeats; a long list ends in "and 4 more".
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut seen = std::collections::BTreeSet::new();
    let mut items: Vec<_> =
        items.into_iter().map(|item| item.to_string()).filter(|item| seen.insert(item.clone())).collect();
    if items.len() > MOST_LISTED + 1 {
        let more = items.drain(MOST_LISTED..).count();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        None => "none".into(),
        Some((only, [])) => only.clone(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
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

/// One word of a shell command, whatever a manifest put in it.
pub fn shell(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=,:".contains(c)) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// `kubectl -n NAMESPACE VERB OBJECT`.
pub fn kubectl(namespace: &str, verb: &str, object: &str) -> String {
    format!("kubectl -n {} {verb} {}", shell(namespace), shell(object))
}
