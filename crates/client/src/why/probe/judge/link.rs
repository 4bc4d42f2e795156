//! A pod that nothing reaches.

use super::settle::{concerns, failures, surprise};
use super::{Case, Place};
use crate::why::cause::FlowCause;
use crate::why::flow::FlowEnd;
use crate::why::phrases::{kubectl, list};
use crate::why::probe::wire::Results;
use crate::why::report::{Harm, Record, Stage, Step};

impl Case<'_> {
    /// Adds a step for each client whose own link is broken, and gives their indexes.
    pub fn cut_off_clients(&self, record: &mut Record) -> Vec<usize> {
        let mut cut_off = Vec::new();
        for origin in self.origins.iter().filter(|origin| origin.place == Place::Pod) {
            let is_foretold = failures(record, &[Stage::Nodes]).any(|step| concerns(step, origin));
            let step = self.broken_link(Stage::Client, &self.flow.clients[origin.client], &origin.results);
            if let Some(step) = step.filter(|_| !is_foretold) {
                let harm = if self.origins.len() > 1 { Harm::PartlyBlocked } else { Harm::Blocked };
                surprise(record, Step { harm, ..step });
                cut_off.push(origin.client);
            }
        }
        cut_off
    }

    pub fn broken_link(&self, stage: Stage, end: &FlowEnd, results: &Results) -> Option<Step> {
        let (silence, pod) = (results.silence.as_ref()?, end.on_pod_network()?);
        let knocked = || {
            list(
                silence
                    .gateway
                    .iter()
                    .map(|gateway| format!("its gateway {gateway}"))
                    .chain(silence.nameserver.iter().map(|server| format!("its nameserver {server}"))),
            )
        };
        let sign = match silence.gateway {
            // Some CNIs give a pod a default route with no next hop, so a missing gateway alone is no fault.
            Some(gateway) if silence.is_unresolved => format!("its gateway {gateway} does not even answer ARP"),
            _ if self.policies.may_limit_egress(end) => return None,
            None if silence.nameserver.is_none() => return None,
            _ => format!("{} stayed silent, and no other traffic came in", knocked()),
        };
        let node = end.node.as_deref().unwrap_or("its node");
        let step =
            stage.failed(FlowCause::PodLinkBroken, format!("nothing reaches {} over its own link to {node}", end.name));
        let doubt = "a policy of the CNI's own kind that denies this pod everything would look the same";
        Some(
            step.details([sign])
                .details((!silence.is_unresolved).then(|| doubt.into()))
                .next(format!("Ask the same from another pod on {node}. If that works, the fault is this pod's alone."))
                .next_command(
                    "Read the pod's Events.",
                    kubectl(pod.namespace(), "describe", &format!("pod/{}", pod.name())),
                )
                .next("If only this pod is cut off, replace it, which gives it a new link."),
        )
    }
}
