//! The report as one self-contained page. Every state has a mark and a word as well as a colour.

pub mod incidents;
mod labels;
pub mod lanes;
pub mod live;
mod matrix;
pub mod runbook;

use std::collections::BTreeSet;

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use nodenet_core::model::{Break, Finding, HopState, IncidentList, NextStep, PathHop, Pool, Report, Status};
use nodenet_core::prose;
use nodenet_runbooks::Runbook;

use self::live::{Freshness, Page};
use super::style::{status_of, status_words};
use super::{plain, text};

/// From here on a pool's bar changes colour, as `pool-nearly-full` opens by default.
const TIGHT_PERCENT: f64 = 90.0;

/// The agent's own page. `not_ready` is why its Node is not Ready.
pub fn render(report: &Report, not_ready: Option<&str>, kept: &IncidentList) -> String {
    of_node(report, not_ready, html! {}, incidents::render(kept, report.time)).render()
}

/// The same in grey, for an agent that still serves pages and is late with its next report.
pub fn render_overdue(report: &Report, heard: Option<Timestamp>, why: String) -> String {
    Page { freshness: Freshness::blank(heard, why), ..of_node(report, None, html! {}, html! {}) }.render()
}

/// `above` comes before the verdict.
pub fn of_node<'a>(report: &'a Report, not_ready: Option<&str>, above: Markup, incidents: Markup) -> Page<'a> {
    // As the cluster's summary has it.
    let is_spoilt = not_ready.is_some() && report.verdict == Status::Healthy;
    let verdict = if is_spoilt { Status::Degraded } else { report.verdict };
    let body = html! { (above) (heading(report, verdict, not_ready)) (body(report, incidents)) };
    Page { subject: &report.node, verdict, freshness: Freshness::as_of(report.time), style: "", body }
}

fn body(report: &Report, incidents: Markup) -> Markup {
    html! {
        main {
            @for found in &report.findings { (finding(report, found)) }
            (notes(report))
            (matrix::render(report))
            div.columns { (pools(&report.pools)) (families(report)) }
            (incidents)
            (timeline(report))
        }
        // Relative links also work below the API server's proxy path.
        footer {
            "nodenet " (plain(&report.version))
            @if let Some(url) = &report.api_url { " · API server " code { (plain(url)) } }
            @for route in ["healthz?verbose", "status", "metrics", "snapshot"] {
                " · " a href=(route) { "/" (route) }
            }
        }
    }
}

fn document(title: &str, head: Markup, body: Markup) -> String {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (plain(title)) " · nodenet" }
                style { (PreEscaped(include_str!("page.css"))) }
                (head)
            }
            body { (body) }
        }
    }
    .into_string()
}

fn seconds_since(report: &Report, time: Timestamp) -> u64 {
    report.time.duration_since(time).as_secs().try_into().unwrap_or_default()
}

pub fn moment(time: Timestamp) -> Markup {
    html! { time datetime=(time) { (prose::moment(time)) } }
}

pub fn mark(status: Status) -> &'static str {
    match status {
        Status::Healthy => "✓",
        Status::Degraded => "▲",
        Status::Failing => "✕",
        Status::Unknown => "?",
        Status::NotApplicable => "–",
    }
}

pub fn state(status: Status, words: &str) -> Markup {
    html! { span class={ "state " (status) } { (mark(status)) " " (plain(words)) } }
}

fn heading(report: &Report, verdict: Status, not_ready: Option<&str>) -> Markup {
    let worst_first = [Status::Failing, Status::Degraded, Status::Unknown, Status::Healthy, Status::NotApplicable];
    let checks =
        worst_first.iter().flat_map(|wanted| report.checks.iter().filter(move |(_, status)| *status == wanted));
    html! {
        header class=(verdict) {
            h1 { (live::verdict(verdict)) " " span.node { (plain(&report.node)) } }
            @if let Some(reason) = not_ready { (self::not_ready(reason)) }
            (live::as_of(report.time))
            ul.checks {
                @for (check, status) in checks { li { b { (labels::check(*check)) } " " (state(*status, status_words(*status))) } }
            }
        }
    }
}

pub fn not_ready(reason: &str) -> Markup {
    html! {
        p #not-ready .summary {
            b { (state(Status::Degraded, "This node is NotReady")) } @if !reason.is_empty() { ": " (plain(reason)) }
        }
    }
}

fn finding(report: &Report, finding: &Finding) -> Markup {
    let status = status_of(finding.severity);
    html! {
        article id={ "finding-" (text::name(finding).replace(' ', "")) } class=(status) {
            h2 { (state(status, finding.severity.into())) " " (text::name(finding)) }
            (explanation(finding))
            p.quiet {
                "Began " (labels::age(seconds_since(report, finding.since))) ", at " (moment(finding.since))
                " · " (labels::scope(finding.scope))
                @if !finding.explains.is_empty() { " · explains " (plain(&finding.explains.join(", "))) }
            }
        }
    }
}

fn explanation(finding: &Finding) -> Markup {
    html! {
        p.summary { (plain(&finding.summary)) }
        (path(&finding.path, &finding.breaks))
        (evidence(finding))
        (next_steps(&finding.advice))
        (runbook_link(finding))
    }
}

pub fn evidence(finding: &Finding) -> Markup {
    html! { ul { @for line in &finding.evidence { li { (plain(line)) } } } }
}

pub fn runbook_link(finding: &Finding) -> Markup {
    html! {
        @if let Some(runbook) = Runbook::named(&finding.id) {
            p {
                a href={ "runbooks/" (runbook.id) } { b { "Open the runbook" } }
                span.quiet { ", or run " code.command { "nodenet explain " (runbook.id) } }
            }
        }
    }
}

pub fn next_steps(steps: &[NextStep]) -> Markup {
    html! {
        @if !steps.is_empty() {
            div.next {
                b { "Next:" }
                ol {
                    @for step in steps {
                        li { (plain(&step.text)) @if let Some(command) = &step.command { pre { code { (plain(command)) } } } }
                    }
                }
            }
        }
    }
}

pub fn path(hops: &[PathHop], breaks: &[Break]) -> Markup {
    let is_slow = !breaks.is_empty() && breaks.iter().all(|broken| broken.effect.delays());
    let status = |hop: &PathHop| match hop.state {
        HopState::Clear => Status::Healthy,
        HopState::Broken => Status::Failing,
        HopState::Suspect => Status::Degraded,
        HopState::Unseen => Status::NotApplicable,
    };
    html! {
        @if !hops.is_empty() {
            ol.path aria-label="The path of one failing probe" {
                @for hop in hops { li class=(status(hop)) { span.hop { (plain(&hop.name)) (state(status(hop), labels::hop_state(hop.state, is_slow))) } } }
            }
        }
    }
}

fn notes(report: &Report) -> Markup {
    html! {
        @if !(report.notes.is_empty() && report.ignored.is_empty()) {
            section #notes {
                h2 { "Notes" }
                ul {
                    @for note in &report.notes {
                        li { @if let Some(check) = note.check { b { (labels::check(check)) ": " } } (plain(&note.text)) (next_steps(&note.steps)) }
                    }
                    @for finding in &report.ignored {
                        li { b { "Ignored: " (text::name(finding)) ". " } (plain(&finding.summary)) }
                    }
                }
            }
        }
    }
}

fn pools(pools: &[Pool]) -> Markup {
    html! {
        section #pools {
            h2 { "Address pools" }
            @if pools.is_empty() { p.quiet { "No pool is counted here." } }
            @for pool in pools {
                p.pool {
                    span { code { (plain(&pool.cidr)) } " " span.quiet { (plain(&pool.source)) } }
                    span { (text::pool_usage(pool)) }
                }
                (pool_bar(pool))
            }
        }
    }
}

/// Nothing for a pool whose use is unknown.
pub fn pool_bar(pool: &Pool) -> Markup {
    let (Some(capacity @ 1..), Some(used)) = (pool.capacity, pool.used) else { return html! {} };
    let percent = |part: u64| 100.0 * part.min(capacity) as f64 / capacity as f64;
    let width = |part| format!("width:{:.1}%", percent(part));
    let leaked = pool.leaked.unwrap_or(0).min(used);
    let is_tight = pool.limit.is_fixed() && percent(used) >= TIGHT_PERCENT;
    html! {
        div.bar.degraded[is_tight && used < capacity].failing[is_tight && used >= capacity]
            role="img" aria-label=(text::pool_usage(pool)) {
            div.held style=(width(used - leaked)) {}
            div.leaked style=(width(leaked)) {}
        }
    }
}

fn families(report: &Report) -> Markup {
    let layers: BTreeSet<_> = report.families.iter().flat_map(|family| family.present.keys()).collect();
    let answer = |known: Option<bool>| known.map_or("unknown", |yes| if yes { "yes" } else { "no" });
    html! {
        @if !report.families.is_empty() {
            section #families {
                h2 { "Address families" }
                table {
                    tr { td {} @for family in &report.families { th scope="col" { (family.family) } } }
                    tr {
                        th scope="row" { "The cluster uses it" }
                        @for family in &report.families { td { (answer(family.expected)) } }
                    }
                    @for layer in layers {
                        tr {
                            th scope="row" { (labels::layer(*layer)) }
                            @for family in &report.families { td { (answer(family.present.get(layer).copied())) } }
                        }
                    }
                }
            }
        }
    }
}

fn timeline(report: &Report) -> Markup {
    html! {
        section #timeline {
            h2 { "What changed" }
            @if report.timeline.is_empty() { p.quiet { "Nothing has changed since the agent started." } }
            table {
                @for entry in report.timeline.iter().rev() {
                    tr { td { (moment(entry.time)) } th scope="row" { (entry.kind) } td.wide { (plain(&entry.text)) } }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use nodenet_sim::samples;

    use super::*;

    #[test]
    fn outside_text_stays_text() {
        let page = render(&samples::hostile(), Some(samples::HOSTILE), &IncidentList::default());
        assert!(page.contains("&lt;script&gt;") && page.matches("<script").count() == 1 && !page.contains('\x1b'));
    }

    #[test]
    fn a_node_that_is_not_ready_says_so_and_is_not_called_healthy() {
        let page = render(&samples::healthy(), Some("Kubelet stopped."), &IncidentList::default());
        assert!(page.contains("NotReady") && page.contains("Kubelet stopped.") && page.contains("<title>w1: degraded"));
    }

    #[test]
    fn a_command_stands_apart_from_its_sentence() {
        let page = render(&samples::failing(), None, &IncidentList::default());
        let steps =
            "<li>Turn it on.<pre><code>sysctl -w net.ipv4.ip_forward=1</code></pre></li><li>Find what reset it.</li>";
        assert!(page.contains(steps), "{page}");
    }

    #[test]
    fn a_pool_of_unknown_use_has_no_bar() {
        let mut report = samples::healthy();
        assert!(render(&report, None, &IncidentList::default()).contains("width:0.8%"));
        report.pools[0].used = None;
        assert!(!render(&report, None, &IncidentList::default()).contains("class=\"bar\""));
    }
}
