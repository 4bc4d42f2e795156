//! `nodenet check` where no agent answers: on a node's console, under `kubectl debug node/`, and in a pod.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::harness::{Lab, PATIENCE, Report, Test, eventually, shape};

/// No agent listens on this port.
const CHECK: &str = "check --port 9976";

/// The files that kubeadm leaves on a node, with a certificate that has only a kubelet's rights.
const AS_KUBEADM: &str = r#"
mkdir -p /etc/kubernetes /var/lib/kubelet/pki; cd /var/lib/kubelet/pki
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /O=system:nodes/CN=system:node:w1 \
  -CA STATE/pki/ca.crt -CAkey STATE/pki/ca.key -addext basicConstraints=CA:FALSE -keyout key -out crt 2>/dev/null
cat crt key >client.pem; ln -sf $PWD/client.pem client-current.pem; cp STATE/pki/ca.crt /etc/kubernetes
cp STATE/w1/kubelet.json ../config.yaml
cat >/etc/kubernetes/kubelet.conf <<END
current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {server: "https://198.51.100.10:6443", certificate-authority: ca.crt}}]
users: [{name: a, user: {client-certificate: $PWD/client-current.pem, client-key: $PWD/client-current.pem}}]
END"#;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("standpoints::a-sound-cluster-is-healthy-from-everywhere", &shape::STANDARD, sound),
        Test::new("standpoints::faults-are-seen-from-a-console-and-a-pod", &shape::STANDARD, broken).slow(),
    ]
}

fn as_kubeadm(lab: &Lab) -> Result<impl Drop> {
    let remove = lab.undo(|lab| lab.sh("w1", "rm -rf /etc/kubernetes /var/lib/kubelet/config.yaml"));
    lab.sh("w1", &AS_KUBEADM.replace("STATE", &lab.state.to_string_lossy()))?;
    Ok(remove)
}

/// `plain` is an ordinary pod on w1, and `debug` is what `kubectl debug node/w1` makes. Both have nodenet in them.
fn pods(lab: &Lab) -> Result<impl Drop> {
    let remove = lab.undo(|lab| lab.kubectl(&["delete", "pods", "plain", "debug", "--ignore-not-found"]));
    let image = "jsonpath={.spec.template.spec.containers[0].image}";
    let image = lab.kubectl(&["-n", "nodenet", "get", "daemonset/nodenet-agent", "-o", image])?;
    for (name, on_host) in [("plain", false), ("debug", true)] {
        // A canary with no agent only waits.
        let mut container = json!({"name": "c", "image": image, "args": ["canary", "--mesh-port=9975"]});
        let mut spec = json!({"nodeName": "w1", "hostNetwork": on_host, "hostPID": on_host});
        if on_host {
            container["volumeMounts"] = json!([{"name": "root", "mountPath": "/host"}]);
            spec["volumes"] = json!([{"name": "root", "hostPath": {"path": "/"}}]);
        }
        spec["containers"] = json!([container]);
        lab.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}).to_string())?;
    }
    lab.kubectl(&["wait", "--for=condition=Ready", "--timeout=90s", "pod/plain", "pod/debug"])?;
    Ok(remove)
}

fn report(lab: &Lab, node: &str, command: &str, place: &str) -> Result<Report> {
    let json = lab.sh(node, &format!("{command} -o json || true"))?;
    let report: Report = serde_json::from_str(&json).with_context(|| format!("{command}: {json}"))?;
    ensure!(report.rest["standpoint"]["place"] == place, "{command}: {report:#?}");
    Ok(report)
}

fn on_console(lab: &Lab, flags: &str) -> Result<Report> {
    report(lab, "w1", &format!("{} {CHECK} {flags}", Lab::binary()), "node")
}

fn in_pod(lab: &Lab, pod: &str, flags: &str) -> Result<Report> {
    let place = if pod == "debug" { "node" } else { "pod" };
    report(lab, "cp", &format!("kubectl exec {pod} -- /nodenet {CHECK} {flags}"), place)
}

fn healthy(report: Report, checks: &[&str]) -> Result<()> {
    let are_healthy = checks.iter().all(|check| report.checks[*check] == "healthy");
    ensure!(report.verdict == "healthy" && are_healthy, "{report:#?}");
    Ok(())
}

/// The first finding's id holds one of `causes`, and no finding is about a part of the node that works.
fn failing(report: Report, causes: &[&str]) -> Result<()> {
    let ids = report.ids();
    let is_named = ids.first().is_some_and(|id| causes.iter().any(|cause| id.contains(cause)));
    let blames_the_node = ids.contains(&"ip-forwarding-off") || ids.contains(&"kube-proxy-down");
    ensure!(report.verdict == "failing" && is_named && !blames_the_node, "{report:#?}");
    Ok(())
}

const WITH_KUBELETS_RIGHTS: &str = "--kubeconfig /etc/kubernetes/kubelet.conf";

fn sound(lab: &Lab) -> Result<()> {
    let _pods = pods(lab)?;
    healthy(
        on_console(lab, "-t 198.51.100.10:6443 -t default/kubernetes:443")?,
        &["dns", "service", "pool", "targets"],
    )?;
    healthy(in_pod(lab, "debug", "")?, &["dns", "service"])?;
    healthy(
        in_pod(lab, "plain", "-t kubernetes.default:443 -t default/kubernetes:443")?,
        &["dns", "service", "targets"],
    )?;
    let _files = as_kubeadm(lab)?;
    healthy(on_console(lab, WITH_KUBELETS_RIGHTS)?, &["dns", "service", "pool"])?;
    healthy(in_pod(lab, "debug", "")?, &["dns", "service", "pool", "dualstack"])
}

fn broken(lab: &Lab) -> Result<()> {
    let (_pods, _files) = (pods(lab)?, as_kubeadm(lab)?);
    let scale = |lab: &Lab, replicas| lab.kubectl(&["-n", "kube-system", "scale", "deployment/coredns", replicas]);
    {
        let _mend = lab.undo(|lab| scale(lab, "--replicas=2"));
        scale(lab, "--replicas=0")?;
        eventually("DNS is dead", PATIENCE, || failing(on_console(lab, "")?, &["dns-no-endpoints"]))?;
        eventually("a pod finds it dead", PATIENCE, || failing(in_pod(lab, "plain", "")?, &["dns-", "unexplained"]))?;
        failing(on_console(lab, WITH_KUBELETS_RIGHTS)?, &["dns-", "unexplained"])?;
    }
    lab.wait_healthy()?;
    let _mend = lab.undo(|lab| lab.sh("switch", "ip link set w1 up"));
    lab.sh("switch", "ip link set w1 down")?;
    failing(on_console(lab, "")?, &["apiserver-unreachable", "node-isolated", "uplink"])
}
