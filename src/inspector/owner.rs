//! Which program a rule belongs to, by the names that each gives its tables, chains and comments.

use nodenet_core::model::RuleOwner;
use nodenet_core::model::RuleOwner::*;

use super::events::Place;
use super::netlink::{IPV4, IPV6};

const TABLES: [(&str, RuleOwner); 4] =
    [("firewalld", Firewalld), ("kube-proxy", KubeProxy), ("calico", Calico), ("docker-bridges", Docker)];

/// The first prefix that fits decides.
const CHAINS: [(&str, RuleOwner); 18] = [
    ("ufw-", Ufw),
    ("ufw6-", Ufw),
    ("DOCKER", Docker),
    ("cali-", Calico),
    ("CILIUM_", Cilium),
    ("OLD_CILIUM_", Cilium),
    ("ts-", Tailscale),
    ("KUBE-ROUTER-", KubeRouter),
    ("KUBE-POD-FW-", KubeRouter),
    ("KUBE-NWPLCY-", KubeRouter),
    ("KUBE-", KubeProxy),
    // firewalld's iptables backend.
    ("IN_", Firewalld),
    ("FWD_", Firewalld),
    ("FWDI_", Firewalld),
    ("FWDO_", Firewalld),
    ("INPUT_ZONES", Firewalld),
    ("FORWARD_ZONES", Firewalld),
    ("FORWARD_IN_ZONES", Firewalld),
];

const COMMENTS: [(&str, RuleOwner); 3] = [("\"cali:", Calico), ("\"cilium:", Cilium), ("\"kube-router ", KubeRouter)];

fn by_prefix(chain: &str) -> Option<RuleOwner> {
    CHAINS.iter().find(|(prefix, _)| chain.starts_with(prefix)).map(|(_, owner)| *owner)
}

/// `chains` are those that the packet went through before it, in the same base chain.
pub fn owner(place: &Place, chains: &[String], text: &str) -> RuleOwner {
    let by_table = TABLES.iter().find(|(table, _)| *table == place.table).map(|(_, owner)| *owner);
    // Docker makes DOCKER-USER for other people's rules.
    let by_chain = by_prefix(&place.chain).filter(|_| place.chain != "DOCKER-USER");
    let by_comment = COMMENTS.iter().find(|(comment, _)| text.contains(comment)).map(|(_, owner)| *owner);
    let passed = |owner| chains.iter().any(|chain| by_prefix(chain) == Some(owner));
    let by_company = match place.handle {
        // A disabled ufw leaves its outer chains behind, but not the user's.
        None if chains.iter().any(|chain| by_prefix(chain) == Some(Ufw) && chain.contains("-user-")) => Some(Ufw),
        None if place.chain == "FORWARD" && passed(Docker) => Some(Docker),
        // Its last word in a built-in chain comes after its zones.
        Some(_) if chains.first() == Some(&place.chain) && passed(Firewalld) => Some(Firewalld),
        _ => None,
    };
    by_table.or(by_chain).or(by_comment).or(by_company).unwrap_or(Unknown)
}

/// Rule sets that are written for `nft` often have a table `ip filter` too, but name its base chains in lower case.
pub fn is_iptables(place: &Place, chains: &[String]) -> bool {
    [IPV4, IPV6].contains(&place.family)
        && ["filter", "nat", "mangle", "raw", "security"].contains(&place.table.as_str())
        && ["PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"]
            .contains(&&**chains.first().unwrap_or(&place.chain))
}
