//! Next steps for a tunnel that loses pods' packets, by how it wraps them.

use crate::diagnose::findings::prelude::*;
use crate::model::Encapsulation;

/// What firewalls between nodes must let through for pods' traffic.
pub fn carrier(tunnel: Option<&Link>) -> String {
    match tunnel.and_then(Link::encapsulation) {
        None => "packets with pods' addresses".into(),
        Some(Encapsulation::Vxlan { port: Some(port) } | Encapsulation::Geneve { port: Some(port) }) => {
            format!("the tunnel's UDP port {port}")
        }
        Some(Encapsulation::Ip { name, protocols }) => format!("IP protocol {protocols} ({name})"),
        Some(Encapsulation::ByProgram) => "the port of the tunnel's program".into(),
        Some(_) => "the tunnel's UDP port".into(),
    }
}

/// For a tunnel that keeps settings for each other node, which nodenet cannot read.
pub fn compare_ends(tunnel: Option<&Link>, whom: &str) -> Vec<NextStep> {
    let Some(link) = tunnel else { return Vec::new() };
    let (name, word) = (&link.name, shell_word(&link.name));
    match link.encapsulation() {
        Some(Encapsulation::WireGuard) => vec![
            step(format!("Here and on {whom}, read the tunnel's peers.")).command(format!("wg show {word}")),
            step("With no recent handshake, compare keys, endpoints and ports; with one, the allowed ranges."),
        ],
        Some(Encapsulation::ByProgram) => vec![
            step(format!("Find the program behind {name}, and see that it runs."))
                .command(format!("grep -lswF {word} /proc/[0-9]*/fdinfo/* | cut -d/ -f3 | xargs -r ps u")),
            step(format!("Here and on {whom}, compare what it has for the other end: key, port and allowed ranges.")),
        ],
        _ => Vec::new(),
    }
}
