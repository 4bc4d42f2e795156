//! The TCP counters of this network namespace.

use super::read;
use crate::request::wire::Counters;

/// Each counted from the namespace's start.
pub fn counters() -> Option<Counters> {
    let (snmp, range) = (read("net/snmp"), read("sys/net/ipv4/ip_local_port_range"));
    let overflows = in_table(&read("net/netstat"), "TcpExt:", "ListenOverflows")?;
    let (low, high) = range.trim().split_once('\t')?;
    let sockets = read("net/sockstat") + &read("net/sockstat6");
    let of_tcp = sockets.lines().filter(|line| line.starts_with("TCP"));
    let words: Vec<&str> = of_tcp.flat_map(str::split_whitespace).collect();
    let in_use = words.windows(2).filter(|pair| ["inuse", "tw"].contains(&pair[0]));
    Some(Counters {
        segments_sent: in_table(&snmp, "Tcp:", "OutSegs")?,
        segments_resent: in_table(&snmp, "Tcp:", "RetransSegs")?,
        listen_overflows: overflows,
        listen_overflows_ever: overflows,
        ports_in_use: in_use.filter_map(|pair| pair[1].parse::<u64>().ok()).sum(),
        ports: (high.parse::<u64>().ok()? + 1).saturating_sub(low.parse().ok()?),
    })
}

/// A line of names is followed by a line of values.
fn in_table(text: &str, group: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().filter(|line| line.starts_with(group)).map(str::split_whitespace);
    lines.next()?.zip(lines.next()?).find(|(found, _)| *found == name)?.1.parse().ok()
}
