//! The time of an answer, before and after 10,000 pods are made in another namespace.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use kube::config::{KubeConfigOptions, Kubeconfig};
use nodenet_testkit::Command;
use serde_json::json;

use super::make_namespace;
use super::rights::{clear_shop, write_shop};
use crate::harness::{Lab, output};

const PODS: usize = 10_000;
const RUNS: usize = 11;
const CROWD: &str = "/api/v1/namespaces/crowd/pods";

pub fn pods_elsewhere(lab: &Lab) -> Result<()> {
    let _remove = lab.undo(|lab| {
        lab.kubectl(&["delete", "--raw", &format!("{CROWD}?gracePeriodSeconds=0")]).and_then(|_| clear_shop(lab))
    });
    write_shop(lab)?;
    let before = median(lab)?;
    make_namespace(lab, "crowd")?;
    make_crowd(lab)?;
    let after = median(lab)?;
    println!("\nmedian of {RUNS} answers: {before:.0?} alone, {after:.0?} with {PODS} pods elsewhere");
    ensure!(after < Duration::from_secs(2) && after < 2 * before + Duration::from_millis(100));
    Ok(())
}

fn median(lab: &Lab) -> Result<Duration> {
    lab.in_network("cp", || {
        let mut why = Command::new(Lab::binary());
        why.args(["why", "shop/pod/web", "shop/svc/db:80"]).env_clear().env("KUBECONFIG", lab.state.join("admin.conf"));
        let timed = |_| {
            let start = Instant::now();
            output(&mut why).map(|_| start.elapsed())
        };
        let mut times = (0..RUNS).map(timed).collect::<Result<Vec<_>>>()?;
        times.sort();
        Ok(times[RUNS / 2])
    })
}

fn make_crowd(lab: &Lab) -> Result<()> {
    let kubeconfig = Kubeconfig::read_from(lab.state.join("admin.conf"))?;
    lab.in_network("cp", || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
            config.proxy_url = None;
            let client = kube::Client::try_from(config)?;
            let create = async |number: usize| {
                let spec =
                    json!({"nodeName": format!("n{}", number / 100), "containers": [{"name": "main", "image": "app"}]});
                let pod = json!({"metadata": {"name": format!("pod-{number}"), "labels": {"app": "db"}}, "spec": spec});
                let request = http::Request::post(CROWD).header("content-type", "application/json");
                client.request_text(request.body(pod.to_string().into_bytes())?).await?;
                anyhow::Ok(())
            };
            stream::iter(0..PODS).map(create).buffer_unordered(16).try_collect().await
        })
    })
}
