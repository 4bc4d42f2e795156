//! The annotations of an Ingress by which a controller may do something else than its rules say.

use nodenet_k8s::Ingress;

use super::doors::Door;
use super::request::Port;
use crate::why::phrases::list;
use crate::why::report::{Stage, Step};

/// Parts of their keys, after the slash. Controllers borrow these words from one another.
const REROUTING: [&str; 27] = [
    "actions.",
    "alias",
    "allow-http",
    "allow-list",
    "app-root",
    "auth-url",
    "backend-path-prefix",
    "canary",
    "conditions.",
    "default-backend",
    "deny-list",
    "listen-ports",
    "middlewares",
    "passthrough",
    "pathmatcher",
    "plugins",
    "redirect",
    "regex",
    "rewrite",
    "router.entrypoints",
    "router.priority",
    "router.tls",
    "rule-type",
    "snippet",
    "source-range",
    "strip-path",
    "whitelist",
];

/// The ends of the prefixes that controllers read. There, any key that is not known to be harmless counts.
const CONTROLLERS: [&str; 11] = [
    "apisix.apache.org",
    "haproxy-ingress.github.io",
    "haproxy.com",
    "haproxy.org",
    "haproxy.router.openshift.io",
    "ingress.cilium.io",
    "ingress.kubernetes.io",
    "konghq.com",
    "nginx.com",
    "nginx.org",
    "projectcontour.io",
];

/// Parts of keys that tune a request's way without changing it, and of those in which a cloud describes its balancer.
const HARMLESS: &str = "affinity buffer cookie cors hash-by hsts http-version keepalive limit- load-balance -log \
    next-upstream opentelemetry preserve-host retries service-upstream size sticky timeout tracing websocket \
    backends certificate-arn forwarding-rule group. health ssl-cert ssl-policy static-ip subnets success-codes tags \
    target-proxy target-type url-map";

fn could_reroute(key: &str, value: &str, port: Port) -> bool {
    let Some((prefix, name)) = key.split_once('/') else { return false };
    match name {
        "ingress.allow-http" => value == "false" && !port.tls,
        "router.entrypoints" => !value.split(',').any(|entry| port.is_named(entry.trim())),
        _ if value == "false" => false,
        _ if name.contains("ssl-redirect") || name.starts_with("router.tls") => !port.tls,
        "backend-protocol" if value.eq_ignore_ascii_case("http") => false,
        "scheme" if value == "internet-facing" => false,
        _ if REROUTING.iter().any(|word| name.contains(word)) => true,
        _ => {
            CONTROLLERS.iter().any(|end| prefix.ends_with(end))
                && !HARMLESS.split_whitespace().any(|word| name.contains(word))
        }
    }
}

/// Only their keys are shown, since a snippet may hold a secret.
pub fn doubt(ingress: &Ingress, port: Port) -> Option<Step> {
    let annotations = ingress.metadata.annotations.iter();
    let keys = Vec::from_iter(annotations.filter(|(key, value)| could_reroute(key, value, port)).map(|(key, _)| key));
    let door = Door::Ingress(ingress);
    (!keys.is_empty()).then(|| {
        Stage::Route
            .unknown(format!("{} has {}, which could reroute or refuse the request", door.name(), list(&keys)))
            .next_command("Read the annotations.", door.describe_command())
            .next("Try the URL with --probe.")
    })
}

/// Whether its paths are regular expressions, whatever their type.
pub fn uses_expressions(ingress: &Ingress) -> bool {
    has(ingress, |key, value| {
        key.ends_with("/rewrite-target") || (key.contains("regex") && value != "false") || value == "PathRegexp"
    })
}

/// Whether it may answer requests that none of its rules matches.
pub fn adds_routes(ingress: &Ingress) -> bool {
    const WORDS: [&str; 7] =
        ["alias", "app-root", "conditions.", "default-backend", "matcher", "passthrough", "snippet"];
    has(ingress, |key, _| WORDS.iter().any(|word| key.contains(word)))
}

pub fn is_canary(ingress: &Ingress) -> bool {
    has(ingress, |key, value| key.ends_with("/canary") && value == "true")
}

pub fn has_alias(ingress: &Ingress, host: &str) -> bool {
    has(ingress, |key, value| key.contains("alias") && value.contains(host))
}

/// Whether cert-manager is asked to make its Secrets.
pub fn asks_for_certificate(door: Door) -> bool {
    let value = |key| door.metadata().annotation(key);
    value("cert-manager.io/issuer").or(value("cert-manager.io/cluster-issuer")).is_some()
        || value("kubernetes.io/tls-acme") == Some("true")
}

fn has(ingress: &Ingress, is_it: impl Fn(&str, &str) -> bool) -> bool {
    ingress.metadata.annotations.iter().any(|(key, value)| is_it(key, value))
}
