//! What only the inspector can tell. These install the chart with it on.

use super::*;
use crate::catalogue::named_rules::{follow_the_advice, owned_by, says};

const TOOL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/firewall");

fn cuts_off(name: &'static str, node: &'static [&'static str], family: fn(Expected) -> Expected) -> Fault {
    fault(name, family(on(node, "forward-blocked").critical())).inspected().others(Others::MayName(node[0]))
}

fn both(expected: Expected) -> Expected {
    expected
}

/// The advice is what mends it. The table goes afterwards.
fn own_table(fault: Fault, node: &'static str, family: &str, chain: &str, piece: &'static str) -> Fault {
    fault
        .cause(sh(node, format!("nft 'table {family} own {{ chain c {{ {chain}; }}; }}'")))
        .by_rule(node, &format!("{family} own c"), piece)
        .mend(follow_the_advice(node))
        .after(sh(node, format!("nft delete table {family} own")))
}

fn program(fault: Fault, node: &'static str, owner: &'static str, start: &str) -> Fault {
    fault
        .before(sequence([dns_settles(), sh(node, format!("{TOOL} unpack"))]))
        .cause(sh(node, start))
        .confirm(owned_by(node, owner))
        .mend(follow_the_advice(node))
        .after(sh(node, format!("{TOOL} remove")))
}

fn ufw(name: &'static str, node: &'static [&'static str], rules: &str) -> Fault {
    let fault = program(cuts_off(name, node, both), node[0], "ufw", &format!("{rules} ufw --force enable"));
    let fault = fault.by_rule(node[0], "ip filter", "policy drop").by_rule(node[0], "ip6 filter", "policy drop");
    fault.confirm(says(node[0], "`ufw route allow from 10.244.0.0/16`"))
}

fn firewalld(name: &'static str, node: &'static [&'static str], settings: &str) -> Fault {
    let start = format!("{settings} {TOOL} firewalld");
    // This firewalld flushes iptables as it starts. The fault is what is left once kube-proxy has written its rules again.
    let has_rules = |tables| format!("{tables} -t nat -S KUBE-SERVICES | grep -c KUBE-SVC");
    let has_both = format!("{} && {}", has_rules("iptables"), has_rules("ip6tables"));
    let fault = cuts_off(name, node, both).on_the_way(&[
        "service-rules-stale",
        "peer-pods-unreachable",
        "dns-replica-failing",
        "apiserver-unreachable",
    ]);
    program(fault, node[0], "firewalld", &start)
        .cause(until(node[0], has_both.clone()))
        // Tries from before then are still timing out.
        .cause(sh(node[0], "sleep 3"))
        .by_rule(node[0], "inet firewalld", "reject")
        // It flushes them again as it stops.
        .after(until(node[0], has_both))
}

/// The ports that Kubernetes' own documentation lists for a control plane.
const USUAL_PORTS: &str = "6443 2379 2380 10250 10257 10259";

fn programs() -> Vec<Fault> {
    let firewalld_ports = format!(
        "firewall-offline-cmd --add-masquerade; firewall-offline-cmd $(printf -- '--add-port=%s/tcp ' {USUAL_PORTS});"
    );
    let docker = cuts_off("firewall::docker", W1, Expected::ipv4).on_the_way(&["ip-forwarding-off"]);
    vec![
        ufw("firewall::ufw", W1, ""),
        ufw(
            "firewall::ufw-with-the-usual-ports",
            CP,
            &format!("for port in {USUAL_PORTS}; do ufw allow $port/tcp; done;"),
        ),
        firewalld("firewall::firewalld", W1, ""),
        firewalld("firewall::firewalld-with-the-usual-ports", CP, &firewalld_ports),
        program(docker, "w1", "Docker", &format!("{TOOL} dockerd")).by_rule("w1", "ip filter FORWARD", "policy drop"),
    ]
}

fn among_twenty_thousand() -> Fault {
    let others = r#"for n in {0..19999}; do echo "-A CROWD -s 172.20.$((n / 250)).$((n % 250)) -p udp --dport 53 -j DROP"; done"#;
    let load = format!(
        "{{ echo '*filter'; echo ':CROWD - [0:0]'; {others}; echo COMMIT; }} | iptables-restore -n; iptables -I FORWARD -j CROWD"
    );
    cuts_off("firewall::among-20000-rules", CP, Expected::ipv4)
        .before(sh("cp", load))
        .cause(sh("cp", "iptables -I CROWD 15000 -s 10.244.0.0/16 -m comment --comment needle -j DROP"))
        .by_rule("cp", "ip filter CROWD", "10.244.0.0/16")
        .confirm(says("cp", "drop comment \"needle\""))
        .mend(follow_the_advice("cp"))
        .after(sh("cp", "iptables -D FORWARD -j CROWD; iptables -F CROWD; iptables -X CROWD"))
}

/// Sends from the canary's network, where a workload would, until the file goes or five minutes are over.
pub fn client(node: &'static str, python: &str) -> Step {
    let program = format!(
        "import os, socket, time\nend = time.time() + 300\ndef goes_on(): return os.path.exists('/run/client') and time.time() < end\n{python}"
    );
    let enter = "nsenter -n -t $(pgrep -of '^/nodenet canary')";
    sh(
        node,
        format!(
            "cat >/run/client <<'END'\n{program}\nEND\nsetsid -f {enter} python3 /run/client </dev/null &>/dev/null"
        ),
    )
}

fn stale_entry() -> Fault {
    const KEEPS_ITS_SOCKET: &str = "s = socket.socket(type=socket.SOCK_DGRAM); s.bind(('', 20053))
while goes_on(): s.sendto(b'?', ('10.96.0.10', 53)); time.sleep(1)";
    // This kube-proxy clears such entries, so a short-lived rule makes the entry again once it has.
    let put_back = "read -r _ gone </run/flow
        nft \"table ip stale { chain c { type nat hook prerouting priority -150; udp sport 20053 dnat to $gone; }; }\"
        conntrack -D -p udp --sport 20053 || true
        until conntrack -L -p udp --sport 20053 --reply-src $gone | grep -q .; do sleep 0.2; done; nft delete table ip stale";
    let note = r"conntrack -L -p udp --sport 20053 | grep -Po 'src=\K\S+' | xargs >/run/flow; grep -q ' ' /run/flow";
    let advice = "curl -s localhost:9977/status | jq -r '.findings[0].steps[].command' | bash -e";
    fault(
        "conntrack::stale-udp-entry",
        on(CP, "conntrack-stale").warning().ipv4().about("kube-system/kube-dns").quoting("port 20053"),
    )
    .inspected()
    // One census to find it and another to see it in use.
    .bound(60)
    .before(sequence([dns_settles(), client("cp", KEEPS_ITS_SOCKET), until("cp", note)]))
    .cause(sequence([kubectl("-n kube-system rollout restart deployment/coredns"), dns_settles(), dns_works()]))
    .cause(sh("cp", format!("timeout 30 bash -ec '{put_back}'")))
    .mend(sh("cp", advice))
    .after(sh("cp", "rm /run/client"))
}

fn ports_exhausted() -> Fault {
    const NEW_SOCKET_EACH_TIME: &str = "while goes_on():
    socket.socket(type=socket.SOCK_DGRAM).sendto(b'?', ('198.51.100.1', 8125)); time.sleep(0.05)";
    let narrow = "-p udp --dport 8125 -j MASQUERADE --to-ports 20000-20063";
    fault("conntrack::source-ports-exhausted", on(CP, "source-ports-exhausted").warning().quoting("nodenet-canary"))
        .inspected()
        .bound(30)
        .shell(
            "cp",
            format!("iptables -t nat -I POSTROUTING {narrow}"),
            format!("rm /run/client; iptables -t nat -D POSTROUTING {narrow}"),
        )
        .cause(client("cp", NEW_SOCKET_EACH_TIME))
}

pub fn all() -> Vec<Fault> {
    let policy = cuts_off("firewall::forward-policy-drop", CP, Expected::ipv4)
        .quick()
        .cause(sh("cp", "iptables -P FORWARD DROP"))
        .by_rule("cp", "ip filter FORWARD", "policy drop")
        .confirm(says("cp", "ip filter FORWARD: no rule accepts 10.244.10."))
        .mend(follow_the_advice("cp"))
        .after(sh(
            "cp",
            "iptables -P FORWARD ACCEPT; for side in -s -d; do iptables -D FORWARD $side 10.244.0.0/16 -j ACCEPT; done",
        ));
    let arrivals = fault("firewall::arrivals-dropped", on(CP, "inbound-blocked").warning())
        .inspected()
        .others(Others::MustName("cp"))
        .bound(20);
    let diverted = fault("firewall::nat-rule-wins-over-kube-proxy", on(CP, "service-rules-stale").critical().ipv4())
        .inspected()
        .confirm(says("cp", "10.96.0.1:443/tcp to 198.51.100.1:8443"));
    let legacy = cuts_off("firewall::legacy-iptables-drops", W3, Expected::ipv4)
        // A legacy table cannot be unloaded, so it gets a node of its own.
        .before(join(&[]))
        .shell("w3", "iptables-legacy -P FORWARD DROP", "iptables-legacy -P FORWARD ACCEPT")
        .confirm(says("w3", "a split between the legacy and nft backends is a suspect"))
        .after(leave());
    let no_nat = fault("firewall::no-nat-rule-for-a-cluster-ip", on(CP, "service-rules-stale").critical())
        .inspected()
        .cause(sequence([cluster("signal cp kube-proxy STOP"), sh("cp", "iptables -t nat -F KUBE-SERVICES")]))
        .confirm(says("cp", "no NAT rule matched"))
        .mend(sequence([cluster("stop cp kube-proxy"), cluster("start cp kube-proxy")]));
    let route = "10.244.10.0/24 via 198.51.100.10";
    let unmasqueraded = fault("firewall::no-masquerade", on(CP, "pod-egress-failing").critical().ipv4())
        .inspected()
        .before(probed("node_resolver"))
        .shell("switch", format!("ip route del {route}"), format!("ip route replace {route}"))
        .confirm(says("cp", "no rule masquerades 10.244.10."));
    let own = [
        own_table(
            cuts_off("firewall::bridge-family", CP, both),
            "cp",
            "bridge",
            "type filter hook prerouting priority -300; meta l4proto { tcp, udp } drop",
            "drop",
        ),
        own_table(
            cuts_off("firewall::replies-dropped-at-ingress", CP, Expected::ipv6),
            "cp",
            "netdev",
            "type filter hook ingress device eth0 priority 0; ip6 daddr fd00:244:0:10::/64 drop",
            "fd00:244:0:10::/64",
        ),
        own_table(
            arrivals,
            "cp",
            "inet",
            "type filter hook forward priority 0; iifname eth0 ct state new drop",
            "ct state new",
        ),
        own_table(
            diverted,
            "cp",
            "ip",
            "type nat hook output priority -150; ip daddr 10.96.0.1 tcp dport 443 dnat to 198.51.100.1:8443",
            "dnat",
        ),
    ];
    let others = [policy, legacy, no_nat, unmasqueraded, among_twenty_thousand(), stale_entry(), ports_exhausted()];
    others.into_iter().chain(own).chain(programs()).collect()
}
