//! Talking through a port-forward. It goes by way of the kubelet, whose port the API server can always reach.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::Portforwarder;
use nodenet_io::http::Stream;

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
    let get = async |stream| Reply::get(stream, "localhost", path).await;
    port_forward(api, &agent.namespace, &agent.name, agent.port, get).await
}

pub async fn port_forward<T>(
    api: &Api,
    namespace: &str,
    pod: &str,
    port: u16,
    talk: impl AsyncFnOnce(Box<dyn Stream>) -> Result<T, String>,
) -> Result<T, Unreached> {
    let pods = kube::Api::<Pod>::namespaced(api.client(), namespace);
    let mut forward = Forward(pods.portforward(pod, &[port]).await.map_err(|error| match error {
        kube::Error::Api(status) if status.code == 403 => Unreached::Denied(status.message),
        kube::Error::Api(status) => Unreached::Silent(status.message),
        error => Unreached::Silent(describe(&error)),
    })?);
    let (stream, complaint) = (forward.0.take_stream(port).zip(forward.0.take_error(port)))
        .ok_or_else(|| Unreached::Silent("the port-forward has no stream".into()))?;
    let cause = match talk(Box::new(stream)).await {
        Ok(reply) => return Ok(reply),
        Err(cause) => tokio::time::timeout(COMPLAINT_LAG, complaint).await.ok().flatten().unwrap_or(cause),
    };
    let is_refused = cause.to_lowercase().contains("connection refused");
    Err(Unreached::Silent(if is_refused { format!("nothing listens on port {port}") } else { cause }))
}
