use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::Direction::{Egress, Ingress};
use super::*;

struct Pod {
    namespace: &'static str,
    namespace_labels: Option<Labels>,
    labels: Labels,
    ports: Vec<ContainerPort>,
}

/// Its namespace has the label team=NAMESPACE, and it calls port 80 `http`.
fn pod(namespace: &'static str, app: &str) -> Pod {
    Pod {
        namespace,
        namespace_labels: Some([NAMESPACE_NAME, "team"].map(|key| (key.into(), namespace.into())).into()),
        labels: [("app".into(), app.into())].into(),
        ports: vec![ContainerPort { name: "http".into(), number: 80, ..ContainerPort::default() }],
    }
}

fn end(pod: &Pod) -> End<'_> {
    let Pod { namespace, namespace_labels, labels, ports } = pod;
    End {
        pod: Some(Member { namespace, namespace_labels: namespace_labels.as_ref(), labels, ports }),
        ..End::default()
    }
}

fn address(text: &str) -> End<'static> {
    End { address: text.parse().ok(), ..End::default() }
}

fn flow<'a>(from: End<'a>, to: End<'a>, port: u16) -> Flow<'a> {
    Flow { from, to, port, transport: Transport::Tcp, local: false }
}

fn in_x(spec: &str) -> Policy {
    Policy { namespace: "x".into(), name: "p".into(), spec: serde_saphyr::from_str(spec).unwrap() }
}

fn passes(policies: &[Policy], flow: &Flow) -> bool {
    let passes = |direction| !matches!(judge(policies, flow, direction), Ruling::Denied(_) | Ruling::Undecided(_));
    passes(Egress) && passes(Ingress)
}

/// Whether this client gets to port 80 of x/db.
fn admits(spec: &str, client: &Pod) -> bool {
    passes(&[in_x(spec)], &flow(end(client), end(&pod("x", "db")), 80))
}

#[test]
fn isolation_needs_a_policy_of_that_direction_that_selects_the_pod() {
    let outsider = pod("y", "web");
    assert!(!admits("{podSelector: {}}", &outsider));
    assert!(admits("{podSelector: {matchLabels: {app: other}}}", &outsider));
    assert!(admits("{policyTypes: [Egress]}", &outsider));
    assert!(passes(&[in_x("{}")], &flow(end(&outsider), end(&pod("z", "db")), 80)));
    assert!(passes(&[in_x("{}"), in_x("{ingress: [{}]}")], &flow(end(&outsider), end(&pod("x", "db")), 80)));
}

#[test]
fn both_directions_must_allow() {
    let web = pod("x", "web");
    assert!(!admits("{policyTypes: [Ingress, Egress], ingress: [{}]}", &web));
    assert!(!admits("{policyTypes: [Ingress, Egress], egress: [{}]}", &web));
    assert!(admits("{ingress: [{}], egress: [{}]}", &web));
}

#[test]
fn omitted_types_follow_the_rules_and_rules_of_an_unlisted_type_do_nothing() {
    let leaves = |spec| passes(&[in_x(spec)], &flow(end(&pod("x", "web")), address("192.0.2.1"), 80));
    assert!(leaves("{egress: []}"));
    assert!(!leaves("{egress: [{ports: [{port: 1}]}]}"));
    assert!(leaves("{policyTypes: [Ingress], egress: [{ports: [{port: 1}]}]}"));
    assert!(!admits("{egress: [{}]}", &pod("y", "web")));
    let policies = [in_x("{policyTypes: [Egress], ingress: [{}]}"), in_x("{}")];
    assert!(!passes(&policies, &flow(end(&pod("y", "web")), end(&pod("x", "db")), 80)));
}

#[test]
fn no_rule_allows_nothing_and_an_empty_one_everything() {
    assert!(!admits("{ingress: []}", &pod("y", "web")));
    assert!(admits("{ingress: [{from: [], ports: []}]}", &pod("y", "web")));
}

#[test]
fn selectors_in_one_peer_are_anded_and_peers_are_ored() {
    let (pods, namespaces) =
        ("podSelector: {matchLabels: {app: web}}", "namespaceSelector: {matchLabels: {team: \"y\"}}");
    let both = format!("{{ingress: [{{from: [{{{pods}, {namespaces}}}]}}]}}");
    let either = format!("{{ingress: [{{from: [{{{pods}}}, {{{namespaces}}}]}}]}}");
    let answers = |spec: &str| {
        [("y", "web"), ("y", "api"), ("x", "web"), ("z", "web")].map(|(place, app)| admits(spec, &pod(place, app)))
    };
    assert_eq!(answers(&both), [true, false, false, false]);
    assert_eq!(answers(&either), [true, true, true, false]);
    assert!(!admits(
        &format!("{{ingress: [{{from: [{{{pods}}}], ports: [{{port: 1}}]}}, {{from: [{{{namespaces}}}]}}]}}"),
        &pod("x", "web")
    ));
}

#[test]
fn a_peer_keeps_to_the_policys_namespace_unless_it_selects_others() {
    assert!(!admits("{ingress: [{from: [{podSelector: {}}]}]}", &pod("y", "web")));
    assert!(admits("{ingress: [{from: [{namespaceSelector: {}}]}]}", &pod("y", "web")));
    let by = |expression| {
        admits(
            &format!("{{ingress: [{{from: [{{podSelector: {{matchExpressions: [{expression}]}}}}]}}]}}"),
            &pod("x", "web"),
        )
    };
    assert!(by("{key: tier, operator: NotIn, values: [a]}") && !by("{key: app, operator: NotIn, values: [web]}"));
    assert!(by("{key: app, operator: In, values: [a, web]}") && !by("{key: tier, operator: In, values: [a]}"));
    assert!(by("{key: app, operator: Exists}") && !by("{key: app, operator: DoesNotExist}"));
}

#[test]
fn ports_default_to_tcp_include_their_end_and_are_named_by_the_destination() {
    let (mut web, db) = (pod("x", "web"), pod("y", "db"));
    web.ports[0].number = 81;
    let by = |ports, port, transport| {
        passes(
            &[in_x(&format!("{{egress: [{{ports: [{ports}]}}]}}"))],
            &Flow { transport, ..flow(end(&web), end(&db), port) },
        )
    };
    assert!(by("{port: 53}", 53, Transport::Tcp) && !by("{port: 53}", 53, Transport::Udp));
    assert!(by("{protocol: SCTP}", 9, Transport::Sctp) && !by("{protocol: SCTP}", 9, Transport::Tcp));
    assert_eq!(
        [9, 10, 20, 21].map(|port| by("{port: 10, endPort: 20}", port, Transport::Tcp)),
        [false, true, true, false]
    );
    assert!(by("{port: http}", 80, Transport::Tcp) && !by("{port: http}", 81, Transport::Tcp));
    assert!(!by("{port: http, protocol: UDP}", 80, Transport::Udp));
}

#[test]
fn an_exception_narrows_only_its_block_and_a_block_covers_one_family() {
    let policies = [in_x(
        "{egress: [{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8]}}, {ipBlock: {cidr: 10.1.0.0/16}}]}]}",
    )];
    let (web, db) = (pod("x", "web"), pod("y", "db"));
    let to = |end_| passes(&policies, &flow(end(&web), end_, 80));
    assert_eq!(["192.0.2.1", "10.2.0.1", "10.1.0.1", "fd00::1"].map(|ip| to(address(ip))), [true, false, true, false]);
    let to_pod =
        |at: &str| judge(&policies, &flow(end(&web), End { address: at.parse().ok(), ..end(&db) }, 80), Egress);
    assert!(matches!(
        ["", "10.1.0.1", "10.2.0.1"].map(to_pod),
        [Ruling::Undecided(_), Ruling::Undecided(_), Ruling::Denied(_)]
    ));
    assert!(matches!(judge(&policies, &flow(end(&web), address("a name"), 80), Egress), Ruling::Undecided(_)));
}

#[test]
fn the_own_node_gets_in_and_another_only_by_a_block() {
    let (policies, db) = ([in_x("{ingress: [{from: [{namespaceSelector: {}}]}]}")], pod("x", "db"));
    let from_node = flow(address("192.0.2.1"), end(&db), 80);
    assert!(!passes(&policies, &from_node) && passes(&policies, &Flow { local: true, ..from_node }));
}

#[test]
fn unread_namespace_labels_leave_open_only_what_depends_on_them() {
    let (web, db) = (Pod { namespace_labels: None, ..pod("y", "web") }, pod("x", "db"));
    let by = |labels: Value| {
        let policies =
            [in_x(&json!({"ingress": [{"from": [{"namespaceSelector": {"matchLabels": labels}}]}]}).to_string())];
        format!("{:?}", judge(&policies, &flow(end(&web), end(&db), 80), Ingress))
    };
    assert!(by(json!({"team": "y"})).starts_with("Undecided"));
    assert!(by(json!({NAMESPACE_NAME: "y"})).starts_with("Allowed"));
    assert!(by(json!({NAMESPACE_NAME: "z", "team": "y"})).starts_with("Denied"));
}

fn selectors(key: &'static str, values: [&'static str; 2]) -> impl Strategy<Value = Value> {
    let expression =
        |operator| json!({"matchExpressions": [{"key": key, "operator": operator, "values": [values[0]]}]});
    prop::sample::select(vec![
        json!({}),
        json!({"matchLabels": {key: values[1]}}),
        expression("In"),
        expression("NotIn"),
    ])
}

fn rules() -> impl Strategy<Value = Value> {
    let (pods, namespaces) = (|| selectors("app", ["a", "b"]), || selectors("team", ["x", "y"]));
    let peer = prop_oneof![
        pods().prop_map(|pods| json!({"podSelector": pods})),
        (pods(), namespaces())
            .prop_map(|(pods, namespaces)| json!({"podSelector": pods, "namespaceSelector": namespaces})),
        Just(json!({"ipBlock": {"cidr": "192.0.2.0/24"}})),
    ];
    let port = prop::sample::select(vec![json!({"port": 81}), json!({"port": "http"}), json!({"protocol": "UDP"})]);
    (prop::collection::vec(peer, 0..3), prop::collection::vec(port, 0..2))
        .prop_map(|(peers, ports)| json!({"from": peers, "to": peers, "ports": ports}))
}

fn policies() -> impl Strategy<Value = Vec<Policy>> {
    let types = prop::sample::select(vec![json!(["Ingress"]), json!(["Egress"]), json!(["Ingress", "Egress"])]);
    let some = || prop::collection::vec(rules(), 0..3);
    let policy = (selectors("app", ["a", "b"]), types, some(), some(), "[xy]").prop_map(
        |(pods, types, ingress, egress, namespace)| {
            let spec = json!({"podSelector": pods, "policyTypes": types, "ingress": ingress, "egress": egress});
            Policy { namespace, name: "p".into(), spec: serde_json::from_value(spec).unwrap() }
        },
    );
    prop::collection::vec(policy, 1..4)
}

fn each_flow<T>(ask: impl FnMut(Flow) -> T) -> Vec<T> {
    let pods = [pod("x", "a"), pod("x", "b"), pod("y", "a"), pod("y", "c")];
    let ends: Vec<End> = pods.iter().map(end).chain([address("192.0.2.1"), address("2001:db8::1")]).collect();
    let pairs = ends.iter().flat_map(|from| ends.iter().map(move |to| (*from, *to)));
    pairs.flat_map(|(from, to)| [80, 81].map(|port| flow(from, to, port))).map(ask).collect()
}

fn takes_nothing_away(before: &[Policy], after: &[Policy]) -> bool {
    each_flow(|flow| !passes(before, &flow) || passes(after, &flow)).into_iter().all(|holds| holds)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn adding_a_rule_never_denies(before in policies(), rule in rules()) {
        let mut after = before.clone();
        after[0].spec.ingress.push(serde_json::from_value(rule.clone()).unwrap());
        after[0].spec.egress.push(serde_json::from_value(rule).unwrap());
        prop_assert!(takes_nothing_away(&before, &after));
    }

    #[test]
    fn order_does_not_matter((one, mut other) in policies().prop_flat_map(|all| (Just(all.clone()), Just(all).prop_shuffle()))) {
        for policy in &mut other {
            policy.spec.ingress.reverse();
            policy.spec.egress.reverse();
        }
        prop_assert_eq!(each_flow(|flow| passes(&one, &flow)), each_flow(|flow| passes(&other, &flow)));
    }

    #[test]
    fn the_suggested_policy_allows_the_flow_and_denies_no_other(before in policies(), pick in any::<prop::sample::Index>()) {
        let (wanted, mut seen) = (pick.index(each_flow(|_| ()).len()), 0..);
        each_flow(|flow| {
            if seen.next() != Some(wanted) {
                return;
            }
            let mut after = before.clone();
            for direction in [Egress, Ingress] {
                let Ruling::Denied(denial) = judge(&before, &flow, direction) else { continue };
                let yaml = smallest_policy(&flow, direction, denial.isolating[0], &[Transport::Tcp]).unwrap();
                let json: Value = serde_saphyr::from_str(&yaml).unwrap();
                let namespace = json["metadata"]["namespace"].as_str().unwrap().into();
                after.push(Policy { namespace, name: "new".into(), spec: serde_json::from_value(json["spec"].clone()).unwrap() });
            }
            assert!(passes(&after, &flow) && takes_nothing_away(&before, &after));
        });
    }
}
