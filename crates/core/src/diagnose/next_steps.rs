//! One list of steps for a finding that shows in both families.

use crate::model::{Family, NextStep};

/// What the families' steps begin and end with alike is said once. The steps in between name their family.
pub fn merged(by_family: &[(Option<Family>, &[NextStep])]) -> Vec<NextStep> {
    let Some((_, first)) = by_family.first() else { return Vec::new() };
    let lists = || by_family.iter().map(|(_, steps)| *steps);
    let begin_alike = |length: &usize| lists().all(|steps| steps.starts_with(&first[..*length]));
    let head = (1..=first.len()).take_while(begin_alike).count();
    let end_alike = |length: &usize| lists().all(|steps| steps[head..].ends_with(&first[first.len() - length..]));
    let tail = (1..=first.len() - head).take_while(end_alike).count();
    let own = by_family.iter().flat_map(|(family, steps)| {
        steps[head..steps.len() - tail].iter().map(move |step| match family {
            Some(family) => NextStep { text: format!("{family}: {}", step.text), command: step.command.clone() },
            None => step.clone(),
        })
    });
    first[..head].iter().cloned().chain(own).chain(first[first.len() - tail..].iter().cloned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::step;

    fn of_both(ipv4: &str, ipv6: &str) -> String {
        let [ipv4, ipv6] = [ipv4, ipv6].map(|texts| Vec::from_iter(texts.split(' ').map(step)));
        let steps = merged(&[(Some(Family::Ipv4), &ipv4), (Some(Family::Ipv6), &ipv6)]);
        Vec::from_iter(steps.into_iter().map(|step| step.text)).join(", ")
    }

    #[test]
    fn a_shared_last_step_follows_the_steps_of_both_families() {
        assert_eq!(of_both("look allow4 reload", "look allow6 reload"), "look, IPv4: allow4, IPv6: allow6, reload");
        assert_eq!(of_both("look mend", "look mend"), "look, mend");
        assert_eq!(of_both("look look", "look"), "look, IPv4: look");
    }
}
