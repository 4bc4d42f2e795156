//! The API behind HAProxy, at an address that keepalived moves among the nodes. w2 holds it for choice.

use nodenet_core::model::HopState::{Broken, Suspect};

use super::churn::everything_in_turn;
use super::expectation::everywhere;
use super::fault::{Fault, fault};
use super::quiet::{Quiet, quiet};
use super::reading::{gives_commands, marks_only};
use super::step::*;
use crate::harness::Shape;

const BALANCED_API: Shape = Shape {
    name: "balanced-api",
    variables: &[("NODES", "cp w1 w2"), ("API_BALANCER", "1")],
    values: Some(
        "agent: {extraEnv: [
          {name: KUBERNETES_SERVICE_HOST, value: 198.51.100.100}, {name: KUBERNETES_SERVICE_PORT, value: '8443'}]}",
    ),
};

/// As the chart is by default: only the node's connections tell the agent of the address.
const NOT_TOLD: &str = "agent: {extraEnv: []}";
const ADDRESS: &str = "198.51.100.100";
const HOLDS_IT: &str = "[[ -n $(ip address show to 198.51.100.100) ]]";

fn on_each_node(command: &str, daemon: &str) -> Step {
    sequence(["cp", "w1", "w2"].map(|node| cluster(format!("{command} {node} {daemon}"))))
}

fn start_keepalived() -> Step {
    sequence([on_each_node("start", "keepalived"), until("w2", HOLDS_IT)])
}

fn nodes_are_ready() -> Step {
    kubectl("wait --for condition=Ready nodes --all --timeout 120s")
}

fn balancer_down(name: &'static str, quote: &'static str) -> Fault {
    fault(name, everywhere("apiserver-balancer-down").critical().quoting(quote))
        .shape(&BALANCED_API)
        .bound(25)
        .before(probed("api_balancer"))
        .after(nodes_are_ready())
}

fn nobody_holds_it(name: &'static str) -> Fault {
    balancer_down(name, "nobody holds")
        .cause(on_each_node("signal", "keepalived TERM"))
        .confirm(gives_commands("w1", &["nodenet cluster", "ip -brief address show to 198.51.100.100"]))
        .confirm(marks_only("w1", "host 198.51.100.100", Broken))
        .mend(start_keepalived())
}

/// The holder says nothing as it goes, so the next waits for three advertisements.
fn address_moves() -> Step {
    let vrrp_process = "$(pgrep -P $(<${KUBECONFIG%/*}/w2/keepalived.pid))";
    let freeze = |signal: &str| sh("w2", format!("kill -{signal} {vrrp_process}"));
    let goes = sequence([freeze("STOP"), sh("w2", format!("ip address del {ADDRESS}/24 dev eth0"))]);
    let returns = sequence([freeze("CONT"), until("w2", HOLDS_IT), until("w1", format!("! {HOLDS_IT}"))]);
    sequence([goes, until("w1", HOLDS_IT), sh("w1", "sleep 15"), returns])
}

pub fn faults() -> Vec<Fault> {
    let finds_the_listener = &["ss -lntp 'sport = :8443'"];
    let nodes_are_not_ready = kubectl("wait --for condition=Ready=Unknown nodes --all --timeout 120s");
    vec![
        nobody_holds_it("balanced-api::nobody-holds-the-address"),
        nobody_holds_it("balanced-api::nobody-holds-an-address-that-the-agent-is-not-told")
            .before(sequence([deploy(NOT_TOLD), probed("api_balancer")]))
            .confirm(sequence([nodes_are_not_ready, sh("cp", "sleep 15")]))
            .confirm(marks_only("w1", "host 198.51.100.100", Broken)),
        balancer_down("balanced-api::haproxy-stopped-on-the-holder", "nothing listens")
            .cause(cluster("stop w2 haproxy"))
            .confirm(sequence([marks_only("w1", ADDRESS, Suspect), marks_only("w2", ADDRESS, Suspect)]))
            .confirm(gives_commands("w1", finds_the_listener))
            .mend(cluster("start w2 haproxy")),
    ]
}

pub fn healthy_set_ups() -> Vec<Quiet> {
    let balanced = |name| quiet(name).shape(&BALANCED_API).during(probed("api_balancer"));
    vec![
        balanced("balanced-api::address-moves").during(address_moves()),
        balanced("balanced-api::ten-minutes-of-everything").during(everything_in_turn()),
    ]
}
