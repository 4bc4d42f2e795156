//! Sysctls and connection tracking, from procfs.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use nodenet_core::model::{Conntrack, Name, Observed};

use super::proc_files::ProcFiles;
use crate::sources::files::excerpt;

pub const NODE_SYSCTLS: &[&str] = &[
    "net.ipv4.ip_forward",
    "net.ipv6.conf.all.forwarding",
    "net.ipv6.conf.all.disable_ipv6",
    "net.ipv6.conf.default.disable_ipv6",
    "net.bridge.bridge-nf-call-iptables",
    "net.bridge.bridge-nf-call-ip6tables",
];
const LINK_SYSCTLS: [(&str, &str); 3] = [("ipv4", "forwarding"), ("ipv6", "disable_ipv6"), ("ipv6", "accept_ra")];
/// A node has a few uplinks and tunnels, but some overlays make a tunnel for each peer.
const MOST_LINKS: usize = 32;

pub fn sysctls<'a>(proc: &ProcFiles, links: impl Iterator<Item = &'a str>) -> BTreeMap<Name, Observed<i64>> {
    let node = NODE_SYSCTLS.iter().map(|&name| (name.to_owned(), name.replace('.', "/")));
    let read = |(name, path): (String, String)| (name.into(), sysctl(proc, &path));
    let mut found: BTreeMap<Name, Observed<i64>> = node.map(read).collect();
    // Since Linux 6.17, a link can forward IPv6 though the node does not.
    let is_off = found.get("net.ipv6.conf.all.forwarding") == Some(&Observed::Present(0));
    let keys = || LINK_SYSCTLS.into_iter().chain(is_off.then_some(("ipv6", "force_forwarding")));
    // A link's name may hold a dot, so the path is not derived from the dotted name.
    let per_link = links.take(MOST_LINKS).flat_map(|link| {
        keys().map(move |(family, key)| {
            (format!("net.{family}.conf.{link}.{key}"), format!("net/{family}/conf/{link}/{key}"))
        })
    });
    found.extend(per_link.map(read));
    found
}

fn sysctl<T: std::str::FromStr>(proc: &ProcFiles, key: &str) -> Observed<T> {
    let name = format!("sys/{key}");
    let path = || proc.path(&name).display().to_string();
    match proc.read(&name) {
        Ok(bytes) => {
            let text = String::from_utf8_lossy(&bytes);
            text.trim().parse().map_err(|_| format!("{} holds {}, not a number", path(), excerpt(&text))).into()
        }
        // Without procfs, every key would seem to be one that the kernel lacks.
        Err(error) if error.kind() == ErrorKind::NotFound && proc.path("sys/net").is_dir() => {
            Observed::NotApplicable(format!("the kernel has no {}", key.replace('/', ".")).into())
        }
        Err(error) => Observed::Unknown(format!("cannot read {}: {error}", path()).into()),
    }
}

/// The kernel applies the greater of a link's `rp_filter` and that of `all`, and only 1 is strict.
pub fn strict_links<'a>(proc: &ProcFiles, links: impl Iterator<Item = &'a str>) -> Vec<Name> {
    let setting = |link: &str| sysctl::<u8>(proc, &format!("net/ipv4/conf/{link}/rp_filter")).get().copied();
    let all = setting("all");
    links.filter(|link| all.max(setting(link)) == Some(1)).take(MOST_LINKS).map(Name::from).collect()
}

pub fn reverse_path_drops(proc: &ProcFiles) -> Observed<u64> {
    const NAME: &str = "net/netstat";
    let counter = proc.read(NAME).map_err(|error| error.to_string()).and_then(|bytes| {
        let value = named_value(&String::from_utf8_lossy(&bytes), "TcpExt:", "IPReversePathFilter");
        value.ok_or_else(|| "it has no IPReversePathFilter".to_owned())
    });
    counter.map_err(|cause| format!("cannot read {}: {cause}", proc.path(NAME).display())).into()
}

/// Each group has a line of names, then a line of their values.
pub fn named_value(text: &str, group: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().filter(|line| line.starts_with(group)).map(str::split_ascii_whitespace);
    let (_, value) = lines.next()?.zip(lines.next()?).find(|(found, _)| *found == name)?;
    value.parse().ok()
}

pub fn conntrack(proc: &ProcFiles) -> Observed<Conntrack> {
    let entries = sysctl(proc, "net/netfilter/nf_conntrack_count");
    match (entries, sysctl(proc, "net/netfilter/nf_conntrack_max")) {
        (Observed::Present(entries), Observed::Present(limit)) => {
            let statistics = proc.read("net/stat/nf_conntrack").unwrap_or_default();
            let statistics = String::from_utf8_lossy(&statistics);
            let total = |column| column_total(&statistics, column);
            let dropped = total("drop").map(|dropped| dropped.saturating_add(total("early_drop").unwrap_or(0)));
            Observed::Present(Conntrack { entries, limit, dropped, insert_failed: total("insert_failed") })
        }
        (Observed::Unknown(reason), _) | (_, Observed::Unknown(reason)) => Observed::Unknown(reason),
        _ => Observed::NotApplicable("the kernel is not tracking connections".into()),
    }
}

/// The file is hexadecimal, with a row for each CPU; its columns differ between kernels.
pub fn column_total(statistics: &str, column: &str) -> Option<u64> {
    let mut rows = statistics.lines().filter(|row| !row.trim().is_empty());
    let index = rows.next()?.split_ascii_whitespace().position(|name| name == column)?;
    let values = rows.map(|row| u64::from_str_radix(row.split_ascii_whitespace().nth(index)?, 16).ok());
    values.reduce(|total, value| Some(total?.saturating_add(value?)))?
}
