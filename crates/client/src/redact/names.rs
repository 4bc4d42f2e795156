//! Replacing names, piece by piece, so that one that is part of another still is.

use std::collections::HashMap;

use nodenet_core::hide::known::{is_in_word, is_name_part};

#[derive(Default)]
pub struct Names {
    /// By the original in lower case, since DNS ignores case.
    pub replaced: HashMap<String, String>,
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

pub fn labels(name: &str) -> impl Iterator<Item = (bool, &str)> {
    runs(name, |c| is_in_word(c) || "-_".contains(c))
}

impl Names {
    pub fn replace(&mut self, name: &str, new: &mut String) {
        // Its number says which CNI config wins.
        let is_config = [".conf", ".conflist", ".json"].iter().any(|end| name.ends_with(end));
        let is_rank = |number: &str| is_config && number.len() <= 2 && number.parse::<u8>().is_ok();
        for (is_label, label) in labels(name) {
            match label.split_once('-').filter(|(number, _)| is_rank(number)) {
                _ if !is_label => new.push_str(label),
                Some((number, rest)) => {
                    new.extend([number, "-"]);
                    self.replace_label(rest, new);
                }
                None => self.replace_label(label, new),
            }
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

    fn pseudonym(&mut self, original: &str) -> &str {
        let number = self.replaced.len() + 1;
        self.replaced.entry(original.to_lowercase()).or_insert_with(|| format!("anon{number}"))
    }
}
