//! Writes objects to the API server many at a time, as its controllers and kubelets would.

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{Method, Request};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::Value;

use super::objects::{self, Placed};
use crate::harness::Lab;

const AT_ONCE: usize = 16;

pub struct Write {
    method: Method,
    path: String,
    body: Value,
}

/// Writes that must follow one another.
pub type Steps = Vec<Write>;

pub fn create_node(number: usize) -> Steps {
    vec![Write { method: Method::POST, path: "/api/v1/nodes".into(), body: objects::node(number) }]
}

pub fn touch_node(number: usize, mark: usize) -> Steps {
    let body = serde_json::json!({"metadata": {"annotations": {"churn": mark.to_string()}}});
    vec![Write { method: Method::PATCH, path: format!("/api/v1/nodes/{}", objects::node_name(number)), body }]
}

pub fn create_pod(namespace: &str, pod: &Placed, template: &Value) -> Steps {
    let path = format!("/api/v1/namespaces/{namespace}/pods");
    vec![Write { method: Method::POST, path, body: objects::pod(pod, template) }]
}

pub fn run_pod(namespace: &str, pod: &Placed, template: &Value) -> Steps {
    let path = format!("/api/v1/namespaces/{namespace}/pods/{}/status", pod.name);
    let mut steps = create_pod(namespace, pod, template);
    steps.push(Write { method: Method::PATCH, path, body: objects::running(pod, template) });
    steps
}

pub fn delete_pod(namespace: &str, pod: &Placed) -> Steps {
    let path = format!("/api/v1/namespaces/{namespace}/pods/{}", pod.name);
    vec![Write { method: Method::DELETE, path, body: serde_json::json!({"gracePeriodSeconds": 0}) }]
}

pub fn put_slice(slice: &Value, exists: bool) -> Steps {
    let text = |field: &str| slice["metadata"][field].as_str().unwrap_or_default();
    let path = format!("/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices", text("namespace"));
    let (method, path) = if exists { (Method::PUT, format!("{path}/{}", text("name"))) } else { (Method::POST, path) };
    vec![Write { method, path, body: slice.clone() }]
}

pub fn write(lab: &Lab, work: impl Iterator<Item = Steps> + Send) -> Result<()> {
    let kubeconfig = Kubeconfig::read_from(lab.state.join("admin.conf"))?;
    lab.in_network("cp", || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
            config.proxy_url = None;
            let client = Client::try_from(config)?;
            stream::iter(work).map(Ok).try_for_each_concurrent(AT_ONCE, |steps| send(&client, steps)).await
        })
    })
}

async fn send(client: &Client, steps: Steps) -> Result<()> {
    for Write { method, path, body } in steps {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(&path).header("content-type", content_type);
        client.request_text(request.body(serde_json::to_vec(&body)?)?).await.context(path)?;
    }
    Ok(())
}
