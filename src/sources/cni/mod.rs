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

use self::leases::LeaseReader;
use super::files::NodeFiles;
use super::worker::Worker;
use crate::config::Settings;
use crate::model::{Cni, CniConfig, CniDetails, Ipam, Keeper, Network, Node, Observed};

pub struct CniReader {
    worker: Worker<Reader>,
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
        let reader =
            |activity| Reader { files: NodeFiles::new(root, activity), conf_dir, leases: LeaseReader::default() };
        Self { worker: Worker::start("cni", reader), ipamd: ipamd::Follower::default() }
    }

    pub async fn read(&mut self, node: Option<&Node>) -> Cni {
        let node = node.cloned();
        let cni = self.worker.run(move |reader| reader.read(node.as_ref())).await.unwrap_or_else(|reason| Cni {
            config: Observed::Unknown(reason.clone()),
            leases: Observed::Unknown(reason),
            ..Cni::default()
        });
        let is_aws = matches!(cni.config.get(), Some(CniConfig::Active(it)) if it.keeper() == Some(Keeper::Aws));
        Cni { ipamd: self.ipamd.read(is_aws).await, ..cni }
    }
}

impl Reader {
    fn read(&mut self, node: Option<&Node>) -> Cni {
        let mut details = CniDetails::default();
        let config = folder::read(&self.files, &self.conf_dir, node, &mut details);
        let leases = match &config {
            Observed::Present(CniConfig::Active(Network { ipam, plugin, .. })) => match ipam {
                Ipam::HostLocal(ipam) => match self.leases.read(&self.files, Path::new(&ipam.lease_folder)) {
                    // A default install does not mount Antrea's folder, and its pods can be counted instead.
                    Observed::Unknown(reason) if plugin == network::ANTREA => Observed::NotApplicable(reason),
                    leases => leases,
                },
                Ipam::Other(name) => Observed::NotApplicable(format!("addresses come from {name}, not host-local")),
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
