//! `nodenet check`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use nodenet_client::output::worse;
use nodenet_client::report::parse_report;
use nodenet_client::wait::Wait;
use nodenet_client::{Failure, output, runtime};
use nodenet_core::diagnose;
use nodenet_core::model::{Check, Note, ProbeKind, Report, Severity, Status, Target, TargetKind, Vantage};
use nodenet_render::style;
use nodenet_render::text::Text;

use super::location::Spot;
use super::{local_agent, location};
use crate::config::{Settings, SettingsArgs};
use crate::{agent, config};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    verdict: output::VerdictArgs,
    /// Keep asking for this long, such as 5m, until the exit code would be 0
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// Also probe this from here: a DNS name, host:port, a URL or namespace/service:port; may be repeated
    #[arg(short, long)]
    target: Vec<String>,
    /// What a failing --target counts as
    #[arg(long, value_name = "SEVERITY", default_value = "critical", value_parser = severity())]
    target_severity: Severity,
    /// On a node with no agent, read the API with this kubeconfig [default: the kubelet's]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    settings: SettingsArgs,
    /// The agent knows the targets of its file and variables, but not those of `--targets`.
    #[arg(skip)]
    pub targets_setting_is_flag: bool,
}

fn severity() -> impl TypedValueParser<Value = Severity> {
    PossibleValuesParser::new(["critical", "warning"])
        .map(|word| if word == "critical" { Severity::Critical } else { Severity::Warning })
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    let mut settings = args.settings.load()?;
    let from_flag = if args.targets_setting_is_flag { std::mem::take(&mut settings.targets) } else { Vec::new() };
    let mut one_offs: Vec<Target> = from_flag.into_iter().map(|one| one.target).collect();
    for text in &args.target {
        one_offs.push(Target { severity: args.target_severity, ..config::parse_target(text)? });
    }
    one_offs.iter_mut().for_each(|target| target.vantage = Vantage::Host);
    settings.targets.retain(|configured| one_offs.iter().all(|target| target.name != configured.name));
    settings.targets.extend(one_offs.iter().cloned().map(Into::into));
    config::check_targets(&settings.targets)?;

    runtime::command(async {
        let objection = |report: &Result<Report, Failure>| {
            let report = report.as_ref().ok()?;
            let text = style::stripped(Text { report, check: None, verbose: false });
            let bad = text.lines().next().filter(|_| !args.verdict.accepts(report.verdict)).map(String::from);
            let is_busy = report.pending.as_ref().is_some_and(|it| !it.probes.is_empty() || !it.suspicions.is_empty());
            bad.or_else(|| is_busy.then(|| "the agent has yet to run some probes, or to confirm a failure".into()))
        };
        let ask = async || judge(settings.clone(), &one_offs, args.kubeconfig.as_deref()).await;
        let report = Wait::new(args.wait).until(ask, objection).await?;
        args.verdict.give(report.verdict, Text { report: &report, check: None, verbose: args.verdict.verbose }, &report)
    })
}

async fn judge(mut settings: Settings, one_offs: &[Target], kubeconfig: Option<&Path>) -> Result<Report, Failure> {
    let from_agent = match local_agent::get(settings.port, "/status", parse_report).await {
        Ok(Some(report)) if one_offs.is_empty() => return Ok(report),
        Ok(report) => report.ok_or_else(|| "no agent listens here".to_owned()),
        Err(why) => Err(why),
    };
    let (spot, kubelet) = location::locate(&mut settings);
    let look = async |spot, kubeconfig, targets| {
        let mut settings = Settings { targets, ..settings.clone() };
        let one_shot = location::prepare(spot, &kubelet, kubeconfig, &mut settings).await?;
        Ok::<_, Failure>(diagnose::diagnose(&agent::look_once(settings, one_shot).await))
    };
    // On a console, the user's own names are for the node's resolver, and not for the one that pods are given.
    let is_for_the_host = |target: &Target| spot == Spot::Console && !matches!(target.kind, TargetKind::Service { .. });
    let (for_the_host, others): (Vec<Target>, Vec<Target>) = one_offs.iter().cloned().partition(is_for_the_host);
    let everywhere = |targets: Vec<Target>| targets.into_iter().map(Into::into).collect();
    let mut report = match from_agent {
        Ok(report) if others.is_empty() => report,
        Ok(report) => with_targets_of(report, look(spot, kubeconfig, everywhere(others)).await?),
        Err(why) => {
            let targets = settings.targets.iter().filter(|target| !for_the_host.contains(target));
            let mut report = look(spot, kubeconfig, targets.cloned().collect()).await?;
            report.notes.insert(0, Note::new(None, format!("{why}, so this is a single look")));
            if !others.is_empty() {
                report.verdict = worse(report.verdict, targets_status(&report));
            }
            report
        }
    };
    if !for_the_host.is_empty() {
        report = with_targets_of(report, look(Spot::Machine, None, everywhere(for_the_host)).await?);
    }
    Ok(report)
}

fn targets_status(report: &Report) -> Status {
    report.checks.get(&Check::Targets).copied().unwrap_or(Status::NotApplicable)
}

/// The agent's report, with what a look from here found of the one-off targets and nothing else.
fn with_targets_of(mut report: Report, look: Report) -> Report {
    let status = targets_status(&look);
    let had_nothing_to_judge = report.checks.values().all(|check| *check == Status::NotApplicable);
    report.verdict = if had_nothing_to_judge { status } else { worse(report.verdict, status) };
    report.checks.insert(Check::Targets, worse(targets_status(&report), status));

    for (ours, theirs) in [(&mut report.findings, look.findings), (&mut report.ignored, look.ignored)] {
        for found in theirs.into_iter().filter(|finding| finding.checks.contains(&Check::Targets)) {
            let key = (&found.id, &found.family, &found.subject);
            match ours.iter_mut().find(|known| (&known.id, &known.family, &known.subject) == key) {
                Some(known) => known.severity = known.severity.min(found.severity),
                None => ours.push(found),
            }
        }
        ours.sort_by_key(|finding| finding.severity);
    }
    report.notes.extend(look.notes.into_iter().filter(|note| note.check == Some(Check::Targets)));
    let of_targets = [ProbeKind::Target, ProbeKind::TargetEndpoint];
    report.probes.extend(look.probes.into_iter().filter(|probe| of_targets.contains(&probe.probe)));
    report
}

#[cfg(test)]
mod tests {
    use nodenet_core::model::Finding;
    use nodenet_sim::samples;

    use super::*;

    fn look_with(targets: Status) -> Report {
        let mut look = samples::failing();
        look.checks.insert(Check::Targets, targets);
        if targets == Status::Failing {
            let failing = samples::finding("target-failing", Severity::Critical);
            look.findings.push(Finding { checks: vec![Check::Targets], ..failing });
        }
        look
    }

    #[test]
    fn only_the_targets_of_a_look_join_the_agents_report() {
        let merged = with_targets_of(samples::healthy(), look_with(Status::Failing));
        assert_eq!((merged.verdict, merged.checks[&Check::Dns]), (Status::Failing, Status::Healthy));
        assert_eq!(merged.findings.iter().map(|finding| &finding.id).collect::<Vec<_>>(), ["target-failing"]);
    }

    #[test]
    fn a_good_target_hides_nothing_and_an_unprobed_one_is_not_healthy() {
        let mut stuck = Report { verdict: Status::Unknown, ..samples::healthy() };
        stuck.checks.values_mut().for_each(|status| *status = Status::Unknown);
        assert_eq!(with_targets_of(stuck, look_with(Status::Healthy)).verdict, Status::Unknown);
        assert_eq!(with_targets_of(samples::failing(), look_with(Status::Healthy)).verdict, Status::Failing);
        assert_eq!(with_targets_of(samples::healthy(), look_with(Status::Unknown)).verdict, Status::Unknown);
    }
}
