//! The front door with the real Traefik behind HAProxy, held against what curl gets from the switch.

use anyhow::{Result, ensure};
use nodenet_testkit::Command;
use serde_json::{Value, json};

use super::{is_answer, make_namespace, why_in};
use crate::harness::{Lab, PATIENCE, Shape, eventually};

/// `why` needs no agent.
pub const SHAPE: Shape = Shape { name: "door", variables: &[("NODES", "cp w1")], values: None };

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/front-door");
const BALANCER: &str = "198.51.100.1";
/// What curl prints when it gets no reply that it trusts.
const NONE: &str = "000";

/// Each URL, curl's status, the answer, and a phrase of it.
const URLS: [(&str, &str, &str, &str); 16] = [
    ("http://store.example/cart/", "200", "reachable", "node port 30080 of traefik/traefik"),
    ("https://store.example/cart/", "200", "reachable", "the Secret shop/store exists"),
    ("http://store.example/", "404", "blocked no-route-matches", "nearest: store.example, Prefix /cart"),
    ("http://stroe.example/cart/", "404", "blocked no-route-matches", "nearest: store.example"),
    ("http://classless.example/", "404", "blocked ingress-class-missing", "names the class nosuch"),
    ("http://orphan.example/", "404", "blocked ingress-class-missing", "example.com/nobody"),
    ("https://keyless.example/", NONE, "blocked tls-secret-missing", "shop/absent"),
    ("http://keyless.example/", "200", "reachable", "from the controller"),
    ("http://lost.example/", "404", "blocked service-not-found", "missing"),
    ("http://annotated.example/", "200", "unknown", "router.pathmatcher"),
    ("http://store.gw.example/cart/", "200", "reachable", "web (HTTP on 8000"),
    ("http://store.gw.example/carts", "404", "blocked no-route-matches", "PathPrefix /cart"),
    ("https://store.gw.example/cart/", NONE, "blocked tls-secret-missing", "InvalidCertificateRef"),
    ("http://stranger.gw.example/", "404", "blocked route-not-attached", "only from the namespace shop"),
    ("http://astray.gw.example/", "404", "blocked route-not-attached", "no listener named wbe"),
    ("http://borrower.all.example/", "500", "blocked reference-not-granted", "HTTPRoutes in other"),
];

pub fn front_door(lab: &Lab, verb: &str) -> Result<String> {
    let output = Command::new(SCRIPT).env("LAB", &lab.name).arg(verb).output()?;
    ensure!(output.status.success(), "front-door {verb}: {output:?}");
    Ok(String::new())
}

fn certificate(lab: &Lab) -> String {
    lab.state.join("store.pem").display().to_string()
}

fn add_certificate(lab: &Lab) -> Result<()> {
    let made = rcgen::generate_simple_self_signed(["store.example".to_owned()])?;
    std::fs::write(certificate(lab), made.cert.pem())?;
    let pair = json!({"tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem()});
    let metadata = json!({"name": "store", "namespace": "shop"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": pair});
    lab.apply(&secret.to_string())
}

fn curl(lab: &Lab, url: &str) -> Result<String> {
    let options = format!("-s -m 5 -o /dev/null -w '%{{http_code}}' --cacert {}", certificate(lab));
    lab.sh("switch", &format!("curl {options} --connect-to ::{BALANCER}: {url} || true"))
}

fn answers(lab: &Lab, to: &str, wanted: &str, phrase: &str) -> Result<Value> {
    is_answer(why_in(lab, "switch", &format!("-n shop here {to}"))?, to, wanted, &[phrase])
}

fn agrees(lab: &Lab, (url, status, wanted, phrase): (&str, &str, &str, &str)) -> Result<()> {
    eventually(url, PATIENCE, || {
        let got = curl(lab, url)?;
        ensure!(got == status, "curl gets {got}, not {status}");
        answers(lab, url, wanted, phrase).map(drop)
    })
}

/// With a hosts file of its own, in which the name is the balancer's.
fn probes(lab: &Lab, host: &str, to: &str, wanted: &str, phrase: &str) -> Result<()> {
    let hosts = lab.state.join("door-hosts").display().to_string();
    std::fs::write(&hosts, format!("{BALANCER} {host}\n"))?;
    let flags = format!("--probe --count 3 --cacert {} -o json", certificate(lab));
    let why = format!("mount --bind {hosts} /etc/hosts && {} why -n shop here {to} {flags}", Lab::binary());
    eventually(to, PATIENCE, || {
        let answer = lab.sh("switch", &format!("unshare --mount sh -c '{why}' || true"))?;
        is_answer(serde_json::from_str(&answer)?, to, wanted, &[phrase, "\"probed\":true"]).map(drop)
    })
}

pub fn causes(lab: &Lab) -> Result<()> {
    let _remove = lab.undo(|lab| {
        lab.kubectl(&["delete", "--wait=false", "namespace/shop", "namespace/other", "ingressclass/orphan"])?;
        front_door(lab, "down")
    });
    front_door(lab, "up")?;
    make_namespace(lab, "shop")?;
    add_certificate(lab)?;
    lab.apply(include_str!("door.yaml"))?;
    URLS.into_iter().try_for_each(|case| agrees(lab, case))?;
    by_name(lab)?;
    with_a_grant(lab)?;
    with_a_policy(lab)?;
    probes(lab, "annotated.example", "http://annotated.example/", "reachable", "overruled")?;
    probes(lab, "store.example", "ingress/store", "reachable", "HTTP 200")?;
    probes(lab, "store.example", "http://store.example/", "blocked no-route-matches", "HTTP 404")?;
    lab.kubectl(&["-n", "traefik", "scale", "deployment/traefik", "--replicas=0"])?;
    agrees(lab, ("http://store.example/cart/", NONE, "blocked no-ready-endpoint", "scaled to zero"))
}

fn by_name(lab: &Lab) -> Result<()> {
    answers(lab, "ingress/store", "reachable", "traefik.io/ingress-controller, at 198.51.100.1")?;
    answers(lab, "ingress/hollow", "blocked selector-matches-nothing", "app=nothing")?;
    ensure!(curl(lab, "http://hollow.example/")? != "200");
    answers(lab, "httproute/store:web", "reachable", "PathPrefix /cart")?;
    answers(
        lab,
        "other/httproute/stranger",
        "blocked route-not-attached reference-not-granted",
        "its controller says",
    )?;
    answers(lab, "gateway/edge:keyless", "blocked tls-secret-missing route-not-attached", "keyless").map(drop)
}

fn with_a_grant(lab: &Lab) -> Result<()> {
    let from = json!([{"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "namespace": "other"}]);
    let grant = json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "ReferenceGrant",
        "metadata": {"name": "other", "namespace": "shop"},
        "spec": {"from": from, "to": [{"group": "", "kind": "Service"}]}});
    lab.apply(&grant.to_string())?;
    agrees(lab, ("http://borrower.all.example/", "200", "reachable", "the Service store"))
}

/// The lab's CNI enforces no policy, which only a probe can show.
fn with_a_policy(lab: &Lab) -> Result<()> {
    let _remove = lab.undo(|lab| lab.kubectl(&["-n", "shop", "delete", "networkpolicy", "neighbours"]));
    let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
        "metadata": {"name": "neighbours", "namespace": "shop"},
        "spec": {"podSelector": {}, "ingress": [{"from": [{"podSelector": {}}]}]}});
    lab.apply(&policy.to_string())?;
    answers(lab, "http://store.example/cart/", "blocked policy-denies-ingress", "from the controller")?;
    probes(lab, "store.example", "http://store.example/cart/", "reachable", "does not enforce")
}
