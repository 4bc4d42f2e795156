//! What `nodenet why` answers from manifests. tests/cluster/why holds its answers against real clients.

use serde_json::{Value, json};

use crate::machine::{Machine, Outcome};

pub const SHOP: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: web}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  serviceName: peers
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers: [{name: db, image: db, ports: [{name: pg, containerPort: 5432}]}]
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec:
  selector: {app: db}
  ports: [{name: sql, port: 15432, targetPort: pg}]
";

pub const DB_ONLY: &str = "\
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: db-only}
spec:
  podSelector: {matchLabels: {app: db}}
  ingress:
    - from:
        - podSelector: {matchLabels: {app: api}}
";

fn object(kind: &str, name: &str, spec: &str) -> String {
    format!("---\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {spec}\n")
}

fn client(spec: Value) -> String {
    object("Pod", "client", &spec.to_string())
}

/// On the shop and `more`, in the namespace shop.
pub fn why(more: &str, question: &str) -> Outcome {
    let machine = Machine::bare();
    machine.write("shop.yaml", format!("{SHOP}---\n{more}"));
    machine.run(&format!("why -n shop -f shop.yaml {question}").split(' ').collect::<Vec<_>>())
}

/// The verdict, then each cause.
#[track_caller]
pub fn answers(more: &str, question: &str, wanted: &str) -> Value {
    let code =
        ["reachable", "blocked", "", "unknown"].iter().position(|verdict| wanted.split(' ').next() == Some(verdict));
    let answer = why(more, &format!("{question} -o json")).exits(code.unwrap() as i32).json();
    let causes = answer["causes"].as_array().unwrap().iter().map(|cause| &cause["id"]);
    let words: Vec<_> = [&answer["verdict"]].into_iter().chain(causes).map(|word| word.as_str().unwrap()).collect();
    assert_eq!(words.join(" "), wanted, "{answer:#}");
    answer
}

#[test]
fn every_way_to_name_a_destination_leads_to_the_same_pods() {
    for to in [
        "svc/db",
        "shop/service/db:sql",
        "shop/db:15432/tcp",
        "db:15432",
        "db.shop.svc:15432",
        "tcp://me:secret@db.shop:15432/x",
        "sts/db",
        "po/db-1:pg",
    ] {
        assert_eq!(answers("", &format!("deploy/web {to}"), "reachable")["policy"], "allowed");
        let answer = answers(DB_ONLY, &format!("deploy/web {to}"), "blocked policy-denies-ingress");
        assert!(answer["policy"] == "denied" && !answer.to_string().contains("secret"), "{answer:#}");
        assert!(answer["steps"].as_array().unwrap().iter().all(|step| step["source"] == "read"));
    }
    why("", "deploy/web svc/db")
        .prints("nothing was sent")
        .prints("15432 -> port \"pg\" (5432)")
        .prints("costs 8 queries");
}

#[test]
fn a_denial_names_the_nearest_rule_and_prints_a_policy_that_lifts_it() {
    let policies = format!("{DB_ONLY}{}", object("NetworkPolicy", "none", "{policyTypes: [Ingress, Egress]}"));
    answers(&policies, "deploy/web svc/db", "blocked policy-denies-dns policy-denies-egress policy-denies-ingress");
    let text = why(&policies, "deploy/web svc/db")
        .prints("db-only admits app=api; deploy/web has app=web")
        .prints("isolated by db-only and none");
    let suggested = &text.stdout[text.stdout.find("\n---\n").unwrap()..];
    answers(&format!("{policies}{suggested}"), "deploy/web svc/db", "reachable");
    answers(
        &format!("{policies}{suggested}"),
        "deploy/web sts/db:22",
        "blocked policy-denies-egress policy-denies-ingress",
    );
}

#[test]
fn policies_see_the_target_port_and_each_backend() {
    let on = |port| object("NetworkPolicy", "p", &format!("{{ingress: [{{ports: [{{port: {port}}}]}}]}}"));
    answers(&on(5432), "deploy/web svc/db", "reachable");
    why(&on(15432), "deploy/web svc/db").exits(1).prints("the flow is to 5432/TCP");
    let one = object("NetworkPolicy", "p", "{podSelector: {matchLabels: {statefulset.kubernetes.io/pod-name: db-1}}}");
    why(&one, "deploy/web svc/db").exits(1).prints("1 of 2 pairs: deploy/web to db-1");
}

#[test]
fn a_backend_that_topology_hints_keep_from_the_client_cannot_block_it() {
    let backends = [("w1", "a", "10.0.1.2"), ("w2", "b", "10.0.2.2")];
    let pod = |(node, zone, address)| {
        json!({"kind": "Pod", "metadata": {"name": format!("cache-{zone}"), "labels": {"app": "cache", "zone": zone}},
               "spec": {"nodeName": node, "containers": [{"name": "cache"}]}, "status": {"podIP": address}})
    };
    let endpoint = |(node, zone, address)| json!({"addresses": [address], "nodeName": node, "hints": {"forZones": [{"name": zone}]}});
    let slice = json!({"kind": "EndpointSlice", "metadata": {"name": "cache", "labels": {"kubernetes.io/service-name": "cache"}},
                       "ports": [{"port": 80}], "endpoints": backends.map(endpoint)});
    let closed = object("NetworkPolicy", "p", "{podSelector: {matchLabels: {zone: b}}}");
    for selector in ["{app: cache}", "{}"] {
        let service = object("Service", "cache", &format!("{{selector: {selector}, ports: [{{port: 80}}]}}"));
        let all = format!(
            "{}\n---\n{slice}\n{service}{closed}{}",
            json!(backends.map(pod)),
            client(json!({"nodeName": "w3"}))
        );
        let in_zone = |zone| {
            format!("{all}---\nkind: Node\nmetadata: {{name: w3, labels: {{topology.kubernetes.io/zone: {zone}}}}}")
        };
        why(&in_zone("a"), "po/client svc/cache").exits(0).prints("topology hints keep the client to 1 of 2");
        answers(&in_zone("b"), "po/client svc/cache", "blocked policy-denies-ingress");
        answers(&in_zone("c"), "po/client svc/cache", "blocked policy-denies-ingress");
        why(&all, "po/client svc/cache").exits(3).prints("its zone is not known");
        answers(
            &all.replace("{matchLabels: {zone: b}}", "{matchLabels: {app: cache}}"),
            "po/client svc/cache",
            "blocked policy-denies-ingress",
        );
    }
}

#[test]
fn dns_needs_udp_unless_no_query_is_sent() {
    let egress = |rule| {
        object(
            "NetworkPolicy",
            "p",
            &format!("{{policyTypes: [Egress], egress: [{{ports: [{{port: 5432}}]}}, {rule}]}}"),
        )
    };
    answers(&egress("{ports: [{port: 53}]}"), "deploy/web svc/db", "blocked policy-denies-dns");
    answers(&egress("{ports: [{port: 53}]}"), "deploy/web sts/db", "reachable");
    answers(&egress("{ports: [{port: 53, protocol: UDP}]}"), "deploy/web svc/db", "reachable");
    answers(&egress("{to: [{ipBlock: {cidr: 10.96.0.10/32}}]}"), "deploy/web svc/db", "unknown policy-denies-dns");
    let internet = "{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16]}}]}";
    answers(&egress(internet), "deploy/web svc/db", "blocked policy-denies-dns");
    let aliased = client(json!({"hostAliases": [{"ip": "192.0.2.7", "hostnames": ["db"]}]}));
    why(&(egress("{ports: [{port: 1}]}") + &aliased), "client db:5432")
        .exits(0)
        .prints("192.0.2.7 by the pod's hostAliases");
}

#[test]
fn the_pods_own_resolver_settings_count() {
    for spec in [
        json!({"dnsPolicy": "Default"}),
        json!({"hostNetwork": true}),
        json!({"dnsPolicy": "None", "dnsConfig": {"nameservers": ["192.0.2.53"]}}),
    ] {
        answers(&client(spec), "client db:15432", "blocked dns-policy-skips-cluster");
    }
    answers(
        &client(json!({"hostNetwork": true, "dnsPolicy": "ClusterFirstWithHostNet"})),
        "client db:15432",
        "reachable",
    );
    answers(
        &client(json!({"dnsPolicy": "None", "dnsConfig": {"nameservers": ["169.254.20.10"]}})),
        "client db:15432",
        "blocked search-list-misses-name",
    );
    let ndots = client(json!({"dnsConfig": {"options": [{"name": "ndots", "value": "1"}]}}));
    why(&ndots, "client db.shop:15432").exits(0).prints("musl").prints("costs 6 queries");
    why(&ndots, "client example.com:443").exits(3).prints("costs 2 queries");
    why("", "deploy/web https://example.com").exits(3).prints("costs 8 queries");
}

#[test]
fn a_name_that_misses_its_service_says_what_would_find_it() {
    let elsewhere = "kind: Pod\nmetadata: {name: job, namespace: batch}\n";
    answers(elsewhere, "batch/pod/job db:15432", "blocked name-in-other-namespace service-not-found");
    why(elsewhere, "batch/pod/job db:15432").prints("Next: Call it \"db.shop\".\n");
    for to in ["svc/bd", "bd.shop", "db.shpo", "bd.shop.svc.cluster.local"] {
        answers("", &format!("deploy/web {to}:15432"), "blocked service-not-found");
    }
    answers("", "deploy/web db.shop.svc.corp.local:15432", "unknown");
    answers("", "deploy/web db.shop.svc.corp.local:15432 --cluster-domain corp.local", "reachable");
}

#[test]
fn a_proxy_variable_captures_a_url_unless_no_proxy_has_its_name() {
    let with = |no_proxy: &str| {
        let env = json!([{"name": "http_proxy", "value": "http://me:secret@192.0.2.8:3128"}]);
        let config = format!("kind: ConfigMap\nmetadata: {{name: env}}\ndata: {{NO_PROXY: '{no_proxy}'}}\n");
        config
            + &client(
                json!({"containers": [{"name": "app", "env": env, "envFrom": [{"configMapRef": {"name": "env"}}]}]}),
            )
    };
    answers(&with(".svc"), "client http://db.shop:15432", "blocked proxy-captures-cluster");
    answers(&with(".svc"), "client http://db.shop.svc:15432", "reachable");
    answers(&with(".svc"), "client https://db.shop:15432", "reachable");
    assert!(!why(&with(""), "client http://example.com").exits(3).prints("192.0.2.8").stdout.contains("secret"));
}

#[test]
fn each_flaw_of_a_service_has_its_own_cause() {
    let service = |spec| object("Service", "s", spec);
    for (spec, port, wanted) in [
        ("{selector: {app: db}, ports: [{port: 80, targetPort: pg}]}", 5432, "blocked port-not-exposed"),
        ("{selector: {app: db}, ports: [{port: 5432, protocol: UDP}]}", 5432, "blocked port-not-exposed"),
        ("{selector: {app: bd}, ports: [{port: 80}]}", 80, "blocked selector-matches-nothing"),
        ("{selector: {app: db}, ports: [{port: 80, targetPort: gp}]}", 80, "blocked target-port-wrong"),
        ("{selector: {app: db}, ports: [{port: 80}]}", 80, "unknown target-port-wrong"),
        ("{selector: {app: web}, ports: [{port: 80}]}", 80, "reachable"),
        (
            "{clusterIP: None, selector: {app: db}, ports: [{port: 80, targetPort: pg}]}",
            80,
            "blocked target-port-wrong",
        ),
        ("{clusterIP: None, selector: {app: db}}", 5432, "reachable"),
        ("{ports: [{port: 80}]}", 80, "unknown no-ready-endpoint"),
        ("{type: ExternalName, externalName: db.example.com}", 80, "reachable"),
        ("{type: ExternalName, externalName: db.shop.svc.cluster.local}", 80, "blocked port-not-exposed"),
        ("{type: ExternalName, externalName: 192.0.2.1}", 80, "blocked external-name-invalid"),
        ("{type: ExternalName, externalName: s.shop.svc.cluster.local}", 80, "blocked external-name-invalid"),
    ] {
        answers(&service(spec), &format!("deploy/web svc/s:{port}"), wanted);
    }
    why(&service("{selector: {app: bd}, ports: [{port: 80}]}"), "deploy/web svc/s").prints("nearest: db-0 has app=db");
    let listed = |name| {
        format!(
            "{}---\nkind: Endpoints\nmetadata: {{name: s}}\nsubsets: [{{addresses: [{{ip: 192.0.2.1}}], ports: [{{name: '{name}', port: 81}}]}}]",
            service("{ports: [{port: 80}]}")
        )
    };
    answers(&listed(""), "deploy/web svc/s", "reachable");
    answers(&listed("http"), "deploy/web svc/s", "blocked target-port-wrong");
    let peers = object("Service", "peers", "{clusterIP: None, selector: {app: db}}");
    answers(&peers, "deploy/web db-1.peers:5432", "reachable");
    answers(&peers, "deploy/web db-2.peers:5432", "blocked no-ready-endpoint");
}

#[test]
fn a_client_outside_meets_the_load_balancer() {
    let balancer = |more| {
        object(
            "Service",
            "s",
            &format!("{{type: LoadBalancer, selector: {{app: db}}, ports: [{{port: 5432}}], {more}}}"),
        )
    };
    let office = object("NetworkPolicy", "p", "{ingress: [{from: [{ipBlock: {cidr: 192.0.2.0/24}}]}]}");
    answers(&balancer("loadBalancerSourceRanges: [192.0.2.0/24]"), "203.0.113.1 svc/s", "blocked source-range-denies");
    answers(&(balancer("externalTrafficPolicy: Local") + &office), "192.0.2.1 svc/s", "reachable");
    answers(
        &(balancer("externalTrafficPolicy: Local") + &office),
        "203.0.113.1 svc/s",
        "blocked policy-denies-ingress",
    );
    answers(&(balancer("externalTrafficPolicy: Cluster") + &office), "192.0.2.1 svc/s", "unknown");
}

#[test]
fn a_typo_exits_2_with_the_nearest_name() {
    why("", "deploy/wbe svc/db").exits(2).complains("did you mean shop/deployment/web?");
    why("", "pod/web svc/db").exits(2).complains("did you mean shop/deployment/web?");
    why("", "deploy/web shpo/svc/db").exits(2).complains("did you mean shop?");
    why("", "deplyo/web svc/db").exits(2).complains("did you mean deploy?");
    why("", "deploy/web svc/db:slq").exits(2).complains("did you mean sql?");
    why("", "sts/db deploy/web").exits(2).complains("needs a :PORT");
    why("", "deploy/web svc/db --probe").exits(2).complains("--probe");
}

#[test]
fn a_step_without_advice_has_a_null_next_step() {
    let answer = answers(DB_ONLY, "deploy/web svc/db", "blocked policy-denies-ingress");
    let steps = answer["steps"].as_array().unwrap();
    let in_state = |state: &str| steps.iter().find(|step| step["state"] == state).unwrap();
    let (ok, failed) = (in_state("ok"), in_state("failed"));
    assert_eq!((ok.get("next_step"), &ok["steps"]), (Some(&Value::Null), &serde_json::json!([])));
    assert_eq!(failed["steps"], serde_json::json!([{"text": failed["next_step"].as_str().unwrap()}]));
}
