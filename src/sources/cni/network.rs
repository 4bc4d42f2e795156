//! From a config to the network that pods join.

use std::io::ErrorKind;
use std::path::Path;

use ipnetwork::IpNetwork;
use nodenet_core::model::{HostLocal, Ipam, Network, Node, Observed, RangeSet, RangeSource};

use super::conf::{CHAINED, Conf};
use super::json::Object;
use super::{Failure, flannel, host_local, leases};
use crate::sources::files::NodeFiles;

const DEFAULT_BRIDGE: &str = "cni0";
/// Its agent runs host-local itself, with the Node's pod CIDRs.
pub const ANTREA: &str = "antrea";
/// What Antrea's agent mounts as host-local's usual folder.
const ANTREA_DATA_DIR: &str = "/var/run/antrea/cni/networks";

type Ranges = (RangeSource, Observed<Vec<RangeSet>>);

pub fn resolve(files: &NodeFiles, file: &str, conf: &Conf, node: Option<&Node>) -> Result<Network, Failure> {
    conf.check_name()?;
    if CHAINED.contains(&conf.kind.as_str()) {
        return Err(format!("its plugin, {}, gives a pod no interface of its own", conf.kind).into());
    }
    let settings = Object::new(&conf.plugin, "the plugin")?;
    let is_flannel = conf.kind == "flannel";
    let (plugin, interface) = if is_flannel {
        let delegate = settings.object("delegate")?;
        (text_in(delegate, "type")?.unwrap_or("bridge"), delegate)
    } else {
        (conf.kind.as_str(), Some(settings))
    };
    let bridge = match plugin {
        "bridge" => Some(text_in(interface, "bridge")?.unwrap_or(DEFAULT_BRIDGE).to_owned()),
        _ => None,
    };
    // Only the main plugin's IPAM counts: AWS chains a second plugin with a host-local of its own.
    let ipam = settings.object("ipam")?;
    let ipam = match text_in(ipam, "type")?.unwrap_or(if is_flannel { "host-local" } else { plugin }) {
        "host-local" => {
            let (source, range_sets) = match ipam {
                _ if is_flannel => flannel_ranges(files, settings)?,
                Some(ipam) => own_ranges(conf, settings, ipam, node)?,
                None => return Err(Failure::Invalid("host-local has no \"ipam\" section".into())),
            };
            let usual = if plugin == ANTREA { ANTREA_DATA_DIR } else { leases::DEFAULT_DATA_DIR };
            let data_dir = text_in(ipam, "dataDir")?.unwrap_or(usual);
            let lease_folder = Path::new("/").join(data_dir).join(&conf.name).display().to_string();
            Ipam::HostLocal(HostLocal { lease_folder: lease_folder.into(), source, range_sets })
        }
        other => Ipam::Other(other.into()),
    };
    Ok(Network {
        file: file.into(),
        name: conf.name.as_str().into(),
        plugin: plugin.into(),
        bridge: bridge.map(Into::into),
        ipam,
    })
}

fn text_in<'a>(object: Option<Object<'a>>, key: &str) -> Result<Option<&'a str>, String> {
    object.map_or(Ok(None), |object| object.text(key))
}

fn own_ranges(conf: &Conf, settings: Object, ipam: Object, node: Option<&Node>) -> Result<Ranges, Failure> {
    let capability = settings.object("capabilities")?.and_then(|capabilities| capabilities.get("ipRanges"));
    let context = host_local::Context {
        version: &conf.version,
        pod_cidrs: node.map(|node| node.pod_cidrs.as_slice()),
        runtime_supplies_ranges: conf.kind == ANTREA || capability.is_some_and(|enabled| enabled == true),
        knows_placeholders: conf.kind == "calico",
    };
    Ok(match host_local::range_sets(ipam, &context) {
        Ok(ranges) if ranges.from_pod_cidrs => (RangeSource::PodCidr, Observed::Present(ranges.sets)),
        Ok(ranges) if is_stock(&conf.name, &ranges.sets) => (RangeSource::Fixed, Observed::Present(ranges.sets)),
        Ok(ranges) => (RangeSource::Config, Observed::Present(ranges.sets)),
        Err(Failure::Unknown(reason)) => (RangeSource::PodCidr, Observed::Unknown(reason.into())),
        Err(Failure::Invalid(reason)) => return Err(format!("host-local refuses it: {reason}").into()),
    })
}

/// The networks that CRI-O, containerd and Podman ship, with their ranges unchanged.
fn is_stock(name: &str, sets: &[RangeSet]) -> bool {
    const STOCK: [&str; 3] = ["10.85.0.0/16", "1100:200::/24", "10.88.0.0/16"];
    let is_stock = |subnet: IpNetwork| STOCK.iter().any(|stock| stock.parse() == Ok(subnet));
    matches!(name, "crio" | "containerd-net" | "podman")
        && sets.iter().flat_map(|set| &set.0).any(|range| is_stock(range.subnet))
}

fn flannel_ranges(files: &NodeFiles, settings: Object) -> Result<Ranges, Failure> {
    let path = Path::new(settings.text("subnetFile")?.unwrap_or(flannel::DEFAULT_SUBNET_FILE));
    let sets = match files.read(path) {
        Ok(bytes) => {
            Observed::Present(flannel::range_sets(&bytes).map_err(|cause| format!("{}: {cause}", path.display()))?)
        }
        Err(error) if error.kind() == ErrorKind::NotFound && is_absent(files, path) => {
            return Err(format!("flannel has not written {}", path.display()).into());
        }
        Err(error) => Observed::Unknown(files.explain(path, &error, "hostPaths.flannel").into()),
    };
    Ok((RangeSource::Flannel, sets))
}

fn is_absent(files: &NodeFiles, path: &Path) -> bool {
    path.parent().is_some_and(|folder| files.folder(folder).is_ok()) || files.is_truly_absent(path).unwrap_or(false)
}
