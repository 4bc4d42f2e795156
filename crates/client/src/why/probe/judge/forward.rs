//! A port-forward, which the runtime opens to the pod's loopback address.

use std::time::Duration;

use nodenet_k8s::Pod;
use tokio::io::AsyncReadExt;

use crate::api::Api;

const PATIENCE: Duration = Duration::from_secs(10);
/// A refusal is reported at once, but nothing says that a connection has opened.
const QUIET: Duration = Duration::from_secs(2);

/// Whether something in the pod accepts a connection to this port on loopback.
pub async fn accepts(api: &Api, pod: &Pod, port: u16) -> Result<bool, String> {
    let pods = kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(api.client(), pod.namespace());
    let opened = tokio::time::timeout(PATIENCE, pods.portforward(pod.name(), &[port])).await;
    let mut forward =
        opened.map_err(|_| "the port-forward did not open in time")?.map_err(|error| match error.to_string() {
            text if text.contains("403") => {
                format!("you may not get and create pods/portforward in the namespace {}", pod.namespace())
            }
            text => format!("the port-forward failed: {text}"),
        })?;
    let (mut stream, error) =
        forward.take_stream(port).zip(forward.take_error(port)).ok_or("the port-forward has no stream")?;
    let spoke = async {
        if stream.read_u8().await.is_err() {
            std::future::pending().await
        }
    };
    let complaint = tokio::select! {
        complaint = error => complaint,
        () = spoke => None,
        () = tokio::time::sleep(QUIET) => None,
    };
    forward.abort();
    match complaint {
        Some(text) if text.to_lowercase().contains("connection refused") => Ok(false),
        Some(text) if !text.contains("reset by peer") => Err(format!("the port-forward failed: {text}")),
        _ => Ok(true),
    }
}
