//! The report for a terminal and for `/healthz`: the cause first, then its evidence and the next step.

use std::fmt::{self, Display, Formatter};

use nodenet_core::model::{
    Check, FamilyReport, Finding, HopState, NextStep, Note, PathHop, Place, Pool, PoolLimit, ProbeReport, Report,
    Status,
};

use super::{plain, style};

pub struct Text<'a> {
    pub report: &'a Report,
    /// Judge this check alone.
    pub check: Option<Check>,
    pub verbose: bool,
}

impl Text<'_> {
    pub fn status(&self) -> Status {
        match self.check {
            None => self.report.verdict,
            Some(check) => self.report.checks.get(&check).copied().unwrap_or(Status::NotApplicable),
        }
    }

    fn in_view<'f>(&self, findings: &'f [Finding]) -> impl Iterator<Item = &'f Finding> {
        findings.iter().filter(|finding| self.check.is_none_or(|check| finding.checks.contains(&check)))
    }

    /// Why a check does not apply is left for those who ask, or who are given no verdict.
    fn shows(&self, note: &Note) -> bool {
        match (self.check, note.check) {
            (_, None) => true,
            (Some(asked), Some(check)) => asked == check,
            (None, Some(check)) => {
                self.verbose
                    || self.report.verdict == Status::Unknown
                    || self.report.checks.get(&check) != Some(&Status::NotApplicable)
            }
        }
    }

    fn headline(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}: ", style::status(self.status()))?;
        let mut causes = Vec::new();
        for finding in self.in_view(&self.report.findings) {
            let id = plain(&finding.id);
            if !causes.contains(&id) {
                causes.push(id);
            }
        }
        if !causes.is_empty() {
            write!(f, "{} on ", causes.join(", "))?;
        } else if let Some(check) = self.check {
            write!(f, "{check} on ")?;
        }
        let location = self.report.location.as_ref();
        let is_pod = location.is_some_and(|location| location.place == Place::Pod);
        writeln!(f, "{} {}", if is_pod { "pod" } else { "node" }, plain(&self.report.node))?;
        location.map_or(Ok(()), |location| writeln!(f, "{}", plain(&location.description)))
    }

    fn checks(&self, f: &mut Formatter) -> fmt::Result {
        let checks = self.report.checks.iter().filter(|(check, _)| self.check.is_none_or(|only| only == **check));
        if self.verbose {
            writeln!(f, "Checks:")?;
            for (check, status) in checks {
                writeln!(f, "  {check:<10} {}", style::status(*status))?;
            }
            return Ok(());
        }
        let judged: Vec<_> = checks
            .filter(|(_, status)| **status != Status::NotApplicable)
            .map(|(check, status)| format!("{check} {}", style::status(*status)))
            .collect();
        if self.check.is_none() && !judged.is_empty() {
            writeln!(f, "Checks: {}", judged.join(", "))?;
        }
        Ok(())
    }

    fn details(&self, f: &mut Formatter) -> fmt::Result {
        let report = self.report;
        if self.check.is_none_or(|check| check == Check::Pool) {
            let pools = report.pools.iter().map(|pool| format!("{}: {}", pool.cidr, pool_usage(pool)));
            section(f, "Pools", pools)?;
        }
        if self.check.is_none_or(|check| check == Check::Dualstack) {
            section(f, "Families", report.families.iter().map(family_line))?;
        }
        if self.check.is_none() {
            section(f, "Probes", report.probes.iter().map(probe_line))?;
            let changes = report.timeline.iter().map(|entry| format!("{} {}: {}", entry.time, entry.kind, entry.text));
            section(f, "Timeline", changes)?;
        }
        Ok(())
    }
}

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.headline(f)?;
        let mut findings = self.in_view(&self.report.findings).peekable();
        if findings.peek().is_some() {
            writeln!(f)?;
        }
        for finding in findings {
            writeln!(
                f,
                "{} {}, since {}",
                style::severity(finding.severity),
                style::bold(name(finding)),
                finding.since
            )?;
            writeln!(f, "{}", explanation(finding))?;
        }
        self.checks(f)?;
        if let Some(url) = &self.report.api_url
            && self.check.is_none_or(|check| check == Check::Service)
        {
            writeln!(f, "API server: {}", plain(url))?;
        }
        for finding in self.in_view(&self.report.ignored) {
            writeln!(f, "Ignored: {}", name(finding))?;
        }
        for note in self.report.notes.iter().filter(|note| self.shows(note)) {
            match note.check {
                Some(check) => writeln!(f, "Note ({check}): {}", plain(&note.text))?,
                None => writeln!(f, "Note: {}", plain(&note.text))?,
            }
            write!(f, "{}", next_steps(&note.steps))?;
        }
        if self.verbose { self.details(f) } else { Ok(()) }
    }
}

/// The id, with the family and subject that set this finding apart from others of its kind.
pub fn name(finding: &Finding) -> String {
    let particulars: Vec<_> = [&*finding.family, &finding.subject]
        .into_iter()
        .filter(|part| !part.is_empty())
        .map(|part| plain(part))
        .collect();
    let id = plain(&finding.id);
    if particulars.is_empty() { id.into() } else { format!("{id} ({})", particulars.join(", ")) }
}

/// The indented lines below a finding's name.
pub fn explanation(finding: &Finding) -> impl Display {
    fmt::from_fn(move |f| {
        if !finding.summary.is_empty() {
            writeln!(f, "  {}", plain(&finding.summary))?;
        }
        if !finding.path.is_empty() {
            writeln!(f, "  Path: {}", path_line(&finding.path))?;
        }
        for line in &finding.evidence {
            writeln!(f, "  - {}", plain(line))?;
        }
        if !finding.explains.is_empty() {
            writeln!(f, "  Explains: {}", plain(&finding.explains.join(", ")))?;
        }
        write!(f, "{}", next_steps(&finding.advice))?;
        writeln!(f, "  Runbook: nodenet explain {}", plain(&finding.id))
    })
}

/// Each command has a line to itself, so that it can be copied whole. Several steps are numbered.
pub fn next_steps(steps: &[NextStep]) -> impl Display {
    fmt::from_fn(move |f| {
        let heading = style::bold("Next:");
        if steps.len() > 1 {
            writeln!(f, "  {heading}")?;
        }
        for (number, step) in (1..).zip(steps) {
            match steps.len() {
                1 => writeln!(f, "  {heading} {}", plain(&step.text))?,
                _ => writeln!(f, "  {number:>3}. {}", plain(&step.text))?,
            }
            if let Some(command) = &step.command {
                writeln!(f, "          {}", style::command(plain(command)))?;
            }
        }
        Ok(())
    })
}

/// Such as `pod > cni0 > [forwarding: BROKEN] > route > eth0 > (10.244.12.2)`. A hop that no probe tells of is in
/// parentheses.
fn path_line(path: &[PathHop]) -> String {
    let hop = |hop: &PathHop| match (hop.state, plain(&hop.name)) {
        (HopState::Clear, name) => name.into_owned(),
        (HopState::Unseen, name) => format!("({name})"),
        (HopState::Suspect, name) => style::by_status(Status::Degraded, format!("[{name}: suspect]")).to_string(),
        (HopState::Broken, name) => style::by_status(Status::Failing, format!("[{name}: BROKEN]")).to_string(),
    };
    path.iter().map(hop).collect::<Vec<_>>().join(" > ")
}

pub fn pool_usage(pool: &Pool) -> String {
    let figure = |value: Option<u64>| match value {
        None => "unknown".into(),
        Some(value) if value >= Pool::MOST_REPORTED => "a practically endless supply".into(),
        Some(value) => value.to_string(),
    };
    let estimate = if pool.estimate { " (an estimate)" } else { "" };
    let limit = match pool.limit {
        PoolLimit::Fixed => "",
        PoolLimit::Grows => "; it grows on demand",
        PoolLimit::MaxPods => "; maxPods is reached first",
    };
    let (used, capacity, leaked) = (figure(pool.used), figure(pool.capacity), figure(pool.leaked));
    format!("{used} used of {capacity}{estimate}, {leaked} leaked{limit}")
}

/// Such as `IPv6: expected yes, node yes, route yes, traffic no`. What is unknown is left out.
fn family_line(family: &FamilyReport) -> String {
    let layers = family.present.iter().map(|(layer, has)| (layer.into(), *has));
    let known = family.expected.map(|is| ("expected", is)).into_iter().chain(layers);
    let cells: Vec<_> = known.map(|(name, yes)| format!("{name} {}", if yes { "yes" } else { "no" })).collect();
    format!("{}: {}", family.family, if cells.is_empty() { "unknown".into() } else { cells.join(", ") })
}

/// The time that a probe took, or what went wrong.
pub fn probe_outcome(probe: &ProbeReport) -> String {
    let time = |seconds: f64| format!("{:.1} ms", seconds * 1000.0);
    if let Some(slow) = probe.slow {
        let usual = slow.usual_seconds.map(|usual| format!(", was {}", time(usual))).unwrap_or_default();
        let missed =
            if probe.failed > 0 { format!(" ({} of {} failed)", probe.failed, probe.sent) } else { String::new() };
        return format!("{:.0} ms{usual}{missed}", slow.seconds * 1000.0);
    }
    if probe.failed == 0 {
        return probe.seconds.map_or("ok".into(), time);
    }
    format!("{} ({} of {})", probe.error.as_deref().unwrap_or("fails"), probe.failed, probe.sent)
}

fn probe_line(probe: &ProbeReport) -> String {
    let mark = match probe.failed {
        _ if probe.slow.is_some() => "SLOW",
        0 => "ok",
        _ if probe.informational => "info",
        _ => "FAIL",
    };
    let node = probe.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
    let ProbeReport { probe: kind, vantage, protocol, target, .. } = probe;
    format!("{mark:<4} {kind:<15} {vantage:<4} {protocol:<5} {target}{node}: {}", probe_outcome(probe))
}

fn section(f: &mut Formatter, title: &str, lines: impl ExactSizeIterator<Item = String>) -> fmt::Result {
    if lines.len() > 0 {
        writeln!(f, "{title}:")?;
    }
    lines.into_iter().try_for_each(|line| writeln!(f, "  {}", plain(&line)))
}

#[cfg(test)]
mod tests {
    use nodenet_sim::samples;

    use super::*;

    fn render(report: &Report, check: Option<Check>, verbose: bool) -> String {
        style::stripped(Text { report, check, verbose })
    }

    #[test]
    fn the_cause_comes_first_with_its_evidence_and_next_step() {
        assert_eq!(
            render(&samples::failing(), None, false),
            "failing: ip-forwarding-off on node w1

critical ip-forwarding-off (ipv4), since 2026-01-02T03:04:05Z
  Pods cannot leave this node.
  Path: pod > [forwarding: BROKEN] > [eth0: suspect] > (10.244.12.2)
  - net.ipv4.ip_forward is 0
  Explains: forward-blocked
  Next:
    1. Turn it on.
          sysctl -w net.ipv4.ip_forward=1
    2. Find what reset it.
  Runbook: nodenet explain ip-forwarding-off

Checks: dns failing, service failing, pool healthy
API server: https://[fd00:96::1]:443
Note: host vantage only
"
        );
    }

    #[test]
    fn one_check_shows_only_what_bears_on_it() {
        let report = samples::failing();
        assert_eq!(render(&report, Some(Check::Pool), false), "healthy: pool on node w1\nNote: host vantage only\n");
        assert!(render(&report, Some(Check::Dns), false).starts_with("failing: ip-forwarding-off on node w1\n"));
        assert!(render(&report, Some(Check::Peers), false).contains("Note (peers): the mesh is off"));
    }

    #[test]
    fn verbose_lists_every_check_pool_and_probe() {
        let text = render(&samples::failing(), None, true);
        for line in [
            "  peers      not applicable\n",
            "  10.244.11.0/24: 2 used of 253, unknown leaked\n",
            "  FAIL dns_service     pod  udp   10.96.0.10:53: times out (8 of 8)\n",
            "Note (peers): the mesh is off\n",
        ] {
            assert!(text.contains(line), "no {line:?} in\n{text}");
        }
    }

    #[test]
    fn the_families_say_which_carries_traffic() {
        use nodenet_core::model::{Family, Layer};
        let present = [(Layer::Node, true), (Layer::Traffic, false)].into();
        let families = vec![FamilyReport { family: Family::Ipv6, expected: Some(true), present }];
        let text = render(&Report { families, ..samples::failing() }, Some(Check::Dualstack), true);
        assert!(text.contains("Families:\n  IPv6: expected yes, node yes, traffic no\n"), "{text}");
    }

    #[test]
    fn outside_text_cannot_steer_the_terminal() {
        let text = Text { report: &samples::hostile(), check: None, verbose: true }.to_string();
        assert!(text.contains("<script>") && !text.contains("\x1b[2J") && !text.contains("\nforged"), "{text}");
    }
}
