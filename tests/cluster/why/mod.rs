//! `nodenet why`, held against what a real client in the pod gets.

mod bench;
pub mod door;
mod placement;
mod policies;
mod probes;
mod rights;
mod services;
mod targets;
mod tenants;
mod tickets;
mod with;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::harness::{Lab, PATIENCE, Shape, Test, eventually, shape};

/// Two nodes are enough, and most pods are on w1.
const PAIR: Shape = Shape { name: "pair", variables: &[("NODES", "cp w1")], values: Some("") };

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("why::service-causes-match-a-real-client", &shape::STANDARD, services::causes),
        Test::new("why::other-doors-and-names-match-a-real-client", &PAIR, services::doors_and_names).slow(),
        Test::new("why::with-foretells-services-and-workloads", &PAIR, with::services_and_workloads).slow(),
        Test::new("why::with-foretells-policies", &PAIR, with::policies).slow(),
        Test::new("why::a-family-that-the-client-lacks", &PAIR, services::family).slow(),
        Test::new("why::targets-meet-a-service-as-a-client-does", &PAIR, targets::agree_with_why).slow(),
        Test::new("why::probes-find-what-objects-hide", &PAIR, probes::backends).slow(),
        Test::new("why::probes-outrank-policies", &PAIR, probes::policies).slow(),
        Test::new("why::node-faults-count-only-on-the-path", &PAIR, probes::nodes).slow(),
        Test::new("why::a-lost-route-to-the-pod-blocks", &shape::STANDARD, probes::lost_route).slow(),
        Test::new("why::probes-try-the-troubled-client", &shape::STANDARD, probes::troubled_client).slow(),
        Test::new("why::dns-faults-count-only-for-names", &PAIR, probes::dns_down).slow(),
        Test::new("why::ticket-bad-servers", &PAIR, tickets::bad_servers).slow(),
        Test::new("why::ticket-certificates", &PAIR, tickets::certificates).slow(),
        Test::new("why::ticket-lost-syns", &PAIR, tickets::lost_syns).slow(),
        Test::new("why::ticket-full-accept-queue", &PAIR, tickets::full_accept_queue).slow(),
        Test::new("why::ticket-slow-lookups", &PAIR, tickets::slow_lookups).slow(),
        Test::new("why::ticket-black-hole", &PAIR, tickets::black_hole).slow(),
        Test::new("why::ticket-one-node-not-allowed", &PAIR, tickets::one_node_not_allowed).slow(),
        Test::new("why::ticket-detached-link", &PAIR, tickets::detached_link).slow(),
        Test::new("why::ticket-forgotten-while-idle", &PAIR, tickets::forgotten_while_idle).slow(),
        Test::new("why::ticket-balancer-from-a-pod", &PAIR, tickets::balancer_from_a_pod).slow(),
        Test::new("why::ticket-no-local-port", &PAIR, tickets::no_local_port).slow(),
        Test::new("why::a-sound-path-gets-no-cause", &PAIR, tickets::sound_path).slow(),
        Test::new("why::placed-on-every-node", &shape::STANDARD, placement::every_node).slow(),
        Test::new("why::placed-in-one-container", &shape::STANDARD, placement::reuse).slow(),
        Test::new("why::placed-here", &shape::STANDARD, placement::here).slow(),
        Test::new("why::placed-for-a-tenant", &shape::STANDARD, tenants::sound_and_cut_off).slow(),
        Test::new("why::placed-in-a-harmless-stand-in", &shape::STANDARD, tenants::stand_in_is_harmless).slow(),
        Test::new("why::placed-under-admission-rules", &shape::STANDARD, tenants::admission).slow(),
        Test::new("why::placed-with-no-tenants-image", &shape::STANDARD, tenants::lookalike_agent).slow(),
        Test::new("why::the-front-door-matches-curl", &door::SHAPE, door::causes).slow(),
        Test::new("why::a-missing-right-is-named", &shape::API_ONLY, rights::missing_rights),
        Test::new("why::policies-are-found-in-each-version", &shape::API_ONLY, policies::are_found_in_each_version),
        Test::new("why::policies-unread-or-unenforced", &shape::API_ONLY, policies::that_cannot_be_read_or_enforced)
            .slow(),
        Test::new("why::policies-name-a-sidecars-port", &shape::API_ONLY, policies::that_name_a_sidecars_port).slow(),
        Test::new("why::policies-of-vendors-yield-to-a-probe", &PAIR, policies::are_decided_by_a_probe).slow(),
        Test::new("why::bench-pods-elsewhere-cost-nothing", &shape::API_ONLY, bench::pods_elsewhere).slow(),
    ]
}

/// With the account that pods need. Where a controller runs, that may make it first.
fn make_namespace(lab: &Lab, name: &str) -> Result<()> {
    lab.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}).to_string())?;
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}});
    eventually("the account exists", PATIENCE, || lab.apply(&account.to_string()))
}

/// Makes the pods and Services of shop.yaml, runs the test, and takes them away.
fn in_shop(lab: &Lab, test: impl FnOnce() -> Result<()>) -> Result<()> {
    let _remove = lab.undo(|lab| lab.kubectl(&["delete", "namespace", "shop"]));
    make_namespace(lab, "shop")?;
    lab.apply(include_str!("shop.yaml"))?;
    lab.kubectl(&["-n", "shop", "wait", "--for=condition=Ready", "pods", "-l", "app!=unready", "--timeout=180s"])?;
    test()
}

/// `nodenet why -n shop QUESTION -o json`, as from a machine that can reach the API server.
fn why(lab: &Lab, question: &str) -> Result<Value> {
    why_in(lab, "cp", &format!("-n shop {question}"))
}

/// From the network of a node, or of the switch.
fn why_in(lab: &Lab, place: &str, question: &str) -> Result<Value> {
    let output =
        lab.command(&["net", place, &Lab::binary(), "why", "-o", "json"]).args(question.split(' ')).output()?;
    let answer: Value = serde_json::from_slice(&output.stdout).with_context(|| format!("{question}: {output:?}"))?;
    let code = ["reachable", "blocked", "", "unknown"].iter().position(|verdict| answer["verdict"] == *verdict);
    ensure!(output.status.code() == code.map(|code| code as i32), "{question}: {output:?}");
    Ok(answer)
}

/// `wanted` is the verdict and then each cause.
fn answers(lab: &Lab, question: &str, wanted: &str, phrases: &[&str]) -> Result<Value> {
    is_answer(why(lab, question)?, question, wanted, phrases)
}

fn is_answer(answer: Value, question: &str, wanted: &str, phrases: &[&str]) -> Result<Value> {
    let causes = answer["causes"].as_array().into_iter().flatten().map(|cause| &cause["id"]);
    let words: Vec<_> = [&answer["verdict"]].into_iter().chain(causes).filter_map(Value::as_str).collect();
    ensure!(words.join(" ") == wanted, "{question}: not {wanted}: {answer:#}");
    let missing = phrases.iter().find(|phrase| !answer.to_string().contains(**phrase));
    ensure!(missing.is_none(), "{question}: no {missing:?} in {answer:#}");
    Ok(answer)
}

/// Runs the test while a node, or the switch, drops these packets.
fn dropping<T>(lab: &Lab, place: &str, hook: &str, packets: &str, test: impl FnOnce() -> Result<T>) -> Result<T> {
    let _remove = lab.undo(|lab| lab.sh(place, "nft delete table inet placed"));
    let chain = format!("add chain inet placed c {{ type filter hook {hook} priority -300; }}");
    lab.sh(place, &format!("nft 'add table inet placed; {chain}; add rule inet placed c {packets} drop'"))?;
    test()
}

/// Whether busybox in the pod can connect to `host:port`.
fn connects(lab: &Lab, pod: &str, to: &str) -> Result<bool> {
    let (host, port) = to.rsplit_once(':').context("no port")?;
    let script =
        format!("nc -w 2 {} {port} </dev/null >/dev/null 2>&1 && echo yes || echo no", host.trim_matches(['[', ']']));
    Ok(lab.kubectl(&["-n", "shop", "exec", pod, "-c", "main", "--", "sh", "-c", &script])? == "yes")
}

/// The answer is `wanted`, and the pod's own client connects exactly if that is `reachable`.
fn agrees(lab: &Lab, pod: &str, to: &str, wanted: &str, phrases: &[&str]) -> Result<()> {
    eventually(&format!("{pod} to {to}"), PATIENCE, || {
        answers(lab, &format!("pod/{pod} {to}"), wanted, phrases)?;
        ensure!(connects(lab, pod, to)? == wanted.starts_with("reachable"), "the real client disagrees with {wanted}");
        Ok(())
    })
}

fn field(lab: &Lab, object: &str, path: &str) -> Result<String> {
    lab.kubectl(&["-n", "shop", "get", object, "-o", &format!("jsonpath={{{path}}}")])
}
