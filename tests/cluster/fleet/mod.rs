//! The commands that ask every agent: reaching them, the gate, and one cause for the cluster.

mod gate;
mod hidden_names;
mod one_cause;
mod reach;
mod rights;
mod ui;

use anyhow::Result;
use serde_json::{Value, json};

use crate::commands::words;
use crate::harness::shape::STANDARD;
use crate::harness::{Lab, Test};

pub fn tests() -> Vec<Test> {
    let tests = vec![
        Test::new("fleet::agents-are-reached-past-a-firewall", &STANDARD, reach::past_a_firewall),
        Test::new("fleet::helm-test-passes-behind-a-firewall", &STANDARD, reach::helm_test_past_a_firewall).slow(),
        Test::new("fleet::a-crashing-agent-is-quoted", &STANDARD, reach::crashing_agent).slow(),
        Test::new("fleet::agents-say-why-the-api-is-down", &STANDARD, reach::without_the_api).slow(),
        Test::new("fleet::virtual-nodes-lack-no-agent", &STANDARD, reach::virtual_nodes).slow(),
        Test::new("fleet::the-roles-for-people-suffice", &STANDARD, rights::suffice),
        Test::new("fleet::names-stay-on-the-node", &STANDARD, hidden_names::stay_on_the_node),
        Test::new("fleet::a-pod-with-the-agents-labels-is-no-agent", &STANDARD, reach::past_a_namesake),
        Test::new("fleet::ui-shows-a-fault-and-its-history", &STANDARD, ui::in_an_outage).slow(),
        Test::new("fleet::ui-shows-loss-and-a-node-that-is-not-ready", &STANDARD, ui::loss_and_not_ready).slow(),
        Test::new("fleet::complaints-join-their-cause", &STANDARD, one_cause::by_node).slow(),
        Test::new("fleet::a-cut-between-zones-is-one-cause", &STANDARD, one_cause::by_zone).slow(),
    ];
    tests.into_iter().chain(gate::tests()).collect()
}

/// Puts nftables rules on a hook of a node or of `"switch"`, until the guard is dropped.
fn firewall<'a>(lab: &'a Lab, node: &'a str, hook: &str, rules: &str) -> Result<impl Sized + use<'a>> {
    let chain = format!("chain rules {{ type filter hook {hook} priority -10; {rules}; }}");
    lab.sh(node, &format!("nft 'table inet fleet {{ {chain}; }}'"))?;
    Ok(lab.undo(move |lab| lab.sh(node, "nft delete table inet fleet")))
}

/// The flag for a kubeconfig that holds nothing but the token of a new service account in `default`.
fn account(lab: &Lab, name: &str) -> Result<String> {
    lab.kubectl(&["create", "serviceaccount", name])?;
    let mut config: Value = serde_json::from_str(&lab.kubectl(&words("config view --raw -o json"))?)?;
    config["users"][0]["user"] = json!({"token": lab.kubectl(&["create", "token", name])?});
    let path = lab.state.join(format!("{name}.conf"));
    std::fs::write(&path, config.to_string())?;
    Ok(format!("--kubeconfig {}", path.display()))
}

/// The same for an account that may find the agents, and get this resource.
pub fn account_with<'a>(lab: &'a Lab, resource: &str) -> Result<(String, impl Sized + use<'a>)> {
    let remove = lab.undo(|lab| lab.kubectl(&words("delete serviceaccount,clusterrole,clusterrolebinding narrow")));
    let flag = account(lab, "narrow")?;
    lab.kubectl(&words(&format!("create clusterrole narrow --verb=get,list --resource=nodes,pods,{resource}")))?;
    lab.kubectl(&words("create clusterrolebinding narrow --clusterrole=narrow --serviceaccount=default:narrow"))?;
    Ok((flag, remove))
}
