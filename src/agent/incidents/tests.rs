use std::fs;
use std::path::Path;

use nodenet_core::model::{
    Finding, Incident, Observed, Onset, Part, Severity, Status, TimelineEntry, TimelineKind, WholeIncident,
};
use nodenet_sim::samples;
use tempfile::TempDir;

use super::*;

const DAY: i64 = 24 * 60 * 60;
const FORWARDING: &str = "net.ipv4.ip_forward";

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_767_323_045 + seconds).unwrap()
}

fn critical(id: &str, since: i64) -> Finding {
    Finding { since: at(since), ..samples::finding(id, Severity::Critical) }
}

fn warning(id: &str, since: i64) -> Finding {
    Finding { severity: Severity::Warning, ..critical(id, since) }
}

struct Agent {
    incident_store: IncidentStore,
    /// What the next reports are of. Forwarding is off while there is a critical finding.
    snapshot: Snapshot,
}

impl Agent {
    async fn start(folder: &Path) -> Self {
        Self::with(Some(folder), "w1", 16 << 20).await
    }

    async fn with(folder: Option<&Path>, node: &str, max_size: u64) -> Self {
        let mut settings = Settings { data_dir: folder.map(Path::to_owned), ..Settings::default() };
        settings.history.max_size = max_size;
        let mut incident_store = IncidentStore::start(&settings, Owner::new(node, ""));
        incident_store.settle(Duration::from_secs(60)).await;
        Self { incident_store, snapshot: Snapshot { node: node.into(), ..Snapshot::default() } }
    }

    /// Makes each snapshot this large.
    fn padded(mut self, bytes: usize) -> Self {
        self.snapshot.history.saving_trouble = Some("x".repeat(bytes).into());
        self
    }

    async fn report(&self, time: i64, findings: &[Finding]) {
        let verdict = findings.first().map_or(Status::Healthy, |it| nodenet_render::style::status_of(it.severity));
        self.give(Report { time: at(time), verdict, findings: findings.into(), ..Report::default() }).await;
    }

    async fn give(&self, report: Report) {
        let mut snapshot = Snapshot { taken: report.time, ..self.snapshot.clone() };
        snapshot.host.sysctls.insert(FORWARDING.into(), Observed::Present((report.verdict != Status::Failing).into()));
        self.incident_store.observe(&Arc::new(snapshot), &report);
        // The writer works in order, so it has written by the time that it answers.
        while self.incident_store.reader.whole("", Audience::Node).await.is_err() {}
    }

    fn list(&self) -> IncidentList {
        self.incident_store.reader.list(Timestamp::MIN, usize::MAX, Audience::Node)
    }

    #[track_caller]
    fn only(&self) -> Incident {
        let [incident] = self.list().incidents.try_into().unwrap();
        incident
    }

    async fn whole(&self, id: &str) -> WholeIncident {
        serde_json::from_slice(&self.incident_store.reader.whole(id, Audience::Node).await.ok().unwrap().unwrap())
            .unwrap()
    }
}

/// Each file below, with its size, and the inode and time that a rewrite changes.
fn files(folder: &Path) -> Vec<(std::path::PathBuf, u64, u64, std::time::SystemTime)> {
    use std::os::unix::fs::MetadataExt;
    let below = |item: fs::DirEntry| match item.metadata().unwrap() {
        metadata if metadata.is_dir() => files(&item.path()),
        metadata => vec![(item.path(), metadata.len(), metadata.ino(), metadata.modified().unwrap())],
    };
    fs::read_dir(folder).unwrap().flatten().flat_map(below).collect()
}

fn size(folder: &Path) -> u64 {
    files(folder).iter().map(|file| file.1).sum()
}

#[tokio::test]
async fn an_incident_keeps_both_snapshots_and_its_end_across_restarts() {
    let folder = TempDir::new().unwrap();
    let agent = Agent::start(folder.path()).await;
    agent.report(0, &[]).await;
    agent.report(10, &[critical("off", 8)]).await;
    drop(agent);
    let agent = Agent::start(folder.path()).await;
    agent.give(Report { time: at(20), ..Report::default() }).await;
    agent.report(25, &[critical("off", 8)]).await;
    agent.report(30, &[]).await;
    drop(agent);

    let agent = Agent::start(folder.path()).await;
    let WholeIncident { incident, report, snapshot, healthy_snapshot, .. } = agent.whole(&agent.only().id).await;
    assert_eq!((incident.start, incident.end, incident.openings, incident.end_unseen), (at(8), Some(at(30)), 1, false));
    assert_eq!(
        (report.unwrap().time, snapshot.unwrap().taken, healthy_snapshot.unwrap().taken),
        (at(10), at(10), at(0))
    );
    assert_eq!(nodenet_render::incidents::difference(&incident.differences[0]), "net.ipv4.ip_forward: 1 -> 0");
    assert_eq!(agent.list().notes, [""; 0]);
}

#[tokio::test]
async fn a_fault_that_a_reboot_brings_is_compared_with_before_and_one_that_it_mends_has_no_exact_end() {
    let folder = TempDir::new().unwrap();
    let agent = Agent::start(folder.path()).await;
    agent.report(0, &[]).await;
    agent.report(100, &[]).await;
    drop(agent);
    Agent::start(folder.path()).await.report(200, &[critical("off", 200)]).await;
    let agent = Agent::start(folder.path()).await;
    agent.report(300, &[]).await;
    let incident = agent.only();
    assert_eq!((incident.last_healthy, incident.differences.len(), incident.end_unseen), (Some(at(100)), 1, true));
}

#[tokio::test]
async fn a_snapshot_that_may_already_hold_the_fault_is_not_the_last_healthy_one() {
    let mut agent = Agent::with(None, "w1", 16 << 20).await;
    agent.report(0, &[]).await;
    agent.snapshot.history.onsets.push(Onset::default());
    agent.report(5, &[]).await;
    agent.snapshot.history.onsets.clear();
    let change = TimelineEntry { time: at(8), kind: TimelineKind::Link, text: "a smaller MTU".into(), about: None };
    agent.snapshot.history.timeline.push(change);
    agent.report(10, &[]).await;
    agent.report(40, &[critical("mtu", 38)]).await;
    assert_eq!(agent.only().last_healthy, Some(at(0)));
}

#[tokio::test]
async fn beside_a_standing_warning_a_new_fault_is_compared_with_just_before() {
    let agent = Agent::with(None, "w1", 16 << 20).await;
    agent.report(0, &[]).await;
    for time in [10, DAY, DAY + 5] {
        agent.report(time, &[warning("small", 10)]).await;
    }
    agent.report(DAY + 10, &[critical("off", DAY + 9), warning("small", 10)]).await;
    let healthy: Vec<_> = agent.list().incidents.iter().map(|incident| incident.last_healthy.unwrap()).collect();
    assert_eq!(healthy, [at(0), at(DAY + 5)]);
}

#[tokio::test]
async fn growing_worse_keeps_both_moments_once() {
    let folder = TempDir::new().unwrap();
    let agent = Agent::start(folder.path()).await;
    for (time, finding) in [(0, warning("loss", 0)), (5, critical("loss", 0)), (10, warning("loss", 0))] {
        agent.report(time, &[finding]).await;
    }
    agent.report(15, &[critical("loss", 0)]).await;
    let whole = agent.whole(&agent.only().id).await;
    assert_eq!((whole.incident.finding.severity, whole.incident.worsened), (Severity::Critical, Some(at(5))));
    assert_eq!(whole.snapshot.as_ref().unwrap().taken, at(0));
    assert_eq!(whole.replayed().unwrap().taken, at(5));
}

#[tokio::test]
async fn a_rule_that_is_named_after_the_opening_is_kept() {
    let agent = Agent::with(None, "w1", 16 << 20).await;
    let rule = r#"[{"family": "ip", "table": "filter", "chain": "FORWARD", "rule": "policy drop", "owner": "ufw"}]"#;
    let mut named = critical("blocked", 0);
    named.firewall = serde_json::from_str(rule).unwrap();
    for (time, finding) in [(0, critical("blocked", 0)), (2, named), (4, critical("blocked", 0))] {
        agent.report(time, &[finding]).await;
    }
    assert_eq!(agent.only().finding.firewall.len(), 1);
}

#[tokio::test]
async fn another_rule_is_another_incident_even_if_it_is_named_late() {
    let agent = Agent::with(None, "w1", 16 << 20).await;
    let by = |rule: &str, since| {
        let rule = serde_json::json!([{"family": "ip", "table": "t", "chain": "c", "rule": rule, "owner": "ufw"}]);
        Finding { firewall: serde_json::from_value(rule).unwrap(), ..critical("blocked", since) }
    };
    for (time, rule) in [(0, "drop"), (100, "reject"), (200, "drop")] {
        agent.report(time, &[critical("blocked", time)]).await;
        agent.report(time + 2, &[by(rule, time)]).await;
        agent.report(time + 20, &[]).await;
    }
    let told = |it: &Incident| (it.finding.firewall[0].rule.to_string(), it.openings, it.time_open(at(DAY)).as_secs());
    let told: Vec<_> = agent.list().incidents.iter().map(told).collect();
    assert_eq!(told, [("drop".into(), 2, 40), ("reject".into(), 1, 20)]);
}

#[tokio::test]
async fn a_flapping_fault_is_one_incident() {
    let agent = Agent::with(None, "w1", 16 << 20).await;
    for time in (0..500).map(|n| n * 120) {
        agent.report(time, &[critical("off", time)]).await;
        agent.report(time + 30, &[]).await;
    }
    let incident = agent.only();
    assert_eq!((incident.openings, incident.spells.len()), (500, 100));
    assert_eq!(incident.time_open(at(DAY)).as_secs(), 500 * 30);
    assert_eq!((incident.spells[0].start, incident.end), (at(0), Some(at(499 * 120 + 30))));
}

#[tokio::test]
async fn a_fault_that_keeps_returning_pushes_out_only_its_own() {
    let folder = TempDir::new().unwrap();
    let agent = Agent::with(Some(folder.path()), "w1", 1 << 20).await.padded(50_000);
    for (time, id) in (0..).step_by(3600).zip(["rare"].into_iter().chain(["hourly"; 12])) {
        agent.report(time, &[critical(id, time)]).await;
        agent.report(time + 30, &[]).await;
        assert!(size(folder.path()) <= 1 << 20);
    }
    let kept = agent.list().incidents;
    assert!(kept.len() < 10 && kept.last().unwrap().start == at(12 * 3600), "{kept:#?}");
    assert!(kept[0].finding.id == "rare" && agent.whole(&kept[0].id).await.snapshot.is_some());
}

#[tokio::test]
async fn warnings_do_not_push_out_an_outage_of_the_same_finding() {
    let folder = TempDir::new().unwrap();
    let agent = Agent::with(Some(folder.path()), "w1", 1 << 20).await.padded(50_000);
    for time in (0..13).map(|hour| hour * 3600) {
        agent.report(time, &[if time == 0 { critical("target", time) } else { warning("target", time) }]).await;
        agent.report(time + 30, &[]).await;
    }
    let kept = agent.list().incidents;
    assert!(kept.len() < 13 && kept[0].finding.severity == Severity::Critical, "{kept:#?}");
    let shown = agent.incident_store.reader.list(Timestamp::MIN, 2, Audience::Node).incidents;
    assert_eq!((shown.len(), &shown[0].id), (3, &kept[0].id), "a short list has the outage too");
}

#[tokio::test]
async fn many_open_findings_stay_within_the_size_and_are_not_written_again() {
    let folder = TempDir::new().unwrap();
    let agent = Agent::with(Some(folder.path()), "w1", 1 << 20).await.padded(200_000);
    agent.report(0, &[critical("rare", 0)]).await;
    agent.report(5, &[]).await;
    let peers: Vec<_> = (0..10).map(|n| Finding { subject: format!("w{n}").into(), ..critical("peer", 10) }).collect();
    agent.report(10, &peers).await;
    let written = files(folder.path());
    agent.report(15, &peers).await;
    assert!(size(folder.path()) <= 1 << 20 && files(folder.path()) == written);
    let kept = agent.list().incidents;
    assert_eq!((kept.len(), &kept[0].kept), (11, &[Part::Report, Part::Snapshot].into()));
    assert!(kept.iter().all(|incident| !incident.kept.contains(&Part::HealthySnapshot)));
}

#[tokio::test]
async fn closed_incidents_expire_and_open_ones_do_not() {
    let folder = TempDir::new().unwrap();
    let agent = Agent::start(folder.path()).await;
    agent.report(0, &[critical("brief", 0), warning("standing", 0)]).await;
    for (time, count) in [(10, 2), (14 * DAY, 2), (14 * DAY + 11, 1)] {
        agent.report(time, &[warning("standing", 0)]).await;
        assert_eq!(agent.list().incidents.len(), count);
    }
    drop(agent);
    assert_eq!(Agent::start(folder.path()).await.only().finding.id, "standing");
}

#[tokio::test]
async fn a_healthy_node_writes_once_in_six_hours_and_holds_one_snapshot() {
    let folder = TempDir::new().unwrap();
    let agent = Agent::start(folder.path()).await;
    agent.report(0, &[]).await;
    let (written, first) =
        (files(folder.path()), agent.incident_store.reader.shared.lock().journal.baseline.snapshot.clone());
    for time in (5..6 * 3600).step_by(300) {
        agent.report(time, &[]).await;
    }
    assert_eq!((files(folder.path()), Arc::strong_count(&first.unwrap())), (written.clone(), 1));
    agent.report(6 * 3600, &[]).await;
    assert_ne!(files(folder.path()), written);
}

#[tokio::test]
async fn without_a_usable_disk_the_latest_evidence_is_served_from_memory_and_saved_later() {
    let folder = TempDir::new().unwrap();
    let in_the_way = folder.path().join("incidents");
    fs::write(&in_the_way, "").unwrap();
    let agent = Agent::start(folder.path()).await;
    for n in 0..20 {
        agent.report(n * 10, &[]).await;
        agent.report(n * 10 + 5, &[critical(&format!("fault-{n}"), n * 10 + 5)]).await;
    }
    let IncidentList { incidents, notes, .. } = agent.list();
    assert!(notes[0].starts_with("New incidents are lost when the agent restarts: cannot write to"), "{notes:?}");
    assert_eq!((incidents.len(), incidents.iter().filter(|incident| !incident.kept.is_empty()).count()), (20, 3));
    assert!(agent.whole(&incidents[19].id).await.snapshot.is_some());

    fs::remove_file(in_the_way).unwrap();
    assert!(agent.incident_store.reader.writer.submit(|writer| writer.write(true)).await.unwrap());
    assert_eq!(Agent::start(folder.path()).await.list().incidents, incidents);
}

#[tokio::test]
async fn damaged_newer_and_foreign_incidents_are_counted_and_left_alone() {
    let folder = TempDir::new().unwrap();
    let agent = Agent::start(folder.path()).await;
    agent.report(0, &[critical("a", 0), critical("b", 0), critical("c", 0)]).await;
    let ids: Vec<_> = agent.list().incidents.into_iter().map(|incident| incident.id).collect();
    drop(agent);
    let file = |index: usize, name| folder.path().join("incidents").join(&ids[index]).join(name);
    let record = fs::read_to_string(file(0, "incident.json")).unwrap();
    fs::write(file(0, "incident.json"), record.replace(r#""incident_format":1"#, r#""incident_format":2"#)).unwrap();
    fs::write(file(1, "incident.json"), &record[..100]).unwrap();
    fs::write(file(2, "snapshot.json"), "{\"form").unwrap();

    let agent = Agent::start(folder.path()).await;
    let whole = agent.whole(&agent.only().id).await;
    assert_eq!((whole.incident.kept, whole.snapshot), ([Part::Report].into(), None));
    assert!(agent.list().notes[0].ends_with(": 2.") && file(0, "snapshot.json").exists());
    let clone = Agent::with(Some(folder.path()), "w2", 16 << 20).await.list();
    assert!(clone.incidents.is_empty() && clone.notes[0].ends_with(": 3."));
}

#[tokio::test]
async fn a_frozen_record_of_format_1_opens() {
    let folder = TempDir::new().unwrap();
    let incident = folder.path().join("incidents/20260102-030405-3fa9c1");
    fs::create_dir_all(&incident).unwrap();
    fs::write(incident.join("incident.json"), include_str!("format-1.json")).unwrap();
    let incident = Agent::start(folder.path()).await.only();
    assert_eq!((incident.start, incident.end, &*incident.finding.id), (at(0), Some(at(90)), "ip-forwarding-off"));
}
