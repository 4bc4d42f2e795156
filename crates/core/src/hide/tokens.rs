//! Splitting a message into what may stay and what may not.

use std::net::IpAddr;

use ipnetwork::IpNetwork;

use super::scan::{self, Piece};
use super::{LEFT_OUT, known};

/// Enough for a port. Longer numbers are accounts, telephones and passwords.
const MOST_DIGITS: usize = 5;
/// Of time, as in `1m 30s`.
const UNITS: [char; 3] = ['h', 'm', 's'];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Token {
    /// Spaces, punctuation, and times.
    Neutral,
    /// One from the lists.
    Word,
    /// A small count, a port after an address, or a short number after a word that the list gives one, as in "os error 111".
    Number,
    Address(IpAddr),
    Network(IpNetwork),
    Mac,
    /// A URL's user and password.
    Login,
    /// Anything else. Part of an address is one too.
    Unknown,
}

/// The whole text, in order.
pub fn tokens(text: &str) -> Vec<(Token, &str)> {
    let mut tokens = Vec::new();
    let mut rest = text;
    while let Some((before, login, after)) = split_at_login(rest) {
        add_pieces(before, &mut tokens);
        tokens.push((Token::Login, login));
        rest = after;
    }
    add_pieces(rest, &mut tokens);
    tokens
}

/// A password may hold any character but a space, so all from the scheme to the last `@` counts.
fn split_at_login(text: &str) -> Option<(&str, &str, &str)> {
    let mut start = 0;
    for word in text.split_inclusive(char::is_whitespace) {
        if let Some(end) = word.rfind('@').filter(|end| *end > 0) {
            let from = word[..end].find("://").map_or(0, |scheme| scheme + "://".len());
            return Some((&text[..start + from], &text[start + from..start + end], &text[start + end..]));
        }
        start += word.len();
    }
    None
}

fn add_pieces<'t>(text: &'t str, tokens: &mut Vec<(Token, &'t str)>) {
    for (piece, text) in scan::pieces(text) {
        match piece {
            Piece::Address(address) => tokens.push((Token::Address(address), text)),
            Piece::Network(network) => tokens.push((Token::Network(network), text)),
            Piece::Mac => tokens.push((Token::Mac, text)),
            Piece::Fragment => tokens.push((Token::Unknown, text)),
            Piece::Time => tokens.push((Token::Neutral, text)),
            Piece::Words => add_words(text, tokens),
        }
    }
}

fn add_words<'t>(mut text: &'t str, tokens: &mut Vec<(Token, &'t str)>) {
    while let Some(start) = text.find(known::is_in_word) {
        let (gap, rest) = text.split_at(start);
        let run = rest.split(|c| !known::is_in_word(c) && !"-_./".contains(c)).next().unwrap_or(rest);
        let word = run.trim_end_matches(|c| !known::is_in_word(c));
        let follows_its_meaning = match tokens.last() {
            Some((Token::Word, before)) => known::takes_a_number(before) && [" ", " { ", " != "].contains(&gap),
            Some((Token::Number, _)) => gap == ", " || (gap == " " && word.ends_with(UNITS)),
            Some((Token::Address(_), _)) => [":", "]:"].contains(&gap),
            _ => false,
        };
        let token = match word {
            _ if known::is_word(word) => Token::Word,
            _ if is_number(word) && (follows_its_meaning || word.len() <= 2) => Token::Number,
            _ => Token::Unknown,
        };
        tokens.extend([(Token::Neutral, gap), (token, word)]);
        text = &rest[word.len()..];
    }
    tokens.extend((!text.is_empty()).then_some((Token::Neutral, text)));
}

/// Such as `503`, `250ms` or `0x4000`.
fn is_number(text: &str) -> bool {
    let is_short = |digits: &str, radix| digits.len() <= MOST_DIGITS && u32::from_str_radix(digits, radix).is_ok();
    match text.strip_prefix("0x") {
        Some(digits) => is_short(digits, 16),
        None => is_short(text.trim_end_matches(UNITS), 10),
    }
}

/// A firewall rule without the text of its comment and its log prefix.
pub fn without_comments(rule: &str) -> String {
    let (rule, comment) = match rule.split_once("comment \"") {
        Some((rule, _)) => (rule, format!("comment \"{LEFT_OUT}\"")),
        None => (rule, String::new()),
    };
    match rule.split_once("log prefix \"") {
        Some((before, rest)) => {
            let after = rest.rsplit_once('"').map_or("", |(_, after)| after);
            format!("{before}log prefix \"{LEFT_OUT}\"{after}{comment}")
        }
        None => format!("{rule}{comment}"),
    }
}
