//! DNS that is overloaded, or whose upstream has moved, is slow or fails AAAA queries, and what only looks so.

use anyhow::ensure;

use super::expectation::{Expected, everywhere, on};
use super::fault::{Fault, fault};
use super::quiet::{Quiet, quiet};
use super::shapes::*;
use super::step::*;
use super::surroundings::*;
use crate::commands;

const BOUND: u64 = 60;

/// Asks for new names at an even pace, for as long as it is told and /run/asking is there.
const ASKER: &str = r#"import os, socket, sys, time
server, rate, seconds = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
for count in range(rate * seconds):
    if not os.path.exists("/run/asking"):
        break
    with socket.socket(socket.AF_INET6 if ":" in server else socket.AF_INET, socket.SOCK_DGRAM) as client:
        client.sendto(bytes.fromhex("00070100000100000000000008") + b"%08d\4load\0\0\1\0\1" % count, (server, 53))
    time.sleep(1 / rate)"#;

/// `server` may be a shell's substitution.
fn ask(server: &str, rate: u32, seconds: u32) -> Step {
    let start = format!("setsid -f python3 /run/asker {server} {rate} {seconds} </dev/null &>/dev/null");
    sh("cp", format!("cat >/run/asker <<'END'\n{ASKER}\nEND\ntouch /run/asking; {start}"))
}

fn stop_asking() -> Step {
    sh("cp", "rm -f /run/asking")
}

/// A limit of 0 is none.
fn limit_replicas(cpu: &str) -> Step {
    let set = kubectl(format!("-n kube-system set resources deployment/coredns --limits cpu={cpu}"));
    sequence([set, kubectl("-n kube-system rollout status deployment/coredns --timeout 150s"), dns_settles()])
}

fn starved(name: &'static str, cpu: &str, rate: u32, server: &str, expected: Expected) -> Fault {
    fault(name, expected)
        .bound(BOUND)
        .before(limit_replicas(cpu))
        .cause(ask(server, rate, 200))
        .mend(sequence([stop_asking(), limit_replicas("0")]))
}

const SEARCH_DOMAIN: &str = "corp.example {\n template ANY ANY {\n rcode NXDOMAIN\n }\n}\n";

/// The resolver outside knows the root's servers and the nodes' search domain, and has these plugins for all else.
fn upstream_with(plugins: &'static str) -> Step {
    Box::new(move |lab| {
        let root = "template IN NS {\n answer \". 5 IN NS upstream.example.\"\n}";
        let corefile = lab.state.join("odd.Corefile");
        std::fs::write(&corefile, format!(". {{\n{root}\n{plugins}\n}}\n{SEARCH_DOMAIN}"))?;
        lab.cluster(&["upstream", "start", &corefile.to_string_lossy()]).map(drop)
    })
}

fn upstream_fault(name: &'static str, plugins: &'static str, expected: Expected) -> Fault {
    fault(name, expected).bound(BOUND).cause(upstream_with(plugins)).mend(cluster("upstream start"))
}

const DROPS_AAAA: &str = "template IN A {\n rcode NXDOMAIN\n}\nerratic {\n drop 1\n}";
const DELAYS_AAAA: &str = "template IN A {\n rcode NXDOMAIN\n}\nerratic {\n delay 1 900ms\n}";
const FAILS_AAAA: &str = "template IN A {\n rcode NXDOMAIN\n}\ntemplate IN AAAA {\n rcode SERVFAIL\n}";
const DENIES_AAAA: &str = "template IN A {\n match ^upstream\n answer \"upstream.example. 5 IN A 198.51.100.1\"\n fallthrough\n}\n\
                           template ANY ANY {\n rcode NXDOMAIN\n}";
const EMPTY_AAAA: &str = "template IN A {\n rcode NXDOMAIN\n}\ntemplate IN AAAA {\n rcode NOERROR\n}";

/// The resolver outside moves from the first address to the second, and the nodes follow it.
struct Move {
    from: &'static str,
    to: &'static str,
}

const IN_IPV4: Move = Move { from: "198.51.100.1", to: "198.51.100.2" };
const IN_IPV6: Move = Move { from: "fd00:1::1", to: "fd00:1::2" };

impl Move {
    fn make(&self, verdict: &str) -> Step {
        let Self { from, to } = self;
        let (family, flags) = if from.contains(':') { ("ip6", "nodad") } else { ("ip", "") };
        let chain = format!("type filter hook input priority 0; {family} daddr {from} th dport 53 {verdict};");
        let close = format!("nft 'table inet moved {{ chain old {{ {chain} }}; }}'");
        sequence([
            sh("switch", format!("ip addr add {to} dev br0 {flags}")),
            nodes_resolve_with(to),
            sh("switch", close),
        ])
    }

    fn undo(&self) -> Step {
        let reopen = sh("switch", format!("nft delete table inet moved; ip addr del {} dev br0", self.to));
        sequence([nodes_resolve_with(self.from), delete_replicas(), dns_settles(), reopen])
    }
}

/// New replicas take the nodes' file as it is now, which is what the finding advises.
fn moved(name: &'static str, way: &Move, expected: Expected) -> Fault {
    fault(name, expected)
        .bound(BOUND)
        .before(probed("dns_upstream"))
        .mend(kubectl("-n kube-system rollout restart deployment/coredns"))
        .mend(dns_settles())
        .after(way.undo())
}

/// Long enough for every cache to forget the root's servers.
fn caches_expire() -> Step {
    sh("cp", "sleep 6")
}

/// `nodenet cluster` reports it once, for all nodes.
fn is_one_fault(id: &'static str) -> Step {
    Box::new(move |lab| {
        let text = String::from_utf8(commands::cluster(lab, "--request-timeout 3s").output()?.stdout)?;
        ensure!(text.contains(&format!("{id}: all 3 nodes")) && text.matches("Runbook: ").count() == 1, "{text}");
        Ok(())
    })
}

pub fn faults() -> Vec<Fault> {
    let overloaded = || everywhere("dns-overloaded");
    let lost = || everywhere("dns-upstream-failing");
    let aaaa = || everywhere("dns-aaaa-failing");
    let on_w2 = "-n kube-system get pods -l k8s-app=kube-dns --field-selector spec.nodeName=w2";
    let cache = "$(cat ${KUBECONFIG%/*}/cp/node-cache.pid)";
    let stutter = format!(
        "for _ in {{1..300}}; do [[ -e /run/asking ]] || break; kill -STOP {cache}; sleep 0.6; kill -CONT {cache}; sleep 0.02; done"
    );
    vec![
        starved("dns::replicas-starved", "10m", 100, "10.96.0.10", overloaded().quoting("a CPU limit of 10m")),
        starved("dns::replicas-short-of-cpu", "14m", 100, "fd00:96::a", overloaded().quoting("2 replicas")),
        starved(
            "dns::one-replica-starved",
            "30m",
            220,
            &format!("$(kubectl {on_w2} -o jsonpath={{.items[0].status.podIP}})"),
            overloaded().quoting("replica on w2"),
        ),
        fault("dns::node-cache-slow", on(&["cp"], "dns-overloaded").about("cp"))
            .bound(BOUND)
            .before(install_node_cache())
            .cause(sh("cp", format!("touch /run/asking; setsid -f bash -c '{stutter}' </dev/null &>/dev/null")))
            .mend(stop_asking())
            .after(remove_node_cache()),
        moved("dns::upstream-moved-before-the-first-day", &IN_IPV4, lost().critical().quoting("resolver changed"))
            .cause(before_the_first_day(sequence([IN_IPV4.make("drop"), caches_expire()])))
            .confirm(is_one_fault("dns-upstream-failing")),
        moved("dns::old-upstream-rejects-before-the-first-day", &IN_IPV4, lost().critical())
            .cause(before_the_first_day(sequence([IN_IPV4.make("reject"), caches_expire()]))),
        moved("dns::upstream-moved-in-ipv6", &IN_IPV6, lost().critical().quoting("fd00:1::2 answers"))
            .shape(&IPV6_NFTABLES)
            .cause(IN_IPV6.make("drop")),
        moved("dns::one-replica-keeps-the-old-upstream", &IN_IPV4, lost().warning().quoting("replica on w1"))
            .cause(nodes_resolve_with(IN_IPV4.to))
            .cause(sh("switch", "ip addr add 198.51.100.2 dev br0"))
            .cause(sequence([kubectl(on_w2.replace("get", "delete")), dns_settles()]))
            .cause(sequence([sh("switch", "ip addr del 198.51.100.2/32 dev br0"), IN_IPV4.make("drop")])),
        upstream_fault("dns::upstream-slow", "erratic {\n delay 1 600ms\n}", everywhere("dns-upstream-slow").warning())
            .confirm(is_one_fault("dns-upstream-slow")),
        upstream_fault("dns::aaaa-dropped", DROPS_AAAA, aaaa().critical().quoting("outside the cluster"))
            .confirm(is_one_fault("dns-aaaa-failing")),
        upstream_fault("dns::aaaa-dropped-with-only-ipv4", DROPS_AAAA, aaaa().critical()).shape(&IPV4_NFTABLES),
        upstream_fault("dns::aaaa-gives-servfail", FAILS_AAAA, aaaa().warning().quoting("musl")),
        upstream_fault("dns::aaaa-gives-servfail-with-only-ipv6", FAILS_AAAA, aaaa().critical()).shape(&IPV6_NFTABLES),
        upstream_fault("dns::aaaa-answered-late", DELAYS_AAAA, aaaa().warning().quoting("late")),
        upstream_fault("dns::aaaa-denies-a-name-that-exists", DENIES_AAAA, aaaa().warning().quoting("NXDOMAIN")),
    ]
}

pub fn healthy_set_ups() -> Vec<Quiet> {
    let manifest = r#""${KUBECONFIG%/*}/coredns.yaml""#;
    let without_forward = sh("cp", format!("sed '/forward /d' {manifest} | kubectl apply --validate=false -f -"));
    let watch = || sh("cp", "sleep 35");
    let refuse: Step = Box::new(|lab| {
        let corefile = lab.state.join("closed.Corefile");
        std::fs::write(&corefile, SEARCH_DOMAIN)?;
        lab.cluster(&["upstream", "start", &corefile.to_string_lossy()]).map(drop)
    });
    vec![
        quiet("healthy::burst-of-dns-queries")
            .during(sequence([ask("10.96.0.10", 1000, 15), watch()]))
            .after(stop_asking()),
        quiet("healthy::aaaa-gives-an-empty-success")
            .during(sequence([upstream_with(EMPTY_AAAA), watch()]))
            .confirm(probed("dns_known_lookup"))
            .after(cluster("upstream start")),
        quiet("healthy::upstream-far-away")
            .during(sequence([upstream_with("erratic {\n delay 1 90ms\n}"), watch()]))
            .confirm(probed("dns_lookup"))
            .after(cluster("upstream start")),
        quiet("healthy::resolver-with-only-its-own-zone")
            .during(sequence([before_the_first_day(sequence([refuse, caches_expire()])), watch()]))
            .confirm(probed("dns_lookup"))
            .after(cluster("upstream start")),
        quiet("healthy::corefile-with-no-forward")
            .during(before_the_first_day(sequence([without_forward, delete_replicas(), dns_settles()])))
            .during(watch())
            .confirm(until("cp", "curl -s localhost:9977/status | grep 'no forward'"))
            .after(sequence([restore_dns(), delete_replicas(), dns_settles()])),
    ]
}
