//! An ephemeral container in the pod itself. Kubernetes never takes one out of the pod's spec.

use http::StatusCode;
use kube::api::{Patch, PatchParams};
use kube::core::Request;
use nodenet_k8s::Pod;
use nodenet_k8s::kind::POD;
use serde_json::{Value, json};

use super::container::{self, Container, NAME_PREFIX};
use super::{Launcher, Trouble, pull_rights};
use crate::api::{ReadError, Unread};
use crate::output;

pub async fn start(
    launcher: &Launcher<'_>,
    pod: &Pod,
    args: Vec<String>,
    may_reuse: bool,
) -> Result<Container, Trouble> {
    let (api, image, namespace) = (launcher.api, launcher.image, pod.namespace());
    let whole: Value = container::read_pod(api, namespace, pod.name()).await?;
    let named = |name: &str| Container {
        namespace: namespace.into(),
        pod: pod.name().into(),
        name: name.into(),
        image: image.into(),
    };
    if let Some(name) = reusable(&whole, image, &args).filter(|_| may_reuse) {
        return Ok(named(name));
    }
    if let Some(doubt) = pull_rights::doubt(api, launcher.pull_secrets, &whole["spec"]).await {
        // A stand-in would have the same secrets.
        return Err(Trouble::Failed(doubt.into()));
    }
    let name = container::new_name();
    let patch = json!({"spec": {"ephemeralContainers": [container::spec(&name, image, &args, &whole["spec"])]}});
    let pods = Request::new(POD.path(Some(namespace)));
    let request =
        pods.patch_subresource("ephemeralcontainers", pod.name(), &PatchParams::default(), &Patch::Strategic(patch));
    let unread = |status, cause| {
        Unread::of(&ReadError { status, cause }, api, "patch", "pods/ephemeralcontainers", Some(namespace))
    };
    let request = request.map_err(|error| unread(None, error.to_string()))?;
    let reply = api.send(request).await.map_err(|cause| unread(None, cause))?;
    match reply.status {
        status if status.is_success() => {
            output::remark(&format!("added the ephemeral container {name} to {}", pod.metadata.key()));
            Ok(named(&name))
        }
        // A webhook, a right or Pod Security, and an admission policy or a static pod.
        status @ (StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN | StatusCode::UNPROCESSABLE_ENTITY) => {
            Err(Trouble::Refused(unread(Some(status), reply.complaint())))
        }
        status => Err(Trouble::Failed(unread(Some(status), reply.complaint()))),
    }
}

/// One that has not ended, and is just as we would make it. One that cannot start counts, since another would not either.
fn reusable<'a>(pod: &'a Value, image: &str, args: &[String]) -> Option<&'a str> {
    let statuses = || pod["status"]["ephemeralContainerStatuses"].as_array().into_iter().flatten();
    let is_ours = |it: &&Value| {
        let is_plain =
            ["command", "env", "envFrom", "volumeMounts", "targetContainerName"].iter().all(|key| it[key].is_null());
        let has_ended =
            statuses().any(|status| status["name"] == it["name"] && status["state"]["terminated"].is_object());
        it["image"] == image && it["args"] == json!(args) && is_plain && !has_ended
    };
    let containers = pod["spec"]["ephemeralContainers"].as_array()?.iter().filter(is_ours);
    containers.filter_map(|it| it["name"].as_str()).find(|name| name.starts_with(NAME_PREFIX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_live_container_that_is_like_ours_is_used_again() {
        let (name, args) = (container::new_name(), ["wait".to_owned()]);
        let is_reused = |key: &str, value: Value, state: &str| {
            let mut spec = container::spec(&name, "nodenet:2", &args, &Value::Null);
            spec[key] = value;
            let status = json!({"ephemeralContainerStatuses": [{"name": name, "state": {state: {}}}]});
            reusable(&json!({"spec": {"ephemeralContainers": [spec]}, "status": status}), "nodenet:2", &args).is_some()
        };
        let states = ["waiting", "running", "terminated"];
        assert_eq!(states.map(|state| is_reused("resources", json!({}), state)), [true, true, false]);
        for (key, value) in [
            ("image", json!("nodenet:1")),
            ("args", json!(["agent"])),
            ("command", json!(["sh"])),
            ("volumeMounts", json!([{"mountPath": "/nodenet"}])),
        ] {
            assert!(!is_reused(key, value, "running"), "{key}");
        }
    }
}
