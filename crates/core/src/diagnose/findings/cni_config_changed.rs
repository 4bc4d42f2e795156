//! The next pod would get another network than the running pods have.

use super::prelude::*;
use super::shared::addressing::REWRITE;
use crate::analysis::next_pod;

pub static FINDING: Definition = Definition {
    rank: Rank::NewPods,
    checks: &[Check::Pool],
    hold: REWRITE,
    reads: &[Source::CniConfig, Source::Pods, Source::Links],
    raise,
    affects: Affects::Nothing,
    ..Definition::named("cni-config-changed")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let (Some(network), Some(difference)) = (view.network(), next_pod::difference(view)) else { return Vec::new() };
    let file = &network.file;
    let suspicion = Suspicion::warning("The CNI config has changed, so the next pod may get no working network.")
        .fact(match difference.displaced {
            Some(displaced) => format!("{file} now sorts before {displaced}, which running pods got"),
            None => format!("the runtime now uses {file}"),
        })
        .facts(difference.evidence)
        .next_steps([
            step("Read the file, and compare its folder with a sound node's.")
                .command(format!("cat {}", shell_word(file))),
            step("If nobody meant the change, undo it."),
        ]);
    vec![suspicion]
}
