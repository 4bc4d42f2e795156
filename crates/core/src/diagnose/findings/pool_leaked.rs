//! Addresses are leased to no pod.

use super::prelude::*;
use super::shared::supplies::{Supply, leak_list, supplies};
use crate::analysis::ipam::PoolCount;

pub static FINDING: Definition = Definition {
    rank: Rank::Risk,
    checks: &[Check::Pool],
    causes: &[&pool_nearly_full::FINDING],
    reads: &[Source::CniConfig, Source::Leases, Source::IpamRecords, Source::Pods, Source::LiveApi],
    raise,
    affects: Affects::Nothing,
    ..Definition::named("pool-leaked")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |(pool, supply): (&PoolCount, &Supply)| {
        let leaks = pool.leaks.as_ref().filter(|leaks| leaks.total() > 0 && !leaks.soon_freed)?;
        let summary =
            format!("In {}, {} leased to no pod.", pool.cidr, count(leaks.total(), "address is", "addresses are"));
        let doubtful = (leaks.among_doubtful > 0).then(|| {
            format!(
                "{} cannot be named, since pods that are starting, or were deleted and still run, may hold some of the leases",
                leaks.among_doubtful
            )
        });
        let suspicion = supply
            .describe(view, Suspicion::warning(summary))
            .facts(leak_list(view, &pool.cidr))
            .facts(doubtful)
            .fact(format!(
                "each is older than {}, and a pod list taken since shows no holder",
                span(view.settings.leak_grace)
            ))
            .hides_if(!supply.is_nearly_full(view, pool.used?.saturating_sub(leaks.total())));
        Some(suspicion)
    };
    view.pools.iter().zip(&supplies(view)).filter_map(suspicion).collect()
}
