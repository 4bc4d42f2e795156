//! Replacing names. A word stays only if nodenet itself has it, so that a name is replaced wherever it turns up.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

type List = LazyLock<HashSet<&'static str>>;

/// One of the lists that the build script makes of the source, and more of the kind.
macro_rules! list {
    ($built:literal $(, $more:expr)*) => {
        LazyLock::new(|| {
            let lines = [include_str!(concat!(env!("OUT_DIR"), "/", $built)) $(, $more)*].into_iter().flat_map(str::lines);
            lines.filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).collect()
        })
    };
}

const WELL_KNOWN: &str = include_str!("well-known-names.txt");
// `bundle.json` is no part of the model, so its keys and variants are added here.
static KEYS: List = list!("keys", "bundleformat redacted nodes gap notes facts agent");
static CONSTANTS: List = list!("constants", "missing silent denied");
static NAME_PARTS: List = list!("name-parts", WELL_KNOWN);
static PROSE: List = list!("prose", WELL_KNOWN, include_str!("error-words.txt"));

/// They keep a short number after them, as in `eth0`.
const LINKS: [&str; 22] = [
    "bond",
    "br",
    "cbr",
    "cni",
    "docker",
    "dummy",
    "eno",
    "ens",
    "eth",
    "ip",
    "ipv",
    "ipvs",
    "podman",
    "sit",
    "tailscale",
    "tun",
    "tunl",
    "v",
    "virbr",
    "vxlan",
    "wg",
    "wlan",
];
const UNITS: [&str; 10] = ["ns", "us", "ms", "s", "m", "h", "day", "days", "th", "x"];
/// Longer ones are accounts and the like, not counts.
const MOST_DIGITS: usize = 8;

#[derive(Default)]
pub struct Words {
    /// Names that are also words of nodenet's, such as a node called `master`.
    homonyms: HashSet<String>,
    /// By the original in lower case, since DNS ignores case.
    pub replaced: HashMap<String, String>,
}

fn folded(text: &str) -> String {
    text.replace(['_', '-'], "").to_lowercase()
}

pub fn is_key(text: &str) -> bool {
    KEYS.contains(&*folded(text))
}

/// A variant of the model, or a string that stands in the source as it is.
pub fn is_constant(text: &str) -> bool {
    CONSTANTS.contains(&*folded(text))
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || !(c.is_ascii() || c == '…')
}

fn is_in_label(c: char) -> bool {
    is_in_word(c) || "-_".contains(c)
}

fn is_in_path(c: char) -> bool {
    is_in_label(c) || "./".contains(c)
}

fn is_number(text: &str, most_digits: usize) -> bool {
    (1..=most_digits).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The text as runs that `belongs` holds for, marked `true`, and the runs between them.
fn runs(mut text: &str, belongs: fn(char) -> bool) -> impl Iterator<Item = (bool, &str)> {
    std::iter::from_fn(move || {
        let is_in = belongs(text.chars().next()?);
        let (run, rest) = text.split_at(text.find(|c| belongs(c) != is_in).unwrap_or(text.len()));
        text = rest;
        Some((is_in, run))
    })
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_in_word(c)).filter(|word| !word.is_empty())
}

fn is_name_part(word: &str) -> bool {
    let word = word.to_lowercase();
    let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
    NAME_PARTS.contains(&*word) || (LINKS.contains(&stem) && word.len() - stem.len() <= 3)
}

/// Also one such as `NetworkPluginNotReady`.
fn is_prose(word: &str) -> bool {
    let is_known = |word: &str| PROSE.contains(&*word.to_lowercase());
    let mut starts: Vec<usize> = word.match_indices(char::is_uppercase).map(|(index, _)| index).collect();
    starts.push(word.len());
    let is_hump = |bounds: &[usize]| bounds[1] - bounds[0] > 1 && is_known(&word[bounds[0]..bounds[1]]);
    is_known(word) || is_name_part(word) || (starts[0] == 0 && starts.windows(2).all(is_hump))
}

/// Such as `503`, `1.6.20`, `3/4`, `250ms` or `0x4000`.
fn is_quantity(text: &str) -> bool {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || "./".contains(c));
    let numbers: Vec<&str> = text[..text.len() - unit.len()].split(['.', '/']).collect();
    let is_mark = |digits: &str| digits.len() <= 4 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_number = numbers.len() <= 3 && numbers.iter().all(|number| is_number(number, MOST_DIGITS));
    (is_number && (unit.is_empty() || UNITS.contains(&unit))) || text.strip_prefix("0x").is_some_and(is_mark)
}

impl Words {
    /// Takes note of a string that is a name. Comes before any replacing.
    pub fn learn(&mut self, name: &str) {
        if is_constant(name) || name.starts_with("net.") {
            return;
        }
        for (_, label) in runs(name, is_in_label).filter(|(is_label, _)| *is_label) {
            if !words_of(label).all(is_name_part) && words_of(label).all(is_prose) {
                self.homonyms.insert(label.into());
            }
        }
    }

    pub fn pseudonym(&mut self, original: &str) -> &str {
        let number = self.replaced.len() + 1;
        self.replaced.entry(original.to_lowercase()).or_insert_with(|| format!("anon{number}"))
    }

    /// `text` holds no address. A sentence keeps more words than a name does.
    pub fn replace(&mut self, text: &str, is_sentence: bool, new: &mut String) {
        let mut runs = runs(text, is_in_path).peekable();
        while let Some((is_path, run)) = runs.next() {
            let core = run.trim_matches(|c| !is_in_word(c));
            // `10.244.1...` is no version.
            let is_cut = run.ends_with("..") || runs.peek().is_some_and(|(_, next)| next.starts_with('…'));
            if !is_path || core.is_empty() || (is_quantity(core) && !(is_cut && core.contains('.'))) {
                new.push_str(run);
            } else {
                // A sysctl's key is made of the kernel's words and a link's name.
                let is_prose = (is_sentence && !core.contains(['.', '/'])) || core.starts_with("net.");
                self.replace_path(run, is_prose, new);
            }
        }
    }

    fn replace_path(&mut self, path: &str, is_sentence: bool, new: &mut String) {
        // Its number says which CNI config wins.
        let is_config = [".conf", ".conflist", ".json"].iter().any(|end| path.trim_end_matches('.').ends_with(end));
        let mut follows_a_kept_word = false;
        for (is_label, label) in runs(path, is_in_label) {
            if !is_label {
                new.push_str(label);
                continue;
            }
            let start = new.len();
            let is_a_word = is_sentence && !self.homonyms.contains(label) && words_of(label).all(is_prose);
            match label.split_once('-').filter(|(number, _)| is_config && is_number(number, 2)) {
                _ if is_a_word || (follows_a_kept_word && is_number(label, 4)) => new.push_str(label),
                Some((number, name)) => {
                    new.extend([number, "-"]);
                    self.replace_label(name, new);
                }
                None => self.replace_label(label, new),
            }
            follows_a_kept_word = new[start..] == *label && !is_number(label, 4);
        }
    }

    /// Unknown words in a row become one pseudonym, so `kube-apiserver-NODE` still ends in its node's.
    fn replace_label(&mut self, label: &str, new: &mut String) {
        let (mut unknown, mut copied, mut place) = (None, 0, 0);
        let mut flush = |unknown: Option<(usize, usize)>| {
            if let Some((start, end)) = unknown {
                new.extend([&label[copied..start], self.pseudonym(&label[start..end])]);
                copied = end;
            }
        };
        for (is_word, run) in runs(label, is_in_word) {
            match is_word {
                true if is_name_part(run) => flush(unknown.take()),
                true => unknown = Some((unknown.map_or(place, |(start, _)| start), place + run.len())),
                false => {}
            }
            place += run.len();
        }
        flush(unknown);
        new.push_str(&label[copied..]);
    }
}
