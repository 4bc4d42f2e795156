//! Manifests as people have them: no policy is lost in silence, and what is sound is not blocked.

use serde_json::{Value, json};

use crate::machine::{Machine, Outcome};
use crate::why::{DB_ONLY, SHOP};

fn in_shop(manifests: &str) -> String {
    manifests.replace("metadata: {name: ", "metadata: {namespace: shop, name: ")
}

/// On the shop, which names its namespace, and `more`.
fn ask(more: &str, question: &str) -> Outcome {
    let machine = Machine::bare();
    machine.write("all.yaml", format!("{}---\n{more}\n", in_shop(SHOP)));
    machine.run(&Vec::from_iter(format!("why -f all.yaml {question}").split(' ')))
}

fn web_to_db(more: &str) -> Outcome {
    ask(more, "shop/deploy/web shop/svc/db")
}

fn policy() -> Value {
    serde_saphyr::from_str(&in_shop(DB_ONLY)).unwrap()
}

#[test]
fn a_policy_in_a_group_that_no_cluster_serves_is_refused() {
    let with = |version| web_to_db(&in_shop(DB_ONLY).replace("networking.k8s.io/v1", version));
    for version in [
        "network.k8s.io/v1",
        "networking.k8.io/v1",
        "net.example/v1",
        "networking.k8s.io",
        "v1",
        "networking.k8s.io/v2",
    ] {
        with(version).exits(2).complains("write networking.k8s.io/v1");
    }
    with("extensions/v1beta1").exits(1);
    let calico = "apiVersion: calico.example/v3\nkind: NetworkPolicy\nmetadata: {name: all}\nspec: {selector: all()}";
    web_to_db(calico).exits(3).prints("not known to have that kind");
    web_to_db(&in_shop(DB_ONLY).replace("NetworkPolicy", "NetworkPolicies")).exits(2).complains("write NetworkPolicy");
    web_to_db(&json!({"kind": "List", "item": [policy()]}).to_string()).exits(2).complains("`items`");
}

#[test]
fn a_misspelt_key_counts_where_its_policy_could_apply() {
    let misspelt = DB_ONLY.replace("matchLabels: {app: api}", "matchLabel: {app: api}");
    web_to_db(&in_shop(&misspelt)).exits(3).prints("policy-has-unknown-key");
    web_to_db(&in_shop(&misspelt).replace("namespace: shop", "namespace: other")).exits(0);
    web_to_db(&in_shop(DB_ONLY).replace("namespace:", "namspace:")).exits(3).prints("metadata.namspace");

    let rule = "{action: Deny, from: [{namespaces: {matchLabels: {team: other}}}]";
    for (kind, spec, ports, key) in [
        ("AdminNetworkPolicy", "priority: 1, ", "ports: [{portNumber: {port: 1}}]", "portNumber"),
        ("BaselineAdminNetworkPolicy", "", "ports: [{namedPort: pg}]", "ingress"),
        (
            "ClusterNetworkPolicy",
            "tier: Admin, priority: 1, ",
            "protocols: [{tcp: {destinationPort: {number: 1}}}]",
            "number",
        ),
    ] {
        let version = if kind == "ClusterNetworkPolicy" { "v1alpha2" } else { "v1alpha1" };
        let sound = format!(
            "apiVersion: policy.networking.k8s.io/{version}\nkind: {kind}\nmetadata: {{name: default}}\n\
             spec: {{{spec}subject: {{namespaces: {{}}}}, ingress: [{rule}, {ports}}}]}}"
        );
        assert!(!web_to_db(&sound).stdout.contains("unknown key"), "{kind}");
        web_to_db(&sound.replace(key, &format!("{key}s"))).exits(3).prints("unknown key").prints(key);
    }
}

#[test]
fn a_policy_inside_another_object_is_judged_or_named() {
    let template = |parameter: Value| {
        let policy = policy().to_string().replace(r#""api""#, r#""${CLIENT}""#);
        let policy: Value = serde_json::from_str(&policy).unwrap();
        let template = json!({"apiVersion": "template.openshift.io/v1", "kind": "Template", "objects": [policy], "parameters": [parameter]});
        web_to_db(&template.to_string())
    };
    template(json!({"name": "CLIENT", "value": "api"})).exits(1).prints("admits app=api");
    template(json!({"name": "CLIENT", "value": "web"})).exits(0);
    template(json!({"name": "CLIENT"})).exits(3).prints("CLIENT, which has no value");

    let holder = json!({
        "apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "isolate"},
        "spec": {"rules": [{"generate": {"kind": "NetworkPolicy", "data": {"spec": {"podSelector": {}}}}}]},
    });
    web_to_db(&holder.to_string()).exits(3).prints("the ClusterPolicy isolate holds a NetworkPolicy");
}

#[test]
fn a_kustomization_is_refused_unless_it_only_lists_its_files() {
    let with = |kustomization: &str| {
        let machine = Machine::bare();
        machine.write("app/shop.yaml", SHOP);
        machine.write("app/rules/policy.yaml", DB_ONLY);
        machine.write("app/rules/Kustomization", "resources: [policy.yaml]");
        machine.write("app/kustomization.yml", kustomization);
        machine.run(&["why", "deploy/web", "svc/db", "-f", "app"])
    };
    with("resources: [./shop.yaml, rules]").exits(1);
    with("resources: [shop.yaml, rules]\nnamePrefix: prod-").exits(2).complains("`kubectl kustomize app`");
    with("resources: [shop.yaml, rules, ../base]").exits(2).complains("../base, which is not among the files");
    with("resources: [rules]").exits(2).complains("leaves out app/shop.yaml");
    with("resources: [shop.yaml]").exits(2).complains("leaves out app/rules");
}

#[test]
fn what_lands_in_default_for_want_of_a_namespace_leaves_another_in_doubt() {
    let answer = ask(DB_ONLY, "shop/deploy/web shop/svc/db -o json").exits(3).prints("Give -n shop").json();
    assert_eq!(answer["policy"], Value::Null);
    ask(DB_ONLY, "-n shop deploy/web svc/db").exits(1);
    ask(DB_ONLY, "-n default shop/deploy/web shop/svc/db").exits(0);
    web_to_db(&DB_ONLY.replace("app: db", "app: cache")).exits(0);
    web_to_db(&format!("{}---\n{}", in_shop(DB_ONLY), DB_ONLY.replace("api}", "web}"))).exits(3);

    let service = "kind: Service\nmetadata: {name: cache}\nspec: {selector: {app: cache}, ports: [{port: 1}]}";
    ask(service, "shop/deploy/web shop/svc/cache").exits(3).prints("names no namespace");
    let pods = "kind: Deployment\nmetadata: {name: cache}\nspec: {template: {metadata: {labels: {app: cache}}}}";
    ask(&format!("{}\n---\n{pods}", in_shop(service)), "shop/deploy/web svc/cache")
        .exits(3)
        .prints("deploy/cache is in");
}

#[test]
fn what_an_operator_may_make_is_not_missing() {
    let with = |kind: &str, namespace: &str, to: &str| {
        let object = json!({"apiVersion": "monitoring.example/v1", "kind": kind, "metadata": {"name": "main", "namespace": namespace}});
        let service =
            "kind: Service\nmetadata: {name: metrics}\nspec: {selector: {app: metrics}, ports: [{port: 9090}]}";
        ask(&format!("{}\n---\n{object}", in_shop(service)), &format!("shop/deploy/web {to}"))
    };
    for to in ["svc/metrics", "main-operated:9090"] {
        with("Prometheus", "shop", to).exits(3).prints("the Prometheus main");
        with("Prometheus", "other", to).exits(1);
        with("ServiceMonitor", "shop", to).exits(1);
    }
}

#[test]
fn the_api_servers_service_is_in_every_cluster() {
    let to_api = |rule: &str| {
        let spec = format!("{{policyTypes: [Egress], egress: [{{ports: [{{port: 53, protocol: UDP}}]}}, {rule}]}}");
        ask(
            &in_shop(&format!("kind: NetworkPolicy\nmetadata: {{name: out}}\nspec: {spec}")),
            "shop/deploy/web kubernetes.default:443",
        )
    };
    for to in ["https://kubernetes.default.svc", "default/svc/kubernetes", "kubernetes.default.svc.cluster.local:443"] {
        ask("", &format!("shop/deploy/web {to}")).exits(0).prints("the API server");
    }
    ask("", "shop/deploy/web kubernetes.default:80").exits(1).prints("port-not-exposed");
    to_api("{ports: [{port: 443}, {port: 6443}]}").exits(0);
    to_api("{ports: [{port: 443}]}").exits(3);
    to_api("{to: [{ipBlock: {cidr: 192.0.2.1/32}}]}").exits(3);
    to_api("{ports: [{port: 80}]}").exits(1).prints("policy-denies-egress");
}

#[test]
fn a_node_port_has_no_number_until_it_is_given_one() {
    let service = "kind: Service\nmetadata: {name: door}\n\
                   spec: {type: NodePort, selector: {app: db}, ports: [{port: 443, targetPort: pg, nodePort: 0}]}";
    let from_outside = |service: &str, port| ask(&in_shop(service), &format!("192.0.2.7 shop/svc/door:{port}"));
    from_outside(service, 443).exits(0).prints("a node port of shop/door, which has no number yet");
    from_outside(service, 30443).exits(3);
    from_outside(&service.replace("nodePort: 0", "nodePort: 30443"), 443).exits(0).prints("node port 30443");
}

#[test]
fn what_kubectl_takes_is_taken_as_it_means_it() {
    let sound = format!("{SHOP}---\n{DB_ONLY}");
    let on = |manifests: &str| {
        let machine = Machine::bare();
        machine.write("all.yaml", manifests);
        machine.run(&["why", "deploy/web", "svc/db", "-f", "all.yaml"])
    };
    let wanted = on(&sound).exits(1).stdout;
    for (from, to) in [
        ("targetPort: pg", "targetPort: pg, protocol: ''"),
        ("containerPort: 5432", "containerPort: 5432.0, protocol: '', hostIP: ~"),
        ("port: 15432", "port: 036110"),
        ("      containers:", "      hostNetwork: no\n      nodeName: ''\n      dnsPolicy: ''\n      containers:"),
        (
            "selector: {matchLabels: {app: db}}\n  template:\n    metadata: {labels: {app: db}}",
            "selector: {matchLabels: &own {app: db}}\n  template:\n    metadata: {labels: {<<: *own}}",
        ),
        ("apps/v1\nkind: Deployment", "extensions/v1beta1\nkind: Deployment"),
    ] {
        assert!(sound.contains(from), "{from}");
        assert_eq!(on(&sound.replace(from, to)).exits(1).stdout, wanted, "{to}");
    }
    on(&sound.replace("{app: api}", "{app: web, protocol: ''}")).exits(1);
}

#[test]
fn manifests_are_not_laid_over_a_cluster_that_is_probed() {
    let machine = Machine::bare();
    machine.run(&["why", "web", "svc/db", "--with", "new.yaml", "--probe"]).exits(2).complains("Apply the files");
}
