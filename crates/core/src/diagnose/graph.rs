//! Which findings can be the cause of which, and from that, the order in which they are weighed.

use std::sync::LazyLock;

use super::definition::Definition;
use super::findings;

pub static GRAPH: LazyLock<Graph> = LazyLock::new(|| Graph::of(findings::ALL));

pub struct Graph {
    /// Causes before their symptoms. What is part of a cycle is missing, which a test rejects.
    pub order: Vec<&'static Definition>,
    /// For each in that order, all that it can explain, directly or through others.
    symptoms: Vec<Vec<&'static Definition>>,
}

fn explains(cause: &Definition, symptom: &Definition) -> bool {
    cause.explains.contains(&symptom) || symptom.explained_by.contains(&cause)
}

impl Graph {
    /// Findings that no edge orders go by rank, and then by id.
    pub fn of(all: &[&'static Definition]) -> Self {
        let mut order: Vec<&'static Definition> = Vec::new();
        let mut left = all.to_vec();
        left.sort_by_key(|definition| (definition.rank, definition.id));
        let leads_to =
            |cause: &Definition, symptom: &Definition| explains(cause, symptom) || cause.causes.contains(&symptom);
        while let Some(next) = left.iter().position(|one| !left.iter().any(|other| leads_to(other, one))) {
            order.push(left.remove(next));
        }
        let symptoms_of = |cause: &&'static Definition| {
            let mut found: Vec<&'static Definition> = Vec::new();
            for later in &order {
                if explains(cause, later) || found.iter().any(|between| explains(between, later)) {
                    found.push(later);
                }
            }
            found
        };
        Self { symptoms: order.iter().map(symptoms_of).collect(), order }
    }

    pub fn can_explain(&self, cause: &Definition, symptom: &Definition) -> bool {
        self.order.iter().zip(&self.symptoms).any(|(one, symptoms)| *one == cause && symptoms.contains(&symptom))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::definition::Rank;

    static HEN: Definition = Definition { explains: &[&EGG], ..Definition::named("hen") };
    static EGG: Definition = Definition { causes: &[&HEN], ..Definition::named("egg") };
    static RAIN: Definition = Definition { explains: &[&PUDDLE], ..Definition::named("rain") };
    static PUDDLE: Definition = Definition::named("puddle");
    static MUD: Definition = Definition { explained_by: &[&PUDDLE], ..Definition::named("mud") };

    fn ids(graph: &Graph) -> Vec<&str> {
        graph.order.iter().map(|finding| finding.id).collect()
    }

    #[test]
    fn the_findings_have_no_cycle_and_no_id_twice() {
        let mut ordered = ids(&GRAPH);
        let in_a_cycle: Vec<&str> = findings::ALL.iter().map(|one| one.id).filter(|id| !ordered.contains(id)).collect();
        assert_eq!(in_a_cycle, [""; 0]);
        ordered.sort_unstable();
        ordered.dedup();
        assert_eq!(ordered.len(), findings::ALL.len());
    }

    #[test]
    fn rank_and_then_id_break_ties_whatever_the_order_of_the_list() {
        static WIND: Definition = Definition { rank: Rank::Kernel, ..Definition::named("wind") };
        static FOG: Definition = Definition::named("fog");
        assert_eq!(ids(&Graph::of(&[&RAIN, &FOG, &WIND])), ["wind", "fog", "rain"]);
        let reversed: Vec<_> = findings::ALL.iter().rev().copied().collect();
        assert_eq!(ids(&Graph::of(&reversed)), ids(&GRAPH));
    }

    #[test]
    fn order_comes_from_the_edges_and_a_cycle_is_left_out() {
        let graph = Graph::of(&[&MUD, &HEN, &PUDDLE, &EGG, &RAIN]);
        assert_eq!(ids(&graph), ["rain", "puddle", "mud"]);
        assert!(graph.can_explain(&RAIN, &MUD) && !graph.can_explain(&MUD, &RAIN));
    }
}
