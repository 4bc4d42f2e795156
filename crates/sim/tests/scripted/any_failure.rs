//! Whatever fails, in whatever way.

use nodenet_core::diagnose::diagnose;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use strum::IntoEnumIterator;

use super::*;

/// Fails the probes that match on every field that is set.
#[derive(Debug, Clone)]
struct Fault {
    reason: Reason,
    kind: Option<ProbeKind>,
    vantage: Option<Vantage>,
    family: Option<Family>,
    protocol: Option<Protocol>,
    node: Option<&'static str>,
}

fn fault() -> impl Strategy<Value = Fault> {
    let reasons: Vec<Reason> = Reason::iter().filter(|reason| *reason != Reason::Local).collect();
    let fields = (
        select(reasons),
        proptest::option::of(select(ProbeKind::iter().collect::<Vec<_>>())),
        proptest::option::of(select(vec![Vantage::Host, Vantage::Pod])),
        proptest::option::of(select(Family::ALL.to_vec())),
        proptest::option::weighted(0.3, select(vec![Protocol::Udp, Protocol::Tcp, Protocol::Https])),
        proptest::option::weighted(0.3, select(vec!["cp", "w1", "w2"])),
    );
    fields.prop_map(|(reason, kind, vantage, family, protocol, node)| Fault {
        reason,
        kind,
        vantage,
        family,
        protocol,
        node,
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(9977), failure_persistence: None, ..Default::default() })]

    #[test]
    fn never_healthy_while_probes_keep_failing(faults in proptest::collection::vec(fault(), 1..4), sources_lost in 0..16u8) {
        let mut agent = Scripted::running();
        for fault in faults {
            agent.fail(fault.reason, move |id| {
                fault.kind.is_none_or(|kind| kind == id.kind)
                    && fault.vantage.is_none_or(|vantage| vantage == id.vantage)
                    && fault.family.is_none_or(|family| Some(family) == id.family)
                    && fault.protocol.is_none_or(|protocol| protocol == id.protocol)
                    && fault.node.is_none_or(|node| on(id, node))
            });
        }
        match sources_lost {
            0 => agent.sources().host.links = Observed::default(),
            1 => agent.sources().cni = Cni::default(),
            2 => agent.sources().cluster = Cluster { api: healthy().cluster.api, ..Cluster::default() },
            3 => agent.sources().cluster.api.servers.clear(),
            _ => {}
        }
        agent.after(25);
        agent.run_until(std::time::Duration::from_secs(5), |_| true);
        let report = agent.report.clone();
        let keeps_failing = agent.engine.snapshot().probes.iter().any(|probe| probe.id.kind.is_essential() && probe.all_failed());
        prop_assert!(!keeps_failing || !report.findings.is_empty(), "{:#?}", report.probes);
        for finding in &report.findings {
            prop_assert!(!finding.evidence.is_empty() && !finding.advice.is_empty(), "{finding:?}");
        }
        let replayed: Snapshot = serde_json::from_str(&serde_json::to_string(agent.engine.snapshot()).unwrap()).unwrap();
        prop_assert_eq!(diagnose(&replayed), report);
    }
}
