//! What must hold for any input to our parsers and wire formats. The targets in fuzz/ and the seeded tests below both call these.

use std::net::IpAddr;

use nodenet_core::model::{Family, RangeSet, TargetKind};
use nodenet_core::request::Question;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::canary::wire;
use crate::canary::wire::{ToAgent, ToCanary};
pub use crate::inspector::fuzzing::*;
use crate::sources::cni::conf::Conf;
use crate::sources::cni::json::Object;
use crate::sources::cni::{flannel, host_local};
use crate::sources::host::procfs;
use crate::{config, probes, sources};

pub fn settings(input: &[u8]) {
    match config::Document::parse("config.yaml", input).and_then(|file| file.settings()) {
        Ok(settings) => assert!(config::check_targets(&settings.targets).is_ok() && !settings.interval.is_zero()),
        Err(error) => assert!(error.to_string().starts_with("config.yaml, line ")),
    }
}

pub fn target(input: &[u8]) {
    let Ok(target) = config::parse_target(&String::from_utf8_lossy(input)) else { return };
    assert!(!target.name.contains('?') && !target.name.contains(char::is_control));
    if let TargetKind::Http { path, .. } = target.kind {
        assert!(path.starts_with('/') && path.parse::<http::Uri>().is_ok());
    }
}

pub fn cni_config(input: &[u8]) {
    let pod_cidrs = ["10.244.1.0/24", "fd00:244:0:1::/64"].map(|cidr| cidr.parse().unwrap());
    for conf in ["a.conflist", "a.conf"].into_iter().filter_map(|name| Conf::parse(name, input).ok()) {
        assert!(conf.check_name().is_err() || !conf.name.contains('/'));
        let Ok(Some(ipam)) = Object::new(&conf.plugin, "").and_then(|plugin| plugin.object("ipam")) else { continue };
        let context = host_local::Context {
            version: &conf.version,
            pod_cidrs: Some(&pod_cidrs),
            runtime_supplies_ranges: true,
            knows_placeholders: true,
        };
        host_local::range_sets(ipam, &context).iter().for_each(|ranges| check_sets(&ranges.sets));
    }
}

pub fn flannel_subnet(input: &[u8]) {
    flannel::range_sets(input).iter().for_each(|sets| check_sets(sets));
}

fn check_sets(sets: &[RangeSet]) {
    assert!(!sets.is_empty() && sets.iter().all(|set| set.family().is_some()));
    for range in sets.iter().flat_map(|set| &set.0) {
        assert!(range.subnet.contains(range.start) && range.subnet.contains(range.end));
        assert!(range.capacity() > 0 || !range.can_lease(range.start));
    }
}

pub fn resolv_conf(input: &[u8]) {
    let Ok(conf) = sources::resolv_conf::parse(input) else { return };
    assert!((1..=3).contains(&conf.nameservers.len()) && conf.ndots <= 15);
    assert!(conf.search.iter().all(|domain| !domain.is_empty() && !domain.ends_with('.')));
}

pub fn conntrack(input: &[u8]) {
    let statistics = String::from_utf8_lossy(input);
    assert!(procfs::column_total(&statistics, "drop").is_none() || statistics.contains("drop"));
}

/// The responder answers only requests, and nothing that it sends is answered again.
pub fn echo(input: &[u8]) {
    let mut packet = input.to_vec();
    if !probes::echo::answer(&mut packet, false) {
        return assert_eq!(packet, input);
    }
    let request = input.first_chunk().expect("a request has a header");
    assert!(probes::echo::read_reply(request, &packet).is_ok() && probes::echo::read_reply(request, input).is_err());
    assert!(!probes::echo::answer(&mut packet, false));
}

pub fn canary_link(input: &[u8]) {
    fn survives_the_wire<T: Serialize + DeserializeOwned + PartialEq>(line: &str) -> Option<T> {
        let message: T = wire::decode(line).ok()?;
        let again = serde_json::to_string(&message).unwrap();
        assert!(!again.contains('\n') && wire::decode::<T>(&again).is_ok_and(|again| again == message));
        Some(message)
    }
    let line = String::from_utf8_lossy(input);
    survives_the_wire::<ToAgent>(&line);
    if let Some(ToCanary::Run { request, .. }) = survives_the_wire(&line) {
        assert!(probes::longest(&request) >= request.timeout());
    }
}

pub fn dns_reply(input: &[u8]) {
    let expected = IpAddr::from([10, 96, 0, 1]);
    for question in [Question::HasAddress(expected), Question::ZoneOf(expected), Question::IsAbsent(Family::Ipv4)] {
        let mut query = probes::dns::query("kubernetes.default.svc.cluster.local", &question).unwrap();
        query.metadata.id = 1;
        let Ok(reply) = probes::dns::reply_to(&query, input) else { continue };
        if probes::dns::judge(&reply, &question).is_ok() && question == Question::HasAddress(expected) {
            assert!(probes::dns::addresses(&reply.answers).contains(&expected));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use nodenet_testkit::seeded;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::TestRunner;

    /// Runs `check` on each file of fuzz/seeds/`target`, as it is and with pieces cut out and put in.
    fn mutate_seeds(target: &str, check: fn(&[u8])) {
        const PIECES: &str = "\n|\r\n|\t| |#|/|:|.|..|0|9|255|ffff|-|[|]|{|}|\"|,|null|@|?|%|&a |*a|\u{feff}|é|\0|::";
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(target);
        let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        let seeds: Vec<Vec<u8>> = paths.iter().map(|path| fs::read(path).unwrap()).collect();
        seeds.iter().for_each(|seed| check(seed));
        let piece = prop_oneof![
            select(PIECES.split('|').map(Vec::from).collect::<Vec<_>>()),
            prop::collection::vec(any::<u8>(), 0..3)
        ];
        let edits = prop::collection::vec((any::<Index>(), 0..4_usize, piece), 1..4);
        let outcome = TestRunner::new(seeded(1000)).run(&(select(seeds), edits), |(mut input, edits)| {
            for (place, cut, piece) in edits {
                let start = place.index(input.len() + 1);
                input.splice(start..input.len().min(start + cut), piece);
            }
            check(&input);
            Ok(())
        });
        outcome.unwrap();
    }

    macro_rules! survives_mutated_seeds {
        ($($target:ident),+) => {$(
            #[test]
            fn $target() {
                mutate_seeds(stringify!($target), super::$target);
            }
        )+};
    }

    survives_mutated_seeds!(settings, target, cni_config, flannel_subnet, resolv_conf, conntrack);
    survives_mutated_seeds!(echo, canary_link, dns_reply);
    survives_mutated_seeds!(trace_events, firewall_rule, conntrack_entry, inspector_link);
}
