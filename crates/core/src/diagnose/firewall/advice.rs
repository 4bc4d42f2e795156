//! How to let a dropped packet through, in the commands of whoever owns the rule. A raw rule would be lost at that
//! program's next reload.

use super::culprit::{Culprit, protocol_name};
use super::once;
use super::opening::{Opening, openings, pod_range};
use crate::diagnose::view::View;
use crate::model::{Blockage, Family, FirewallRule, Hook, NextStep, RuleOwner, step};
use crate::prose::shell_word;

const MOST_FIXES: usize = 12;
const UNOWNED: &str = "no known program owns that chain, so make the change also wherever its rules are loaded from";
const FIRST_IN_FORWARD: &str =
    "the advice puts rules first in their chain, where they bypass any NetworkPolicy that is enforced after them";
const FIREWALLD: &str = "firewall-cmd --permanent";
const RELOAD_FLUSHES: &str = "an older firewalld flushes iptables when it reloads: kube-proxy soon writes its rules again, \
                              but those of pods' host ports and masquerading may need the pods restarted";

#[derive(Default)]
struct Steps {
    looks: Vec<NextStep>,
    fixes: Vec<NextStep>,
    /// Run once, after the fixes.
    finish: Vec<NextStep>,
    caveats: Vec<String>,
}

/// The next steps, and lines of evidence about what they assume.
pub fn advise(view: &View, culprits: &[Culprit]) -> (Vec<NextStep>, Vec<String>) {
    let mut steps = Steps::default();
    for culprit in culprits {
        match culprit.blockage {
            Some(blockage) => steps.let_through(view, culprit, blockage),
            None => steps.stop_diverting(view, culprit),
        }
    }
    let fixes = once(steps.fixes).into_iter().take(MOST_FIXES);
    (once(steps.looks).into_iter().chain(fixes).chain(once(steps.finish)).collect(), once(steps.caveats))
}

impl Steps {
    fn let_through(&mut self, view: &View, culprit: &Culprit, blockage: &Blockage) {
        let (rule, family) = (&blockage.rule, culprit.family());
        let pods = pod_range(view, family);
        let openings = openings(view, culprit.journey, blockage, pods);
        match rule.owner {
            _ if rule.rule.split(" comment ").next().is_some_and(drops_invalid) => self.mend_tracking(),
            RuleOwner::Ufw => self.ufw(blockage, &openings),
            RuleOwner::Firewalld => self.firewalld(blockage, &openings, family),
            RuleOwner::Docker if blockage.is_iptables && blockage.hook == Hook::Forward => self.docker(rule, &openings),
            RuleOwner::Unknown => self.raw(blockage, &openings),
            _ => self.ask_owner(view, rule),
        }
        let mut commands = self.fixes.iter().flat_map(|fix| &fix.command);
        if let Some(pods) = pods.filter(|pods| commands.any(|command| command.contains(&pods.to_string()))) {
            self.caveats
                .push(format!("the advice takes {pods} for the cluster's pod range, by the pods that this node knows"));
        }
    }

    /// Such a rule is usual and right. The fault is whatever kept the first packet from conntrack.
    fn mend_tracking(&mut self) {
        let look = step("Look for what lets conntrack see only one direction.");
        self.looks.push(look.command("nft list ruleset | grep -i notrack; ip rule"));
        self.fixes.push(step("Take out that notrack rule, or that route."));
    }

    fn ufw(&mut self, blockage: &Blockage, openings: &[Opening]) {
        let chain = &blockage.rule.chain;
        self.looks.push(step("Read ufw's rules.").command("ufw status verbose"));
        if chain.contains("-before-") || chain.ends_with("-not-local") {
            let file = if blockage.rule.family == "ip6" { "before6.rules" } else { "before.rules" };
            self.fixes.push(step(format!("Change that rule in /etc/ufw/{file}.")));
            return self.finish.push(step("Reload ufw.").command("ufw reload"));
        }
        let route = if blockage.hook == Hook::Forward { " route" } else { "" };
        // The user's own deny rule would win over one that is added after it.
        let first = if chain.contains("-user-") { " prepend" } else { "" };
        let out = if blockage.hook == Hook::Output { " out" } else { "" };
        self.fixes
            .extend(openings.iter().map(|one| allow(one, format!("ufw{route}{first} allow{out}{}", one.for_ufw()))));
    }

    fn firewalld(&mut self, blockage: &Blockage, openings: &[Opening], family: Family) {
        let (chain, family) = (&blockage.rule.chain, family.label());
        let is_own_denial = chain.ends_with("_deny") || chain.ends_with("_pre");
        if is_own_denial || ![Hook::Input, Hook::Forward].contains(&blockage.hook) {
            return self.undo_in_firewalld();
        }
        self.looks.push(step("Read firewalld's zones.").command("firewall-cmd --get-active-zones"));
        let zone = chain.strip_prefix("filter_IN_").filter(|zone| !zone.starts_with("policy_"));
        let zone = zone.map(|zone| format!(" --zone={}", shell_word(zone))).unwrap_or_default();
        for one in openings {
            let command = match (one.from, one.protocol) {
                (Some(from), Some(protocol)) if blockage.hook == Hook::Input => {
                    let protocol = protocol_name(protocol);
                    let what = match (one.to_port, one.from_port) {
                        (Some(port), _) => format!("port port={port} protocol={protocol}"),
                        (_, Some(port)) => format!("source-port port={port} protocol={protocol}"),
                        _ => format!("protocol value={protocol}"),
                    };
                    let rich = format!("rule family={family} source address={from} {what} accept");
                    format!("{FIREWALLD}{zone} --add-rich-rule='{rich}'")
                }
                (Some(from), _) => format!("{FIREWALLD} --zone=trusted --add-source={from}"),
                // A zone decides by the source, so what other machines send to pods needs a policy.
                (None, _) => [
                    format!("{FIREWALLD} --new-policy=pods-{family}"),
                    format!("{FIREWALLD} --policy=pods-{family} --add-ingress-zone=ANY"),
                    format!("{FIREWALLD} --policy=pods-{family} --add-egress-zone=trusted"),
                    format!("{FIREWALLD} --policy=pods-{family} --set-target=ACCEPT"),
                ]
                .join("; "),
            };
            self.fixes.push(allow(one, command));
        }
        self.reload_firewalld();
    }

    fn undo_in_firewalld(&mut self) {
        let look = step("Find the setting behind that rule.");
        self.looks.push(look.command("firewall-cmd --list-all-zones; firewall-cmd --list-all-policies"));
        self.fixes.push(step("Take it out of firewalld's permanent configuration."));
        self.reload_firewalld();
    }

    fn reload_firewalld(&mut self) {
        self.finish.push(step("Reload firewalld.").command("firewall-cmd --reload"));
        self.caveats.push(RELOAD_FLUSHES.into());
    }

    fn docker(&mut self, rule: &FirewallRule, openings: &[Opening]) {
        let command = iptables(rule);
        self.looks.push(read_chain(format!("{command} -S DOCKER-USER")));
        self.fixes
            .extend(openings.iter().map(|one| allow(one, format!("{command} -I DOCKER-USER{}", one.for_iptables()))));
        self.caveats.push("Docker keeps the rules in DOCKER-USER when it restarts, but a reboot loses them".into());
        self.caveats.push(FIRST_IN_FORWARD.into());
    }

    /// An exception, and not the rule's deletion, which might open the node to everyone.
    fn raw(&mut self, blockage: &Blockage, openings: &[Opening]) {
        let rule = &blockage.rule;
        let (chain, place) = (shell_word(&rule.chain), nft_place(rule));
        if blockage.is_iptables {
            let (command, verb) = (iptables(rule), if rule.handle.is_some() { "-I" } else { "-A" });
            self.looks.push(read_chain(format!("{command} -S {chain}")));
            self.fixes.extend(
                openings.iter().map(|one| allow(one, format!("{command} {verb} {chain}{}", one.for_iptables()))),
            );
            let may_bypass = rule.handle.is_some() && blockage.hook == Hook::Forward;
            self.caveats.extend(may_bypass.then(|| FIRST_IN_FORWARD.into()));
        } else {
            let start = rule
                .handle
                .map_or(format!("add rule {place}"), |handle| format!("insert rule {place} handle {handle}"));
            self.looks.push(read_chain(format!("nft -a list chain {place}")));
            self.fixes.extend(openings.iter().map(|one| allow(one, format!("nft {start}{}", one.for_nft()))));
        }
        self.caveats.push(UNOWNED.into());
    }

    fn stop_diverting(&mut self, view: &View, culprit: &Culprit) {
        let (rule, place) = (culprit.rule, nft_place(culprit.rule));
        match (rule.owner, rule.handle) {
            (RuleOwner::Docker, _) => {
                let command = format!("docker ps --filter publish={}", culprit.journey.packet.port);
                self.looks.push(step("Find the container that publishes the port.").command(command));
                self.fixes.push(step("Publish it on another port, or on one address."));
            }
            (RuleOwner::Firewalld, _) => self.undo_in_firewalld(),
            (RuleOwner::Unknown | RuleOwner::Ufw, Some(handle)) => {
                self.looks.push(read_chain(format!("nft -a list chain {place}")));
                self.fixes.push(step("Delete that rule.").command(format!("nft delete rule {place} handle {handle}")));
                self.caveats.push(UNOWNED.into());
            }
            _ => self.ask_owner(view, rule),
        }
    }

    /// These write their rules from objects or settings of their own, and soon undo any other change.
    fn ask_owner(&mut self, view: &View, rule: &FirewallRule) {
        const POLICIES: &str = "Find the policy that selects the flow.";
        const ALLOW: &str = "Allow the flow there, as the chart's networkPolicy.enabled does for the canary.";
        const CALICO_POLICIES: &str = "networkpolicies.networking.k8s.io,networkpolicies.crd.projectcalico.org,\
                                       globalnetworkpolicies.crd.projectcalico.org";
        let pod = |label: &str| {
            format!("kubectl get pods -A -l {label} --field-selector spec.nodeName={}", shell_word(&view.node))
        };
        let (look, command, fix) = match rule.owner {
            RuleOwner::Calico => (POLICIES, format!("kubectl get -A {CALICO_POLICIES}"), step(ALLOW)),
            RuleOwner::KubeRouter => (POLICIES, "kubectl get networkpolicies -A".into(), step(ALLOW)),
            RuleOwner::Cilium => (
                "Find this node's Cilium pod, and read its log.",
                pod("k8s-app=cilium"),
                step("In that pod, read Cilium's status.").command("cilium-dbg status --verbose"),
            ),
            RuleOwner::KubeProxy => (
                "Find this node's kube-proxy pod, and read its log.",
                pod("k8s-app=kube-proxy"),
                step("If its rules are out of date, restart it."),
            ),
            RuleOwner::Tailscale => (
                "Confirm that Tailscale runs. It keeps 100.64.0.0/10 to itself.",
                "tailscale status".into(),
                step("If the cluster's addresses lie in that range, stop it from filtering them.")
                    .command("tailscale set --netfilter-mode=nodivert"),
            ),
            _ => (
                "List Docker's networks.",
                "docker network ls".into(),
                step("Keep them apart from the cluster's addresses."),
            ),
        };
        self.looks.push(step(look).command(command));
        self.fixes.push(fix);
    }
}

fn read_chain(command: String) -> NextStep {
    step("Read the chain.").command(command)
}

fn allow(opening: &Opening, command: String) -> NextStep {
    step(format!("Allow {}.", opening.in_words())).command(command)
}

fn drops_invalid(rule: &str) -> bool {
    rule.contains("ct state invalid ")
}

fn iptables(rule: &FirewallRule) -> String {
    let command = if rule.family == "ip6" { "ip6tables" } else { "iptables" };
    if rule.table == "filter" { command.into() } else { format!("{command} -t {}", shell_word(&rule.table)) }
}

fn nft_place(rule: &FirewallRule) -> String {
    [&*rule.family, &rule.table, &rule.chain].map(shell_word).join(" ")
}
