use std::collections::BTreeSet;
use std::net::IpAddr;

use nodenet_core::model::{Finding, Name};
use nodenet_testkit::markers;
use nodenet_testkit::markers::{MARKER, Planter};
use regex_lite::Regex;
use serde_json::{Value, json};

use super::*;

const TWO_NODES: &str = include_str!("../../../../tests/released/3e29454/snapshots/together/two-nodes/cp.json");

fn redact(json: &str, secret: usize) -> (Redactor, Document, Document) {
    let (mut survey, original) = (Survey::new(&secret.to_be_bytes()), Document::parse(json.as_bytes()).unwrap());
    survey.see(&original).unwrap();
    let mut redactor = survey.finish();
    let redacted = redactor.document(&original).unwrap();
    (redactor, original, redacted)
}

/// Split with none of the redactor's code.
fn tokens(json: &str, marks: &str) -> BTreeSet<String> {
    json.split(|c: char| !c.is_alphanumeric() && !marks.contains(c)).map(str::to_owned).collect()
}

fn addresses_in(json: &str) -> BTreeSet<String> {
    let is_telling = |address: IpAddr| {
        let is_link_local = matches!(address, IpAddr::V4(address) if address.is_link_local());
        !(address.is_loopback() || address.is_unspecified() || is_link_local || address.to_string() == "fe80::1")
    };
    let is_mac = |text: &str| text.len() == 17 && text.split(':').all(|group| group.len() == 2);
    let all = tokens(json, ".").into_iter().chain(tokens(json, ":"));
    all.filter(|text| text.parse().is_ok_and(is_telling) || (is_mac(text) && !COMMON_MACS.contains(&&**text))).collect()
}

/// What the snapshot calls its nodes, pods, Services, domains and targets.
fn names_in(snapshot: &Snapshot) -> BTreeSet<String> {
    let cluster = &snapshot.cluster;
    let pods = cluster.pods.items().iter().chain(cluster.dns_pods.items()).map(|pod| pod.name.as_str());
    let names = (cluster.peers.items().iter().map(|peer| &peer.node.name).chain([&snapshot.node]))
        .chain(snapshot.pod_resolver().into_iter().flat_map(|resolver| &resolver.search))
        .chain(cluster.target_services.keys())
        .chain(&snapshot.settings.external_names)
        .chain(snapshot.settings.targets.iter().map(|target| &target.name));
    let newest = cluster.newest_service.iter().map(|service| service.name.as_str());
    names.map(|name| name.as_str()).chain(pods).chain(newest).flat_map(|name| tokens(name, "-")).collect()
}

#[test]
fn every_recorded_snapshot_keeps_its_diagnosis_and_none_of_its_names_and_addresses() {
    // The names that every cluster has.
    let common = Regex::new(
        "^(|default|kube-system|kubernetes|k8s|nodenet|nodenet-canary|kube-dns|svc|cluster|local|upstream|dns|api|example)$",
    );
    let (common, mut faults) = (common.unwrap(), Vec::new());
    for (secret, (path, before)) in markers::recorded().iter().enumerate() {
        let before = before.to_string();
        let (mut redactor, original, redacted) = redact(&before, secret);
        let after = serde_json::to_string(&redacted).unwrap();
        let (original, redacted) = (original.snapshot().unwrap(), redacted.snapshot().unwrap());
        if !redactor.keeps_diagnosis(original, redacted) {
            faults.push(format!("{path}: the diagnosis differs"));
        }
        let (addresses, mut names) = (addresses_in(&before), names_in(original));
        names.retain(|name| !common.is_match(name));
        assert!(!addresses.is_empty() && !names.is_empty());
        let left = |after: &str| BTreeSet::from_iter(addresses_in(after).into_iter().chain(tokens(after, "-_")));
        let mut survivors = &(&addresses | &names) & &left(&after);
        if !survivors.is_empty() {
            // Private addresses stay private, so one may by chance become another. A whole block stays itself.
            survivors = &survivors & &left(&serde_json::to_string(&redact(&before, !secret).2).unwrap());
            survivors.remove("10.0.0.0");
        }
        if !survivors.is_empty() {
            faults.push(format!("{path}: {survivors:?} survive"));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_marker_in_every_string_is_gone() {
    let mut planter = Planter::default();
    for (path, mut recording) in markers::recorded() {
        // Every second claim stays as it was stored, which may be with `next_step` alone.
        let onsets = recording.pointer_mut("/history/onsets").and_then(Value::as_array_mut).into_iter().flatten();
        for claim in onsets.filter_map(|onset| onset.get_mut("claim")).step_by(2) {
            claim["steps"] = json!([{"text": "Look.", "command": "ip link"}]);
        }
        let marked =
            planter.plant::<Snapshot>(&recording, &|_, text| Some(format!("{text} {MARKER} a-{MARKER}"))).to_string();
        assert!(marked.matches(MARKER).count() > 40, "{path}");
        let after = serde_json::to_string(&redact(&marked, 0).2).unwrap();
        assert_eq!(after.find(MARKER).map(|at| &after[after.floor_char_boundary(at - 80)..at]), None, "{path}");
    }
}

#[test]
fn a_redacted_finding_reads_as_the_original_with_other_names() {
    let (redactor, original, redacted) = redact(TWO_NODES, 0);
    let said = |finding: &Finding| [finding.summary.clone(), finding.advice.to_string()];
    let findings = |document: &Document| diagnose(document.snapshot().unwrap()).findings;
    let (originals, replacement) =
        (redactor.originals(), Regex::new(r"anon\d+|[\da-f]+([.:]+[\da-f]+){2,}(/\d+)?").unwrap());
    let restore = |text: String| {
        replacement
            .replace_all(&text, |it: &regex_lite::Captures| originals.get(&it[0]).map_or(&it[0], |old| old).to_owned())
            .into_owned()
    };
    let expected: BTreeSet<_> = findings(&original).iter().flat_map(said).collect();
    assert!(!expected.is_empty());
    assert_eq!(findings(&redacted).iter().flat_map(said).map(restore).collect::<BTreeSet<_>>(), expected);
}

#[test]
fn what_a_diagnosis_looks_for_is_neither_hidden_nor_redacted() {
    use nodenet_core::analysis::sandboxes::{OF_THE_NODE, OF_THE_POD};
    let errors =
        [&OF_THE_NODE[..], &OF_THE_POD, &nodenet_core::diagnose::REFUSALS, &["PodInitializing", "ContainerCreating"]]
            .concat();
    let names = [
        "kuberouter",
        "bpfin.cali",
        "kube-dummy-if",
        "kube-ipvs0",
        "wg-v6.cali",
        "cilium_wg0",
        "containerd://1.7.2",
        "projectcalico.org",
    ];
    let hiders: [&mut dyn Hider; 2] = [&mut hide::Public::default(), &mut Survey::new(b"").finish()];
    for hider in hiders {
        errors.iter().for_each(|error| assert_eq!(hider.text(Some(TextType::TenantText), error), *error));
        names.iter().for_each(|name| assert_eq!(hider.text(Some(TextType::Name), name), *name));
    }
    let note = "its snapshot of 2026-01-02T03:04:05Z gives another diagnosis once it is redacted";
    assert_eq!(Survey::new(b"").finish().text(None, note), note);
}

#[test]
fn a_stored_no_proxy_leaves_only_what_it_comes_to() {
    let mut json: Value = serde_json::from_str(TWO_NODES).unwrap();
    let pods = [("a/exempt", "10.96.0.1:443,172.31.44.*"), ("a/captured", "192.168.77.")];
    json["cluster"]["pods"]["present"] = pods.map(|(name, list)| json!({"name": name, "no_proxy": [list]})).into();
    let redacted = redact(&json.to_string(), 0).2;
    let pods = redacted.snapshot().unwrap().cluster.pods.items();
    assert_eq!(
        Vec::from_iter(pods.iter().map(|pod| (pod.proxies_the_api, pod.no_proxy.len()))),
        [(false, 0), (true, 0)]
    );
}

#[test]
fn a_field_of_a_later_release_is_left_out() {
    let mut json: Value = serde_json::from_str(TWO_NODES).unwrap();
    json["host"]["owner"] = json!({"initech": 3_405_803_783_u32});
    let after = serde_json::to_string(&redact(&json.to_string(), 0).2).unwrap();
    assert!(!after.contains("initech") && !after.contains("3405803783"));
}

#[test]
fn names_addresses_and_pieces_of_them_are_found_in_text_of_any_type() {
    let secrets = [
        "ip saddr { 203.0.113.7, 203.0.113.16/28 } tcp dport 5432 drop comment \"Initech's payroll, ask Zoë\"",
        "-A KUBE-SVC-4SW47YFZ -d 203.0.113.7/32 -m comment --comment \"payroll/ledger:pg\" -j DNAT --to [2001:DB8:77::7]:80",
        "src=203.0.113.7,dst=2001:db8:77::7.53;mac=A4:5E:60:D1:22:0F a4-5e-60-d1-22-0f enxa45e60d1220f 0050.5612.3456",
        "arn:aws:iam::123456789012:role/initech, subnet-0a1b2c3d in ip-203-0-113-7.initech.internal",
        "https://zoe@initech.example/payroll?ledger 7.113.0.203.in-addr.arpa ::ffff:203.0.113.7 給与",
        "cut short at 203.0.113... or 203.0.113… or 2001:db8:77…",
        "net.ipv4.conf.initech0.forwarding",
        "to 172.31.44.*,192.168.77., 172.29/16 and 2001:db8:77:*",
        "proxy http://admin:20240815@proxy:3128 and http://user:s/e@cret@proxy",
        "block the old master until Friday, ticket 4821, call 555 0142",
    ];
    let originals = "initech payroll ledger zo 203.0 113. -113 db8 4sw47 5e:60 5e-60 5e60 123456789012 0a1b2c3d 給 \
                     0050 5612 172.31 168.77 172.29 20240815 cret user: master friday 4821 0142";
    use TextType::*;
    for kind in [None, Some(Name), Some(Message), Some(TenantName), Some(TenantText), Some(FirewallText)] {
        let mut redactor = Survey::new(b"").finish();
        let after = secrets.map(|text| redactor.text(kind, text)).join("\n").to_lowercase();
        let survivors: Vec<_> = originals.split(' ').filter(|original| after.contains(original)).collect();
        assert_eq!(survivors, [""; 0], "{kind:?}: {after}");
    }
    let rule = Survey::new(b"").finish().text(Some(FirewallText), secrets[0]);
    assert!(rule.ends_with("/28 } tcp dport 5432 drop comment \"…\""), "{rule}");
}

#[test]
fn a_name_is_the_same_wherever_it_stands_and_what_tells_a_cause_stays() {
    let mut snapshot = Snapshot { node: "worker".into(), ..Snapshot::default() };
    snapshot.settings.external_names = vec![Name::from("server")];
    let mut survey = Survey::new(b"");
    survey.see(&Document::Snapshot(snapshot.into())).unwrap();
    let mut redactor = survey.finish();
    for (text, redacted) in [
        ("worker", "anon1"),
        ("kube-system/kube-apiserver-worker", "kube-system/kube-apiserver-anon1"),
        ("no route to worker, and to server.", "no route to anon1, and to anon2."),
        ("kube-system/kube-proxy-x7f2k", "kube-system/kube-proxy-anon3"),
        ("/etc/cni/net.d/05-cilium.conflist", "/etc/cni/net.d/05-cilium.conflist"),
        ("Shop.svc.cluster.local shop/db-0", "anon4.svc.cluster.local anon4/anon5"),
        ("eth0.100 net.ipv4.conf.eth0/100.rp_filter", "eth0.anon6 net.ipv4.conf.eth0/anon6.rp_filter"),
        ("went from 1 to 2 (1 new, 0 gone)", "went from 1 to 2 (1 new, 0 gone)"),
        ("Connection refused (os error 111)", "Connection refused (os error 111)"),
        (
            "reason:NetworkPluginNotReady at 2026-01-02T03:04:05Z",
            "reason:NetworkPluginNotReady at 2026-01-02T03:04:05Z",
        ),
        ("HTTP 503 for 1m 30s, 0.0.0.0/0", "HTTP 503 for 1m 30s, 0.0.0.0/0"),
    ] {
        assert_eq!(redactor.text(Some(TextType::Message), text), redacted);
    }
    assert_eq!(redactor.originals()["anon5"], "db-0");
}
