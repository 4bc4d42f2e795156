//! What `nodenet why` makes of Ingresses and Gateways in manifests. tests/cluster/why holds it against a real controller.

use serde_json::json;

use crate::cluster::machine_with_kubeconfig;
use crate::machine::{Machine, Outcome};
use crate::scripted::Scripted;

const GATEWAYS: &str = "gateway.networking.k8s.io/v1";
const NETWORKING: &str = "networking.k8s.io/v1";

/// `metadata` begins with the name.
fn object(version: &str, kind: &str, metadata: &str, spec: &str) -> String {
    format!("---\napiVersion: {version}\nkind: {kind}\nmetadata: {{name: {metadata}}}\nspec: {{{spec}}}\n")
}

fn app(name: &str, namespace: &str, service: &str) -> String {
    let pod = format!("{name}, namespace: {namespace}, labels: {{app: {name}}}");
    let spec = format!("selector: {{app: {name}}}, ports: [{{name: http, port: 80, targetPort: 8080}}], {service}");
    object("v1", "Pod", &pod, "containers: [{name: main}]")
        + &object("v1", "Service", &format!("{name}, namespace: {namespace}"), &spec)
}

fn path(kind: &str, path: &str, service: &str) -> String {
    format!("{{path: '{path}', pathType: {kind}, backend: {{service: {{name: {service}, port: {{name: http}}}}}}}}")
}

fn ingress(metadata: &str, host: &str, paths: &[String], more: &str) -> String {
    let spec = format!("rules: [{{host: '{host}', http: {{paths: [{}]}}}}], {more}", paths.join(", "));
    object(NETWORKING, "Ingress", metadata, &spec)
}

fn store(metadata: &str, more: &str) -> String {
    ingress(&format!("store, {metadata}"), "store.example", &[path("Prefix", "/", "one")], more)
}

fn gateway(listeners: &str) -> String {
    object(GATEWAYS, "Gateway", "edge", &format!("gatewayClassName: some, listeners: [{listeners}]"))
}

fn route(metadata: &str, parent: &str, more: &str) -> String {
    object(GATEWAYS, "HTTPRoute", metadata, &format!("parentRefs: [{{name: edge, namespace: shop, {parent}}}], {more}"))
}

fn rule(matches: &str, service: &str) -> String {
    format!("{{matches: [{{{matches}}}], backendRefs: [{{name: {service}, port: 80}}]}}")
}

const WEB: &str = "{name: web, port: 80, protocol: HTTP}";
const TO_ONE: &str = "rules: [{backendRefs: [{name: one, namespace: shop, port: 80}]}]";

/// With the Services one, two and three, in the namespace shop.
fn why(objects: &str, question: &str) -> Outcome {
    let machine = Machine::bare();
    machine.write("all.yaml", ["one", "two", "three"].map(|name| app(name, "shop", "")).concat() + objects);
    machine.run(&format!("why -n shop -f all.yaml {question}").split(' ').collect::<Vec<_>>())
}

/// From outside. `wanted` is the verdict and then each cause.
#[track_caller]
fn answers(objects: &str, to: &str, wanted: &str, phrase: &str) {
    let answer = why(objects, &format!("here {to} -o json")).json();
    let causes = answer["causes"].as_array().unwrap().iter().map(|cause| &cause["id"]);
    let words: Vec<_> = [&answer["verdict"]].into_iter().chain(causes).map(|word| word.as_str().unwrap()).collect();
    assert!(words.join(" ") == wanted && answer.to_string().contains(phrase), "{to}: {answer:#}");
}

#[track_caller]
fn leads(objects: &str, to: &str, service: &str) {
    answers(objects, to, "reachable", &format!("-> the Service {service}"));
}

#[test]
fn an_ingress_goes_by_the_closest_host_then_the_longest_path() {
    let paths = [path("Prefix", "/a/", "one"), path("Exact", "/a", "two"), path("Prefix", "/a/b", "three")];
    let objects = ingress("store", "store.example", &paths, "") + &ingress("all", "*.example", &paths[2..], "");
    leads(&objects, "http://store.example/a", "two");
    leads(&objects, "http://STORE.example./a/bc?x=/a/b", "one");
    leads(&objects, "http://store.example/a/b/c", "three");
    leads(&objects, "http://other.example/a/b", "three");
    answers(&objects, "http://store.example/ab", "blocked no-route-matches", "nearest: store.example");
    answers(&objects, "http://deep.other.example/a/b", "blocked no-route-matches", "the host deep.other.example");
    assert!(!why(&objects, "here http://store.example/hush?key=hush").exits(1).stdout.contains("hush"));
    let fallback = object(NETWORKING, "Ingress", "rest", "defaultBackend: {service: {name: two, port: {number: 80}}}");
    leads(&(objects + &fallback), "http://store.example/ab", "two");
}

#[test]
fn an_ingress_needs_a_class_where_the_files_have_any() {
    let class = |metadata| object(NETWORKING, "IngressClass", metadata, "controller: k8s.io/ingress-nginx");
    let default = class("nginx, annotations: {ingressclass.kubernetes.io/is-default-class: 'true'}");
    let missing = "blocked ingress-class-missing";
    answers(&store("", "ingressClassName: ngnix"), "ingress/store", "reachable", "hold no IngressClass");
    answers(&(store("", "ingressClassName: ngnix") + &default), "ingress/store", missing, "IngressClasses are nginx");
    answers(&(store("", "") + &class("nginx")), "http://store.example/", missing, "none is the default");
    leads(&(store("", "") + &default), "ing/store", "one");
    leads(&(store("annotations: {kubernetes.io/ingress.class: nginx}", "") + &class("nginx")), "ing/store", "one");
    why(&store("", ""), "here ingress/stor").exits(2).complains("did you mean store?");
    why(&app("proxy", "ingress", ""), "pod/one ingress/proxy:80").exits(0);
}

#[test]
fn what_only_the_controller_knows_is_unknown() {
    let annotated = |pair: &str| store(&format!("annotations: {{nginx.ingress.kubernetes.io/{pair}}}"), "");
    answers(&annotated("server-snippet: hush"), "http://store.example/", "unknown", "server-snippet");
    leads(&annotated("proxy-body-size: 8m"), "http://store.example/", "one");
    leads(&annotated("ssl-redirect: 'false'"), "http://store.example/", "one");
    let bucket = object(NETWORKING, "Ingress", "files", "defaultBackend: {resource: {kind: Bucket, name: assets}}");
    answers(&bucket, "ingress/files", "unknown", "the Bucket assets");
    let own = object("traefik.io/v1alpha1", "IngressRoute", "own", "routes: [{match: 'Host(`new.example`)'}]");
    answers(&(store("", "") + &own), "http://new.example/", "unknown no-route-matches", "the IngressRoute own");
    why("", "pod/one https://store.example/").exits(3).prints("no object says anything of store.example");
}

#[test]
fn a_certificate_is_missing_only_from_files_that_hold_others() {
    let tls = |secret: &str| store("", &format!("tls: [{{hosts: [store.example], secretName: {secret}}}]"));
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {tls.key: hush}}\n";
    let other = ingress("other", "b.example", &[], "tls: [{secretName: key}]");
    leads(&(tls("key") + secret), "https://store.example/", "one");
    leads(&tls("absent"), "http://store.example/", "one");
    answers(&tls("absent"), "https://store.example/", "unknown tls-secret-missing", "not among the files");
    answers(&(tls("absent") + secret + &other), "ingress/store", "blocked tls-secret-missing", "shop/absent");
}

#[test]
fn the_policies_are_those_between_the_controller_and_the_backend() {
    let from = |namespace: &str| {
        let peer = format!("{{namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {namespace}}}}}}}");
        let spec = format!("podSelector: {{}}, ingress: [{{from: [{peer}]}}]");
        store("", "ingressClassName: traefik") + &object(NETWORKING, "NetworkPolicy", "only", &spec)
    };
    let traefik = app("traefik", "edge", "type: LoadBalancer");
    answers(&(from("edge") + &traefik), "ingress/store", "reachable", "load balancer of edge/traefik");
    answers(
        &(from("shop") + &traefik),
        "http://store.example/",
        "blocked policy-denies-ingress",
        "from the controller",
    );
    answers(&from("edge"), "ingress/store", "unknown policy-denies-ingress", "pods are not known");
    let unexposed = object("v1", "Pod", "traefik, namespace: edge, labels: {app: traefik}", "containers: [{name: c}]");
    answers(&(from("edge") + &unexposed), "ingress/store", "unknown service-not-found", "no host port");
    let closed = object(NETWORKING, "NetworkPolicy", "closed", "podSelector: {}");
    answers(&(store("", "") + &closed), "ingress/store", "blocked policy-denies-ingress", "closed");
    why(&(from("shop") + &traefik), "pod/two http://store.example/").exits(1);
}

#[test]
fn an_http_route_goes_by_host_path_method_headers_and_parameters() {
    let rules = [
        rule("queryParams: [{name: v, value: 'a b'}]", "one"),
        rule("headers: [{name: Version, value: two}]", "two"),
        rule("method: POST", "three"),
        rule("path: {value: /long}", "one"),
        rule("path: {type: Exact, value: /long}", "two"),
    ];
    let named = format!("hostnames: ['*.shop.example'], rules: [{}]", rule("path: {value: /lo}", "three"));
    let objects = gateway(WEB) + &route("all", "", &format!("rules: [{}]", rules.join(", "))) + &route("z", "", &named);
    leads(&objects, "http://any.example/?v=a%20b", "one");
    leads(&objects, "http://any.example/?v=a+b -H version:two", "two");
    leads(&objects, "http://any.example/ -H version:two -X POST", "three");
    leads(&objects, "http://any.example/long/er -X POST", "one");
    leads(&objects, "http://any.example/long", "two");
    leads(&objects, "http://a.b.shop.example/lo?v=a+b", "three");
    answers(&objects, "http://shop.example/lo", "blocked no-route-matches", "nearest");
    answers(&objects, "http://any.example:81/long", "blocked no-route-matches", "web (HTTP on 80");
}

#[test]
fn a_request_meets_only_the_closest_listener() {
    let listeners = gateway(&format!("{WEB}, {{name: shop, port: 80, protocol: HTTP, hostname: '*.shop.example'}}"));
    let objects = listeners + &route("wide", "sectionName: web", TO_ONE);
    leads(&objects, "http://other.example/", "one");
    answers(&objects, "http://a.shop.example/", "blocked no-route-matches", "attached only to other listeners");
}

#[test]
fn a_listener_refuses_by_section_port_host_kind_and_namespace() {
    let listener = |more: &str| gateway(&format!("{{name: web, port: 80, protocol: HTTP, {more}}}"));
    let selecting = listener("allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {open: door}}}}");
    let hosted = format!("hostnames: [a.example], {TO_ONE}");
    for (objects, why) in [
        (listener("") + &route("r", "sectionName: wbe", TO_ONE), "no listener named wbe"),
        (listener("") + &route("r", "port: 81", TO_ONE), "on port 81"),
        (listener("hostname: b.example") + &route("r", "", &hosted), "serves b.example"),
        (listener("allowedRoutes: {kinds: [{kind: GRPCRoute}]}") + &route("r", "", TO_ONE), "kinds GRPCRoute"),
        (selecting.clone() + &route("r", "", TO_ONE), "no label open"),
        (listener("").replace("edge", "egde") + &route("r", "", TO_ONE), "did you mean shop/egde"),
    ] {
        answers(&objects, "httproute/r", "blocked route-not-attached", why);
        answers(&objects, "http://a.example/", "blocked route-not-attached", why);
    }
    let namespace = object("v1", "Namespace", "shop, labels: {open: door}", "");
    leads(&(selecting + &namespace + &route("r", "", TO_ONE)), "gateway/edge", "one");
    answers(&listener(""), "gateway/edge", "unknown no-route-matches", "no HTTPRoute is attached");
    answers(&route("r", "", TO_ONE), "httproute/r", "unknown", "not among the files");
}

#[test]
fn another_namespace_must_grant_its_services_and_secrets() {
    let grant = |from: &str, to: &str| {
        let from = format!("{{group: gateway.networking.k8s.io, kind: {from}, namespace: shop}}");
        object(GATEWAYS, "ReferenceGrant", "g, namespace: far", &format!("from: [{from}], to: [{{group: '', {to}}}]"))
    };
    let far =
        app("far", "far", "") + &route("r", "", "rules: [{backendRefs: [{name: far, namespace: far, port: 80}]}]");
    let (objects, refused) = (gateway(WEB) + &far, "blocked reference-not-granted");
    leads(&(objects.clone() + &grant("HTTPRoute", "kind: Service")), "httproute/r", "far");
    answers(&(objects.clone() + &grant("HTTPRoute", "kind: Service, name: near")), "httproute/r", refused, "far/far");
    answers(&(objects + &grant("Gateway", "kind: Service")), "http://a.example/", refused, "far/far");
    let tls = gateway("{name: tls, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: key, namespace: far}]}}");
    let objects = tls + &route("r", "", TO_ONE) + &object("v1", "Secret", "key, namespace: far", "");
    answers(&objects, "https://a.example/", refused, "the Secret far/key");
    leads(&(objects + &grant("Gateway", "kind: Secret, name: key")), "https://a.example/", "one");
}

#[test]
fn every_backend_with_a_weight_counts_and_a_redirect_needs_none() {
    let is = |rule: &str, wanted, phrase| {
        answers(&(gateway(WEB) + &route("r", "", &format!("rules: [{{{rule}}}]"))), "http://a.example/", wanted, phrase)
    };
    let not_found = "blocked service-not-found";
    is("backendRefs: [{name: one, port: 80}, {name: gone, port: 80, weight: 0}]", "reachable", "the Service one");
    is("backendRefs: [{name: one, port: 80, weight: 3}, {name: gone, port: 80}]", not_found, "gone (25%)");
    is("backendRefs: [{name: one, port: 8080}]", "blocked port-not-exposed", "80/TCP");
    is("backendRefs: [{name: one, kind: Servise, port: 80}]", not_found, "no such backend");
    is("backendRefs: [{name: one, group: multicluster.x-k8s.io, kind: ServiceImport}]", "unknown", "ServiceImport");
    is(
        "filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}]",
        "reachable",
        "(302) to the scheme https",
    );
    is("filters: [{type: ExtensionRef}], backendRefs: [{name: one, port: 80}]", "unknown", "ExtensionRef");
    is("", not_found, "names no backend");
}

const STORE: &str = "http://store.example/";

#[test]
fn a_secret_is_asked_for_only_as_a_row_of_a_table() {
    let machine = machine_with_kubeconfig();
    let _api = Scripted::serve(&machine.port, |path| match path.contains("/secrets") {
        true if !path.contains("includeObject=None") => (500, String::new()),
        true => (200, json!({"rows": path.ends_with("key").then(|| json!([{"cells": ["key"]}]))}).to_string()),
        false => (404, json!({"kind": "Status", "message": "not found"}).to_string()),
    });
    for (secret, phrase) in [("key", "shop/key exists"), ("absent", "shop/absent, and there is none")] {
        let file = machine.write("new.yaml", store("", &format!("tls: [{{secretName: {secret}}}]")));
        machine.run(&["why", "-n", "shop", "here", "ingress/store", "--with", &file]).prints(phrase);
    }
}

#[test]
fn a_controllers_complaint_counts_unless_another_rule_explains_it() {
    let said = |condition: &str, rules: &str| {
        let parent =
            format!("parentRef: {{name: edge}}, conditions: [{{type: Accepted, status: 'True'}}, {{{condition}}}]");
        gateway(WEB) + &route("r", "", rules) + &format!("status: {{parents: [{{{parent}}}]}}\n")
    };
    let unresolved = "type: ResolvedRefs, status: 'False', reason: Odd";
    answers(&said(unresolved, TO_ONE), STORE, "unknown", "ResolvedRefs is False (Odd)");
    answers(&said("type: PartiallyInvalid, status: 'True'", TO_ONE), "httproute/r", "unknown", "PartiallyInvalid");
    let rules = format!("rules: [{}, {}]", rule("", "one"), rule("path: {value: /old}", "gone"));
    leads(&said(unresolved, &rules), STORE, "one");
}

#[test]
fn a_policy_on_the_way_through_a_gateway_is_unknown() {
    let with = |version, kind, target: &str, more: &str| {
        gateway(WEB)
            + &route("r", "", TO_ONE)
            + &object(version, kind, "p", &format!("targetRefs: [{{{target}}}], {more}"))
    };
    let backend = |target| with(GATEWAYS, "BackendTLSPolicy", target, "validation: {hostname: a}");
    answers(&backend("kind: Service, name: one"), STORE, "unknown", "BackendTLSPolicy shop/p");
    leads(&backend("kind: Service, name: two"), STORE, "one");
    let envoy = |more| with("gateway.envoyproxy.io/v1alpha1", "SecurityPolicy", "kind: Gateway, name: edge", more);
    answers(&envoy("basicAuth: {}"), STORE, "unknown", "SecurityPolicy shop/p");
    leads(&envoy("cors: {}"), STORE, "one");
}

#[test]
fn a_listener_needs_a_certificate_and_a_port_of_its_own() {
    let (url, routed) = ("https://store.example/", route("r", "", TO_ONE));
    let https = |tls: &str| gateway(&format!("{{name: tls, port: 443, protocol: HTTPS, tls: {{{tls}}}}}"));
    answers(&(https("") + &routed), url, "blocked tls-secret-missing", "names no certificate");
    let managed = https("options: {example.com/certificate: mine}") + &routed;
    leads(&managed, url, "one");
    let mutual = managed.replace("listeners:", "tls: {frontend: {default: {validation: {}}}}, listeners:");
    answers(&mutual, url, "unknown", "a client's certificate");
    let shared = gateway(
        &format!("{{name: raw, port: 80, protocol: TCP}}, {WEB}").replace("HTTP", "HTTP, hostname: store.example"),
    );
    answers(&(shared + &routed), STORE, "unknown", "conflicts with raw");
    let elsewhere = object(GATEWAYS, "HTTPRoute", "other", "parentRefs: [{name: other}]");
    let keyless = https("certificateRefs: [{name: absent}]") + &elsewhere;
    answers(&keyless, "gateway/edge", "unknown tls-secret-missing no-route-matches", "shop/absent");
    answers(&(gateway(WEB) + &elsewhere), "gateway/edge", "blocked no-route-matches", "no HTTPRoute is attached");
}

#[test]
fn a_controller_that_the_files_leave_out_is_still_a_pod() {
    let policy =
        |metadata, spec: &str| object(NETWORKING, "NetworkPolicy", metadata, &format!("podSelector: {{}}, {spec}"));
    let with = |policy: &str| store("", "") + policy;
    let anyone = policy("p", "ingress: [{from: [{ipBlock: {cidr: 0.0.0.0/0}}]}]");
    answers(&with(&anyone), STORE, "unknown", "CNIs differ");
    leads(&(store("", "ingressClassName: alb") + &anyone), STORE, "one");
    let on = |port: u16| {
        with(&policy("p", &format!("ingress: [{{from: [{{podSelector: {{}}}}], ports: [{{port: {port}}}]}}]")))
    };
    answers(&on(8080), STORE, "unknown policy-denies-ingress", "the labels of the controller are not known");
    answers(&on(80), STORE, "blocked policy-denies-ingress", "the flow is to 8080");
    answers(&with(&policy("p, namespace: edge", "policyTypes: [Egress]")), STORE, "unknown", "may select its pods");
    leads(&with(&policy("p", "policyTypes: [Egress]")), STORE, "one");
    let wide = object("cilium.io/v2", "CiliumClusterwideNetworkPolicy", "p", "endpointSelector: {matchLabels: {a: b}}");
    answers(&with(&wide), STORE, "unknown", "may select its pods");
}

#[test]
fn an_ingress_is_not_taken_to_serve_more_than_it_says() {
    let fallback = "defaultBackend: {service: {name: two, port: {number: 80}}}";
    let objects = ingress("a", "a.example", &[], fallback) + &ingress("b", "b.example", &[], "");
    leads(&objects, "http://a.example/", "two");
    answers(&objects, "http://b.example/", "unknown no-route-matches", "only for the hosts");
    answers(&store("", ""), "http://store.example:8081/", "unknown", "the port 8081");
    leads(&store("", ""), "http://store.example:30080/", "one");
    let annotated = |key: &str| store(&format!("annotations: {{{key}: x}}"), "");
    for key in ["nginx.ingress.kubernetes.io/auth-type", "konghq.com/methods", "haproxy.org/route-acl"] {
        answers(&annotated(key), STORE, "unknown", key);
    }
    leads(&annotated("example.com/auth-type"), STORE, "one");
}

#[test]
fn only_what_makes_a_secret_excuses_it() {
    let tls = |annotations: &str| store(&format!("annotations: {{{annotations}}}"), "tls: [{secretName: key}]");
    answers(&tls("cert-manager.io/issuer: x"), "ingress/store", "reachable", "cert-manager is to make");
    answers(&tls("cert-manager.io/common-name: x"), "ingress/store", "unknown tls-secret-missing", "shop/key");
    let external = object("external-secrets.io/v1", "ExternalSecret", "vault", "target: {name: key}");
    answers(&(tls("") + &external), "ingress/store", "reachable", "an ExternalSecret is to make");
    let sealed = object("bitnami.com/v1alpha1", "SealedSecret", "key", "");
    answers(&(tls("") + &sealed), "ingress/store", "reachable", "a SealedSecret is to make");
}

#[test]
fn a_misspelt_or_empty_rule_is_no_catch_all() {
    answers(&store("", "").replace("host:", "hosts:"), STORE, "unknown", "spec.rules.0.hosts");
    let with = |rules: &str| gateway(WEB) + &route("r", "", rules);
    answers(&with(&TO_ONE.replace("[{backendRefs", "[{match: [], backendRefs")), STORE, "unknown", "rules.0.match,");
    leads(&with(&TO_ONE.replace("[{backendRefs", "[{name: a, retry: {attempts: 2}, backendRefs")), STORE, "one");
    answers(&with("rules: []"), "httproute/r", "blocked no-route-matches", "has no rule");
}

#[test]
fn routes_and_gateways_that_are_not_followed_are_unknown() {
    let grpc = object(GATEWAYS, "GRPCRoute", "calls", "parentRefs: [{name: edge}]");
    answers(&(gateway(WEB) + &grpc), STORE, "unknown no-route-matches", "the GRPCRoute calls");
    leads(&(gateway(WEB) + &grpc + &route("r", "", TO_ONE)), STORE, "one");
    let spec = "parentRef: {name: edge}, listeners: [{hostname: store.example}]";
    let set = object("gateway.networking.x-k8s.io/v1alpha1", "XListenerSet", "more", spec);
    answers(&(gateway(WEB) + &set), STORE, "unknown no-route-matches", "the XListenerSet more");
    let shared =
        object(GATEWAYS, "HTTPRoute", "r", &format!("parentRefs: [{{name: all, namespace: infra}}], {TO_ONE}"));
    answers(&(gateway(WEB) + &shared), "httproute/r", "unknown", "infra/all, which is not among the files");
    let mesh = object(GATEWAYS, "HTTPRoute", "split", "parentRefs: [{group: '', kind: Service, name: one}]");
    why(&mesh, "pod/two svc/one").exits(3).prints("the HTTPRoute shop/split");
    why(&mesh, "pod/one svc/two").exits(0);
}

#[test]
fn an_object_that_names_no_namespace_may_be_meant_for_another() {
    let edge = gateway(WEB).replace("name: edge", "name: edge, namespace: shop");
    let near =
        object(GATEWAYS, "HTTPRoute", "r", &format!("parentRefs: [{{name: edge}}], rules: [{}]", rule("", "one")));
    let far = route("r, namespace: shop", "", &TO_ONE.replace("shop", "far")) + &app("one", "far", "");
    let from = "{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: shop}";
    let grant = object(GATEWAYS, "ReferenceGrant", "g", &format!("from: [{from}], to: [{{group: '', kind: Service}}]"));
    for (objects, to, advice) in [
        (store("", ""), STORE, "-n shop"),
        (edge.clone() + &near, STORE, "-n shop"),
        (edge.clone() + &near, "shop/gateway/edge", "-n shop"),
        (edge + &far + &grant, STORE, "-n far"),
    ] {
        let machine = Machine::bare();
        machine.write("all.yaml", app("one", "shop", "") + &objects);
        machine.run(&["why", "here", to, "-f", "all.yaml"]).exits(3).prints(advice);
    }
}

#[test]
fn a_manifest_may_ask_for_linkerd_by_an_annotation() {
    let wish = |value: &str| format!("annotations: {{linkerd.io/inject: {value}}}");
    let client = |metadata: &str| {
        let template = format!("template: {{metadata: {{{metadata}}}, spec: {{containers: [{{name: c}}]}}}}");
        object("apps/v1", "Deployment", "client", &template)
    };
    why(&client(&wish("enabled")), "deploy/client svc/one").exits(3).prints("linkerd.io/inject");
    why(&client(&wish("disabled")), "deploy/client svc/one").exits(0);
    let namespace = object("v1", "Namespace", &format!("shop, {}", wish("enabled")), "");
    why(&(client("") + &namespace), "deploy/client svc/one").exits(3).prints("linkerd.io/inject");
}
