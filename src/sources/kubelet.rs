//! The kubelet's own files, for a look at a node that has no agent.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nodenet_core::model::ResolvConf;
use serde::Deserialize;

use super::files::{NodeFiles, read_bounded};
use crate::worker::Activity;

/// Of kubeadm, the three large clouds, k3s, RKE2, MicroK8s and Talos.
const KUBECONFIGS: [&str; 6] = [
    "/etc/kubernetes/kubelet.conf",
    "/var/lib/kubelet/kubeconfig",
    "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
    "/var/snap/microk8s/current/credentials/kubelet.config",
    "/etc/kubernetes/kubeconfig-kubelet",
];
/// Files, or folders of drop-in files.
const CONFIGS: [&str; 7] = [
    "/var/lib/kubelet/config.yaml",
    "/etc/kubernetes/kubelet/config.json",
    "/etc/kubernetes/kubelet/kubelet-config.json",
    "/home/kubernetes/kubelet-config.yaml",
    "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d",
    "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d",
    "/etc/kubernetes/kubelet.yaml",
];
const MOST_DROP_INS: usize = 100;

pub struct Kubelet {
    files: NodeFiles,
    /// Of the running kubelet, if it is certainly this node's.
    flags: Option<Flags>,
    /// Of a process that only says that it is the kubelet, as any pod's can. They never choose credentials.
    claimed_flags: Option<Flags>,
}

#[derive(Default)]
struct Flags(Vec<String>);

#[derive(Default, Deserialize)]
struct Config {
    #[serde(rename = "clusterDNS")]
    cluster_dns: Option<Vec<String>>,
    #[serde(rename = "clusterDomain")]
    cluster_domain: Option<String>,
}

impl Flags {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().enumerate().rev().find_map(|(index, word)| match word.strip_prefix(name)? {
            "" => self.0.get(index + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        })
    }
}

impl Kubelet {
    /// `root` is where the node's folders are.
    pub fn find(root: &Path, proc_dir: &Path) -> Self {
        let mut kubelet =
            Self { files: NodeFiles::new(root.into(), Activity::default()), flags: None, claimed_flags: None };
        let identity = |path: PathBuf| fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()));
        let own = identity(proc_dir.join("self/ns/net")).zip(identity(root.into()));
        for process in fs::read_dir(proc_dir).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let read =
                |name| String::from_utf8_lossy(&read_bounded(&process.join(name)).unwrap_or_default()).into_owned();
            if read("comm") != "kubelet\n" || !read("status").contains("\nUid:\t0\t") {
                continue;
            }
            let flags = Some(Flags(read("cmdline").split('\0').map(String::from).collect()));
            match identity(process.join("ns/net")).zip(identity(process.join("root"))) {
                None => kubelet.claimed_flags = flags,
                theirs if theirs == own => kubelet.flags = flags,
                Some(_) => {}
            }
        }
        kubelet
    }

    /// Whether a kubelet runs here, or has left its files.
    pub fn is_present(&self) -> bool {
        let pods = self.files.folder(Path::new("/var/lib/kubelet/pods"));
        self.kubeconfig().is_some()
            || self.flags.is_some()
            || pods.err().is_none_or(|error| error.kind() == ErrorKind::PermissionDenied)
    }

    /// A path on the node, as this process reaches it.
    pub fn locate(&self, path: &Path) -> PathBuf {
        self.files.locate(path).unwrap_or_else(|_| path.into())
    }

    /// A path on the node.
    pub fn kubeconfig(&self) -> Option<&Path> {
        let named = self.flags.as_ref().and_then(|flags| flags.get("--kubeconfig"));
        named
            .into_iter()
            .chain(KUBECONFIGS)
            .map(Path::new)
            .find(|path| path.is_absolute() && self.locate(path).exists())
    }

    pub fn node_name(&self) -> Option<String> {
        self.flags.as_ref()?.get("--hostname-override").filter(|name| !name.is_empty()).map(str::to_lowercase)
    }

    /// What a pod in the namespace `default` is given, less the node's own search domains.
    pub fn pod_resolver(&self) -> Option<ResolvConf> {
        let by_flags = |flags: &Flags| {
            self.resolver(["--config", "--config-dir"].map(|name| flags.get(name)).into_iter().flatten(), flags)
        };
        let by_convention = || CONFIGS.iter().find_map(|path| self.resolver([*path], &Flags::default()));
        self.flags.as_ref().and_then(by_flags).or_else(by_convention).or_else(|| by_flags(self.claimed_flags.as_ref()?))
    }

    /// Later files override earlier ones, and flags override them all.
    fn resolver<'a>(&self, paths: impl IntoIterator<Item = &'a str>, flags: &Flags) -> Option<ResolvConf> {
        let mut configs: Vec<Config> = paths.into_iter().flat_map(|path| self.read_configs(Path::new(path))).collect();
        configs.push(Config {
            cluster_dns: flags.get("--cluster-dns").map(|list| list.split(',').map(String::from).collect()),
            cluster_domain: flags.get("--cluster-domain").map(String::from),
        });
        let servers = configs.iter().rev().find_map(|config| config.cluster_dns.as_ref())?;
        let domain = configs.iter().rev().find_map(|config| config.cluster_domain.as_deref())?;
        let domain = domain.trim_end_matches('.').to_lowercase();
        let nameservers: Vec<_> = servers.iter().filter_map(|server| server.parse().ok()).take(3).collect();
        let search = ["default.svc.", "svc.", ""].map(|prefix| format!("{prefix}{domain}").into()).into();
        (!nameservers.is_empty() && !domain.is_empty()).then_some(ResolvConf {
            nameservers,
            search,
            ndots: 5,
            written: None,
        })
    }

    fn read_configs(&self, path: &Path) -> Vec<Config> {
        let mut paths = vec![path.to_owned()];
        if let Ok(entries) = fs::read_dir(self.locate(path)) {
            paths = entries.flatten().take(MOST_DROP_INS).map(|entry| path.join(entry.file_name())).collect();
            paths.retain(|path| path.extension().is_some_and(|extension| extension == "conf"));
            paths.sort();
        }
        paths.iter().filter_map(|path| serde_saphyr::from_slice(&self.files.read(path).ok()?).ok()).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    struct Node(tempfile::TempDir);

    impl Node {
        fn with(files: &[(&str, &str)]) -> Self {
            let node = Self(tempfile::tempdir().unwrap());
            node.write("proc/self/ns/net", "");
            files.iter().for_each(|(path, text)| node.write(path, text));
            node
        }

        fn write(&self, path: &str, text: &str) {
            let path = self.0.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }

        /// `links` are where its network namespace and its root lead, if they can be read.
        fn run(&self, uid: u32, line: &str, links: Option<[&str; 2]>) {
            self.write("proc/7/comm", "kubelet\n");
            self.write("proc/7/status", &format!("Name:\tkubelet\nUid:\t{uid}\t0\t0\t0\n"));
            self.write("proc/7/cmdline", &line.replace(' ', "\0"));
            self.write("proc/7/ns/pid", "");
            for (name, target) in ["proc/7/ns/net", "proc/7/root"].into_iter().zip(links.into_iter().flatten()) {
                symlink(self.0.path().join(target), self.0.path().join(name)).unwrap();
            }
        }

        fn kubelet(&self) -> Kubelet {
            Kubelet::find(self.0.path(), &self.0.path().join("proc"))
        }
    }

    const OURS: Option<[&str; 2]> = Some(["proc/self/ns/net", ""]);
    const CONFIG: &str = "kind: KubeletConfiguration\nclusterDNS:\n- 10.96.0.10\nclusterDomain: cluster.local\n";

    fn resolver(kubelet: &Kubelet) -> Option<String> {
        kubelet.pod_resolver().map(|it| format!("{:?} {}", it.nameservers, it.cluster_domain().unwrap()))
    }

    #[test]
    fn a_stopped_kubelet_is_known_by_its_files() {
        assert!(!Node::with(&[("var/lib/kubelet/left-over", "")]).kubelet().is_present());
        let node = Node::with(&[("etc/kubernetes/kubelet.conf", ""), ("var/lib/kubelet/config.yaml", CONFIG)]);
        assert_eq!(node.kubelet().kubeconfig(), Some(Path::new("/etc/kubernetes/kubelet.conf")));
        assert_eq!(resolver(&node.kubelet()).unwrap(), "[10.96.0.10] cluster.local");
    }

    #[test]
    fn flags_override_drop_ins_which_override_the_file() {
        let node =
            Node::with(&[("k/config", CONFIG), ("k/d/1.conf", r#"{"clusterDNS": ["fd00::a"]}"#), ("k/login", "")]);
        let line = "kubelet --config /k/config --config-dir=/k/d --kubeconfig=/k/login --cluster-domain Corp.Example.";
        node.run(0, &format!("{line} --hostname-override=W1"), OURS);
        let kubelet = node.kubelet();
        assert_eq!(resolver(&kubelet).unwrap(), "[fd00::a] corp.example");
        assert_eq!((kubelet.kubeconfig(), kubelet.node_name()), (Some(Path::new("/k/login")), Some("w1".into())));
    }

    #[test]
    fn only_this_nodes_own_kubelet_chooses_the_credentials() {
        let (other_network, other_root) = (Some(["k/login", ""]), Some(["proc/self/ns/net", "k"]));
        for (uid, links) in [(1000, OURS), (0, other_network), (0, other_root), (0, None)] {
            let node = Node::with(&[("k/login", "")]);
            node.run(uid, "kubelet --kubeconfig /k/login", links);
            assert!(!node.kubelet().is_present(), "{uid} {links:?}");
        }
    }
}
