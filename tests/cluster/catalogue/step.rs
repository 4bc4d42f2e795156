//! The actions that faults and set-ups are made of. Each returns once it has taken effect.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::harness::{Lab, PATIENCE, eventually, output};

pub type Step = Box<dyn Fn(&Lab) -> Result<()> + Send + Sync>;

pub const CNI_CONFIG: &str = "/etc/cni/net.d/10-lab.conflist";
pub const LEASES: &str = "/var/lib/cni/networks/lab";

pub fn run(lab: &Lab, steps: &[Step]) -> Result<()> {
    steps.iter().try_for_each(|step| step(lab))
}

/// Goes on after an error, to mend as much as can be.
pub fn run_all(lab: &Lab, steps: &[Step]) -> Result<()> {
    let outcomes: Vec<_> = steps.iter().map(|step| step(lab)).collect();
    outcomes.into_iter().collect()
}

pub fn sequence<const N: usize>(steps: [Step; N]) -> Step {
    Box::new(move |lab| run(lab, &steps))
}

pub fn sh(node: &'static str, script: impl Into<String>) -> Step {
    let script = script.into();
    Box::new(move |lab| lab.sh(node, &script).map(drop))
}

/// Waits until the script succeeds.
pub fn until(node: &'static str, script: impl Into<String>) -> Step {
    let script = script.into();
    Box::new(move |lab| eventually(&script, PATIENCE, || lab.sh(node, &script)).map(drop))
}

/// `tests/lab/cluster` with these words.
pub fn cluster(words: impl Into<String>) -> Step {
    let words = words.into();
    Box::new(move |lab| lab.cluster(&words.split(' ').collect::<Vec<_>>()).map(drop))
}

pub fn kubectl(words: impl AsRef<str>) -> Step {
    sh("cp", format!("kubectl {}", words.as_ref()))
}

pub fn healthy() -> Step {
    Box::new(Lab::wait_healthy)
}

pub fn deploy(values: &'static str) -> Step {
    Box::new(move |lab| lab.deploy(values))
}

pub fn agent_answers(node: &'static str) -> Step {
    Box::new(move |lab| eventually("the agent answers", PATIENCE, || lab.get(node, "/livez")).map(drop))
}

/// Waits for a passing probe of this kind on every node, where a rule needs to have seen one.
pub fn probed(kind: &'static str) -> Step {
    Box::new(move |lab| {
        eventually(kind, PATIENCE, || {
            lab.nodes().iter().try_for_each(|node| {
                let report = lab.report(node)?;
                let mut probes = report.rest["probes"].as_array().into_iter().flatten();
                ensure!(probes.any(|probe| probe["probe"] == kind && probe["failed"] == 0), "not passed on {node}");
                Ok(())
            })
        })
    })
}

/// `kubectl` options that select a node's `agent` or `canary`.
pub fn own_pod(node: &str, component: &str) -> String {
    format!("pods -n nodenet -l app.kubernetes.io/component={component} --field-selector spec.nodeName={node}")
}

pub fn delete_pod(node: &str, component: &str) -> Step {
    kubectl(format!("delete {}", own_pod(node, component)))
}

pub fn pod_runs(node: &str, component: &str) -> Step {
    until("cp", format!("kubectl get {} --no-headers | grep -Eq '(1/1|2/2) *Running'", own_pod(node, component)))
}

pub fn replace_pod(node: &str, component: &str) -> Step {
    sequence([delete_pod(node, component), pod_runs(node, component)])
}

pub fn restart_kubelet(node: &str, flags: &str) -> Step {
    let start = format!("start {node} kubelet {flags}");
    sequence([cluster(format!("stop {node} kubelet")), cluster(start.trim_end())])
}

/// Joins w3 with these variables, and waits for its agent.
pub fn join(variables: &'static [(&'static str, &'static str)]) -> Step {
    let join: Step = Box::new(|lab| output(lab.command(&["join", "w3"]).envs(variables.iter().copied())).map(drop));
    sequence([join, agent_answers("w3")])
}

pub fn leave() -> Step {
    cluster("leave w3")
}

/// Idle pods in `default`, labelled `app=workload`.
pub fn start_pods(node: &'static str, count: usize, environment: Value) -> Step {
    let container = json!({"name": "idle", "image": "localhost/busybox:lab", "env": environment});
    let pod = |number| {
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": format!("workload-{node}-{number}"), "labels": {"app": "workload"}},
            "spec": {"nodeName": node, "terminationGracePeriodSeconds": 1, "containers": [container]},
        })
    };
    let list = json!({"apiVersion": "v1", "kind": "List", "items": (0..count).map(pod).collect::<Vec<_>>()});
    Box::new(move |lab| lab.apply(&list.to_string()))
}

pub fn pods_run() -> Step {
    kubectl("wait --for condition=Ready pods -l app=workload --timeout 90s")
}

pub fn delete_pods() -> Step {
    kubectl("delete pods -l app=workload")
}

/// Lease files that no pod holds, for host numbers in a range, dated as `touch -d` reads it. Real ones stay.
pub fn write_leases(node: &'static str, prefix: &str, numbers: &str, date: &str) -> Step {
    let script = format!(
        r#"cd {LEASES}; made=()
        for n in {{{numbers}}}; do [[ -e {prefix}$n ]] || {{ printf 'gone\r\neth0' >{prefix}$n; made+=({prefix}$n); }}; done
        touch -d '{date}' "${{made[@]}}""#
    );
    sh(node, script)
}

pub fn remove_leases(node: &'static str) -> Step {
    sh(node, format!("{{ grep -l ^gone {LEASES}/* || true; }} | xargs -r rm"))
}

/// Docker's bridge, with a /28 and this many containers' ports.
pub fn add_docker0(node: &'static str, ports: u32) -> Step {
    let script = format!(
        "ip link add docker0 up type bridge
        for n in $(seq {ports}); do
          echo link add dock$n group 17 master docker0 up type veth peer name dock$n-in; echo link set dock$n-in up
        done | ip -batch -
        ip addr add 172.17.0.1/28 dev docker0"
    );
    sh(node, script)
}

pub fn remove_docker0(node: &'static str) -> Step {
    sh(node, "[[ -z $(ip link show group 17) ]] || ip link del group 17; ip link del docker0")
}

/// A command that prints what the server says of a name.
pub fn dig(server: &str, question: &str) -> String {
    format!("dig +short +tries=1 +time=1 @{server} {question}")
}

fn asks_cluster_dns() -> String {
    format!("[[ $({}) == 10.96.0.1 ]]", dig("10.96.0.10", "kubernetes.default.svc.cluster.local"))
}

/// Waits until eight queries in a row, which all but surely reach both replicas, are answered.
pub fn dns_works() -> Step {
    until("cp", format!("for _ in {{1..8}}; do {} || exit 1; done", asks_cluster_dns()))
}

/// Waits for the first query that fails.
pub fn dns_fails() -> Step {
    until("cp", format!("! {}", asks_cluster_dns()))
}

pub fn restore_dns() -> Step {
    sequence([kubectl(r#"apply --validate=false -f "${KUBECONFIG%/*}/coredns.yaml""#), dns_works()])
}

/// Waits until both replicas are ready and the old ones are gone.
pub fn dns_settles() -> Step {
    let pods = "kubectl -n kube-system get pods -l k8s-app=kube-dns --no-headers";
    let settled = until("cp", format!("[[ $({pods} | awk '{{print $2, $3}}' | xargs) == '1/1 Running 1/1 Running' ]]"));
    sequence([kubectl("-n kube-system rollout status deployment/coredns --timeout 90s"), settled])
}

/// A cache on 169.254.20.10 that cp's pods are given, as NodeLocal DNSCache arranges it.
pub fn install_node_cache() -> Step {
    install_node_nameserver(r".:53 {\n bind 169.254.20.10\n forward . 10.96.0.10 {\n force_tcp\n }\n cache 5\n}\n")
}

/// The same with any Corefile, as `printf` takes it.
pub fn install_node_nameserver(corefile: &str) -> Step {
    sequence([
        sh("cp", format!("ip addr add 169.254.20.10/32 dev lo; printf '{corefile}' >/run/cache.Corefile")),
        cluster("daemon cp node-cache coredns -conf /run/cache.Corefile"),
        restart_kubelet("cp", "--cluster-dns 169.254.20.10"),
        replace_pod("cp", "agent"),
        replace_pod("cp", "canary"),
    ])
}

pub fn remove_node_cache() -> Step {
    sequence([
        restart_kubelet("cp", ""),
        replace_pod("cp", "agent"),
        replace_pod("cp", "canary"),
        cluster("stop cp node-cache"),
        sh("cp", "ip addr del 169.254.20.10/32 dev lo"),
    ])
}

const CERTIFICATE_IS_SERVED: &str = r#"cd "${KUBECONFIG%/*}/pki"
    served=$(openssl s_client -connect 127.0.0.1:6443 </dev/null 2>/dev/null | openssl x509 -noout -serial)
    [[ $served == $(openssl x509 -in apiserver.crt -noout -serial) ]]"#;

/// Gives the API server a certificate for its own addresses and `names`. It rereads the file by itself.
pub fn reissue_certificate(names: &str, signing: &str) -> Step {
    let script = format!(
        r#"cd "${{KUBECONFIG%/*}}/pki"; cp apiserver.crt apiserver.first
        openssl req -new -key apiserver.key -subj /CN=kube-apiserver |
          openssl x509 -req {signing} -out apiserver.new -extfile <(echo \
            subjectAltName=IP:198.51.100.10,IP:fd00:1::10,DNS:kubernetes.default.svc,{names})
        cp apiserver.new apiserver.crt"#
    );
    sequence([sh("cp", script), until("cp", CERTIFICATE_IS_SERVED)])
}

pub const BY_THE_CLUSTER: &str = "-CA ca.crt -CAkey ca.key -days 30";

pub fn restore_certificate() -> Step {
    let restore = sh("cp", r#"cd "${KUBECONFIG%/*}/pki"; cp apiserver.first apiserver.crt"#);
    sequence([restore, until("cp", CERTIFICATE_IS_SERVED)])
}
