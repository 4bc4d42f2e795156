use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use serde_json::json;

use super::*;
use crate::model::Finding;

fn snapshots_below(folder: &Path) -> Vec<PathBuf> {
    let below = |path: PathBuf| match path.file_name().unwrap().to_str().unwrap() {
        _ if path.is_dir() => snapshots_below(&path),
        "expected.json" => Vec::new(),
        _ => vec![path],
    };
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().flat_map(|entry| below(entry.unwrap().path())).collect();
    paths.sort();
    paths
}

fn recorded(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/3e29454/snapshots").join(name))
        .unwrap()
}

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
        .chain(&snapshot.policy.external_names)
        .chain(snapshot.policy.targets.iter().map(|target| &target.name));
    let newest = cluster.newest_service.iter().map(|service| service.name.as_str());
    names.map(|name| name.as_str()).chain(pods).chain(newest).flat_map(|name| tokens(name, "-")).collect()
}

#[test]
fn every_recorded_snapshot_keeps_its_diagnosis_and_none_of_its_names_and_addresses() {
    // The names that every cluster has.
    let common = Regex::new(
        "^(|default|kube-system|kubernetes|k8s|nodenet|nodenet-canary|kube-dns|svc|cluster|local|upstream|dns|api)$",
    );
    let (common, root) = (common.unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests"));
    let paths = ["snapshots", "released/3e29454/snapshots"].map(|folder| snapshots_below(&root.join(folder))).concat();
    assert!(paths.len() > 300);
    let mut faults = Vec::new();
    for (secret, path) in paths.iter().enumerate() {
        let before = fs::read_to_string(path).unwrap();
        let (mut redactor, original, redacted) = redact(&before, secret);
        let after = serde_json::to_string(&redacted).unwrap();
        let (original, redacted) = (original.snapshot().unwrap(), redacted.snapshot().unwrap());
        if !redactor.keeps_diagnosis(original, redacted) {
            faults.push(format!("{}: the diagnosis differs", path.display()));
        }
        let (addresses, mut names) = (addresses_in(&before), names_in(original));
        names.retain(|name| !common.is_match(name));
        assert!(!addresses.is_empty() && !names.is_empty());
        let left: BTreeSet<_> = addresses_in(&after).into_iter().chain(tokens(&after, "-_")).collect();
        let survivors: Vec<_> = addresses.iter().chain(&names).filter(|it| left.contains(*it)).collect();
        if !survivors.is_empty() {
            faults.push(format!("{}: {survivors:?} survive", path.display()));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_redacted_finding_reads_as_the_original_with_other_names() {
    let (mut redactor, original, redacted) = redact(&recorded("together/two-nodes/cp.json"), 0);
    let said = |finding: &Finding| [&finding.summary, &finding.next_step].map(String::clone);
    let findings = |document: &Document| diagnose(document.snapshot().unwrap()).findings;
    let expected: BTreeSet<_> = findings(&original).iter().flat_map(said).map(|text| redactor.text(&text)).collect();
    assert_eq!(findings(&redacted).iter().flat_map(said).collect::<BTreeSet<_>>(), expected);
    assert!(!expected.is_empty());
}

#[test]
fn a_field_of_a_later_release_is_left_out() {
    let mut json: Value = serde_json::from_str(&recorded("together/two-nodes/cp.json")).unwrap();
    json["host"]["owner"] = json!({"initech": 3_405_803_783_u32});
    let after = serde_json::to_string(&redact(&json.to_string(), 0).2).unwrap();
    assert!(!after.contains("initech") && !after.contains("3405803783"));
}

#[test]
fn names_and_addresses_are_found_in_any_key_and_any_text() {
    let secrets = [
        "ip saddr { 203.0.113.7, 203.0.113.16/28 } tcp dport 5432 drop comment \"Initech's payroll, ask Zoë\"",
        "-A KUBE-SVC-4SW47YFZ -d 203.0.113.7/32 -m comment --comment \"payroll/ledger:pg\" -j DNAT --to [2001:DB8:77::7]:80",
        "src=203.0.113.7,dst=2001:db8:77::7.53;mac=A4:5E:60:D1:22:0F a4-5e-60-d1-22-0f enxa45e60d1220f",
        "arn:aws:iam::123456789012:role/initech, subnet-0a1b2c3d in ip-203-0-113-7.initech.internal",
        "https://zoe@initech.example/payroll?ledger 7.113.0.203.in-addr.arpa ::ffff:203.0.113.7 給与",
        "cut short at 203.0.113... or 203.0.113… or 2001:db8:77…",
        "net.ipv4.conf.initech0.forwarding",
    ];
    let json: Value = secrets.iter().map(|text| (text.to_string(), json!([{"rule": text}]))).collect();
    let after = Survey::new(b"").finish().json(json).to_string().to_lowercase();
    let originals = "initech payroll ledger zo 203.0 113. -113 db8 4sw47 5e:60 5e-60 5e60 123456789012 0a1b2c3d 給";
    let survivors: Vec<_> = originals.split(' ').filter(|original| after.contains(original)).collect();
    assert_eq!(survivors, [""; 0], "{after}");
    assert!(after.contains("5432 drop") && after.contains("/28") && after.contains(".forwarding"), "{after}");
}

#[test]
fn a_name_is_the_same_wherever_it_stands_and_what_tells_a_cause_stays() {
    let mut survey = Survey::new(b"");
    survey.walk(&json!(["worker", "first", "fd00::a", "eth0.100", "net.ipv4.ip_forward"]));
    let mut redactor = survey.finish();
    for (text, redacted) in [
        ("worker", "anon1"),
        ("kube-system/kube-apiserver-worker", "kube-system/kube-apiserver-anon1"),
        ("DNS replica on worker, and on first.", "DNS replica on anon1, and on anon2."),
        ("kube-system/kube-proxy-x7f2k", "kube-system/kube-proxy-anon3"),
        ("/etc/cni/net.d/05-cilium.conflist", "/etc/cni/net.d/05-cilium.conflist"),
        ("Shop.svc.cluster.local shop/db-0", "anon4.svc.cluster.local anon4/anon5"),
        ("net.ipv4.conf.eth0/100.rp_filter", "net.ipv4.conf.eth0/100.rp_filter"),
        ("eth0.100", "eth0.100"),
        ("times out from a pod", "times out from a pod"),
        (
            "reason:NetworkPluginNotReady at 2026-01-02T03:04:05Z",
            "reason:NetworkPluginNotReady at 2026-01-02T03:04:05Z",
        ),
        ("HTTP 503 for 1m 30s, 0.0.0.0/0", "HTTP 503 for 1m 30s, 0.0.0.0/0"),
    ] {
        assert_eq!(redactor.text(text), redacted);
    }
    assert_eq!(redactor.originals()["anon5"], "db-0");
}

proptest::proptest! {
    #![proptest_config(crate::fuzzing::tests::seeded(500))]

    #[test]
    fn any_text_can_be_redacted(text in "(Zé|…|::|[0-9a-fAZT]{1,3}|[-_:./ ]|10\\.0\\.0\\.1|net\\.){0,16}") {
        let pieces: String = scan::pieces(&text).into_iter().map(|(_, piece)| piece).collect();
        proptest::prop_assert_eq!(&pieces, &text);
        proptest::prop_assert!(!Survey::new(b"").finish().text(&text).contains("é"));
    }
}
