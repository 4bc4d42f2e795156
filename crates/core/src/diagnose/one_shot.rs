//! What a command can judge from where it runs, and what it says when that is not enough to name a cause.

use std::collections::BTreeMap;

use super::definition::Definition;
use super::selection::Probes;
use super::view::View;
use crate::model::ProbeKind::*;
use crate::model::{Check, Mode, NextStep, Place, Status, step};
use crate::prose::shell_word;

/// From inside a pod, a finding about the node would be a guess.
pub fn can_judge(view: &View, definition: &Definition) -> bool {
    definition.shows_in_a_pod || !view.mode().is_at(Place::Pod)
}

/// A check's status and note, where the place settles them.
pub fn status(view: &View, check: Check) -> Option<(Status, Vec<String>)> {
    let Mode::OneShot(Some(place)) = view.mode() else { return None };
    let (status, note) = match (place, check) {
        (Place::Pod, Check::Pool | Check::Dualstack | Check::Peers) => (Status::NotApplicable, "a pod cannot see this"),
        (Place::Pod, Check::Dns) if view.is_pod_with_other_dns() => (Status::NotApplicable, OTHER_DNS),
        (Place::Node, Check::Service) if view.cluster.api.service.is_none() => {
            (Status::Unknown, "no Service was probed, since only the API can tell their addresses")
        }
        _ => return None,
    };
    Some((status, vec![note.to_owned()]))
}

pub const OTHER_DNS: &str = "this pod's resolv.conf does not search the cluster's domain, so its DNS is not judged";

/// A pool that is in order says little of a node whose DNS or Services could not be tried.
pub fn saw_too_little(view: &View, checks: &BTreeMap<Check, Status>) -> bool {
    view.mode().runs_as_user()
        && [Check::Dns, Check::Service].iter().any(|check| checks.get(check) == Some(&Status::Unknown))
}

/// The summary and the next steps for failures that no finding explains.
pub fn unexplained(view: &View, failing: &Probes) -> Option<(String, Vec<NextStep>)> {
    let api = failing.of(&[ApiService, ApiEndpoint]);
    let what = match (failing.without(&api).any(), api.any()) {
        (true, true) => "Cluster DNS and the API server fail",
        (true, false) => "Cluster DNS fails",
        (false, _) => "The API server fails",
    };

    let Mode::OneShot(Some(place)) = view.mode() else { return None };
    match place {
        Place::Pod => {
            let server = if api.any() { "default/svc/kubernetes:443" } else { "kube-system/svc/kube-dns:53/udp" };
            let why = format!("kubectl nodenet why {} {server}", shell_word(format!("pod/{}", view.node)));
            Some((
                format!("{what} from this pod. A NetworkPolicy, the pod's node and the server itself all fit."),
                vec![
                    step("With kubectl set to this pod's namespace, ask what stops the pod.").command(why),
                    step("See what the nodes' agents find.").command("kubectl nodenet"),
                ],
            ))
        }
        Place::Node => {
            let dns_pods =
                step("Look at the DNS pods.").command("kubectl -n kube-system get pods -o wide -l k8s-app=kube-dns");
            let again =
                step("To probe each endpoint, check again with -v and a --kubeconfig that may read EndpointSlices.");
            Some((
                format!("{what} from this node, and what this look could read does not show why."),
                if api.any() { vec![again] } else { vec![dns_pods, again] },
            ))
        }
        Place::Machine => None,
    }
}
