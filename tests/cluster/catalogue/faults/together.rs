//! Two independent faults give two findings.

use super::*;

pub fn all() -> Vec<Fault> {
    vec![
        fault("together::forwarding-off-and-a-leak", on(CP, "ip-forwarding-off").critical())
            .and(on(CP, "pool-leaked").warning())
            .others(Others::MayName("cp"))
            .quick()
            .sysctl_off("cp", "net.ipv4.ip_forward")
            .cause(write_leases("cp", "10.244.10.", "200..204", "-1 hour"))
            .mend(remove_leases("cp")),
        fault("together::no-dns-service-and-docker0-full", everywhere("dns-service-missing").critical())
            .and(on(W1, "pool-exhausted").critical())
            .cause(sequence([add_docker0("w1", 13), kubectl("-n kube-system delete service kube-dns")]))
            .mend(sequence([remove_docker0("w1"), restore_dns()])),
        fault("together::one-fault-in-each-family", on(CP, "ip-forwarding-off").critical().ipv6())
            .and(on(CP, "forward-blocked").critical().ipv4())
            .others(Others::MayName("cp"))
            .sysctl_off("cp", "net.ipv6.conf.all.forwarding")
            .by_rule("cp", "ip filter FORWARD", "policy drop")
            .shell("cp", "iptables -P FORWARD DROP", "iptables -P FORWARD ACCEPT"),
        fault("together::two-nodes", on(CP, "service-route-missing").critical())
            .and(on(W1, "bridge-netfilter-off"))
            .cause(sh("cp", "ip route del default"))
            .mend(cluster("rewire cp"))
            .sysctl_off("w1", "net.bridge.bridge-nf-call-iptables"),
    ]
}
