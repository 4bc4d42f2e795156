//! The one client and the few backends that a probe tries, and the steps that it can speak for.

use std::collections::BTreeSet;

use crate::why::flow::Flow;
use crate::why::report::{Record, State, Step};

pub const MOST_BACKENDS: usize = 32;

pub struct Sample {
    pub client: usize,
    /// That client's legs, by their index in the flow.
    pub legs: BTreeSet<usize>,
    /// Its legs beyond the limit.
    pub left_out: BTreeSet<usize>,
}

impl Sample {
    /// Those that something is read against come first, so that the probe puts it to the test.
    pub fn choose(flow: &Flow, record: &Record) -> Self {
        let with = |state| record.steps.iter().filter(move |step| step.state == state);
        let troubles = || with(State::Failed).chain(with(State::Unknown)).map(|step| &step.concerns);
        let client = troubles().find_map(|concerns| concerns.clients.first().copied()).unwrap_or(0);
        let mut legs: Vec<usize> = (0..flow.legs.len()).filter(|leg| flow.legs[*leg].client == client).collect();
        legs.sort_by_cached_key(|leg| !troubles().any(|concerns| concerns.legs.contains(leg)));
        let left_out = legs.split_off(legs.len().min(MOST_BACKENDS));
        Self { client, legs: legs.into_iter().collect(), left_out: left_out.into_iter().collect() }
    }

    /// Whether the probe meets what this step was read against. Otherwise it can neither confirm nor overrule it.
    pub fn covers(&self, step: &Step) -> bool {
        let (clients, legs) = (&step.concerns.clients, &step.concerns.legs);
        (clients.is_empty() || clients.contains(&self.client))
            && (legs.is_disjoint(&self.left_out) || !legs.is_disjoint(&self.legs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::why::flow::FlowEnd;
    use crate::why::report::{Concerns, Stage};

    #[test]
    fn the_troubled_client_and_backend_are_tried_and_other_troubles_stand() {
        let mut flow = Flow { clients: vec![FlowEnd::default(); 3], ..Flow::default() };
        (0..=MOST_BACKENDS).for_each(|_| flow.lead_to(FlowEnd::default(), 80));
        let against = |leg: usize| Step {
            concerns: Concerns::legs([(leg, &flow.legs[leg])].into_iter()),
            ..Stage::Nodes.step(State::Failed, "")
        };
        let last_of_the_second_client = flow.legs.len() - 2;
        let steps = vec![against(last_of_the_second_client), against(2), Stage::Service.unknown("")];
        let record = Record { steps, ..Record::default() };
        let sample = Sample::choose(&flow, &record);
        assert_eq!((sample.client, sample.left_out.len()), (1, 1));
        assert_eq!(Vec::from_iter(record.steps.iter().map(|step| sample.covers(step))), [true, false, true]);
        assert!(!sample.covers(&against(*sample.left_out.first().unwrap())));
    }
}
