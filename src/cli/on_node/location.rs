//! Where a single look is taken from: a node's console, a pod, or a machine that is no node.

use std::fs;
use std::path::Path;
use std::time::Duration;

use nodenet_client::{Failure, api, kubeconfig};
use nodenet_core::model::{Location, Observed, Place, ResolvConf, TargetHost, TargetKind};

use crate::agent::OneShot;
use crate::apiserver::Login;
use crate::config::Settings;
use crate::sources::kubelet::Kubelet;
use crate::sources::resolv_conf;

/// Where `kubectl debug node/` mounts the node's root.
const DEBUG_ROOT: &str = "/host";
const LOGIN_PATIENCE: Duration = Duration::from_secs(10);
const LOOKUP_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Network {
    Host,
    Pod,
}

#[derive(Clone, Copy, Default)]
struct Signs {
    /// The kubelet says which network a pod is on, in the first line of its /etc/hosts.
    pod_on: Option<Network>,
    /// The variables that every pod gets, or the setting that stands in for them.
    has_variables: bool,
    has_api_addresses: bool,
    has_cluster_resolver: bool,
    has_kubelet: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Spot {
    /// On the node's network, with a pod's resolv.conf and token, just as the agent stands.
    LikeTheAgent,
    /// On the node's network, with the node's resolv.conf.
    Console,
    Pod,
    Machine,
}

impl Signs {
    fn spot(self) -> Spot {
        let is_on_node = self.pod_on == Some(Network::Host) || self.has_kubelet || self.has_api_addresses;
        match self.pod_on {
            Some(Network::Pod) if self.has_variables => Spot::Pod,
            _ if is_on_node && self.has_cluster_resolver && (self.has_variables || self.has_api_addresses) => {
                Spot::LikeTheAgent
            }
            _ if is_on_node => Spot::Console,
            _ if self.has_variables => Spot::Pod,
            _ => Spot::Machine,
        }
    }
}

fn pod_network(hosts: &str) -> Option<Network> {
    let rest = hosts.lines().next()?.strip_prefix("# Kubernetes-managed hosts file")?;
    Some(if rest.contains("host network") { Network::Host } else { Network::Pod })
}

/// Sends nothing and runs nothing. It points `settings` at the node's folders, where a debugging pod has them.
pub fn locate(settings: &mut Settings) -> (Spot, Kubelet) {
    let has_variables = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty());
    let pod_on = pod_network(&fs::read_to_string("/etc/hosts").unwrap_or_default()).filter(|_| has_variables);
    if pod_on == Some(Network::Host)
        && settings.host_root == Path::new("/")
        && Path::new(DEBUG_ROOT).join("etc").is_dir()
    {
        settings.host_root = DEBUG_ROOT.into();
    }
    let kubelet = Kubelet::find(&settings.host_root, &settings.proc_dir);
    let resolver = resolv_conf::read_own(&settings.resolv_conf);
    let signs = Signs {
        pod_on,
        has_variables,
        has_api_addresses: !settings.api.addresses.is_empty(),
        has_cluster_resolver: resolver.get().is_some_and(|resolver| resolver.cluster_domain().is_some()),
        has_kubelet: kubelet.is_present(),
    };
    (signs.spot(), kubelet)
}

fn at(place: Place, description: &str) -> OneShot {
    let location = Location { place, description: format!("A single look from {description}.").into() };
    OneShot { location, login: None, pod_resolver: None }
}

/// What a look from `spot` has to go by. `file` is the user's own kubeconfig.
pub async fn prepare(
    spot: Spot,
    kubelet: &Kubelet,
    file: Option<&Path>,
    settings: &mut Settings,
) -> Result<OneShot, Failure> {
    match (spot, file) {
        (Spot::Machine | Spot::Pod, Some(_)) => Err(Failure::Usage(
            "--kubeconfig is for a look from a node, and no kubelet is found here; `nodenet cluster` asks from afar"
                .into(),
        )),
        (Spot::Machine, None) => Ok(at(Place::Machine, "a machine that is no cluster node")),
        (Spot::Pod, None) => {
            name_services(settings);
            Ok(at(Place::Pod, "inside a pod, which sees its DNS, the API's Service and its targets, but not its node"))
        }
        (Spot::LikeTheAgent, None) => Ok(at(Place::Node, "a pod on the node's own network, with its service account")),
        (Spot::LikeTheAgent, Some(_)) => Ok(OneShot { pod_resolver: None, ..on_node(kubelet, file, settings).await? }),
        (Spot::Console, _) => on_node(kubelet, file, settings).await,
    }
}

/// Few pods may read Services, so a pod reaches one as its own program would: by name.
fn name_services(settings: &mut Settings) {
    let resolver = resolv_conf::read_own(&settings.resolv_conf);
    let Some(domain) = resolver.get().and_then(ResolvConf::cluster_domain) else { return };
    for target in settings.targets.iter_mut().map(|one| &mut one.target) {
        if let TargetKind::Service { service, port } = &target.kind
            && let (Some((namespace, name)), Ok(port)) = (service.split_once('/'), port.parse())
        {
            target.kind =
                TargetKind::Tcp { host: TargetHost::Name(format!("{name}.{namespace}.svc.{domain}.").into()), port };
        }
    }
}

async fn on_node(kubelet: &Kubelet, file: Option<&Path>, settings: &mut Settings) -> Result<OneShot, Failure> {
    if let Some(name) = kubelet.node_name().filter(|_| settings.node_name == Settings::default().node_name) {
        settings.node_name = name;
    }
    let (login, access) = match (file, kubelet.kubeconfig()) {
        (Some(file), _) => {
            let config = kubeconfig::load(Some(file), None).await.map_err(Failure::Usage)?;
            (Some(log_in(config).await?), format!("with {}", file.display()))
        }
        (None, Some(file)) => {
            let config = kubeconfig::load_on_node(file, &settings.host_root, |path| kubelet.locate(path)).await;
            match async { log_in(config.map_err(Failure::Usage)?).await }.await {
                Ok(login) => (Some(login), format!("with the kubelet's {}", file.display())),
                Err(Failure::Usage(why) | Failure::Unknown(why)) => {
                    (None, format!("without the kubelet's credentials ({why}); run it as root, or give --kubeconfig"))
                }
            }
        }
        (None, None) => (None, "without the kubelet's credentials, which were not found; give --kubeconfig".into()),
    };
    let unknown = || Observed::Unknown("the kubelet's clusterDNS and clusterDomain were not found".into());
    let pod_resolver = Some(kubelet.pod_resolver().map_or_else(unknown, Observed::Present));
    Ok(OneShot { login, pod_resolver, ..at(Place::Node, &format!("the node's own network, {access}")) })
}

async fn log_in(config: kube::Config) -> Result<Login, Failure> {
    let certificates = config.root_cert.iter().flatten().map(|der| pem::Pem::new("CERTIFICATE", der.as_slice()));
    let ca_pem = pem::encode_many(&certificates.collect::<Vec<_>>());
    let url = &config.cluster_url;
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    let lookup = tokio::net::lookup_host((host, url.port_u16().unwrap_or(443)));
    let server = tokio::time::timeout(LOOKUP_PATIENCE, lookup).await.ok().and_then(|found| found.ok()?.next());
    let server = server.filter(|_| config.proxy_url.is_none());
    Ok(Login { client: api::client(config, LOGIN_PATIENCE).await?, ca_pem, server })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_place_is_told_by_its_signs() {
        let console = Signs { has_kubelet: true, ..Signs::default() };
        let pod_on = pod_network("# Kubernetes-managed hosts file.\n127.0.0.1\tlocalhost\n");
        let pod = Signs { pod_on, has_variables: true, has_cluster_resolver: true, ..Signs::default() };
        let on_host = Signs { pod_on: pod_network("# Kubernetes-managed hosts file (host network).\n"), ..pod };
        for (case, signs, spot) in [
            ("a laptop", Signs::default(), Spot::Machine),
            ("a console", console, Spot::Console),
            ("the agent's pod", on_host, Spot::LikeTheAgent),
            ("kubectl debug node/", Signs { has_cluster_resolver: false, ..on_host }, Spot::Console),
            ("after chroot /host", Signs { has_variables: true, ..console }, Spot::Console),
            ("a pod", pod, Spot::Pod),
            ("a pod that mounts the kubelet's folder", Signs { has_kubelet: true, ..pod }, Spot::Pod),
            ("a pod with an /etc/hosts of its own", Signs { pod_on: None, ..pod }, Spot::Pod),
        ] {
            assert_eq!(signs.spot(), spot, "{case}");
        }
    }
}
