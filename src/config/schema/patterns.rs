//! Regular expressions for what the settings' parsers take. They keep to what Go, JavaScript and Rust share.

pub const LABEL: &str = "[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?";
/// Only these units, because a template adds the terms up and holds the sum to its limits.
pub const DURATION: &str = "^(?:0*[0-9]{1,11}(?:ms|s|m|h|d) ?)+$";
/// From 1 MiB to 1 GiB.
pub const SIZE: &str =
    "^(?:(?:[1-9][0-9]{0,2}|10[01][0-9]|102[0-4]) ?Mi|(?:[2-9]|[1-9][0-9]{1,2}|10[0-6][0-9]|107[0-3]) ?M|1 ?Gi?)B?$";
const PORT: &str = "0*(?:[1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])";
const OCTET: &str = "(?:[1-9]?[0-9]|1[0-9]{2}|2[0-4][0-9]|25[0-5])";

/// An item of a list may itself hold several, between commas or spaces.
pub fn several(item: &str) -> String {
    format!(r"^[\s,]*(?:(?:{item})(?:[\s,]+|$))*$")
}

/// Its last label is not a number.
pub fn dns_name() -> String {
    r"(?:\w(?:[\w-]{0,61}\w)?\.)*(?:(?:\w[\w-]*)?[A-Za-z_](?:[\w-]*\w)?|\w[\w-]*-[\w-]*\w)\.?".into()
}

fn ipv4() -> String {
    format!(r"(?:{OCTET}\.){{3}}{OCTET}")
}

/// As RFC 3986 spells it.
pub fn ipv6() -> String {
    const GROUP: &str = "[0-9A-Fa-f]{1,4}";
    let before = |most: usize| format!("(?:(?:{GROUP}:){{0,{}}}{GROUP})?", most - 1);
    let heads = (1..=5).map(|most| format!("{}::(?:{GROUP}:){{{}}}", before(most), 5 - most));
    let heads = heads.collect::<Vec<_>>().join("|");
    let tail = format!("(?:{GROUP}:{GROUP}|{})", ipv4());
    format!("(?:(?:(?:{GROUP}:){{6}}|::(?:{GROUP}:){{5}}|{heads}){tail}|{}::{GROUP}|{}::)", before(6), before(7))
}

pub fn address() -> String {
    format!("^(?:{}|{})$", ipv4(), ipv6())
}

pub fn socket_address() -> String {
    format!(r"^(?:{}|\[{}\]):{PORT}$", ipv4(), ipv6())
}

pub const SCHEME: &str = "[Hh][Tt][Tt][Pp][Ss]?://";

pub fn target() -> String {
    let name = dns_name();
    let host = format!(r"(?:{name}|{}|\[{}\])", ipv4(), ipv6());
    let path = r##"(?:/[!"$-;=@-_a-~]*)?(?:\?[!$-;=?-~]*)?(?:#[\s\S]*)?"##;
    let port_name = "(?:[a-z0-9][a-z0-9-]*)?[a-z](?:[a-z0-9-]*[a-z0-9])?|[0-9]+-[0-9-]*[0-9]";
    let forms = [
        name,
        format!(r"{host}:\+?{PORT}"),
        format!(r"{SCHEME}{host}(?::\+?{PORT})?{path}"),
        format!("{LABEL}/{LABEL}:(?:{PORT}|{port_name})"),
    ];
    format!(r"^\s*(?:{})\s*$", forms.join("|"))
}

/// A day of this century, perhaps with a time and its zone.
pub fn time() -> String {
    let day = "(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31";
    let (leap_day, clock) = ("(?:[02468][048]|[13579][26])-02-29", "(?:[01][0-9]|2[0-3]):[0-5][0-9]");
    let time = format!(r"[T ]{clock}(?::[0-5][0-9](?:\.[0-9]{{1,9}})?)?(?:Z|[+-]{clock})");
    format!("^20(?:[0-9]{{2}}-(?:{day})|{leap_day})(?:{time})?$")
}
