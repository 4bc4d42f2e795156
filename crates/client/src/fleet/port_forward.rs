//! A GET through a port-forward. It goes by way of the kubelet, whose port the API server can always reach.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::Portforwarder;

use super::{AgentPod, Unreached};
use crate::api::{Api, Reply, describe};

/// The runtime's complaint comes on a stream of its own, about when the data stream ends.
const COMPLAINT_LAG: Duration = Duration::from_millis(500);

/// Its task would otherwise outlive a request that is given up.
struct Forward(Portforwarder);

impl Drop for Forward {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub async fn get(api: &Api, agent: &AgentPod, path: &str) -> Result<Reply, Unreached> {
    let pods = kube::Api::<Pod>::namespaced(api.client(), &agent.namespace);
    let mut forward = Forward(pods.portforward(&agent.name, &[agent.port]).await.map_err(|error| match error {
        kube::Error::Api(status) if status.code == 403 => Unreached::Denied(status.message),
        kube::Error::Api(status) => Unreached::Silent(status.message),
        error => Unreached::Silent(describe(&error)),
    })?);
    let (stream, complaint) = (forward.0.take_stream(agent.port).zip(forward.0.take_error(agent.port)))
        .ok_or_else(|| Unreached::Silent("the port-forward has no stream".into()))?;
    let cause = match Reply::get(stream, "localhost", path).await {
        Ok(reply) => return Ok(reply),
        Err(cause) => tokio::time::timeout(COMPLAINT_LAG, complaint).await.ok().flatten().unwrap_or(cause),
    };
    let is_refused = cause.to_lowercase().contains("connection refused");
    Err(Unreached::Silent(if is_refused { format!("nothing listens on port {}", agent.port) } else { cause }))
}
