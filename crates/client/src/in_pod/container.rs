//! A container of ours, in whichever pod: its spec, and waiting for it.

use std::time::Duration;

use humantime::format_duration;
use kube::api::LogParams;
use kube::core::Request;
use nodenet_k8s::kind::{EVENT, POD};
use nodenet_k8s::{ContainerState, Event, Pod, StateDetail};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::api::{Api, Query, Read, Unread, call};

pub const NAME_PREFIX: &str = "nodenet-probe-";
/// The node may have to pull the image first.
pub const TO_START: Duration = Duration::from_secs(90);
/// A kubelet that is in touch reports on a new container within a second or two.
pub const TO_BE_TAKEN_UP: Duration = Duration::from_secs(30);
/// A pod's network has then been tried more than once.
const TO_GET_A_NETWORK: Duration = Duration::from_secs(20);
pub const POLL: Duration = Duration::from_millis(250);
pub const LONGEST_OUTPUT: u32 = 8 << 20;
const NOBODY: u64 = 65532;

pub struct Container {
    pub namespace: String,
    pub pod: String,
    pub name: String,
    pub image: String,
}

pub fn new_name() -> String {
    NAME_PREFIX.chars().chain(std::iter::repeat_with(fastrand::lowercase).take(6)).collect()
}

/// `client` is the spec of the pod that it runs in, or stands in for.
pub fn spec(name: &str, image: &str, args: &[String], client: &Value) -> Value {
    json!({
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "args": args,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        // All that the restricted Pod Security level asks for.
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": user(client),
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    })
}

/// The first container that is no mesh's proxy.
pub fn application(spec: &Value) -> &Value {
    let mut containers = spec["containers"].as_array().into_iter().flatten();
    containers.find(|it| !it["name"].as_str().is_some_and(Pod::is_sidecar_name)).unwrap_or(&Value::Null)
}

/// The application's own user has passed admission, also where each namespace has its range, as on OpenShift.
fn user(spec: &Value) -> u64 {
    let named = [application(spec), spec].into_iter().find_map(|it| it["securityContext"]["runAsUser"].as_u64());
    named.filter(|user| *user != 0).unwrap_or(NOBODY)
}

pub async fn read_pod<T: DeserializeOwned>(api: &Api, namespace: &str, name: &str) -> Read<T> {
    let found = api.object(POD, Some(namespace), name).await;
    let found = found.map_err(|error| Unread::of(&error, api, "get", "pods", Some(namespace)))?;
    found.ok_or_else(|| format!("the pod {name} is gone").into())
}

impl Container {
    pub async fn running(&self, api: &Api) -> Read<()> {
        match self.started(api).await?.terminated {
            Some(end) => Err(self.ended_badly(&end)),
            None => Ok(()),
        }
    }

    pub async fn log_at_its_end(&self, api: &Api, longest: Duration) -> Read<String> {
        let mut state = self.started(api).await?;
        let began = Instant::now();
        while state.terminated.is_none() {
            if began.elapsed() > longest + TO_BE_TAKEN_UP {
                return Err(format!("the container {} has not finished in {}", self.name, seconds(began)).into());
            }
            tokio::time::sleep(2 * POLL).await;
            state = self.state_in(&read_pod(api, &self.namespace, &self.pod).await?).unwrap_or_default();
        }
        if let Some(end) = state.terminated.filter(|end| end.exit_code != 0) {
            return Err(self.ended_badly(&end));
        }
        let (container, limit_bytes) = (Some(self.name.clone()), Some(LONGEST_OUTPUT.into()));
        let params = LogParams { container, limit_bytes, ..LogParams::default() };
        let request = Request::new(POD.path(Some(&self.namespace))).logs(&self.pod, &params);
        let log = call(api, request, "get", "pods/log", Some(&self.namespace)).await?;
        Ok(String::from_utf8_lossy(&log.unwrap_or_default()).into())
    }

    fn state_in(&self, pod: &Pod) -> Option<ContainerState> {
        let mut statuses = pod.status.container_statuses.iter().chain(&pod.status.ephemeral_container_statuses);
        statuses.find(|status| status.name == self.name).map(|status| status.state.clone())
    }

    /// Its state, once it runs or has run.
    async fn started(&self, api: &Api) -> Read<ContainerState> {
        let (began, mut has_read_events) = (Instant::now(), false);
        loop {
            let pod: Pod = read_pod(api, &self.namespace, &self.pod).await?;
            let node = pod.spec.node_name.as_deref().unwrap_or("its node");
            let state = self.state_in(&pod);
            let waiting = state.as_ref().map(|state| state.waiting.clone());
            let why = match waiting {
                _ if pod.is_finished() && !pod.status.message.is_empty() => pod.status.message.clone(),
                Some(None) => return Ok(state.unwrap_or_default()),
                Some(Some(wait)) if ["Err", "BackOff", "Invalid"].iter().any(|sign| wait.reason.contains(sign)) => {
                    let hint = if wait.reason.contains("Image") { "; --image names another image" } else { "" };
                    format!("{}: {}{hint}", wait.reason, wait.message)
                }
                None if began.elapsed() > TO_BE_TAKEN_UP => format!(
                    "its kubelet has not reported in {}, so the node may be down or cut off from the API server",
                    seconds(began)
                ),
                Some(Some(wait)) if began.elapsed() > TO_START => {
                    format!("it is still in {} after {}", wait.reason, seconds(began))
                }
                _ => {
                    if began.elapsed() > TO_GET_A_NETWORK
                        && !std::mem::replace(&mut has_read_events, true)
                        && let Some(why) = sandbox_failure(api, &pod).await
                    {
                        return Err(format!("a new pod on {node} gets no network: {why}").into());
                    }
                    tokio::time::sleep(POLL).await;
                    continue;
                }
            };
            return Err(format!("the probe's container cannot start on {node}: {why}").into());
        }
    }

    fn ended_badly(&self, end: &StateDetail) -> Unread {
        self.failure(
            &format!("exit code {}", end.exit_code),
            if end.message.is_empty() { &end.reason } else { &end.message },
        )
    }

    /// The command has run, and failed.
    pub fn failure(&self, how: &str, said: &str) -> Unread {
        let said: String = said.lines().next().unwrap_or_default().chars().take(200).collect();
        let advice = "if it is not this release's image, upgrade the agents or give --image";
        format!("{} gave no result ({how}: {said}); {advice}", self.image).into()
    }
}

fn seconds(since: Instant) -> impl std::fmt::Display {
    format_duration(Duration::from_secs(since.elapsed().as_secs()))
}

async fn sandbox_failure(api: &Api, pod: &Pod) -> Option<String> {
    if !pod.addresses().is_empty() {
        return None;
    }
    let field = Some(format!("involvedObject.uid={},reason=FailedCreatePodSandBox", pod.metadata.uid));
    let query = Query { namespace: Some(pod.namespace()), field, ..Query::default() };
    api.list_as(EVENT, query, |event: Event| event.message).await.ok()?.pop()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_user_is_the_applications_but_never_root_or_a_proxys() {
        let with = |name: &str, user: u64| json!({"name": name, "securityContext": {"runAsUser": user}});
        let pods = json!({"runAsUser": 1000});
        for (spec, wanted) in [
            (json!({"containers": [{"name": "app"}]}), NOBODY),
            (json!({"containers": [{"name": "app"}], "securityContext": pods}), 1000),
            (json!({"containers": [with("app", 0)], "securityContext": pods}), NOBODY),
            (json!({"containers": [with("istio-proxy", 1337), with("app", 1_000_680_000)]}), 1_000_680_000),
        ] {
            assert_eq!(user(&spec), wanted, "{spec}");
        }
    }
}
