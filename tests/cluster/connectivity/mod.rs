//! `nodenet test`.

mod faults;
mod manners;
mod policy;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nodenet_testkit::Command;
use serde_json::{Value, json};

use crate::catalogue::shapes::OVERLAY;
use crate::commands::{expect, words};
use crate::harness::shape::STANDARD;
use crate::harness::{Lab, Shape, Test};

const IPV4: Shape = three_nodes("three-ipv4-nftables", &[NODES, ("FAMILIES", "4"), ("PROXY", "nftables")]);
const IPV6: Shape = three_nodes("three-ipv6-vxlan", &[NODES, ("FAMILIES", "6"), ("NETWORK", "vxlan")]);
const NODES: (&str, &str) = ("NODES", "cp w1 w2");

const fn three_nodes(name: &'static str, variables: &'static [(&'static str, &'static str)]) -> Shape {
    Shape { name, variables, values: Some("") }
}

pub fn tests() -> Vec<Test> {
    let repeated = [&STANDARD, &OVERLAY, &IPV4, &IPV6]
        .map(|shape| Test::new("connectivity::twenty-runs-pass-in-a-minute-each", shape, twenty_runs).slow());
    let others = [
        Test::new("connectivity::a-sound-cluster-passes-and-nothing-is-left", &STANDARD, sound),
        Test::new("connectivity::needs-no-agent", &STANDARD, without_agents).slow(),
        Test::new("connectivity::helm-test-runs-it", &STANDARD, by_helm).values("test: {newPods: true}").slow(),
    ];
    repeated.into_iter().chain(others).chain(faults::tests()).chain(manners::tests()).chain(policy::tests()).collect()
}

/// With no script in between, so that a signal reaches it.
fn command(lab: &Lab, flags: &str) -> Command {
    let mut command = Command::new("ip");
    command.args(["netns", "exec", &format!("{}-cp", lab.name), &Lab::binary(), "test"]);
    command.args(words(flags)).env("KUBECONFIG", lab.state.join("admin.conf"));
    command
}

/// What `-o json` has printed.
struct Run(Value);

impl Run {
    fn of(lab: &Lab, flags: &str, verdict: &str) -> Result<Self> {
        let output = command(lab, &format!("-o json {flags}")).output()?;
        let report: Value = serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))?;
        let code = [("passed", 0), ("failed", 1), ("unknown", 3)].into_iter().find(|(word, _)| *word == verdict);
        let is_so = report["verdict"] == verdict && output.status.code() == code.map(|(_, code)| code);
        ensure!(is_so, "not {verdict} ({}): {report:#}", output.status);
        Ok(Self(report))
    }

    fn tests(&self) -> impl Iterator<Item = &Value> {
        self.0["tests"].as_array().into_iter().flatten()
    }

    fn test(&self, id: &str) -> &Value {
        self.tests().find(|test| test["id"] == id).unwrap_or(&Value::Null)
    }

    fn says(&self, id: &str, result: &str, phrase: &str) -> Result<&Self> {
        let test = self.test(id);
        let is_so = test["result"] == result && test["cause"].as_str().unwrap_or_default().contains(phrase);
        ensure!(is_so, "{id} is not {result} with {phrase:?}: {:#}", self.0);
        Ok(self)
    }

    /// This test alone fails, with one fault, at these nodes.
    fn blames(&self, id: &str, nodes: &[&str], phrase: &str) -> Result<&Self> {
        let is_quiet = |test: &Value| test["id"] == id || test["result"] == "passed" || test["result"] == "skipped";
        let is_once = self.test(id)["cause"].as_str().is_some_and(|cause| cause.lines().count() == 1);
        let is_so = self.tests().all(is_quiet) && is_once && self.test(id)["nodes"] == json!(nodes);
        ensure!(is_so, "not just {id} on {nodes:?}: {:#}", self.0);
        self.says(id, "failed", phrase)
    }

    fn passes_on(&self, id: &str, nodes: &[&str]) -> Result<&Self> {
        ensure!(self.test(id)["passed_on"] == json!(nodes), "{id} has not passed on just {nodes:?}: {:#}", self.0);
        Ok(self)
    }
}

/// The objects of any run.
fn leftovers(lab: &Lab) -> Result<String> {
    lab.kubectl(&words("get namespaces,configmaps,pods,services,networkpolicies -A -l nodenet-test -o name"))
}

fn nothing_is_left(lab: &Lab) -> Result<()> {
    let left = leftovers(lab)?;
    ensure!(left.is_empty(), "it has left {left}");
    Ok(())
}

fn sound(lab: &Lab) -> Result<()> {
    let run = Run::of(lab, "", "passed")?;
    for id in ["new-pod", "pod-to-pod", "large-packets", "new-service", "dns", "node-port", "kubelet"] {
        run.passes_on(id, &["cp", "w1", "w2"])?;
    }
    let families = [&run.test("node-port")["families"], &run.test("kubelet")["families"]];
    ensure!(families.map(|them| them.as_array().map(Vec::len)) == [Some(2), Some(1)], "it claims {families:?}");
    run.says("policy", "skipped", "nothing enforces NetworkPolicies, and the cluster has none")?;
    nothing_is_left(lab)
}

/// `CONNECTIVITY_RUNS` gives another count.
fn twenty_runs(lab: &Lab) -> Result<()> {
    let runs = std::env::var("CONNECTIVITY_RUNS").map_or(Ok(20), |runs| runs.parse())?;
    let mut times = Vec::new();
    for _ in 0..runs {
        let began = Instant::now();
        Run::of(lab, "", "passed")?;
        times.push(began.elapsed());
        lab.check_healthy()?;
    }
    times.sort();
    print!("{times:.0?} ");
    ensure!(times.iter().all(|time| *time < Duration::from_secs(60)), "some took a minute or more");
    nothing_is_left(lab)
}

fn without_agents(lab: &Lab) -> Result<()> {
    let image = lab.kubectl(&words("-n kube-public get configmap nodenet-probe -o jsonpath={.data.image}"))?;
    lab.forget_values();
    lab.sh("cp", "helm uninstall nodenet -n nodenet --wait; kubectl -n nodenet delete pods --all")?;
    expect(command(lab, ""), 2, &["give it with --image"])?;
    let phrases =
        ["passed: 7 tests on 3 nodes", "(3 nodes, IPv4 and IPv6)", "skip  policy", "a new ClusterIP worked after"];
    expect(command(lab, &format!("--image {image}")), 0, &phrases).map(drop)
}

fn by_helm(lab: &Lab) -> Result<()> {
    let helm_test = || lab.sh("cp", "helm test nodenet --namespace nodenet --timeout 240s");
    helm_test()?;
    let _open = faults::close_node_ports(lab)?;
    let _removed = lab.undo(|lab| lab.kubectl(&words("-n nodenet delete pod nodenet-test-pods --ignore-not-found")));
    ensure!(helm_test().is_err(), "helm test passes with closed node ports");
    let log = lab.kubectl(&words("-n nodenet logs nodenet-test-pods"))?;
    ensure!(log.contains("failed: node-port on w2"), "{log}");
    nothing_is_left(lab)
}
