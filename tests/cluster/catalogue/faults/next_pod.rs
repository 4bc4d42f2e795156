//! Changes that running pods do not feel, and pods that cannot start.

use super::pool::{forget_events, sandbox_fails};
use super::*;

const FIRST: &str = "/etc/cni/net.d/05-stray.conflist";

fn sorts_first(name: &'static str, expected: Expected, network: &str, plugin: &str) -> Fault {
    let config = format!(r#"{{"cniVersion": "1.0.0", "name": "{network}", "plugins": [{plugin}]}}"#);
    fault(name, expected.quoting("05-stray")).shell(
        "cp",
        format!("echo '{config}' >{FIRST}"),
        format!("rm -f {FIRST}*"),
    )
}

fn bridge_with(ipv4: &str, ipv6: &str) -> String {
    format!(
        r#"{{"type": "bridge", "bridge": "stray0", "isDefaultGateway": true, "ipam": {{"type": "host-local",
        "ranges": [[{{"subnet": "{ipv4}"}}], [{{"subnet": "{ipv6}"}}]]}}}}"#
    )
}

/// The agent reads flannel's files as it would on a real node. No pod starts meanwhile, so no plugin is needed.
fn pose_as_flannel() -> Step {
    let script = format!(
        r#"cp {CNI_CONFIG} /run/kept
        printf 'FLANNEL_SUBNET=10.244.10.1/24\nFLANNEL_IPV6_SUBNET=fd00:244:0:10::1/64\n' >/run/flannel/subnet.env
        jq '.plugins = [{{type: "flannel", delegate: {{isDefaultGateway: true}}}}]' /run/kept >/run/flannel.conflist
        cp /run/flannel.conflist {CNI_CONFIG}"#
    );
    sh("cp", script)
}

fn start_pod(annotations: &str) -> Step {
    let pod = r#"workload --image localhost/busybox:lab --labels app=workload \
        --overrides '{"spec": {"nodeName": "cp", "terminationGracePeriodSeconds": 1}}'"#;
    sequence([kubectl(format!("run {pod} {annotations}")), sandbox_fails()])
}

pub fn all() -> Vec<Fault> {
    let changed = || on(CP, "cni-config-changed").warning();
    let not_ready = || on(CP, "cni-not-ready").critical();
    let hide_loopback = r#"mkdir /run/fewer; ln -s "$(readlink /run/cni-plugins)"/* /run/fewer; rm /run/fewer/loopback
        mv /run/cni-plugins /run/all-plugins; ln -s fewer /run/cni-plugins"#;
    vec![
        sorts_first(
            "next-pod::podmans-config-sorts-first",
            changed(),
            "podman",
            &bridge_with("10.88.0.0/16", "fd00:77::/64"),
        ),
        sorts_first("next-pod::another-cni-sorts-first", changed(), "cilium", r#"{"type": "cilium-cni"}"#),
        sorts_first(
            "next-pod::another-range-sorts-first",
            on(CP, "pool-cidr-mismatch"),
            "stray",
            &bridge_with("10.77.0.0/24", "fd00:244:0:10::/64"),
        ),
        sorts_first("next-pod::loopback-sorts-first", not_ready(), "lo", r#"{"type": "loopback"}"#),
        fault("next-pod::no-default-route", changed().quoting("no default route"))
            .cni_config("cp", ".plugins[0] |= (.isDefaultGateway = false | .isGateway = true)"),
        fault("next-pod::ipv6-range-differs", on(CP, "pool-cidr-mismatch").warning().ipv6().quoting("fd00:244:0:99"))
            .cni_config("cp", r#".plugins[0].ipam.ranges[1][0].subnet = "fd00:244:0:99::/64""#),
        fault("next-pod::subnet-file-gone", not_ready().quoting("subnet.env"))
            .before(pose_as_flannel())
            .shell("cp", "mv /run/flannel/subnet.env /run", "mv /run/subnet.env /run/flannel")
            .after(sh("cp", format!("cp /run/kept {CNI_CONFIG}; rm /run/flannel/subnet.env"))),
        // These two wait for the kubelet's second try.
        fault("next-pod::no-loopback-plugin", not_ready().quoting("The CNI plugin loopback is not installed"))
            .bound(45)
            .shell("cp", hide_loopback, "mv -T /run/all-plugins /run/cni-plugins; rm -r /run/fewer")
            .cause(start_pod(""))
            .after(delete_pods())
            .after(forget_events()),
        fault("next-pod::one-pods-bandwidth-typo", on(CP, "pod-sandbox-failing").warning().quoting("default/workload"))
            .bound(45)
            .cause(start_pod("--annotations kubernetes.io/ingress-bandwidth=10m"))
            // containerd reads the same annotation to take the sandbox down, and fails at that too.
            .mend(kubectl("delete pods -l app=workload --force --grace-period 0"))
            .after(forget_events()),
    ]
}
