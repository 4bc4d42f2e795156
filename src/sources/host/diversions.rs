//! Follows the policy rules as the kernel does, to find the one that keeps a flow from the main table.

use std::collections::BTreeSet;
use std::io;
use std::net::IpAddr;

use ipnetwork::IpNetwork;
use netlink_packet_route::route::RouteType;
use nodenet_core::model::{Diversion, Family, Vantage};

use crate::sources::netlink::rules::{LOCAL_TABLE, MAIN_TABLE, Matches, Rule, RuleEffect};
use crate::sources::netlink::{Client, rules};

struct Flow<'a> {
    vantage: Vantage,
    /// The host has not chosen one when it looks for a route.
    source: Option<IpAddr>,
    arriving_on: Option<&'a str>,
    destination: IpAddr,
}

pub fn read(
    client: &mut Client,
    probed: &BTreeSet<IpAddr>,
    canary: &[IpAddr],
    pod_bridge: Option<&str>,
) -> io::Result<Vec<Diversion>> {
    let mut diversions = Vec::new();
    // Replies to pods are routed too.
    let wanted: BTreeSet<IpAddr> = probed.iter().chain(canary).copied().collect();
    for family in Family::ALL {
        let in_family = |address: &IpAddr| Family::of(*address) == family;
        let addresses: Vec<IpAddr> = wanted.iter().copied().filter(in_family).collect();
        if addresses.is_empty() {
            continue;
        }
        let rules = rules::dump(client, family)?;
        if !rules.iter().any(Rule::can_divert) {
            continue;
        }
        let matches = rules::matches(client, family, &addresses)?;
        let pod = canary.iter().copied().find(in_family);
        for destination in addresses {
            let from_host = Flow { vantage: Vantage::Host, source: None, arriving_on: Some("lo"), destination };
            let from_pod = Flow { vantage: Vantage::Pod, source: pod, arriving_on: pod_bridge, destination };
            let flows = [Some(from_host), pod.map(|_| from_pod)];
            diversions.extend(flows.iter().flatten().filter_map(|flow| follow(&rules, &matches, flow)));
        }
    }
    Ok(diversions)
}

fn selects(rule: &Rule, flow: &Flow) -> bool {
    let holds = |range: Option<IpNetwork>, address: Option<IpAddr>| {
        range.is_none_or(|range| address.is_some_and(|address| range.contains(address)))
    };
    let fits = !rule.is_special
        && holds(rule.from, flow.source)
        && holds(rule.to, Some(flow.destination))
        && rule.arriving_on.as_deref().is_none_or(|link| flow.arriving_on == Some(link));
    fits != rule.inverted
}

fn follow(rules: &[Rule], matches: &Matches, flow: &Flow) -> Option<Diversion> {
    let (_, main) = matches.get(&(MAIN_TABLE, flow.destination)).filter(|(kind, _)| *kind == RouteType::Unicast)?;
    let mut resume_at = 0;
    for rule in rules.iter().filter(|rule| selects(rule, flow)) {
        let (table, taken) = match rule.action {
            _ if rule.priority < resume_at => continue,
            RuleEffect::Nothing => continue,
            RuleEffect::Goto(priority) => {
                resume_at = priority;
                continue;
            }
            RuleEffect::Discard(_) => (None, None),
            RuleEffect::Lookup(table) => match matches.get(&(table, flow.destination)) {
                None | Some((RouteType::Throw, _)) => continue,
                Some((_, route)) if rule.suppressed_length >= Some(route.destination.prefix().into()) => continue,
                Some(_) if table == MAIN_TABLE || table == LOCAL_TABLE => return None,
                Some((RouteType::Unicast | RouteType::Local, route)) => (Some(table), Some(route.clone())),
                Some(_) => (Some(table), None),
            },
        };
        let is_the_same_way = taken.as_ref().is_some_and(|it| (it.link, it.gateway) == (main.link, main.gateway));
        return (!is_the_same_way).then(|| Diversion {
            vantage: flow.vantage,
            address: flow.destination,
            priority: rule.priority,
            rule: spell(rule).into(),
            for_one_pod: !rule.inverted && flow.source.is_some() && rule.from == flow.source.map(IpNetwork::from),
            table,
            taken,
            main: main.clone(),
        });
    }
    None
}

fn spell(rule: &Rule) -> String {
    let words = [
        rule.inverted.then(|| "not".to_owned()),
        Some(rule.from.map_or("from all".into(), |range| format!("from {range}"))),
        rule.to.map(|range| format!("to {range}")),
        rule.arriving_on.as_ref().map(|link| format!("iif {link}")),
        rule.is_special.then(|| "...".to_owned()),
        match rule.action {
            RuleEffect::Lookup(table) => Some(format!("lookup {table}")),
            RuleEffect::Discard(how) => Some(how.to_owned()),
            _ => None,
        },
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use nodenet_core::model::Route;

    use super::*;

    const FAR_POD: &str = "10.244.12.5";

    fn lookup(priority: u32, table: u32) -> Rule {
        Rule { priority, action: RuleEffect::Lookup(table), ..Rule::default() }
    }

    /// The rules that divert the host's and a pod's flow, where table 52 has a default route of this kind.
    fn diverting(kind: RouteType, before_main: &[Rule]) -> [Option<String>; 2] {
        let destination = FAR_POD.parse().unwrap();
        let route = |range: &str, link| Route {
            destination: range.parse().unwrap(),
            gateway: None,
            link: Some(link),
            learnt: false,
        };
        let matches = Matches::from([
            ((MAIN_TABLE, destination), (RouteType::Unicast, route("10.244.12.0/24", 2))),
            ((52, destination), (kind, route("0.0.0.0/0", 9))),
            ((53, destination), (RouteType::Unicast, route("0.0.0.0/0", 2))),
        ]);
        let rules = [before_main, &[lookup(32766, MAIN_TABLE)]].concat();
        [(Vantage::Host, None, "lo"), (Vantage::Pod, "10.244.11.2".parse().ok(), "cni0")].map(
            |(vantage, source, link)| {
                let flow = Flow { vantage, source, arriving_on: Some(link), destination };
                follow(&rules, &matches, &flow).map(|diversion| diversion.rule.into())
            },
        )
    }

    fn both(rule: &str) -> [Option<String>; 2] {
        [Some(rule.into()), Some(rule.into())]
    }

    #[test]
    fn a_table_before_main_diverts_unless_it_throws_or_leads_the_same_way() {
        assert_eq!(diverting(RouteType::Unicast, &[lookup(5270, 52)]), both("from all lookup 52"));
        assert_eq!(diverting(RouteType::BlackHole, &[lookup(5270, 52)]), both("from all lookup 52"));
        assert_eq!(diverting(RouteType::Throw, &[lookup(5270, 52)]), [None, None]);
        assert_eq!(diverting(RouteType::Unicast, &[lookup(5270, 53)]), [None, None]);
        assert_eq!(diverting(RouteType::Unicast, &[lookup(5270, 99)]), [None, None]);
    }

    #[test]
    fn selectors_decide_whose_flow_is_diverted() {
        let of_pods = Rule { from: "10.244.11.0/24".parse().ok(), ..lookup(100, 52) };
        assert_eq!(diverting(RouteType::Unicast, &[of_pods]), [None, Some("from 10.244.11.0/24 lookup 52".into())]);
        let bridged =
            Rule { arriving_on: Some("cni0".into()), action: RuleEffect::Discard("prohibit"), ..lookup(9, 0) };
        assert_eq!(diverting(RouteType::Unicast, &[bridged]), [None, Some("from all iif cni0 prohibit".into())]);
        let marked = Rule { is_special: true, ..lookup(100, 52) };
        assert_eq!(diverting(RouteType::Unicast, &[marked]), [None, None]);
    }

    #[test]
    fn wg_quick_spares_what_main_has_a_route_for() {
        let spare = Rule { suppressed_length: Some(0), ..lookup(32764, MAIN_TABLE) };
        let unmarked = Rule { inverted: true, is_special: true, ..lookup(32765, 52) };
        assert_eq!(diverting(RouteType::Unicast, &[spare, unmarked.clone()]), [None, None]);
        assert_eq!(diverting(RouteType::Unicast, &[unmarked]), both("not from all ... lookup 52"));
    }

    #[test]
    fn a_jump_skips_the_rules_between() {
        let jump = Rule { action: RuleEffect::Goto(32766), ..lookup(10, 0) };
        assert_eq!(diverting(RouteType::Unicast, &[jump, lookup(5270, 52)]), [None, None]);
    }
}
