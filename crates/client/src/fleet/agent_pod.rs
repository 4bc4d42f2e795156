//! Finding the agents' pods: where each listens, and what is wrong with it.

use nodenet_core::model::AGENT_HTTP_PORT;
use nodenet_k8s::{Pod, StateDetail};

use crate::api::{Api, Query, ReadError};

const AGENTS: &str = "app.kubernetes.io/name=nodenet,app.kubernetes.io/component=agent";
const USUAL_NAMESPACE: &str = "nodenet";
const LONGEST_LINE: usize = 500;

#[derive(Clone, Default)]
pub struct AgentPod {
    pub namespace: String,
    pub name: String,
    pub node: String,
    pub image: String,
    pub port: u16,
    pub not_running: Option<String>,
    /// How its container last ended, while that has not become ready again.
    pub last_words: Option<String>,
}

impl AgentPod {
    /// The agents on `node`, or on all nodes. During a rollout a node can have two, and the one to ask comes last.
    pub async fn find(api: &Api, namespace: Option<&str>, node: Option<&str>) -> Result<Vec<Self>, ReadError> {
        let field = node.map(|node| format!("spec.nodeName={node}"));
        let find_in = async |namespace: Option<&str>| {
            let mut pods: Vec<Pod> =
                api.list(Query { namespace, labels: Some(AGENTS.into()), field: field.clone() }).await?;
            // Any tenant can copy the labels, and `why --probe` runs the agent's image in the client's pod.
            pods.retain(|pod| pod.spec.host_network);
            pods.sort_by_key(|pod| (pod.is_running(), !pod.is_terminating()));
            Ok::<Vec<Self>, ReadError>(pods.into_iter().map(Self::of).collect())
        };
        let refusal = match find_in(namespace).await {
            Err(refusal) if refusal.is_forbidden() && namespace.is_none() => refusal,
            found => return found,
        };
        // Someone who may not look everywhere may still look in their own namespace, or where nodenet usually is.
        for namespace in [api.default_namespace(), USUAL_NAMESPACE] {
            if let Some(agents) = find_in(Some(namespace)).await.ok().filter(|agents| !agents.is_empty()) {
                return Ok(agents);
            }
        }
        Err(refusal)
    }

    fn of(pod: Pod) -> Self {
        let port = pod.ports().find(|port| port.name == "http").map_or(AGENT_HTTP_PORT, |port| port.number);
        let statuses = &pod.status.container_statuses;
        // A sidecar's trouble is not the agent's.
        let container = statuses.iter().find(|container| container.name == "agent").or(statuses.first());
        let stopped = container.and_then(|it| it.state.stopped());
        let ended = (container.filter(|container| !container.ready))
            .and_then(|it| it.state.terminated.as_ref().or(it.last_state.terminated.as_ref()));
        let phase = Some(&pod.status.phase).filter(|phase| *phase != "Running");
        Self {
            not_running: stopped.map(|state| &state.reason).or(phase).cloned(),
            last_words: ended.map(last_words),
            namespace: pod.metadata.namespace,
            name: pod.metadata.name,
            node: pod.spec.node_name.unwrap_or_default(),
            image: pod.spec.containers.into_iter().next().unwrap_or_default().image,
            port,
        }
    }

    pub(super) fn with_last_words(&self, trouble: String) -> String {
        match &self.last_words {
            Some(words) => format!("{trouble}; {words}"),
            None => trouble,
        }
    }
}

/// The chart has the kubelet copy the log's end into the message, so this needs no right to read logs.
fn last_words(ended: &StateDetail) -> String {
    let how = match ended.reason.as_str() {
        "" | "Error" => format!("it ended with exit code {}", ended.exit_code),
        reason => format!("it ended with exit code {} ({reason})", ended.exit_code),
    };
    let is_telling = |line: &&str| !line.is_empty() && !line.starts_with("note: run with `RUST_BACKTRACE");
    let is_usage = |line: &&str| line.starts_with("For more information") || line.starts_with("Usage: ");
    let Some(line) = ended.message.lines().map(str::trim).rfind(|line| is_telling(line) && !is_usage(line)) else {
        return how;
    };
    // Without their times, the lines of agents that die alike are told once.
    let untimed = line.split_once(' ').filter(|(time, _)| time.parse::<jiff::Timestamp>().is_ok());
    let line: String = untimed.map_or(line, |(_, rest)| rest.trim_start()).chars().take(LONGEST_LINE).collect();
    format!("{how}, and its last log line is: {line}")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn with(container: Value) -> (Option<String>, Option<String>) {
        let pod = json!({"status": {"phase": "Running", "containerStatuses": [container]}});
        let agent = AgentPod::of(serde_json::from_value(pod).unwrap());
        (agent.not_running, agent.last_words)
    }

    #[test]
    fn a_crash_is_told_with_the_last_line_of_the_log() {
        let log = "2026-01-02T03:04:05.1Z  INFO starting\n2026-01-02T03:04:05.2Z ERROR cannot listen\n\n";
        let crash = json!({"terminated": {"reason": "Error", "exitCode": 1, "message": log}});
        let words = Some("it ended with exit code 1, and its last log line is: ERROR cannot listen".to_owned());
        let backing_off = json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": crash});
        assert_eq!(with(backing_off), (Some("CrashLoopBackOff".into()), words.clone()));
        assert_eq!(with(json!({"state": crash})), (Some("Error".into()), words.clone()));
        assert_eq!(with(json!({"state": {"running": {}}, "lastState": crash})), (None, words));
        assert_eq!(with(json!({"ready": true, "state": {"running": {}}, "lastState": crash})), (None, None));
        let killed = json!({"state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}});
        assert_eq!(with(killed).1.unwrap(), "it ended with exit code 137 (OOMKilled)");
    }
}
