//! Next steps for a route to pods that is missing or discards, by what writes such routes on this node.

use crate::diagnose::findings::prelude::*;

/// `ip route get` gives only an error for a route that discards.
fn read_route(view: &View, ip: IpAddr, otherwise: &str) -> NextStep {
    if !is_discarded(view, ip) {
        return step(otherwise).command(format!("ip route get {ip}"));
    }
    let family = if ip.is_ipv4() { "-4" } else { "-6" };
    step("List the routes that cover the pod's address: the longest wins, and then the lowest metric.")
        .command(format!("ip {family} route show match {ip}"))
}

fn is_discarded(view: &View, ip: IpAddr) -> bool {
    view.host.routes.get(&ip).and_then(Observed::get).is_some_and(RouteLookup::discards)
}

pub fn to_far_pods(view: &View, ip: IpAddr, nodes: &[&str]) -> Vec<NextStep> {
    let (whom, is_discarded) = (list(nodes, 3), is_discarded(view, ip));
    let mut steps = vec![read_route(view, ip, "Compare the route here and on a sound node.")];
    steps.extend(is_discarded.then(|| {
        step(format!("If the one that discards is for a range of {whom}, find what wrote it: its proto names that."))
    }));
    if view.history.routing.learnt_families.contains(&Family::of(ip)) {
        steps.extend([
            step(format!("A routing daemon learns these routes. Here and on {whom}, see that its sessions are up."))
                .command("ss -tn state established '( sport = :179 or dport = :179 )'"),
            step("If one is down, read the daemon's log at both ends, and check that TCP port 179 passes."),
            step(format!("If all are up, check the filters: what {whom} may announce, and what this node accepts.")),
        ]);
    } else {
        steps.push(steps::read_cni_log(view));
        steps.extend((!is_discarded).then(|| step("Restart that pod, which writes the routes.")));
    }
    steps
}

/// For a pod of this node.
pub fn to_own_pod(view: &View, ip: IpAddr, first: &str) -> Vec<NextStep> {
    let find_pod = step("If the pod's own route is gone and does not come back, find that pod and replace it.")
        .command(format!("kubectl get pods -A -o wide | grep -wF {ip}"));
    let reading = [read_route(view, ip, first), steps::read_cni_log(view)];
    reading.into_iter().chain(is_discarded(view, ip).then_some(find_pod)).collect()
}
