//! Reports for the tests of what renders and serves them.

use nodenet_core::model::*;

pub const HOSTILE: &str = "<script>alert(\"x\")</script>\\\x1b[2J\nforged";

fn hop(hop: HopKind, name: &str, state: HopState) -> PathHop {
    PathHop { hop, name: name.into(), state, node: None, address: None, flows: None }
}

pub fn finding(id: &str, severity: Severity) -> Finding {
    Finding {
        id: id.into(),
        severity,
        scope: Scope::Node,
        family: "ipv4".into(),
        subject: Default::default(),
        since: "2026-01-02T03:04:05Z".parse().unwrap(),
        summary: "Pods cannot leave this node.".into(),
        evidence: vec!["net.ipv4.ip_forward is 0".into()],
        advice: [step("Turn it on.").command("sysctl -w net.ipv4.ip_forward=1"), step("Find what reset it.")].into(),
        explains: vec!["forward-blocked".into()],
        checks: vec![Check::Dns, Check::Service],
        change: None,
        breaks: Vec::new(),
        firewall: Vec::new(),
        path: vec![
            hop(HopKind::Pod, "pod", HopState::Clear),
            hop(HopKind::Forwarding, "forwarding", HopState::Broken),
            hop(HopKind::Uplink, "eth0", HopState::Suspect),
            hop(HopKind::Backend, "10.244.12.2", HopState::Unseen),
        ],
        flapping: false,
        unverifiable: false,
    }
}

/// `start` and `end` are seconds after 2026-01-02T03:04:05Z.
pub fn incident(node: &str, finding: Finding, start: i64, end: Option<i64>) -> Incident {
    let at = |seconds: i64| jiff::Timestamp::from_second(1_767_323_045 + seconds).unwrap();
    let (start, end) = (at(start), end.map(at));
    let opened = Incident::opened(node.into(), Finding { since: start, ..finding }, fastrand::u32(..));
    let mut incident = Incident { last_healthy: Some(at(-5)), kept: [Part::Snapshot].into(), ..opened };
    end.into_iter().for_each(|end| incident.close(end));
    incident
}

pub fn probe(kind: ProbeKind, vantage: Vantage, failed: u32) -> ProbeReport {
    ProbeReport {
        probe: kind,
        vantage,
        family: Some(Family::Ipv4),
        protocol: Protocol::Udp,
        target: "10.96.0.10:53".into(),
        node: None,
        sent: failed.max(1),
        failed,
        error: (failed > 0).then(|| "times out".into()),
        seconds: (failed == 0).then_some(0.0004),
        age_seconds: 0,
        informational: false,
        slow: None,
        loss: None,
    }
}

pub fn healthy() -> Report {
    let judged = [Check::Dns, Check::Service, Check::Pool].map(|check| (check, Status::Healthy));
    Report {
        schema: REPORT_SCHEMA,
        node: "w1".into(),
        verdict: Status::Healthy,
        checks: judged.into_iter().chain([(Check::Peers, Status::NotApplicable)]).collect(),
        pools: vec![Pool {
            family: Family::Ipv4,
            cidr: "10.244.11.0/24".into(),
            capacity: Some(253),
            used: Some(2),
            leaked: None,
            source: "host-local".into(),
            estimate: false,
            limit: Default::default(),
        }],
        time: "2026-01-02T03:04:10Z".parse().unwrap(),
        notes: vec![
            Note::new(None, "host vantage only".into()),
            Note::new(Some(Check::Peers), "the mesh is off".into()),
        ],
        api_url: Some("https://[fd00:96::1]:443".into()),
        probes: vec![probe(ProbeKind::DnsService, Vantage::Host, 0)],
        ..Report::default()
    }
}

pub fn failing() -> Report {
    let mut report = healthy();
    report.verdict = Status::Failing;
    report.checks.extend([(Check::Dns, Status::Failing), (Check::Service, Status::Failing)]);
    report.findings.push(finding("ip-forwarding-off", Severity::Critical));
    report.probes.push(probe(ProbeKind::DnsService, Vantage::Pod, 8));
    report
}

/// Every text field holds [`HOSTILE`].
pub fn hostile() -> Report {
    let text = || String::from(HOSTILE);
    let mut report = failing();
    let finding = Finding {
        id: text(),
        family: text(),
        subject: text().into(),
        summary: text(),
        evidence: vec![text()],
        advice: [step(text()).command(text())].into(),
        explains: vec![text()],
        path: vec![hop(HopKind::Uplink, HOSTILE, HopState::Broken)],
        ..finding("", Severity::Warning)
    };
    report.findings.push(finding.clone());
    report.ignored.push(finding);
    (report.node, report.version, report.api_url) = (text(), text(), Some(text()));
    (report.pools[0].cidr, report.pools[0].source) = (text(), text());
    report.notes.push(Note::new(None, text()));
    report.timeline.push(TimelineEntry {
        time: report.time,
        kind: TimelineKind::Cni,
        text: text().into(),
        about: None,
    });
    let target = probe(ProbeKind::Target, Vantage::Pod, 8);
    report.probes.push(ProbeReport { target: text(), node: Some(text()), error: Some(text()), ..target });
    report
}
