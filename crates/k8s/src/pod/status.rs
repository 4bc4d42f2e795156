use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Condition;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a pod's status")]
pub struct PodStatus {
    pub phase: String,
    pub(super) reason: Option<String>,
    /// Why the kubelet has refused or evicted it.
    pub message: String,
    pub(super) start_time: Option<IgnoredAny>,
    #[serde(rename = "podIP")]
    pub(super) pod_ip: String,
    #[serde(rename = "podIPs")]
    pub(super) pod_ips: Vec<Address>,
    #[serde(rename = "hostIP")]
    pub(super) host_ip: String,
    #[serde(rename = "hostIPs")]
    pub(super) host_ips: Vec<Address>,
    pub(super) conditions: Vec<Condition>,
    pub(super) init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
    pub ephemeral_container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Address {
    pub ip: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub ready: bool,
    pub(super) restart_count: u32,
    pub state: ContainerState,
    pub last_state: ContainerState,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub waiting: Option<StateDetail>,
    pub(super) running: Option<StateDetail>,
    pub terminated: Option<StateDetail>,
}

impl ContainerState {
    pub fn stopped(&self) -> Option<&StateDetail> {
        self.waiting.as_ref().or(self.terminated.as_ref())
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StateDetail {
    pub reason: String,
    pub message: String,
    pub exit_code: i32,
    pub(super) started_at: Option<Timestamp>,
}
