//! A pool is close to running out.

use super::prelude::*;
use super::shared::ipams;
use super::shared::supplies::{Supply, supplies};

/// An operator needs seconds to attach an interface, and a minute or so while the cloud throttles it.
const TOP_UP: Duration = Duration::from_secs(120);

pub static FINDING: Definition = Definition {
    rank: Rank::Risk,
    checks: &[Check::Pool],
    reads: &[Source::CniConfig, Source::Leases, Source::IpamRecords, Source::Links],
    raise,
    affects: Affects::Nothing,
    ..Definition::named("pool-nearly-full")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |supply: &Supply| {
        if let Some(strain) = supply.pool.and_then(|pool| ipams::strain(view, pool)) {
            return Some(supply.describe(view, Suspicion::warning(strain)));
        }
        if let Some(lag) = supply.pool.and_then(ipams::lag) {
            return Some(supply.describe(view, Suspicion::warning(lag)).hold(TOP_UP));
        }
        let used = supply.used.filter(|used| supply.is_fixed() && supply.is_nearly_full(view, *used))?;
        let summary = format!(
            "Only {} of the {} {} {} are left.",
            supply.capacity.saturating_sub(used),
            supply.capacity,
            supply.unit,
            supply.whose()
        );
        Some(supply.describe(view, Suspicion::warning(summary)))
    };
    supplies(view).iter().filter_map(suspicion).collect()
}
