//! Regular expressions for what the settings' parsers take. They keep to what Go, JavaScript and regex-lite share.

use std::ops::RangeInclusive;

/// The units that the chart takes, in milliseconds.
const UNITS: [(&str, u64); 5] = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];

pub const LABEL: &str = "[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?";

/// The whole numbers in a range, without leading zeros.
pub fn numbers(range: RangeInclusive<u64>) -> String {
    let (mut next, last) = range.into_inner();
    let mut blocks = Vec::new();
    while next <= last {
        let fits = |width: &u32| next > 0 && next % 10u64.pow(*width) == 0 && next + 10u64.pow(*width) - 1 <= last;
        let width = (1..18).take_while(fits).last().unwrap_or(0);
        let step = 10u64.pow(width);
        let (head, first) = (next / step / 10, next / step % 10);
        let count = ((last - next + 1) / step).min(10 - first);
        let head = if head == 0 { String::new() } else { head.to_string() };
        let digit = if count == 1 { first.to_string() } else { format!("[{first}-{}]", first + count - 1) };
        blocks.push(head + &digit + &if width == 0 { String::new() } else { format!("[0-9]{{{width}}}") });
        next += count * step;
    }
    format!("(?:{})", blocks.join("|"))
}

/// Exact for one number with its unit. Several are each held below the limit, and a template adds them up.
pub fn duration(milliseconds: &RangeInclusive<u64>) -> String {
    let term = |least: u64| {
        let counts = UNITS.map(|(unit, size)| (unit, least.div_ceil(size)..=milliseconds.end() / size));
        let terms = counts.into_iter().filter(|(_, counts)| !counts.is_empty());
        format!("0*(?:{}) ?", terms.map(|(unit, counts)| numbers(counts) + unit).collect::<Vec<_>>().join("|"))
    };
    format!("^(?:{}|(?:{}){{2,}})$", term(*milliseconds.start()), term(0))
}

/// An item of a list may itself hold several, between commas or spaces.
pub fn several(item: &str) -> String {
    format!(r"^[\s,]*(?:(?:{item})(?:[\s,]+|$))*$")
}

/// Its last label is not a number.
pub fn dns_name() -> String {
    r"(?:\w(?:[\w-]{0,61}\w)?\.)*(?:(?:\w[\w-]*)?[A-Za-z_](?:[\w-]*\w)?|\w[\w-]*-[\w-]*\w)\.?".into()
}

pub fn port() -> String {
    format!("0*{}", numbers(1..=65535))
}

pub fn ipv4() -> String {
    let octet = numbers(0..=255);
    format!(r"(?:{octet}\.){{3}}{octet}")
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

pub fn socket_address() -> String {
    format!(r"^(?:{}|\[{}\]):{}$", ipv4(), ipv6(), port())
}

pub const SCHEME: &str = "[Hh][Tt][Tt][Pp][Ss]?://";

pub fn target() -> String {
    let (name, port) = (dns_name(), port());
    let host = format!(r"(?:{name}|{}|\[{}\])", ipv4(), ipv6());
    let path = r##"(?:/[!"$-;=@-_a-~]*)?(?:\?[!$-;=?-~]*)?(?:#[\s\S]*)?"##;
    let port_name = "(?:[a-z0-9][a-z0-9-]*)?[a-z](?:[a-z0-9-]*[a-z0-9])?|[0-9]+-[0-9-]*[0-9]";
    let forms = [
        name,
        format!(r"{host}:\+?{port}"),
        format!(r"{SCHEME}{host}(?::\+?{port})?{path}"),
        format!("{LABEL}/{LABEL}:(?:{port}|{port_name})"),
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
