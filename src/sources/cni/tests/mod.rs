mod configs;
mod ipamd;
mod leases;
mod platforms;
mod ranges;

use std::fs;
use std::path::{Path, PathBuf};

use nodenet_core::model::{HostLocal, RangeSet};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::leases::LeaseReader;
use super::*;

const CONF: &str = "/etc/cni/net.d/10-pods.conflist";
const LEASES: &str = "/var/lib/cni/networks/pods";

/// A node's folders, as the chart mounts them.
struct Disk {
    root: TempDir,
    node: Option<Node>,
    reader: Reader,
}

impl Disk {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let files = NodeFiles::new(root.path().into(), Default::default());
        let reader = Reader { files, conf_dir: "/etc/cni/net.d".into(), leases: LeaseReader::default() };
        let pod_cidrs = vec!["10.244.1.0/24".parse().unwrap()];
        let node = Node { pod_cidrs, runtime: "containerd://2.0.0".into(), ready: true, ..Node::default() };
        Self { root, node: Some(node), reader }
    }

    fn with_ipam(ipam: Value) -> Self {
        let disk = Self::new();
        disk.write(CONF, conflist(ipam));
        disk
    }

    fn path(&self, on_node: &str) -> PathBuf {
        self.root.path().join(on_node.trim_start_matches('/'))
    }

    fn write(&self, on_node: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(on_node).parent().unwrap()).unwrap();
        fs::write(self.path(on_node), content).unwrap();
    }

    fn read(&mut self) -> Cni {
        self.reader.read(self.node.as_ref())
    }

    #[track_caller]
    fn network(&mut self) -> Network {
        match self.read().config {
            Observed::Present(CniConfig::Active(network)) => network,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    fn host_local(&mut self) -> HostLocal {
        match self.network().ipam {
            Ipam::HostLocal(ipam) => ipam,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    fn capacities(&mut self) -> Vec<u128> {
        self.host_local().range_sets.items().iter().map(RangeSet::capacity).collect()
    }

    /// `file: reason`.
    #[track_caller]
    fn refusal(&mut self) -> String {
        match self.read().config {
            Observed::Present(CniConfig::Invalid { file, reason }) => format!("{file}: {reason}"),
            other => panic!("{other:?}"),
        }
    }
}

/// A bridge network named `pods`, with these settings for host-local.
fn conflist(mut ipam: Value) -> String {
    ipam["type"] = "host-local".into();
    format!("{:#}\n", json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "ipam": ipam}]}))
}

fn plain() -> String {
    conflist(json!({"subnet": "10.244.1.0/24"}))
}

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text} lacks one of {parts:?}");
}
