//! The totals that belong to no link, from procfs. Kernels differ in which they have, and those that lack are left out.

use std::time::Duration;

use nodenet_core::model::{Counter, Counters};

use super::super::proc_files::ProcFiles;
use super::super::procfs::{column_total, named_value};

pub fn counters(proc: &ProcFiles) -> Counters {
    let [snmp, snmp6, conntrack, softnet] =
        ["net/snmp", "net/snmp6", "net/stat/nf_conntrack", "net/softnet_stat"].map(|name| text(proc, name));
    let udp = |name: &str| {
        let ipv6 = snmp6.lines().find_map(|line| line.strip_prefix("Udp6")?.strip_prefix(name)?.trim().parse().ok());
        Some(named_value(&snmp, "Udp:", name)?.saturating_add(ipv6.unwrap_or(0)))
    };
    let totals = [
        (Counter::TcpRetransmits, named_value(&snmp, "Tcp:", "RetransSegs")),
        (Counter::TcpSegmentsSent, named_value(&snmp, "Tcp:", "OutSegs")),
        (Counter::UdpBufferErrors, udp("RcvbufErrors")),
        (Counter::UdpMemoryErrors, udp("MemErrors")),
        (Counter::ConntrackInvalid, column_total(&conntrack, "invalid")),
        (Counter::ConntrackInsertFailures, column_total(&conntrack, "insert_failed")),
        // The same form as conntrack's, but for the line of names.
        (Counter::SoftnetDrops, column_total(&format!("processed dropped\n{softnet}"), "dropped")),
    ];
    totals.into_iter().filter_map(|(counter, total)| Some((counter, total?))).collect()
}

/// For how long some task has waited for a CPU.
pub fn cpu_wait(proc: &ProcFiles) -> Option<Duration> {
    let pressure = text(proc, "pressure/cpu");
    let (_, micros) = pressure.lines().find(|line| line.starts_with("some "))?.split_once("total=")?;
    micros.trim().parse().ok().map(Duration::from_micros)
}

fn text(proc: &ProcFiles, name: &str) -> String {
    String::from_utf8(proc.read(name).unwrap_or_default()).unwrap_or_default()
}
