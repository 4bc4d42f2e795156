//! How a bad setting is put to the user.

/// A setting that stops start-up.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(super) String);

impl Error {
    pub(super) fn bad_value(value: &str, cause: &str) -> Self {
        Self(format!("bad value {}: {cause}", quote(value)))
    }

    /// Puts the key, or where it came from, in front.
    pub(super) fn at(self, place: &str) -> Self {
        Self(format!("{place}: {}", self.0))
    }
}

/// An error that names its key, and has yet to get its line or its flag.
pub(super) struct Problem {
    /// The keys and the places in lists that lead to it.
    pub path: Vec<String>,
    pub error: Error,
}

impl Problem {
    pub fn at(key: &str, error: Error) -> Self {
        Self { path: key.split('.').map(Into::into).collect(), error: error.at(key) }
    }
}

/// A path as a message names it, without the places in lists.
pub(super) fn key_of(path: &[String]) -> String {
    let keys: Vec<_> = path.iter().map(String::as_str).filter(|step| step.parse::<usize>().is_err()).collect();
    if keys.is_empty() { "the file".into() } else { keys.join(".") }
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

/// The one of `known` that `given` is a slip for, compared without letter case or separators.
fn nearest<'a>(given: &str, known: &[&'a str]) -> Option<&'a str> {
    /// One slip in four letters, or two in seven.
    const ALIKE: f64 = 0.7;
    let plain = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).take(64).collect::<String>().to_lowercase();
    let like = |name: &str| strsim::normalized_damerau_levenshtein(&plain(given), &plain(name));
    let scored = known.iter().map(|name| (like(name).max(0.99 * name.rsplit('.').next().map_or(0.0, like)), *name));
    scored.filter(|(likeness, _)| *likeness >= ALIKE).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// `name` is not among the `known` of its kind. `prefix` is put before both.
pub(super) fn unknown(what: &str, prefix: &str, name: &str, known: &[&str]) -> Error {
    const MOST_LISTED: usize = 8;
    let hint = match nearest(name, known) {
        Some(nearest) => format!("did you mean {:?}?", format!("{prefix}{nearest}")),
        None if known.len() <= MOST_LISTED => format!("expected one of {}", known.join(", ")),
        None if what == "finding" => "`nodenet explain` lists them".into(),
        None if what == "value" => "docs/reference/chart-values.md lists them".into(),
        None => "docs/reference/settings.md lists them".into(),
    };
    Error(format!("unknown {what} {}; {hint}", quote(&format!("{prefix}{name}"))))
}
