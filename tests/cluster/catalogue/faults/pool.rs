use anyhow::ensure;
use serde_json::json;

use super::*;
use crate::catalogue::churn::delete_a_pod_by_force;
use crate::harness::{PATIENCE, eventually};

const SMALL_RANGE: &[(&str, &str)] = &[("POD_CIDRS", "10.244.13.0/29,fd00:244:0:13::/64")];

fn pool_counts(node: &'static str, cidr: &'static str, field: &'static str, count: u64) -> Step {
    Box::new(move |lab| {
        eventually("the pool is counted", PATIENCE, || {
            let pools = lab.report(node)?.rest["pools"].take();
            let pool = pools.as_array().into_iter().flatten().find(|pool| pool["cidr"] == cidr);
            ensure!(pool.is_some_and(|pool| pool[field] == count), "{field} of {cidr} is not {count}: {pools}");
            Ok(())
        })
    })
}

fn accept_five_pods() -> Step {
    let reported = until("cp", "[[ $(kubectl get node w3 -o jsonpath={.status.allocatable.pods}) == 5 ]]");
    sequence([restart_kubelet("w3", "--max-pods 5"), reported])
}

pub fn sandbox_fails() -> Step {
    until("cp", "kubectl get events --field-selector reason=FailedCreatePodSandBox -o name | grep workload")
}

pub fn forget_events() -> Step {
    kubectl("delete events --field-selector reason=FailedCreatePodSandBox")
}

/// host-local hands out the address after the last that it reserved, if no lease file has its name.
fn offer_the_canarys_address() -> Step {
    let address = format!("$(kubectl get {} -o jsonpath={{.items[0].status.podIP}})", own_pod("cp", "canary"));
    sh(
        "cp",
        format!("cd {LEASES}; ip={address}; rm $ip; printf %s ${{ip%.*}}.$((${{ip##*.}} - 1)) >last_reserved_ip.0"),
    )
}

pub fn all() -> Vec<Fault> {
    let exhausted = |nodes| on(nodes, "pool-exhausted").critical().ipv4();
    let readdress =
        |from, to| format!("ip addr del 10.244.{from}.1/24 dev cni0; ip addr add 10.244.{to}.1/24 dev cni0");
    let ranges_from_the_runtime = r#".plugins[0] |= (.capabilities = {ipRanges: true} | del(.ipam.ranges))"#;
    let config_of_w2 = r#""${KUBECONFIG%/*}"/w2/etc/cni/net.d/*.conflist"#;
    let give_ranges = r#"patch node w3 -p '{"spec": {"podCIDR": "10.244.13.0/24", "podCIDRs": ["10.244.13.0/24", "fd00:244:0:13::/64"]}}'"#;
    vec![
        fault("pool::slash-29", on(W3, "pool-too-small").warning().ipv4())
            .quick()
            .cause(join(SMALL_RANGE))
            .confirm(pool_counts("w3", "10.244.13.0/29", "capacity", 5))
            .mend(accept_five_pods())
            .after(leave()),
        fault("pool::slash-29-and-seven-pods", exhausted(W3).quoting("default/workload-w3-"))
            .on_the_way(&["pool-too-small", "pool-nearly-full"])
            .cause(sequence([join(SMALL_RANGE), pod_runs("w3", "canary"), start_pods("w3", 7, json!([]))]))
            .cause(until("w3", format!("[[ $(ls {LEASES} | grep -c ^10) == 5 ]]")))
            .confirm(pool_counts("w3", "10.244.13.0/29", "used", 5))
            .mend(sequence([delete_pods(), accept_five_pods()]))
            .after(leave())
            .after(forget_events()),
        fault("pool::full-before-the-agent-and-canary-start", exhausted(CP))
            .quick()
            // The canary's own lease becomes a stranger's, so deleting the canary frees nothing.
            .cause(sh("cp", format!(r"printf 'gone\r\neth0' | tee {LEASES}/10.*")))
            .cause(write_leases("cp", "10.244.10.", "2..254", "-1 hour"))
            .cause(kubectl("-n nodenet delete pods --field-selector spec.nodeName=cp"))
            .cause(agent_answers("cp"))
            .confirm(pool_counts("cp", "10.244.10.0/24", "used", 253))
            .confirm(until("cp", format!("kubectl get {} | grep ContainerCreating", own_pod("cp", "canary"))))
            .mend(sequence([remove_leases("cp"), replace_pod("cp", "canary")])),
        fault("pool::docker0-full", exhausted(CP).quoting("docker0"))
            .quick()
            .cause(add_docker0("cp", 13))
            .confirm(pool_counts("cp", "172.17.0.0/28", "used", 13))
            .mend(remove_docker0("cp")),
        fault("pool::nearly-full", on(CP, "pool-nearly-full").warning().ipv4())
            .cause(write_leases("cp", "10.244.10.", "2..235", "now"))
            .mend(remove_leases("cp")),
        fault("pool::leaked", on(CP, "pool-leaked").warning().ipv4().quoting("10.244.10.203"))
            .quick()
            .cause(write_leases("cp", "10.244.10.", "200..204", "-1 hour"))
            .confirm(pool_counts("cp", "10.244.10.0/24", "leaked", 5))
            .mend(remove_leases("cp")),
        fault("pool::leaked-beside-a-force-deleted-pod", on(CP, "pool-leaked").ipv4().quoting("no pod: 10.244.10.200"))
            .cause(delete_a_pod_by_force())
            .cause(write_leases("cp", "10.244.10.", "200..201", "-1 hour"))
            .confirm(pool_counts("cp", "10.244.10.0/24", "leaked", 2))
            .mend(sequence([remove_leases("cp"), cluster("start cp kubelet")])),
        fault("pool::leaked-ipv6", on(W1, "pool-leaked").warning().ipv6().quoting("fd00:244:0:11::901"))
            .cause(write_leases("w1", "fd00:244:0:11::", "900..902", "-1 hour"))
            .mend(remove_leases("w1")),
        fault("pool::bridge-readdressed", on(CP, "pool-cidr-mismatch").critical().ipv4().quoting("10.244.99."))
            .others(Others::MayName("cp"))
            .shell("cp", readdress(10, 99), readdress(99, 10)),
        fault("pool::config-has-another-range", on(CP, "pool-cidr-mismatch").ipv4().quoting("10.244.99."))
            .cni_config("cp", r#".plugins[0].ipam.ranges[0][0].subnet = "10.244.99.0/24""#),
        fault("pool::cni-config-moved-away", on(CP, "cni-not-ready").critical()).shell(
            "cp",
            format!("mv {CNI_CONFIG} /run/kept"),
            format!("mv /run/kept {CNI_CONFIG}"),
        ),
        fault("pool::broken-cni-config-sorts-first", on(CP, "cni-not-ready").critical().quoting("05-broken")).shell(
            "cp",
            "echo '{' >/etc/cni/net.d/05-broken.conflist",
            "rm /etc/cni/net.d/05-broken.conflist",
        ),
        fault("pool::sandboxes-keep-failing", on(CP, "cni-not-ready").critical().quoting("absent-plugin"))
            // Kubelet tries again only after 10 to 15 s, and one failure is no pattern.
            .bound(45)
            .on_the_way(&["cni-config-changed"])
            .cni_config("cp", r#".plugins[0].ipam.type = "absent-plugin""#)
            .cause(sequence([start_pods("cp", 1, json!([])), sandbox_fails()]))
            .mend(delete_pods())
            .after(forget_events()),
        fault("pool::node-without-a-pod-cidr", on(W3, "pod-cidr-missing").critical())
            // A node that has just joined gets time to be given its range.
            .bound(90)
            .cause(join(&[("POD_CIDRS", "none")]))
            .cause(sh(
                "w3",
                format!("mkdir -p /etc/cni/net.d; jq '{ranges_from_the_runtime}' {config_of_w2} >{CNI_CONFIG}"),
            ))
            .mend(kubectl(give_ranges))
            .mend(sh("w3", format!("sed 's/244.12/244.13/; s/:12:/:13:/' {config_of_w2} >{CNI_CONFIG}")))
            .mend(replace_pod("w3", "canary"))
            .after(leave()),
        // These two have a grace period of 8 s.
        fault("pool::lease-deleted", on(CP, "pod-address-duplicate").warning().quoting("10.244.10.")).bound(20).shell(
            "cp",
            format!("mkdir /run/leases; mv {LEASES}/10.* /run/leases"),
            format!("mv /run/leases/* {LEASES}; rmdir /run/leases"),
        ),
        fault("pool::address-given-twice", on(CP, "pod-address-duplicate").critical())
            .bound(20)
            .others(Others::MayName("cp"))
            .cause(sequence([offer_the_canarys_address(), start_pods("cp", 1, json!([])), pods_run()]))
            .mend(sequence([delete_pods(), replace_pod("cp", "canary")])),
    ]
}
