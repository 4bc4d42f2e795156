//! Running the probe in an ephemeral container of the client's pod.

use std::time::Duration;

use kube::api::{LogParams, Patch, PatchParams};
use kube::core::Request;
use nodenet_k8s::Pod;
use nodenet_k8s::kind::POD;
use serde_json::json;

use super::wire::{Line, Order, Results};
use crate::api::Api;
use crate::output;
use crate::why::source::{Read, call};

/// The node may have to pull the image first.
const PATIENCE: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(250);
const NOBODY: u32 = 65532;

pub async fn run(api: &Api, pod: &Pod, image: &str, order: &Order) -> Read<Results> {
    if !pod.is_running() {
        return Err(format!("{} cannot send anything: {}", pod.name(), pod.trouble()).into());
    }
    let (pods, namespace) = (Request::new(POD.path(Some(pod.namespace()))), Some(pod.namespace()));
    let name = format!("nodenet-why-{}", std::iter::repeat_with(fastrand::lowercase).take(6).collect::<String>());
    let container = json!({
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "args": ["why-probe", json!(order).to_string()],
        // All that the restricted Pod Security level asks for.
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": NOBODY,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    });
    let log = |container: Option<String>| {
        pods.logs(pod.name(), &LogParams { container, limit_bytes: Some(1 << 20), ..LogParams::default() })
    };
    // The container cannot be taken back, so it is not added for someone who could not read its answer.
    if let Err(unread) = call(api, log(Some(name.clone())), "get", "pods/log", namespace).await
        && unread.right.is_some()
    {
        return Err(unread);
    }
    let patch = Patch::Strategic(json!({"spec": {"ephemeralContainers": [container]}}));
    let request = pods.patch_subresource("ephemeralcontainers", pod.name(), &PatchParams::default(), &patch);
    let gone = || format!("the pod {} is gone", pod.name());
    call(api, request, "patch", "pods/ephemeralcontainers", namespace).await?.ok_or_else(gone)?;
    output::remark(&format!("added the ephemeral container {name} to {}/{}", pod.namespace(), pod.name()));

    let finished = async {
        loop {
            tokio::time::sleep(POLL).await;
            let body = call(api, pods.get(pod.name(), &Default::default()), "get", "pods", namespace)
                .await?
                .ok_or_else(gone)?;
            let statuses = serde_json::from_slice::<Pod>(&body).unwrap_or_default().status.ephemeral_container_statuses;
            let Some(status) = statuses.into_iter().find(|status| status.name == name) else { continue };
            if let Some(end) = status.state.terminated {
                return Read::Ok(end);
            }
            if let Some(wait) = status
                .state
                .waiting
                .filter(|wait| ["Err", "BackOff", "Invalid"].iter().any(|sign| wait.reason.contains(sign)))
            {
                return Err(format!(
                    "the probe's container cannot start: {}: {}; --image names another image",
                    wait.reason, wait.message
                )
                .into());
            }
        }
    };
    let late = |_| format!("the probe's container {name} has not finished in {}", humantime::format_duration(PATIENCE));
    let end = tokio::time::timeout(PATIENCE + order.longest(), finished).await.map_err(late)??;
    let log = call(api, log(Some(name.clone())), "get", "pods/log", namespace).await?.ok_or_else(gone)?;
    let results = log.split(|byte| *byte == b'\n').find_map(|line| match serde_json::from_slice(line) {
        Ok(Line::Results(results)) => Some(*results),
        _ => None,
    });
    results.ok_or_else(|| {
        let said: String =
            String::from_utf8_lossy(&log).lines().next().unwrap_or(&end.message).chars().take(200).collect();
        format!(
            "{image} gave no result (exit code {}: {said}); upgrade the agents, or name this release's image with --image",
            end.exit_code
        )
        .into()
    })
}
