//! What the canary sees of its own pod.

use std::sync::OnceLock;

use nodenet_core::model::{CanaryPod, Observed};
use nodenet_io::clock;
use tokio::sync::Mutex;

use super::netlink::links::{self, KernelLink};
use super::netlink::{Client, routes};
use super::resolv_conf::ResolvConfReader;
use crate::config::Settings;
use crate::worker::{Activity, Worker};

pub async fn read(settings: &Settings) -> CanaryPod {
    // One for the process, so that a hang strands one thread at most.
    static WORKER: OnceLock<Mutex<Worker<Activity>>> = OnceLock::new();
    let worker = WORKER.get_or_init(|| Mutex::new(Worker::start("own-pod", |activity| activity)));
    let path = settings.resolv_conf.clone();
    let look = move |activity: &mut Activity| {
        activity.set("the pod's links over netlink");
        let interface = interface().unwrap_or_default();
        CanaryPod { resolver: ResolvConfReader::own(path, activity.clone()).read(), ..interface }
    };
    let seen = worker.lock().await.read(look).await;
    CanaryPod {
        version: env!("CARGO_PKG_VERSION").into(),
        age_seconds: clock::uptime().0 / 1000,
        ..seen.unwrap_or_else(|reason| CanaryPod { resolver: Observed::Unknown(reason.into()), ..CanaryPod::default() })
    }
}

/// The cluster network's interface; Multus may add others.
fn interface() -> Option<CanaryPod> {
    let mut client = Client::default();
    let mut candidates = links::dump(&mut client).ok()?;
    candidates.retain(|it| it.link.kind != "loopback" && !it.link.addresses.is_empty());
    let default_link = routes::defaults(&mut client).ok().and_then(|routes| routes.first()?.link);
    let KernelLink { link, peer, .. } =
        candidates.into_iter().min_by_key(|it| (it.link.name != "eth0", Some(it.link.index) != default_link))?;
    Some(CanaryPod {
        addresses: link.addresses.iter().map(|address| address.cidr.ip()).collect(),
        mtu: Some(link.mtu),
        host_link: peer.filter(|_| link.kind == "veth"),
        ..CanaryPod::default()
    })
}
