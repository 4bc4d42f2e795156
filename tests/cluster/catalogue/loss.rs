//! A share of the packets is lost at random, and the sound network that looks most like that.

use super::expectation::{Others, on};
use super::fault::{Fault, fault};
use super::quiet::{Quiet, quiet};
use super::step::*;

const W2: &[&str] = &["w2"];

/// Drops this many of every thousand such packets on their way to w2. The switch does it, so no node's counters tell.
fn on_the_way_to_w2(which: &str, of_a_thousand: u32) -> String {
    format!("oifname w2 {which} numgen random mod 1000 < {of_a_thousand} drop")
}

fn at_the_switch(rule: &str) -> Step {
    sh(
        "switch",
        format!(r#"nft "table bridge loss {{ chain loss {{ type filter hook postrouting priority 0; {rule}; }}; }}""#),
    )
}

fn mend() -> Step {
    sh("switch", "nft delete table bridge loss")
}

/// Fails if the finding on w2 closes and opens again in this time.
fn stays_one_finding(seconds: u32) -> Step {
    let since = "curl -s localhost:9977/status | jq -ce '[.findings[] | [.id, .since]]'";
    sh("w2", format!("first=$({since}); sleep {seconds}; test \"$({since})\" = \"$first\""))
}

pub fn faults() -> Vec<Fault> {
    let lossy = |name, expected, which, of_a_thousand| {
        let fault = fault(name, expected).bound(60).others(Others::MustName("w2"));
        fault.cause(at_the_switch(&on_the_way_to_w2(which, of_a_thousand))).mend(mend())
    };
    let loss = || on(W2, "packet-loss").about("");
    vec![
        lossy("loss::a-fiftieth-of-a-link", loss().warning(), "", 20).confirm(stays_one_finding(25)),
        lossy("loss::a-third-of-a-link", loss().warning(), "", 300),
        lossy("loss::most-of-a-link", loss().critical(), "", 700).after(dns_settles()),
        lossy("loss::a-third-of-ipv4", loss().warning().ipv4(), "ether type ip", 300),
        lossy("loss::most-of-ipv6", loss().ipv6(), "ether type ip6", 700),
        lossy("loss::a-third-of-pods-packets", loss().ipv4().quoting("pods"), "ip daddr 10.244.12.0/24", 300),
    ]
}

pub fn healthy_set_ups() -> Vec<Quiet> {
    vec![
        quiet("healthy::a-stray-packet-lost-now-and-then")
            .during(sequence([at_the_switch(&on_the_way_to_w2("", 1)), sh("w2", "sleep 25")]))
            // Twice, an echo or two is lost for sure.
            .during(sh("switch", "for blink in 1 2; do nft add rule bridge loss loss oifname w2 udp dport 9978 quota until 100 bytes drop; sleep 10; done"))
            .after(mend()),
    ]
}
