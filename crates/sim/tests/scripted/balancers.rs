//! An address in front of the API servers.

use super::platforms::{all_said, only, route};
use super::*;

const FINDING: &str = "apiserver-balancer-down";

fn behind(balancers: &str) -> Scripted {
    let mut agent = Scripted::healthy();
    agent.sources().cluster.api.balancers = all(balancers);
    route(&mut agent, "198.51.100.100", "198.51.100.0/24", None);
    agent.started()
}

fn to_a_balancer(id: &ProbeId) -> bool {
    id.kind == ApiBalancer
}

#[test]
fn an_address_may_move_and_must_be_held() {
    let mut agent = behind("198.51.100.100:8443");
    agent.fail(Reason::Timeout, to_a_balancer);
    assert_eq!(all_said(&mut agent, 5), []);
    agent.mend();
    assert_eq!(all_said(&mut agent, 30), []);
    agent.fail(Reason::Timeout, to_a_balancer);
    assert_eq!(all_said(&mut agent, 15), only(FINDING, Severity::Critical));
    assert!(hop_states(&agent.report.findings[0]).contains(&("host 198.51.100.100", HopState::Suspect)));
    // Only beside other neighbours does a missing one show anything.
    agent.sources().host.routing.neighbours.insert(parse("198.51.100.1"), Mac::of(&[2; 6]));
    assert!(hop_states(&agent.after(5).findings[0]).contains(&("host 198.51.100.100", HopState::Broken)));
}

#[test]
fn a_balancer_that_accepts_and_serves_nothing_is_down() {
    let mut agent = behind("198.51.100.100:8443");
    agent.fail(Reason::Tls, |id| to_a_balancer(id) && id.protocol == Protocol::Https);
    assert_eq!(all_said(&mut agent, 30), only(FINDING, Severity::Critical));
    assert!(agent.report.findings[0].advice.to_string().contains("backends"));
}

#[test]
fn it_is_not_blamed_for_the_servers_or_for_one_of_its_addresses() {
    let mut agent = behind("198.51.100.100:8443");
    agent.fail(Reason::Refused, |id| to_a_balancer(id) || id.kind.is_to_the_api());
    assert_eq!(all_said(&mut agent, 30), only("apiserver-unreachable", Severity::Critical));

    let mut agent = behind("198.51.100.100:8443");
    agent.fail(Reason::Status, |id| to_a_balancer(id) && id.protocol == Protocol::Https);
    assert_eq!(all_said(&mut agent, 30), []);

    let mut agent = behind("192.0.2.1:6443 192.0.2.2:6443");
    agent.fail(Reason::Timeout, |id| id.address == Some(parse("192.0.2.1:6443")));
    assert_eq!(all_said(&mut agent, 30), []);
}

#[test]
fn the_servers_may_advertise_the_floating_address_itself() {
    let mut agent = behind("198.51.100.100:6443");
    agent.sources().cluster.api.servers = all("198.51.100.100:6443");
    agent.after(10);
    agent.fail(Reason::Timeout, |id| id.kind.is_to_the_api());
    assert_eq!(all_said(&mut agent, 5), []);
    assert_eq!(all_said(&mut agent, 15), only("apiserver-unreachable", Severity::Critical));
    assert!(agent.report.findings[0].advice.to_string().contains("floating address"));
}
