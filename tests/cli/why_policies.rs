//! What `nodenet why` makes of the admin's policies, of other vendors', and of what the CNI decides.

use serde_json::{Value, json};

use crate::why::{DB_ONLY, answers, why};

const TO_DB: &str = "deploy/web sts/db:5432";
const DENIED_IN: &str = "blocked policy-denies-ingress";
const DENIED_OUT: &str = "blocked policy-denies-egress";
const PERHAPS_IN: &str = "unknown policy-denies-ingress";
const ANYONE: &str = "from: [{namespaces: {}}]";

fn object(version: &str, kind: &str, metadata: &str, spec: &str) -> String {
    format!("---\napiVersion: {version}\nkind: {kind}\nmetadata: {{{metadata}}}\nspec: {{{spec}}}\n")
}

/// For every pod in the shop.
fn tiered(kind: &str, name: &str, spec: &str) -> String {
    let version = if kind == "ClusterNetworkPolicy" { "v1alpha2" } else { "v1alpha1" };
    let spec = format!("subject: {{namespaces: {{matchLabels: {{kubernetes.io/metadata.name: shop}}}}}}, {spec}");
    object(&format!("policy.networking.k8s.io/{version}"), kind, &format!("name: {name}"), &spec)
}

fn admin(name: &str, priority: u16, rules: &str) -> String {
    tiered("AdminNetworkPolicy", name, &format!("priority: {priority}, {rules}"))
}

fn ingress(action: &str) -> String {
    format!("ingress: [{{name: everyone, action: {action}, {ANYONE}}}]")
}

fn standard(spec: &str) -> String {
    object("networking.k8s.io/v1", "NetworkPolicy", "name: own", spec)
}

fn suggests(answer: &Value) -> bool {
    answer["steps"].as_array().unwrap().iter().any(|step| step["suggested_policy"].is_string())
}

#[test]
fn the_admin_tier_comes_first_and_the_baseline_last() {
    let cluster = |tier: &str, action| {
        tiered("ClusterNetworkPolicy", &tier.to_lowercase(), &format!("tier: {tier}, priority: 1, {}", ingress(action)))
    };
    let open = standard("ingress: [{}]");
    for ([deny, allow, pass], baseline) in [
        (
            ["Deny", "Allow", "Pass"].map(|action| admin("a", 1, &ingress(action))),
            tiered("BaselineAdminNetworkPolicy", "default", &ingress("Deny")),
        ),
        (["Deny", "Accept", "Pass"].map(|action| cluster("Admin", action)), cluster("Baseline", "Deny")),
    ] {
        let forbidden = answers(&format!("{deny}{open}"), TO_DB, DENIED_IN);
        assert!(forbidden["policy"] == "allowed" && !suggests(&forbidden), "{forbidden:#}");
        assert_eq!(answers(&format!("{DB_ONLY}{allow}{baseline}"), TO_DB, "reachable")["policy"], "denied");
        assert!(suggests(&answers(&format!("{DB_ONLY}{pass}"), TO_DB, DENIED_IN)));
        answers(&format!("{pass}{baseline}"), TO_DB, DENIED_IN);
        answers(&format!("{pass}{baseline}{open}"), TO_DB, "reachable");
        answers(&pass, TO_DB, "reachable");
    }
    let both = admin("a", 1, &ingress("Deny")) + &standard("policyTypes: [Egress]");
    assert!(!suggests(&answers(&both, TO_DB, "blocked policy-denies-egress policy-denies-ingress")));
}

#[test]
fn priority_and_then_order_decide_and_the_rule_is_named() {
    let pair = |denying, allowing| admin("stop", denying, &ingress("Deny")) + &admin("ok", allowing, &ingress("Allow"));
    why(&pair(9, 10), TO_DB)
        .exits(1)
        .prints("ingress rule 1 (everyone) of AdminNetworkPolicy stop (priority 9) denies");
    answers(&pair(10, 9), TO_DB, "reachable");
    why(&pair(9, 9), TO_DB).exits(3).prints("the same priority");
    answers(&(admin("a", 9, &ingress("Pass")) + &admin("b", 9, &ingress("Allow"))), TO_DB, "reachable");
    let rules =
        format!("ingress: [{{action: Allow, {ANYONE}, ports: [{{namedPort: pg}}]}}, {{action: Deny, {ANYONE}}}]");
    answers(&admin("a", 1, &rules), TO_DB, "reachable");
    why(&admin("a", 1, &rules), "deploy/web sts/db:22").exits(1).prints("ingress rule 2 of");
}

#[test]
fn every_published_way_to_write_ports_and_peers_is_read() {
    let with = |rule: &str| {
        tiered("ClusterNetworkPolicy", "c", &format!("tier: Admin, priority: 1, ingress: [{{action: Deny, {rule}}}]"))
    };
    for (ports, wanted) in [
        ("ports: [{portNumber: {port: 5432}}]", DENIED_IN),
        ("ports: [{portNumber: {port: 5432, protocol: UDP}}]", "reachable"),
        ("ports: [{portRange: {start: 1, end: 5432}}]", DENIED_IN),
        ("protocols: [{tcp: {destinationPort: {number: 5432}}}]", DENIED_IN),
        ("protocols: [{udp: {destinationPort: {number: 5432}}}]", "reachable"),
        ("protocols: [{tcp: {destinationPort: {range: {start: 5433, end: 6000}}}}]", "reachable"),
        ("protocols: [{destinationNamedPort: pg}]", DENIED_IN),
        ("protocols: [{destinationNamedPort: http}]", "reachable"),
    ] {
        answers(&with(&format!("{ANYONE}, {ports}")), TO_DB, wanted);
    }
    let old = |name| {
        let namespaces = format!("{{namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}}}");
        admin(
            "a",
            1,
            &format!("ingress: [{{action: Deny, from: [{{pods: {{namespaces: {namespaces}, podSelector: {{}}}}}}]}}]"),
        )
    };
    answers(&old("shop"), TO_DB, DENIED_IN);
    answers(&old("other"), TO_DB, "reachable");
}

#[test]
fn a_rule_with_an_unknown_peer_fails_closed() {
    let with = |action, peer| admin("a", 1, &format!("ingress: [{{action: {action}, from: [{peer}]}}]"));
    why(&with("Pass", "{}"), TO_DB).exits(1).prints("fails closed");
    answers(&format!("{DB_ONLY}{}", with("Allow", "{}")), TO_DB, DENIED_IN);
    why(&with("Deny", "{namespaces: {sameLabels: [team]}}"), TO_DB).exits(3).prints("fails closed");
    why(&tiered("AdminNetworkPolicy", "a", &ingress("Deny")), TO_DB).exits(3).prints("it has no priority");
}

#[test]
fn egress_peers_match_networks_nodes_and_names() {
    let deny = |peer: &str| admin("a", 2, &format!("egress: [{{action: Deny, to: [{peer}]}}]"));
    let everywhere = deny("{networks: [0.0.0.0/0]}");
    answers(&everywhere, TO_DB, DENIED_OUT);
    answers(&everywhere, "deploy/web svc/db", "blocked policy-denies-dns policy-denies-egress");
    answers(&deny("{networks: [10.0.0.0/8]}"), TO_DB, "unknown");
    answers(&deny("{networks: [192.0.2.0/24]}"), TO_DB, "reachable");
    answers(&deny("{networks: [192.0.2.0/24]}"), "deploy/web 192.0.2.1:443", DENIED_OUT);

    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "cp", "labels": {"role": "control"}},
                      "status": {"addresses": [{"type": "InternalIP", "address": "10.0.0.1"}]}});
    let by_role = |role| deny(&format!("{{nodes: {{matchLabels: {{role: {role}}}}}}}"));
    answers(&format!("{node}\n{}", by_role("control")), "deploy/web 10.0.0.1:6443", DENIED_OUT);
    answers(&format!("{node}\n{}", by_role("worker")), "deploy/web 10.0.0.1:6443", "reachable");
    answers(&by_role("control"), "deploy/web 10.0.0.1:6443", "unknown");

    let rules = "egress: [{action: Allow, to: [{namespaces: {}}, {domainNames: ['*.example.com']}]}]";
    let listed = admin("names", 1, rules) + &everywhere;
    why(&listed, "deploy/web a.b.example.com:443").prints("AdminNetworkPolicy names (priority 1) allows");
    answers(&listed, "deploy/web my-example.com:443", DENIED_OUT);
    answers(&listed, "deploy/web 192.0.2.1:443", "unknown");
}

#[test]
fn a_pod_on_the_host_network_is_no_subject_or_peer_of_an_admin_policy() {
    let host = |app| object("v1", "Pod", &format!("name: host, labels: {{app: {app}}}"), "hostNetwork: true");
    answers(&(host("api") + &admin("a", 1, &ingress("Deny"))), "pod/host sts/db:5432", "reachable");
    answers(&(host("api") + &admin("a", 1, &ingress("Deny"))), "deploy/web pod/host:80", "reachable");
    answers(&format!("{DB_ONLY}{}", host("api")), "pod/host sts/db:5432", PERHAPS_IN);
    answers(&format!("{DB_ONLY}{}", host("other")), "pod/host sts/db:5432", DENIED_IN);
}

#[test]
fn a_namespace_that_the_manifests_leave_out_may_have_the_label_that_denies() {
    let spec = format!("priority: 1, subject: {{namespaces: {{matchLabels: {{tenant: a}}}}}}, {}", ingress("Deny"));
    let policy = object("policy.networking.k8s.io/v1alpha1", "AdminNetworkPolicy", "name: a", &spec);
    why(&policy, TO_DB).exits(3).prints("no Namespace shop");
    answers(&(object("v1", "Namespace", "name: shop", "") + &policy), TO_DB, "reachable");
    answers(&(object("v1", "Namespace", "name: shop, labels: {tenant: a}", "") + &policy), TO_DB, DENIED_IN);
}

#[test]
fn a_vendors_policy_counts_only_if_it_may_select_an_end() {
    let (selector, calico) = ("{matchLabels: {app: APP}}", "selector: \"app == 'APP'\"");
    let cilium = "endpointSelector: {matchLabels: {'k8s:app': APP, io.kubernetes.pod.namespace: shop}}";
    for (version, kind, spec) in [
        ("projectcalico.org/v3", "NetworkPolicy", calico.into()),
        ("crd.projectcalico.org/v1", "GlobalNetworkPolicy", calico.into()),
        ("cilium.io/v2", "CiliumNetworkPolicy", cilium.into()),
        ("cilium.io/v2", "CiliumClusterwideNetworkPolicy", cilium.into()),
        ("crd.antrea.io/v1beta1", "NetworkPolicy", format!("appliedTo: [{{podSelector: {selector}}}]")),
        (
            "crd.antrea.io/v1beta1",
            "ClusterNetworkPolicy",
            format!("egress: [{{appliedTo: [{{podSelector: {selector}}}]}}]"),
        ),
        ("networking.k8s.aws/v1alpha1", "ApplicationNetworkPolicy", format!("podSelector: {selector}")),
        (
            "networking.k8s.aws/v1alpha1",
            "ClusterNetworkPolicy",
            format!("subject: {{pods: {{podSelector: {selector}}}}}"),
        ),
        ("security.istio.io/v1", "AuthorizationPolicy", format!("selector: {selector}")),
        ("security.istio.io/v1", "PeerAuthentication", format!("selector: {selector}, mtls: {{mode: STRICT}}")),
    ] {
        let policy =
            |place, app| object(version, kind, &format!("name: theirs, namespace: {place}"), &spec.replace("APP", app));
        let answer = answers(&policy("shop", "db"), TO_DB, "unknown");
        assert!(answer["policy"] == "allowed" && answer.to_string().contains("theirs may select db-0"), "{answer:#}");
        answers(&policy("shop", "web"), TO_DB, "unknown");
        answers(&policy("shop", "cache"), TO_DB, "reachable");
        let is_everywhere = kind.contains("Cluster") || kind.contains("Global");
        answers(&policy("other", "db"), TO_DB, if is_everywhere { "unknown" } else { "reachable" });
        let is_mesh = version.contains("istio");
        answers(&format!("{DB_ONLY}{}", policy("shop", "db")), TO_DB, if is_mesh { DENIED_IN } else { PERHAPS_IN });
        answers(&format!("{DB_ONLY}{}", policy("shop", "web")), TO_DB, DENIED_IN);
    }
    let for_nodes = object("cilium.io/v2", "CiliumClusterwideNetworkPolicy", "name: c", "nodeSelector: {}");
    answers(&for_nodes, TO_DB, "reachable");
    answers(
        &(for_nodes + &object("v1", "Pod", "name: host", "hostNetwork: true")),
        "deploy/web pod/host:80",
        "unknown",
    );
    let several = |app| {
        let specs = ["cache", app].map(|app| json!({"endpointSelector": {"matchLabels": {"app": app}}}));
        json!({"apiVersion": "cilium.io/v2", "kind": "CiliumNetworkPolicy", "metadata": {"name": "c"}, "specs": specs})
            .to_string()
    };
    answers(&several("db"), TO_DB, "unknown");
    answers(&several("queue"), TO_DB, "reachable");
    let on_dns =
        object("cilium.io/v2", "CiliumNetworkPolicy", "name: c, namespace: kube-system", "endpointSelector: {}");
    answers(&on_dns, TO_DB, "reachable");
    why(&on_dns, "deploy/web svc/db").exits(3).prints("may select cluster DNS");
}

#[test]
fn a_mesh_and_its_root_namespace_leave_the_answer_open() {
    let istio =
        |kind, place, spec| object("security.istio.io/v1", kind, &format!("name: all, namespace: {place}"), spec);
    answers(&istio("AuthorizationPolicy", "istio-system", ""), TO_DB, "unknown");
    answers(&istio("PeerAuthentication", "istio-system", "mtls: {mode: STRICT}"), TO_DB, "unknown");
    answers(&istio("PeerAuthentication", "istio-system", "mtls: {mode: PERMISSIVE}"), TO_DB, "reachable");
    let moved =
        "kind: ConfigMap\nmetadata: {name: istio, namespace: istio-system}\ndata: {mesh: 'rootNamespace: root'}\n";
    answers(&format!("{moved}{}", istio("AuthorizationPolicy", "root", "")), TO_DB, "unknown");
    let meshed = object("v1", "Pod", "name: client", "containers: [{name: linkerd-proxy}]");
    why(&meshed, "client svc/db").exits(3).prints("mesh sidecar linkerd-proxy");
}

#[test]
fn a_block_that_may_hold_the_pod_is_left_to_the_cni_with_or_without_its_address() {
    let from = |cidr| standard(&format!("ingress: [{{from: [{{ipBlock: {{cidr: {cidr}}}}}]}}]"));
    let running = object("v1", "Pod", "name: client", "") + "status: {podIP: 10.244.1.2}\n";
    for question in [TO_DB, "pod/client sts/db:5432"] {
        assert_eq!(answers(&(from("0.0.0.0/0") + &running), question, "unknown")["policy"], Value::Null);
        answers(&(from("192.0.2.0/24") + &running), question, DENIED_IN);
    }
}
