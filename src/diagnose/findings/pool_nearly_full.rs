//! A pool is close to running out.

use super::prelude::*;
use super::shared::supplies::{Supply, supplies};

pub static FINDING: Definition = Definition {
    checks: &[Check::Pool],
    reads: &[Source::CniConfig, Source::Leases, Source::Links],
    raise,
    ..named!("pool-nearly-full")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |supply: &Supply| {
        let used = supply.used.filter(|used| supply.is_nearly_full(view, *used))?;
        let summary = format!(
            "Only {} of the {} {} of {} are left.",
            supply.capacity.saturating_sub(used),
            supply.capacity,
            supply.unit,
            supply.subject
        );
        Some(supply.describe(view, Suspicion::warning(summary)))
    };
    supplies(view).iter().filter_map(suspicion).collect()
}
