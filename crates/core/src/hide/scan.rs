//! Finding the addresses and times in any text.

use std::net::IpAddr;

use ipnetwork::IpNetwork;
use jiff::Timestamp;

/// An IPv6 address with an IPv4 tail, and a port.
const LONGEST_ADDRESS: usize = 52;

#[derive(Debug, PartialEq)]
pub enum Piece {
    Address(IpAddr),
    Network(IpNetwork),
    Mac,
    /// What is left of an address where a message was cut off, or a longer hardware address.
    Fragment,
    Time,
    Words,
}

/// The whole text, in order.
pub fn pieces(text: &str) -> Vec<(Piece, &str)> {
    let (mut pieces, mut words_from, mut after_word) = (Vec::new(), 0, false);
    for (index, c) in text.char_indices() {
        if index >= words_from
            && !after_word
            && let Some((piece, length)) = at_start(&text[index..])
        {
            pieces.extend([(Piece::Words, &text[words_from..index]), (piece, &text[index..index + length])]);
            words_from = index + length;
        }
        after_word = c.is_alphanumeric();
    }
    pieces.push((Piece::Words, &text[words_from..]));
    pieces
}

fn at_start(text: &str) -> Option<(Piece, usize)> {
    let length_of = |is_in: fn(&u8) -> bool| text.bytes().take(LONGEST_ADDRESS).take_while(is_in).count();
    let stamp = length_of(|byte| byte.is_ascii_digit() || b"-:.TZ".contains(byte));
    if let Some(zone) = text[..stamp].find('Z').filter(|zone| text[..=*zone].parse::<Timestamp>().is_ok()) {
        return Some((Piece::Time, zone + 1));
    }
    let run = &text[..length_of(|byte| byte.is_ascii_hexdigit() || b":.".contains(byte))];
    if !run.contains([':', '.']) {
        return None;
    }
    let ends_a_word = |length: &usize| !text[*length..].starts_with(char::is_alphanumeric);
    for length in (2..=run.len()).rev().filter(ends_a_word) {
        let Ok(address) = run[..length].parse() else { continue };
        let digits = text[length..].strip_prefix('/').map(|rest| rest.bytes().take_while(u8::is_ascii_digit).count());
        let with_prefix = digits.filter(|digits| *digits > 0).map(|digits| length + 1 + digits).filter(ends_a_word);
        let network = with_prefix.and_then(|length| Some((Piece::Network(text[..length].parse().ok()?), length)));
        return network.or(Some((Piece::Address(address), length)));
    }
    let groups = run.split('.').next().unwrap_or_default().trim_end_matches(':');
    let is_time_of_day = groups.len() == 8 && !groups.contains(char::is_alphabetic);
    match groups.split(':').count() {
        _ if groups.starts_with(':') || !ends_a_word(&groups.len()) => None,
        6 if groups.split(':').all(|group| group.len() == 2) => Some((Piece::Mac, groups.len())),
        3.. if !is_time_of_day => Some((Piece::Fragment, groups.len())),
        _ => None,
    }
}
