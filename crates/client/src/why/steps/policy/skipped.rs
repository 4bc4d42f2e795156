//! The policies that may select an end of the flow and were not evaluated. They leave the answer unknown.

use std::collections::{BTreeMap, BTreeSet};

use nodenet_core::analysis::policy::{AsNode, End, Ruling, Vendor};
use nodenet_k8s::Pod;
use nodenet_k8s::policy_kinds::BASELINE;

use super::other_kinds::Unevaluated;
use super::summary::TRY_IT;
use super::{Case, Policies};
use crate::why::flow::FlowEnd;
use crate::why::report::{Stage, Step};

const MOST_SHOWN: usize = 5;

#[derive(Default)]
pub struct Skipped {
    all: Vec<Unevaluated>,
    /// Which of them may select each end, since there are far more pairs than ends.
    by_end: BTreeMap<(String, String), Vec<usize>>,
}

fn key(end: &FlowEnd) -> (String, String) {
    (end.pod.as_ref().map(Pod::namespace).unwrap_or_default().into(), end.name.clone())
}

impl Skipped {
    pub fn among(all: Vec<Unevaluated>, ends: &[&FlowEnd], policies: &Policies) -> Self {
        let mut by_end = BTreeMap::new();
        for end in ends {
            by_end.entry(key(end)).or_insert_with(|| {
                let end = policies.without_implied_labels(policies.end(end, None));
                (0..all.len()).filter(|index| all[*index].may_select(&end)).collect()
            });
        }
        Self { all, by_end }
    }

    pub fn at(&self, end: &FlowEnd) -> impl Iterator<Item = &Unevaluated> {
        self.by_end.get(&key(end)).into_iter().flatten().map(|index| &self.all[*index])
    }

    /// Why a denial may not stand. A mesh can only deny more.
    pub fn may_lift(&self, case: &Case) -> Option<String> {
        let lifting = self.at(case.ends().0).find(|it| it.vendor != Vendor::Istio && it.bears_on(case))?;
        Some(match &lifting.policy {
            Ok(found) => format!("{} may allow it all the same", found.name),
            Err(_) => format!("a policy of the kind {} may allow it all the same", lifting.kind.resource()),
        })
    }

    /// One step for all that bear on these cases and are not yet among the `told`.
    pub fn step(&self, cases: &[Case], stage: Stage, told: &mut BTreeSet<String>) -> Option<Step> {
        let mut met = Vec::new();
        for case in cases.iter().filter(|case| !case.flow.local) {
            let own = case.ends().0;
            let bearing = self.at(own).filter(|it| it.bears_on(case));
            // A mesh does not carry queries.
            let bearing = bearing.filter(|it| stage != Stage::Name || it.vendor != Vendor::Istio);
            met.extend(
                bearing.filter(|it| !told.contains(it.label()) && told.insert(it.label().into())).map(|it| (it, own)),
            );
        }
        met.sort_by_key(|(skipped, _)| skipped.policy.is_err());
        let ((first, own), others) = met.split_first()?;
        let step = match &first.policy {
            Ok(found) => stage.unknown("").next_command("Read the policy.", &found.show),
            Err(unread) => unread.step(stage),
        };
        let more = others.len().saturating_sub(MOST_SHOWN);
        let others = others.iter().take(MOST_SHOWN).map(|(skipped, own)| skipped.sentence(own));
        let step = Step { summary: first.sentence(own), ..step };
        Some(step.details(others).details((more > 0).then(|| format!("and {more} more"))).next(TRY_IT))
    }
}

impl Unevaluated {
    fn may_select(&self, end: &End) -> bool {
        let is_in_reach = self.namespace.as_ref().is_none_or(|own| end.pod.is_some_and(|pod| pod.namespace == own));
        let guards_nodes = matches!(self.vendor, Vendor::Calico | Vendor::Cilium | Vendor::Antrea);
        let is_node = matches!(end.node, AsNode::Labelled(_) | AsNode::Unlabelled);
        is_in_reach
            && (end.pod.is_some() || (is_node && guards_nodes))
            && self.policy.as_ref().ok().is_none_or(|found| self.vendor.may_select(&found.object, end))
    }

    /// The baseline counts only if the flow gets that far.
    fn bears_on(&self, case: &Case) -> bool {
        self.kind != BASELINE || (case.decision.reaches_standard && matches!(case.ruling, Ok(Ruling::NotIsolated)))
    }

    pub fn label(&self) -> &str {
        self.policy.as_ref().map_or_else(|unread| &unread.reason, |found| &found.name)
    }

    fn sentence(&self, own: &FlowEnd) -> String {
        match &self.policy {
            Err(unread) => format!("a policy that was not read may select {}: {}", own.name, unread.reason),
            Ok(found) => {
                let why = found.flaw.as_ref().map(|flaw| format!(": {flaw}")).unwrap_or_default();
                format!("{} may select {}, and is not evaluated{why}", found.name, own.name)
            }
        }
    }
}
