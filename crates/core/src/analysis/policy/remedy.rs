//! The smallest policy that would allow a denied flow.

use ipnetwork::IpNetwork;
use serde_json::json;

use super::{Direction, Flow, Labels, NAMESPACE_NAME, Policy, Selector, Transport};

/// These change with the next rollout or run.
const PASSING_LABELS: [&str; 12] = [
    "app.kubernetes.io/version",
    "helm.sh/chart",
    "pod-template-hash",
    "rollouts-pod-template-hash",
    "controller-revision-hash",
    "pod-template-generation",
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
];

/// As YAML. It selects only pods that `isolating` isolates already, so it takes nothing away from any other.
/// `None` when the other end is neither a pod nor a known address.
pub fn smallest_policy(
    flow: &Flow,
    direction: Direction,
    isolating: &Policy,
    transports: &[Transport],
) -> Option<String> {
    let (own, other) = flow.ends(direction);
    let own = own.pod?;
    let mut selected = isolating.spec.pod_selector.clone();
    selected.match_labels.extend(lasting(own.labels));
    let peer = match other.pod {
        Some(pod) => {
            let pods = format!("podSelector: {}", selector(&Selector::of(lasting(pod.labels))));
            if pod.namespace == own.namespace {
                pods
            } else {
                let namespace = Selector::of([(NAMESPACE_NAME.into(), pod.namespace.into())].into());
                format!("namespaceSelector: {}\n          {pods}", selector(&namespace))
            }
        }
        None => format!("ipBlock: {{cidr: \"{}\"}}", IpNetwork::from(other.address?)),
    };
    let ports: Vec<_> = transports.iter().map(|kind| format!("{{port: {}, protocol: {kind}}}", flow.port)).collect();
    let side = if direction == Direction::Ingress { "from" } else { "to" };
    let name = format!(
        "allow-{}-{side}-{}-{}",
        nickname(Some(own.labels)),
        nickname(other.pod.map(|pod| pod.labels)),
        flow.port
    );
    let lines = [
        "apiVersion: networking.k8s.io/v1".into(),
        "kind: NetworkPolicy".into(),
        format!(
            "metadata: {{name: {name}-{:04x}, namespace: {}}}",
            digest(&format!("{selected}{peer}{ports:?}")),
            json!(own.namespace)
        ),
        "spec:".into(),
        format!("  podSelector: {}", selector(&selected)),
        format!("  policyTypes: [{direction:?}]"),
        format!("  {direction}:"),
        format!("    - {side}:"),
        format!("        - {peer}"),
        format!("      ports: [{}]\n", ports.join(", ")),
    ];
    Some(lines.join("\n"))
}

/// Two different suggestions must not share a name, or applying one would replace the other.
fn digest(text: &str) -> u16 {
    text.bytes().fold(0, |sum: u16, byte| sum.wrapping_mul(31).wrapping_add(byte.into()))
}

fn lasting(labels: &Labels) -> Labels {
    let mut kept = labels.clone();
    kept.retain(|key, _| !PASSING_LABELS.contains(&key.as_str()));
    // An empty selector would match every pod.
    if kept.is_empty() { labels.clone() } else { kept }
}

fn nickname(labels: Option<&Labels>) -> String {
    let Some(labels) = labels else { return "address".into() };
    let name = ["app.kubernetes.io/name", "app", "k8s-app", "name"].iter().find_map(|key| labels.get(*key));
    let name = name.map_or("pod", String::as_str).to_lowercase();
    name.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect()
}

/// JSON's quoting is YAML's too, and keeps a value such as `true` a string.
fn selector(selector: &Selector) -> String {
    let labels: Vec<_> =
        selector.match_labels.iter().map(|(key, value)| format!("{}: {}", json!(key), json!(value))).collect();
    let labels = (!labels.is_empty()).then(|| format!("matchLabels: {{{}}}", labels.join(", ")));
    let expressions = &selector.match_expressions;
    let expressions = (!expressions.is_empty()).then(|| format!("matchExpressions: {}", json!(expressions)));
    format!("{{{}}}", labels.into_iter().chain(expressions).collect::<Vec<_>>().join(", "))
}
