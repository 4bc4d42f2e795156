use super::*;

fn api_is_ready() -> Step {
    until("cp", "kubectl get --raw /readyz --request-timeout 2s")
}

/// Handshakes cost the API server, so the agents make few.
fn bad_certificate(name: &'static str, names: &str, signing: &str) -> Fault {
    fault(name, everywhere("apiserver-cert-invalid").critical())
        .bound(60)
        .cause(reissue_certificate(names, signing))
        .mend(restore_certificate())
}

pub fn all() -> Vec<Fault> {
    let by_a_stranger = "-CA front-proxy-ca.crt -CAkey front-proxy-ca.key -days 30";
    vec![
        fault("api::etcd-frozen", everywhere("apiserver-not-ready").critical().quoting("etcd"))
            .quick()
            .cause(cluster("signal cp etcd STOP"))
            .mend(sequence([cluster("signal cp etcd CONT"), api_is_ready()])),
        fault("api::server-stopped", everywhere("apiserver-unreachable").critical())
            .shape(&IPV4_NFTABLES)
            .cause(cluster("stop cp apiserver"))
            .mend(sequence([cluster("start cp apiserver"), api_is_ready()])),
        fault("api::port-dropped", everywhere("apiserver-unreachable").critical()).firewall(
            "cp",
            "input",
            "tcp dport 6443 drop",
        ),
        bad_certificate("api::certificate-lacks-the-cluster-ip", "IP:10.96.0.2", BY_THE_CLUSTER),
        bad_certificate("api::certificate-lacks-the-ipv6-cluster-ip", "IP:fd00:96:0:0:0:0:0:2", BY_THE_CLUSTER)
            .shape(&IPV6_IPTABLES)
            .quick(),
        bad_certificate("api::certificate-expired", "IP:10.96.0.1", "-CA ca.crt -CAkey ca.key -days 0"),
        bad_certificate("api::certificate-of-another-issuer", "IP:10.96.0.1", by_a_stranger),
    ]
}
