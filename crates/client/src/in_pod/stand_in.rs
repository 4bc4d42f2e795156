//! A short-lived pod on another pod's node, with its labels, account and DNS settings.
//!
//! A Job makes it. So it has a controller, and no ReplicaSet adopts it; and the cluster removes it if we cannot.

use std::time::Duration;

use nodenet_core::analysis::selector::Labels;
use nodenet_k8s::Pod;
use nodenet_k8s::kind::{JOB, POD};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::container::{self, Container, POLL, TO_START};
use super::leftovers::{LABEL, pods_of};
use super::{Launcher, guest};
use crate::api::{Api, Read, create};
use crate::output;

const CONTAINER: &str = "probe";
/// For the Job's controller to make the pod.
const TO_BE_MADE: Duration = Duration::from_secs(20);
/// What decides where a pod runs, who it is to a policy, and how it resolves names.
const COPIED: [&str; 9] = [
    "nodeName",
    "tolerations",
    "runtimeClassName",
    "imagePullSecrets",
    "serviceAccountName",
    "hostNetwork",
    "dnsPolicy",
    "dnsConfig",
    "hostAliases",
];

pub async fn start(
    launcher: &Launcher<'_>,
    name: &str,
    client: &Pod,
    labels: &Labels,
    args: Vec<String>,
    longest: Duration,
) -> Read<Container> {
    let (api, namespace) = (launcher.api, client.namespace());
    let whole: Value = container::read_pod(api, namespace, client.name()).await?;
    let lifetime = TO_BE_MADE + TO_START + longest;
    let probe = container::spec(CONTAINER, launcher.image, &args, &whole["spec"]);
    let mut pod = template(name, &whole["spec"], labels, probe, lifetime);
    // A Job tells of a refused pod only in Events, so the pod is tried first.
    let mut refusal = None;
    for resources in resources_to_try(&whole["spec"]) {
        pod["spec"]["containers"][0]["resources"] = resources;
        refusal = rehearse(api, namespace, name, &pod).await.err();
        if refusal.is_none() {
            break;
        }
    }
    refusal.map_or(Ok(()), Err)?;
    launcher.leftovers.add(api, namespace, name);
    if let Err(unread) = create(api, JOB, Some(namespace), &job(name, &pod, lifetime), false).await {
        // Unless it was plainly forbidden, it may have been made all the same.
        if unread.right.is_some() {
            launcher.leftovers.forget(name);
        }
        return Err(unread);
    }
    output::remark(&format!("made the Job {name} in {namespace}, to stand in for {}", client.name()));
    let began = Instant::now();
    while began.elapsed() < TO_BE_MADE {
        if let Some(made) = pods_of(api, namespace, name).await?.pop() {
            let image = launcher.image.into();
            return Ok(Container { namespace: namespace.into(), pod: made.name, name: CONTAINER.into(), image });
        }
        tokio::time::sleep(POLL).await;
    }
    // Another pod may have taken the last of a quota meanwhile.
    rehearse(api, namespace, name, &pod).await?;
    Err(format!("the Job {name} has made no pod in {}", humantime::format_duration(TO_BE_MADE)).into())
}

async fn rehearse(api: &Api, namespace: &str, name: &str, template: &Value) -> Read<()> {
    let mut pod = template.clone();
    pod["metadata"]["name"] = name.into();
    // The Job's controller makes the real one, so the user needs no right to.
    create(api, POD, Some(namespace), &pod, true)
        .await
        .map(drop)
        .or_else(|unread| if unread.right.is_some() { Ok(()) } else { Err(unread) })
}

/// The first fits on a full node, and has no CPU limit to spoil the times. The others are for a quota or a LimitRange:
/// the last is what the client itself was admitted with.
pub fn resources_to_try(client: &Value) -> [Value; 4] {
    let small = json!({"cpu": "1m", "memory": "16Mi"});
    let fixed = json!({"cpu": "250m", "memory": "64Mi"});
    let clients = |side: &str| {
        let all = container::application(client)["resources"][side].as_object().into_iter().flatten();
        let plain = all.filter(|(name, _)| ["cpu", "memory", "ephemeral-storage"].contains(&name.as_str()));
        Value::Object(plain.map(|(name, amount)| (name.clone(), amount.clone())).collect())
    };
    [
        json!({"requests": small, "limits": {"memory": "64Mi"}}),
        json!({"requests": small, "limits": fixed}),
        json!({"requests": fixed, "limits": fixed}),
        json!({"requests": clients("requests"), "limits": clients("limits")}),
    ]
}

fn template(name: &str, client: &Value, labels: &Labels, mut probe: Value, lifetime: Duration) -> Value {
    // Some load balancers go by the containers' readiness, and not the pod's. This check is never due.
    probe["readinessProbe"] =
        json!({"exec": {"command": [guest::PROGRAM, "--version"]}, "initialDelaySeconds": 2 * lifetime.as_secs()});
    let mut labels = labels.clone();
    labels.insert(LABEL.into(), name.into());
    let mut spec = json!({
        "containers": [probe],
        "readinessGates": [{"conditionType": "nodenet/never-ready"}],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "securityContext": {"sysctls": client["securityContext"]["sysctls"]},
    });
    for key in COPIED {
        spec[key] = client[key].clone();
    }
    json!({"metadata": {"labels": labels, "annotations": without_a_mesh()}, "spec": spec})
}

/// A pod's annotations. A mesh's proxy would outlive the probe.
pub fn without_a_mesh() -> Value {
    json!({
        "sidecar.istio.io/inject": "false",
        "linkerd.io/inject": "disabled",
        "kuma.io/sidecar-injection": "disabled",
        "consul.hashicorp.com/connect-inject": "false",
    })
}

fn job(name: &str, template: &Value, lifetime: Duration) -> Value {
    json!({
        "metadata": {"name": name, "labels": {LABEL: name}},
        "spec": {
            // The usual selector would clash with the labels of a client that is itself a Job's pod.
            "manualSelector": true,
            "selector": {"matchLabels": {LABEL: name}},
            "backoffLimit": 0,
            "activeDeadlineSeconds": lifetime.as_secs(),
            "ttlSecondsAfterFinished": 0,
            "template": template,
        },
    })
}
