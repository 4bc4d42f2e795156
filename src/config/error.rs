//! How a bad setting is put to the user.

/// A setting that stops start-up.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(super) String);

impl Error {
    pub(super) fn bad_value(key: &str, value: &str, cause: &str) -> Self {
        Self(format!("{key}: bad value {}: {cause}", quote(value)))
    }

    /// Says where the setting came from.
    pub(super) fn at(self, place: &str) -> Self {
        Self(format!("{place}: {}", self.0))
    }
}

/// The user's text for a message: short, and without the parts of a URL that can hold a secret.
pub(super) fn quote(text: &str) -> String {
    const LONGEST: usize = 120;
    let (scheme, rest) = match text.split_once("://") {
        Some((scheme, rest)) if scheme.chars().all(char::is_alphanumeric) => (format!("{scheme}://"), rest),
        _ => (String::new(), text),
    };
    // A password can hold `?` and a query can hold `@`, so with both in that order nothing is safe to show.
    let shown = match (rest.rfind('@'), rest.find('?')) {
        (Some(at), Some(query)) if query < at => "***".to_owned(),
        (Some(at), Some(query)) => format!("***{}?***", &rest[at..query]),
        (Some(at), None) => format!("***{}", &rest[at..]),
        (None, Some(query)) => format!("{}?***", &rest[..query]),
        (None, None) => rest.to_owned(),
    };
    let whole = scheme + &shown;
    let short: String = whole.chars().take(LONGEST).collect();
    format!("{short:?}{}", if short.len() < whole.len() { "..." } else { "" })
}

/// Names the nearest of `known`, which is compared without letter case or separators.
pub(super) fn unknown<'a>(what: &str, given: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let plain = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).take(64).collect::<String>().to_lowercase();
    let wanted = plain(given);
    let likeness = |name: &str| {
        let last_part = name.rsplit('.').next().unwrap_or(name);
        let like = |text| strsim::normalized_damerau_levenshtein(&wanted, &plain(text));
        like(name).max(0.95 * like(last_part))
    };
    let nearest = known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = nearest.map(|name| format!("; did you mean {name:?}?")).unwrap_or_default();
    Error(format!("unknown {what} {}{hint}", quote(given)))
}
