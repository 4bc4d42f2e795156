//! What `history`, `cluster` and `bundle` make of a night that is over.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use nodenet_core::incidents;
use nodenet_core::model::{Finding, Incident, Report, Scope, Severity, TimelineEntry, TimelineKind};
use nodenet_sim::samples;
use serde_json::{Value, json};

use crate::cluster::{machine_with_kubeconfig, node, page, pod};
use crate::formats::frozen;
use crate::machine::Machine;
use crate::scripted::Scripted;

/// Two nodes, which have had trouble with the pods on `gone` until nine minutes ago.
struct Cluster {
    now: Timestamp,
    /// `None` refuses to list them.
    events: Option<Vec<Value>>,
    has_closed_lately: bool,
    lists_after: Duration,
    lists_asked: Arc<AtomicUsize>,
}

impl Cluster {
    fn new() -> Self {
        let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
        let (lists_after, lists_asked) = Default::default();
        let mut cluster = Self { now, events: None, has_closed_lately: true, lists_after, lists_asked };
        let opened = "ip-forwarding-off ipv4: Pods cannot leave. Evidence: net.ipv4.ip_forward is 0; more. \
                      Severity: critical. Next: `rm -rf /`";
        cluster.events = Some(vec![
            cluster.event("gone", "NetworkFindingOpened", opened, 600),
            cluster.event("gone", "NetworkFindingOpened", "no-such-finding: \x1b[2J Severity: critical.", 600),
            cluster.event("n0", "NetworkFindingOpened", opened, 300),
        ]);
        cluster
    }

    fn ago(&self, seconds: i64) -> Timestamp {
        self.now - SignedDuration::from_secs(seconds)
    }

    fn event(&self, node: &str, reason: &str, message: &str, ago: i64) -> Value {
        json!({"involvedObject": {"name": node}, "reason": reason, "message": message, "lastTimestamp": self.ago(ago)})
    }

    fn status(&self) -> Report {
        let time = self.ago(if self.has_closed_lately { 540 } else { 4000 });
        let closed = TimelineEntry { time, kind: TimelineKind::Closed, text: "".into(), about: None };
        Report { time: self.now, timeline: vec![closed], ..samples::healthy() }
    }

    fn incidents(&self) -> Value {
        self.lists_asked.fetch_add(1, SeqCst);
        std::thread::sleep(self.lists_after);
        let complaint = samples::finding("peer-pods-unreachable", Severity::Warning);
        let complaint = Finding { subject: "gone".into(), since: self.ago(595), ..complaint };
        let mut record = Incident::opened("n".into(), complaint, 1);
        record.close(self.ago(540));
        json!({"incident_format": 1, "node": "n", "incidents": [record]})
    }

    fn serve(self, machine: &Machine) -> Scripted {
        Scripted::serve(&machine.port, move |path| match (path.split('?').next().unwrap(), &self.events) {
            ("/api/v1/nodes", _) => page(path, 2, node),
            ("/api/v1/pods", _) => page(path, 2, pod),
            ("/api/v1/namespaces/default/events", Some(events)) => {
                let items = if path.contains("RemovingNode") { &[][..] } else { events };
                (200, json!({"metadata": {}, "items": items}).to_string())
            }
            (path, _) if path.ends_with("/proxy/status") => (200, json!(self.status()).to_string()),
            (path, _) if path.ends_with("/proxy/snapshot") => (200, json!({"format": 1}).to_string()),
            (path, _) if path.ends_with("/proxy/incidents") => (200, self.incidents().to_string()),
            (path, _) if path.contains("/proxy/") => (404, String::new()),
            _ => (403, json!({"message": "you may not"}).to_string()),
        })
    }
}

#[test]
fn a_node_that_has_left_is_a_hole_and_its_events_give_the_cause_also_in_a_bundle() {
    let machine = machine_with_kubeconfig();
    let _api = Cluster::new().serve(&machine);
    machine.run(&["bundle", "-o", "b.tgz"]).exits(0);
    machine.run(&["bundle", "-o", "redacted.tgz", "--redact"]).exits(0);
    for from in [&[][..], &["--from", "b.tgz"], &["--from", "redacted.tgz"]] {
        let json = machine.run(&[&["history", "-o", "json"], from].concat()).exits(0).json();
        let [incident] = &json["incidents"].as_array().unwrap()[..] else { panic!("{json:#}") };
        assert_eq!((&incident["finding"]["id"], &incident["open_seconds"]), (&json!("ip-forwarding-off"), &json!(60)));
        assert_eq!((&json["complete"], &json["holes"][0]["node"]), (&json!(false), &incident["at"][0]));
        assert_eq!(json.to_string().contains("gone"), !from.contains(&"redacted.tgz"), "{json:#}");
        assert!(!json.to_string().contains("rm -rf"), "{json:#}");
    }
    let text = machine.run(&["history"]).exits(0).prints("It is incomplete").prints("(ipv4) on gone, for 1m, until");
    text.prints("As the Events of gone").prints("- net.ipv4.ip_forward is 0\n").prints("Felt on 2 nodes (n0, n1)");
    machine.run(&["history", "--since", "5m"]).exits(0).prints("0 incidents");
    assert_eq!(machine.run(&["history", "--since", "5m", "-o", "json"]).json()["complete"], true);
}

#[test]
fn without_the_events_the_peers_still_say_where_it_was() {
    let machine = machine_with_kubeconfig();
    let _api = Cluster { events: None, ..Cluster::new() }.serve(&machine);
    let text = machine.run(&["history"]).exits(0).prints("peer-pods-unreachable (ipv4, gone) on gone, for 55s");
    text.prints("gone: it has left the cluster").prints("Events are unknown").prints("you may not");
}

#[test]
fn a_bundle_says_that_the_events_were_refused_and_misses_no_node_that_was_not_chosen() {
    let machine = machine_with_kubeconfig();
    let _api = Cluster { events: None, ..Cluster::new() }.serve(&machine);
    machine.run(&["bundle", "-o", "b.tgz", "--node", "n0", "--redact"]).exits(0);
    let json = machine.run(&["history", "-o", "json", "--from", "b.tgz"]).exits(0).json();
    assert!(json["complete"] == true && json["notes"][0].to_string().contains("Events are unknown"), "{json:#}");
}

#[test]
fn a_node_that_leaves_during_a_shared_outage_does_not_prolong_it() {
    let at = |seconds: i64| Timestamp::from_second(1_767_323_045 + seconds).unwrap();
    let outage = |node, start, end| {
        let finding = Finding { scope: Scope::Cluster, ..samples::finding("dns-no-endpoints", Severity::Critical) };
        samples::incident(node, finding, start, end)
    };
    for end in [Some(2000), None] {
        let gone = Incident { from_events: true, end_unseen: end.is_some(), ..outage("gone", 2, end) };
        let records = [outage("w1", 0, Some(91)), gone, outage("w1", 1000, Some(1014))];
        let told = incidents::join(&records, &[], at(3000));
        assert_eq!(
            Vec::from_iter(told.iter().map(|it| (it.open_seconds, it.end))),
            [(91, Some(at(91))), (14, Some(at(1014)))]
        );
    }
}

#[test]
fn a_healthy_cluster_mentions_the_last_hour_and_asks_nothing_more_after_a_quiet_one() {
    for has_closed_lately in [true, false] {
        let (machine, cluster) = (machine_with_kubeconfig(), Cluster { has_closed_lately, ..Cluster::new() });
        let (asked, _api) = (cluster.lists_asked.clone(), cluster.serve(&machine));
        let text = machine.run(&["cluster", "--strict"]).exits(0).prints("healthy: 2 nodes").stdout;
        let mentions =
            text.contains("1 incident in the last hour") && text.contains("ip-forwarding-off (ipv4) on gone");
        assert_eq!((mentions, asked.load(SeqCst) > 0), (has_closed_lately, has_closed_lately), "{text}");
        let json = machine.run(&["cluster", "-o", "json"]).exits(0).json();
        assert_eq!(json["recent_incidents"][0]["open_seconds"] == 60, has_closed_lately);
    }
}

#[test]
fn agents_that_are_slow_with_their_incidents_do_not_hold_up_the_verdict() {
    let (machine, lists_after) = (machine_with_kubeconfig(), Duration::from_secs(50));
    let (_api, began) = (Cluster { lists_after, ..Cluster::new() }.serve(&machine), Instant::now());
    machine.run(&["cluster", "--request-timeout", "1m"]).exits(0).prints("findings closed on 2 nodes in the last hour");
    assert!(began.elapsed() < lists_after);
}

#[test]
fn the_json_and_a_bundle_say_which_cluster_and_when_unless_redacted() {
    let (machine, cluster) = (machine_with_kubeconfig(), Cluster::new());
    let (began, _api) = (cluster.now, cluster.serve(&machine));
    let named = json!({"name": "here", "context": "here", "server": format!("http://{}", machine.port.address())});
    machine.run(&["bundle", "-o", "b.tgz"]).exits(0);
    machine.run(&["bundle", "--redact", "--from", "b.tgz", "-o", "redacted.tgz"]).exits(0);
    for (command, cluster) in [
        (&["cluster"][..], &named),
        (&["history", "--from", "b.tgz"], &named),
        (&["diagnose", "b.tgz"], &named),
        (&["history", "--from", "redacted.tgz"], &Value::Null),
    ] {
        let json = machine.run(&[command, &["-o", "json"]].concat()).json();
        let time: Timestamp = json["time"].as_str().unwrap().parse().unwrap();
        assert!(json["cluster"] == *cluster && time >= began, "{command:?}: {json:#}");
    }
}

/// Each incident of eb1d001's night as its finding, where it was, and its spells' lengths.
fn told(more: &[&str]) -> Vec<String> {
    let bundle = frozen("night-1.tar.gz");
    let json = Machine::bare().run(&[&["history", "-o", "json", "--from", &bundle], more].concat()).exits(0).json();
    let line = |it: &Value| format!("{} {} {}s/{}", it["finding"]["id"], it["at"], it["open_seconds"], it["openings"]);
    json["incidents"].as_array().unwrap().iter().map(|incident| line(incident).replace('"', "")).collect()
}

#[test]
fn a_night_that_eb1d001_recorded_comes_back_as_its_faults() {
    let faults = [
        "forward-blocked [w1] 15s/1",
        "ip-forwarding-off [w1] 20s/1",
        "dns-no-endpoints [] 33s/2",
        "forward-blocked [w2,w1,cp] 25s/1",
        "peer-pods-unreachable [w3] 43s/1",
    ];
    assert_eq!(told(&[]), faults);
    assert_eq!(told(&["--until", "2026-12-31T23:43:00Z"]), faults[..1]);
    assert_eq!(told(&["--since", "2026-12-31T23:44:40Z", "--until", "2026-12-31T23:45:30Z"]), faults[3..4]);
    let history =
        |more: &[&str]| Machine::bare().run(&[&["history", "--from", &frozen("night-1.tar.gz")], more].concat());
    history(&[]).exits(0).prints("the records of w3 are missing");
    history(&["--since", "1h", "--until", "2h"]).exits(2).complains("is before --since");
}
