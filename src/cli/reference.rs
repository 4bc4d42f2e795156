//! Makes the reference's lists of commands, findings, causes and alerts.

use std::collections::HashMap;

use clap::{Arg, CommandFactory};
use nodenet_client::why::FlowCause;
use nodenet_core::diagnose::{Definition, Ownership, catalogue};
use nodenet_core::model::Scope;
use nodenet_runbooks::Runbook;
use nodenet_testkit::docs::{assert_generated, table};

use super::Cli;
use super::alert_names::alerts;

#[test]
fn the_list_of_commands_is_generated() {
    let mut cli = Cli::command().disable_help_subcommand(true).disable_help_flag(true);
    cli.build();
    let mut page = String::new();
    let mut first_listed_under = HashMap::new();
    for command in cli.get_subcommands_mut().filter(|command| !command.is_hide_set()) {
        let name = command.get_name().to_owned();
        let usage = command.render_usage().to_string().replace("Usage: ", "");
        page += &format!("## {name}\n\n{}.\n\n```text\n{usage}\n```\n\n", command.get_about().unwrap());

        let (settings, own): (Vec<_>, Vec<_>) = (command.get_arguments())
            .filter(|arg| !arg.is_hide_set())
            .partition(|arg| arg.get_help_heading() == Some("Settings"));
        let (mut rows, mut as_for_cluster) = (Vec::new(), Vec::new());
        for arg in own {
            let row = [spelling(arg), meaning(arg)];
            match first_listed_under.entry(row.clone()).or_insert_with(|| name.clone()) {
                first if first == "cluster" && name != "cluster" => {
                    as_for_cluster.push(format!("`--{}`", arg.get_long().unwrap()));
                }
                _ => rows.push(row),
            }
        }
        if !rows.is_empty() {
            page += &format!("{}\n", table(["Argument", "Meaning"], rows));
        }
        if !as_for_cluster.is_empty() {
            page += &format!("As for [`cluster`](#cluster): {}.\n\n", as_for_cluster.join(", "));
        }
        if !settings.is_empty() {
            page += "It takes every [setting](settings.md) as a flag.\n\n";
        }
        let after_help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        if let Some(start) = after_help.find("Exit codes:") {
            page += &format!("{}\n\n", &after_help[start..]);
        }
    }
    assert_generated("commands.md", "commands", &page);
}

fn spelling(arg: &Arg) -> String {
    match arg.get_short() {
        Some(short) => format!("`-{short}`, `{arg}`"),
        None => format!("`{arg}`"),
    }
}

fn meaning(arg: &Arg) -> String {
    let mut sentences: Vec<_> = arg.get_help().map(ToString::to_string).into_iter().collect();
    if arg.get_action().takes_values() {
        let choices: Vec<_> = (arg.get_possible_values().iter())
            .filter(|value| !value.is_hide_set() && !arg.is_hide_possible_values_set())
            .map(|value| format!("`{}`", value.get_name()))
            .collect();
        sentences.extend((!choices.is_empty()).then(|| format!("One of {}", choices.join(", "))));
        sentences.extend(arg.get_default_values().iter().map(|value| format!("The default is `{}`", value.display())));
    }
    sentences.join(". ")
}

#[test]
fn the_list_of_findings_is_generated() {
    let mut findings: Vec<_> = catalogue().collect();
    findings.sort_by_key(|finding| finding.id);
    let row = |finding: &Definition| {
        let runbook = runbook(finding.id);
        let scope = if finding.scope == Scope::Cluster { "cluster" } else { "node" };
        let sets_condition = match finding.ownership {
            Ownership::Unsure => "",
            Ownership::ThisNodes => "Yes",
            Ownership::ThisNodesIf(_) => "Sometimes",
        };
        [link(runbook), runbook.summary().into(), scope.into(), sets_condition.into()]
    };
    let head = ["Id", "Meaning", "Scope", "Sets the Node condition"];
    assert_generated("findings.md", "findings", &table(head, findings.into_iter().map(row)));
}

#[test]
fn the_list_of_causes_is_generated() {
    let runbooks = FlowCause::own().map(|cause| runbook(&cause.to_string()));
    let rows = runbooks.map(|runbook| [link(runbook), runbook.summary().into()]);
    assert_generated("why.md", "causes", &table(["Cause", "Meaning"], rows));
}

#[test]
fn the_list_of_alerts_is_generated() {
    let rows = alerts().into_iter().map(|alert| {
        let runbooks: Vec<_> = alert.runbooks.into_iter().map(link).collect();
        [format!("`{}`", alert.name), runbooks.join(", ")]
    });
    assert_generated("alerts.md", "alerts", &table(["Alert", "Runbooks"], rows));
}

fn runbook(id: &str) -> &'static Runbook {
    Runbook::named(id).unwrap_or_else(|| panic!("write docs/runbooks/{id}.md"))
}

fn link(runbook: &Runbook) -> String {
    format!("[`{0}`](../runbooks/{0}.md)", runbook.id)
}
