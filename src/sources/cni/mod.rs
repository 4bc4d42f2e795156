//! The active CNI network and its leases, read as the runtime and the plugins read them.

pub mod conf;
mod doubts;
pub mod flannel;
mod folder;
pub mod host_local;
mod ipamd;
pub mod json;
mod leases;
mod network;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use nodenet_core::model::{Cni, CniConfig, CniDetails, Ipam, IpamKind, Network, Node, Observed};

use self::leases::LeaseReader;
use super::file_watch::{FileWatch, Remembered};
use super::files::NodeFiles;
use crate::config::Settings;
use crate::worker::Worker;

pub struct CniReader {
    worker: Worker<Reader>,
    known: Remembered<Cni>,
    /// The Node that it was read for.
    node: Option<Node>,
    ipamd: ipamd::Follower,
}

struct Reader {
    files: NodeFiles,
    conf_dir: PathBuf,
    leases: LeaseReader,
}

impl CniReader {
    pub fn new(settings: &Settings) -> Self {
        let (root, conf_dir) = (settings.host_root.clone(), settings.cni.conf_dir.clone());
        let files = |activity| NodeFiles::new(root, activity).watched_by(FileWatch::shared());
        let reader = |activity| Reader { files: files(activity), conf_dir, leases: LeaseReader::default() };
        let known = Remembered::new(FileWatch::shared());
        Self { worker: Worker::start("cni", reader), known, node: None, ipamd: ipamd::Follower::default() }
    }

    pub async fn read(&mut self, node: Option<&Node>) -> Cni {
        if self.node.as_ref() != node {
            self.node = node.cloned();
            self.known.forget();
        }
        let read = async {
            let node = node.cloned();
            self.worker.read(move |reader| reader.read(node.as_ref())).await.unwrap_or_else(|reason| Cni {
                config: Observed::Unknown(reason.as_str().into()),
                leases: Observed::Unknown(reason.into()),
                ..Cni::default()
            })
        };
        // The most leases are megabytes, and not worth another copy.
        let is_worth_keeping = |cni: &Cni| cni.leases.why_unknown().is_none() && cni.leases.items().len() <= 1024;
        let cni = self.known.or_read(read, is_worth_keeping).await;
        let is_aws = matches!(cni.config.get(), Some(CniConfig::Active(it)) if it.ipam_kind() == Some(IpamKind::Aws));
        Cni { ipamd: self.ipamd.read(is_aws).await, ..cni }
    }
}

impl Reader {
    fn read(&mut self, node: Option<&Node>) -> Cni {
        let mut details = CniDetails::default();
        let config = folder::read(&self.files, &self.conf_dir, node, &mut details);
        let leases = match &config {
            Observed::Present(CniConfig::Active(Network { ipam, plugin, .. })) => match ipam {
                Ipam::HostLocal(ipam) => match self.leases.read(&self.files, Path::new(&*ipam.lease_folder)) {
                    // A default install does not mount Antrea's folder, and its pods can be counted instead.
                    Observed::Unknown(reason) if plugin == network::ANTREA => Observed::NotApplicable(reason),
                    leases => leases,
                },
                Ipam::Other(name) => {
                    Observed::NotApplicable(format!("addresses come from {name}, not host-local").into())
                }
            },
            Observed::Unknown(reason) => Observed::Unknown(reason.clone()),
            _ => Observed::NotApplicable("no CNI network is active".into()),
        };
        Cni { config, leases, details, ipamd: None }
    }
}

/// Why a config yields no network.
#[derive(Debug, PartialEq)]
pub enum Failure {
    /// The runtime or a plugin would refuse it.
    Invalid(String),
    /// This process cannot tell.
    Unknown(String),
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self::Invalid(reason)
    }
}
