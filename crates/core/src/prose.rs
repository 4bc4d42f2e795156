//! Lists, counts, times and shell words, for every sentence and command that nodenet prints.

use std::fmt::Display;
use std::time::Duration;

use jiff::Timestamp;

/// "a, b, c and 4 more".
pub fn list(items: impl IntoIterator<Item = impl Display>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub fn count(number: impl Display, singular: &str, plural: &str) -> String {
    let number = number.to_string();
    format!("{number} {}", if number == "1" { singular } else { plural })
}

/// Such as "2026-01-02T03:04:05Z", as in logs, in JSON and in `--since`.
pub fn moment(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// Such as "20s", "3m 20s" or "2h 5m".
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let rounded = if seconds < 3600 { seconds } else { seconds - seconds % 60 };
    humantime::format_duration(Duration::from_secs(rounded)).to_string()
}

/// An outside name as one word of a command. A link or a file may be called nearly anything.
pub fn shell_word(name: impl Display) -> String {
    // No shell word can hold a NUL, which is all that `try_quote` refuses.
    shlex::try_quote(&name.to_string().replace('\0', "\u{fffd}")).unwrap_or_default().into_owned()
}

/// `-n NAMESPACE NAME`, for kubectl.
pub fn kubectl_name(namespaced: &str) -> String {
    match namespaced.split_once('/') {
        Some((namespace, name)) => format!("-n {} {}", shell_word(namespace), shell_word(name)),
        None => shell_word(namespaced),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_stays_one_word() {
        assert_eq!(kubectl_name("shop/web-0"), "-n shop web-0");
        assert_eq!(kubectl_name("a b/$(id); x"), "-n 'a b' '$(id); x'");
        assert_eq!((&*shell_word(""), &*shell_word("a\0")), ("''", "'a\u{fffd}'"));
    }
}
