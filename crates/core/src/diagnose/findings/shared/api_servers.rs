//! What the findings about API servers share.

use crate::diagnose::findings::prelude::*;

/// One of several API servers restarts in about this long during an upgrade.
pub const RESTART: Duration = Duration::from_secs(10);
/// keepalived moves an address in under 4 s, and a balancer takes about as long to see that a server is back.
pub const FAILOVER: Duration = Duration::from_secs(10);

/// The host's probes of the API servers, or of the ClusterIP where their own addresses are unknown.
pub fn servers<'a>(view: &View<'a>) -> Probes<'a> {
    view.probes.from(view.own_vantage()).of(&[if view.cluster.api.servers.is_empty() {
        ApiService
    } else {
        ApiEndpoint
    }])
}

pub fn another_is_ready(view: &View, failing: &Probes) -> bool {
    let ready = servers(view).over(Protocol::Https).filter(|probe| probe.passed());
    ready.addresses().difference(&failing.addresses()).next().is_some()
}

/// The Node that has an API server's address, where one is known to.
pub fn node_of<'v>(view: &'v View, address: IpAddr) -> Option<&'v str> {
    view.node_with(address).or_else(|| Some(&view.cluster.owners.nodes.get(&address)?.as_ref()?.name))
}

pub fn is_on_the_link(view: &View, probe: &ProbeResult) -> bool {
    matches!(view.route_of(probe), Some(RouteLookup::Found(route)) if route.gateway.is_none())
}

pub fn find_holder(address: IpAddr) -> NextStep {
    step("If it is a floating address, see on each machine that may hold it whether one does.")
        .command(format!("ip -brief address show to {address}"))
}

pub fn compare_with_nodes() -> NextStep {
    step("Compare the API's endpoints with the Nodes' addresses.").command(
        "kubectl -n default get endpointslices -l kubernetes.io/service-name=kubernetes; kubectl get nodes -o wide",
    )
}

/// These probes' servers, on the ports that they asked.
pub fn backends(failing: &Probes) -> Vec<Break> {
    let addresses: BTreeSet<SocketAddr> = failing.iter().filter_map(|probe| probe.id.address).collect();
    addresses.iter().map(|address| Hop::Backend(address.ip()).spoils(Flows::ALL.on_port(address.port()))).collect()
}
