//! An agent's pod: where it listens, and what is wrong with it. Only the few fields needed are read.

use nodenet_core::model::AGENT_HTTP_PORT;
use serde::Deserialize;

const LONGEST_LINE: usize = 500;

#[derive(Clone, Default)]
pub struct AgentPod {
    pub namespace: String,
    pub name: String,
    pub port: u16,
    pub not_running: Option<String>,
    /// How its container last ended, while that has not become ready again.
    pub last_words: Option<String>,
}

impl AgentPod {
    pub(super) fn of(pod: PodObject) -> Self {
        let mut ports = pod.spec.containers.iter().flat_map(|container| &container.ports);
        let port = ports.find(|port| port.name == "http").map_or(AGENT_HTTP_PORT, |port| port.number);
        let statuses = &pod.status.container_statuses;
        // A sidecar's trouble is not the agent's.
        let container = statuses.iter().find(|container| container.name == "agent").or(statuses.first());
        let stopped = container.and_then(|it| it.state.waiting.as_ref().or(it.state.terminated.as_ref()));
        let ended = (container.filter(|container| !container.ready))
            .and_then(|it| it.state.terminated.as_ref().or(it.last_state.terminated.as_ref()));
        let phase = Some(&pod.status.phase).filter(|phase| *phase != "Running");
        Self {
            not_running: stopped.map(|state| &state.reason).or(phase).cloned(),
            last_words: ended.map(State::last_words),
            namespace: pod.metadata.namespace,
            name: pod.metadata.name,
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

impl State {
    /// The chart has the kubelet copy the log's end into the message, so this needs no right to read logs.
    fn last_words(&self) -> String {
        let how = match self.reason.as_str() {
            "" | "Error" => format!("it ended with exit code {}", self.exit_code),
            reason => format!("it ended with exit code {} ({reason})", self.exit_code),
        };
        let is_telling = |line: &&str| !line.is_empty() && !line.starts_with("note: run with `RUST_BACKTRACE");
        let is_usage = |line: &&str| line.starts_with("For more information") || line.starts_with("Usage: ");
        let Some(line) = self.message.lines().map(str::trim).rfind(|line| is_telling(line) && !is_usage(line)) else {
            return how;
        };
        // Without their times, the lines of agents that die alike are told once.
        let untimed = line.split_once(' ').filter(|(time, _)| time.parse::<jiff::Timestamp>().is_ok());
        let line: String = untimed.map_or(line, |(_, rest)| rest.trim_start()).chars().take(LONGEST_LINE).collect();
        format!("{how}, and its last log line is: {line}")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodObject {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    name: String,
    pub namespace: String,
    pub deletion_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub node_name: String,
    pub host_network: bool,
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    ports: Vec<Port>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Port {
    name: String,
    #[serde(rename = "containerPort")]
    number: u16,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub phase: String,
    #[serde(rename = "podIP")]
    pub pod_ip: Option<serde::de::IgnoredAny>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    ready: bool,
    state: States,
    last_state: States,
}

#[derive(Default, Deserialize)]
struct States {
    waiting: Option<State>,
    terminated: Option<State>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct State {
    reason: String,
    message: String,
    exit_code: i32,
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
