use nodenet_testkit::markers::{MARKER, Planter, recorded};
use regex_lite::Regex;
use serde_json::Value;

use super::*;
use crate::diagnose::{Ownership, catalogue, diagnose, examine};
use crate::model::{
    Advice, Finding, Note, Pod, Report, Severity, Snapshot, Target, TargetHost, TargetKind, TextType, step,
};

/// The places of a snapshot that only nodenet or the platform team fills. Any other string counts as a tenant's.
const PLATFORMS: &str = r"(?x) ^/(
    version | node | standpoint | policy | host | cni | canary
    | cluster/(api | node | ipam | dns_service | dns_pods | canary_service | peers | rechecks | owners/nodes)
    | cluster/.*/(unknown | not_applicable)$
    | cluster/target_services/\*/present/(name | endpoints/present/(node | hints))
    | history/(routing | proven_configs | saving_trouble | timeline/(about | text))
    | history/onsets/(id | subject | change | claim/(breaks | path | explains | facts/sysctl))
    | inspection/(legacy_tables | .*_trouble)
    | .*/(family | table | chain | rule)$
    | (probes | history/awaited | history/onsets/claim/probes | inspection/probes/id)/(name | node | failure | learnt)
)";

fn is_platforms_pod(name: &str) -> bool {
    ["kube-system/", "nodenet/nodenet-canary"].iter().any(|start| name.starts_with(start))
}

/// Marks all that a tenant may have written, also where it is only a part of one of the platform's strings.
fn with_tenants_marked(planter: &mut Planter, json: &Value) -> Snapshot {
    let platforms = Regex::new(PLATFORMS).unwrap();
    let json = planter.plant::<Snapshot>(json, &|place, text| {
        let names_a_tenant = text.starts_with("host port ") || text.starts_with("fresh.default.svc");
        let is_a_summary =
            place == "/history/timeline/text" && catalogue().any(|it| text.starts_with(&format!("{}:", it.id)));
        match () {
            _ if place.ends_with("/rule/rule")
                || place.ends_with("/firewall/rule")
                || place.ends_with("/sent_by/rule") =>
            {
                Some(format!("{text} comment \"{MARKER}\""))
            }
            _ if is_platforms_pod(text) || (platforms.is_match(place) && !names_a_tenant && !is_a_summary) => None,
            _ => Some(format!("{text}{MARKER}")),
        }
    });
    let mut snapshot: Snapshot = serde_json::from_value(json).unwrap();
    // The canary is the platform's pod, and so is what the kubelet says of it.
    let pods = snapshot.cluster.pods.map(|pods| {
        let unmarked = |pod: &Pod| Pod { trouble: pod.trouble.clone().filter(|_| !pod.canary), ..pod.clone() };
        pods.iter().map(unmarked).collect()
    });
    snapshot.cluster.pods = pods;
    for target in snapshot.settings.targets.clone() {
        let url = format!("https://hooks.example/{MARKER}/{}", target.name);
        snapshot = rewrite(&snapshot, &mut Rename(&target.name, &url)).unwrap();
    }
    snapshot
}

struct Rename<'a>(&'a str, &'a str);

impl Hider for Rename<'_> {
    fn text(&mut self, kind: Option<TextType>, text: &str) -> String {
        if kind == Some(TextType::Name) && text == self.0 { self.1 } else { text }.into()
    }
}

fn gist(report: &Report) -> impl PartialEq + std::fmt::Debug + use<> {
    let findings = report.findings.iter().map(|it| (it.id.clone(), it.severity, it.family.clone(), it.since));
    (report.verdict, report.checks.clone(), Vec::from_iter(findings), report.pools.clone())
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap()
}

#[test]
fn nothing_that_a_tenant_wrote_is_public() {
    let (mut planter, mut quoting, mut leaks) = (Planter::default(), 0, Vec::new());
    for (path, recording) in recorded() {
        let snapshot = with_tenants_marked(&mut planter, &recording);
        let report = diagnose(&snapshot);
        quoting += usize::from(json(&report.findings).contains(MARKER));
        let public = Public::round(&report, &snapshot).unwrap();
        // The Node's condition quotes these as they are.
        let may_set_the_condition = |finding: &&Finding| {
            let is_own = catalogue().any(|it| it.id == finding.id && !matches!(it.ownership, Ownership::Unsure));
            is_own && finding.severity == Severity::Critical && !finding.flapping
        };
        let summaries = Vec::from_iter(report.findings.iter().filter(may_set_the_condition).map(|it| &it.summary));
        let shown = json(&(public, summaries));
        leaks
            .extend(shown.find(MARKER).map(|at| format!("{path}: {}", &shown[shown.floor_char_boundary(at - 80)..at])));
    }
    assert!(leaks.is_empty(), "{leaks:#?}");
    assert!(quoting >= 20, "only {quoting} reports quote a tenant");
}

#[test]
fn a_stored_step_is_made_again_or_left_out() {
    let (mut raised_again, mut left_out) = (0, 0);
    let marked = || Advice::from([step(format!("Mend {MARKER}.")).command(format!("kubectl logs {MARKER}"))]);
    for (path, recording) in recorded().into_iter().filter(|(path, _)| path.contains("/engine/")) {
        let mut original: Snapshot = serde_json::from_value(recording).unwrap();
        let findings = diagnose(&original).findings;
        original.history.onsets.iter_mut().flat_map(|onset| &mut onset.claim).for_each(|claim| claim.advice = marked());
        let hider = &mut Public::of([&original]).unwrap();
        let hidden = snapshot(&original, hider).unwrap();
        assert!(!json(&hidden).contains(MARKER), "{path}");
        for found in findings {
            let stored = Finding { advice: marked(), ..found.clone() };
            raised_again += usize::from(finding(&stored, Some(&hidden), hider).unwrap().advice == found.advice);
            let outline = finding(&stored, None, hider).unwrap().advice;
            assert_eq!(outline, [step("Read the runbook.").runbook(&found.id)].into(), "{path}");
            left_out += 1;
        }
    }
    assert!(raised_again > 0 && left_out > 0);
}

#[test]
fn a_public_snapshot_replays_alike_and_a_finding_that_names_no_tenant_reads_alike() {
    let mut changed = Vec::new();
    for (path, recording) in recorded() {
        let mut snapshot: Snapshot = serde_json::from_value(recording).unwrap();
        // As the agent publishes it: with today's wording in its claims.
        snapshot.history.onsets = examine(&snapshot).onsets;
        let report = diagnose(&snapshot);
        let (public, hidden) = Public::round(&report, &snapshot).unwrap();
        if gist(&diagnose(&hidden)) != gist(&report) {
            changed.push(format!("{path}: the diagnosis differs"));
        }
        for (full, shown) in report.findings.iter().zip(&public.findings).filter(|(full, shown)| full != shown) {
            let is_from_the_past = full.unverifiable || full.flapping;
            if !is_from_the_past
                && !["hidden-", LEFT_OUT, "shown only on the node"].iter().any(|mark| json(shown).contains(mark))
            {
                changed.push(format!("{path}: {:?} became {:?}", full.evidence, shown.evidence));
            }
        }
        for shown in public.findings.iter().filter(|shown| !shown.family.is_empty()) {
            let mut claims = hidden.history.onsets.iter().flat_map(|onset| &onset.claim);
            assert!(claims.any(|claim| shown.summary.starts_with(&claim.summary.text)), "{path}: {}", shown.summary);
        }
        assert!(public.findings == report.findings || public.notes.contains(&Note::names_hidden()), "{path}");
    }
    assert!(changed.is_empty(), "{changed:#?}");
}

fn public(kind: TextType, text: &str) -> String {
    Public::default().text(Some(kind), text)
}

#[test]
fn a_tenants_text_keeps_the_error_and_nothing_else() {
    for (text, shown) in [
        (
            "plugin type=\"loopback\" failed (add): failed to find plugin \"loopback\" in path [/opt/cni/bin]",
            "plugin type=\"loopback\" failed (add): failed to find plugin \"loopback\" in path [/opt/cni/bin]",
        ),
        ("error adding pod shop/proxy of acme payroll: error 4821", "error adding pod … of …: error …"),
        ("dial tcp 10.20.30.83:443: http://user:error@proxy", "dial tcp …:…: http://…@proxy"),
        (".svc,vault.private.example,172.31.44.*,10.0.0.0/8", ".svc,…,….*,…"),
    ] {
        assert_eq!(public(TextType::TenantText, text), shown);
    }
}

#[test]
fn a_tenants_name_is_hidden_even_if_it_is_spelt_with_known_words() {
    let mut snapshot = Snapshot::default();
    snapshot.cluster.pods =
        Ok::<_, String>(vec![Pod { name: "sandbox/api-server".into(), ..Pod::default() }].into()).into();
    let text = "error adding pod sandbox_api-server to CNI network";
    assert_eq!(
        Public::of([&snapshot]).unwrap().text(Some(TextType::TenantText), text),
        "error adding pod … to CNI network"
    );
}

#[test]
fn a_rule_keeps_what_it_does_and_loses_its_comments_and_the_names_of_services() {
    for (rule, shown) in [
        ("ip saddr 192.0.2.0/24 limit rate 5/second drop", "ip saddr 192.0.2.0/24 limit rate 5/second drop"),
        ("log prefix \"a\" b\" drop comment \"for \"the\" error\"", "log prefix \"…\" drop comment \"…\""),
        ("log prefix \"a comment \"b\" drop", "log prefix \"…\"comment \"…\""),
        ("goto service-4SW47YFZ-shop/db/tcp/pg", "goto …"),
    ] {
        assert_eq!(public(TextType::FirewallText, rule), shown);
    }
}

#[test]
fn targets_on_one_host_stay_apart_without_their_paths() {
    let urls = ["https://a.example/T0/secret", "https://b.example/x", "https://a.example/other", "https://a.example/"];
    let mut snapshot = Snapshot::default();
    let target = |url: &str| {
        let host = TargetHost::Name(url.split('/').nth(2).unwrap().into());
        let kind = TargetKind::Http { host, port: 443, tls: true, path: String::new() };
        Target::new(url, kind)
    };
    snapshot.settings.targets = urls.map(target).into();
    let mut public = Public::of([&snapshot]).unwrap();
    assert_eq!(
        urls.map(|url| public.text(Some(TextType::Name), url)),
        [
            "https://a.example/[hidden]",
            "https://b.example/[hidden]",
            "https://a.example/[hidden-2]",
            "https://a.example/"
        ]
    );
}

#[test]
fn a_string_that_nobody_gave_a_type_is_hidden() {
    let untyped = ("shop/db-0".to_owned(), "pool-leaked".to_owned());
    assert_eq!(rewrite(&untyped, &mut Public::default()).unwrap(), ("…".into(), "pool-leaked".into()));
}

proptest::proptest! {
    #![proptest_config(nodenet_testkit::seeded(500))]

    #[test]
    fn any_text_is_split_whole(text in "(Zé|…|::|://|@|[0-9a-fAZT]{1,3}|[-_:./ ]|10\\.0\\.0\\.1|net\\.){0,16}") {
        let pieces: String = tokens::tokens(&text).into_iter().map(|(_, piece)| piece).collect();
        proptest::prop_assert_eq!(&pieces, &text);
        proptest::prop_assert!(!public(TextType::TenantText, &text).contains('é'));
    }
}
