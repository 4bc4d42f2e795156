//! The report as one self-contained page. Every state has a mark and a word as well as a colour.

pub mod incidents;
mod labels;
mod matrix;
pub mod runbook;

use std::collections::BTreeSet;

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use nodenet_core::model::{Break, Finding, HopState, IncidentList, NextStep, PathHop, Pool, Report, Status};
use nodenet_runbooks::Runbook;

use super::style::{status_of, status_words};
use super::{plain, text};

/// The page has no script and fetches nothing, so neither may anything that slips into it.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// A browser keeps its place on the page across this, and shows an error, not old ticks, when the agent is gone.
const REFRESH: &str = r#"<meta http-equiv="refresh" content="10">"#;
/// The query that asks for [`held_still`].
pub const NO_REFRESH: &str = "refresh=off";

pub fn render(report: &Report, kept: &IncidentList) -> String {
    let incidents = html! {
        (incidents::render(kept, Some("incidents")))
        @if !kept.incidents.is_empty() {
            p.quiet { "A refresh folds the incidents again. " a href={ "?" (NO_REFRESH) "#incidents" } { "Hold the page still" } }
        }
    };
    live(&title(report), html! {}, body(report, incidents))
}

pub fn title(report: &Report) -> String {
    format!("{}: {}", report.node, report.verdict)
}

pub fn body(report: &Report, incidents: Markup) -> Markup {
    html! {
        (verdict(report))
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

/// A page that loads itself again.
pub fn live(title: &str, head: Markup, body: Markup) -> String {
    document(title, html! { (PreEscaped(REFRESH)) (head) }, body)
}

/// The page without its refresh, for reading and copying.
pub fn held_still(page: &[u8]) -> String {
    String::from_utf8_lossy(page).replacen(REFRESH, "", 1)
}

fn document(title: &str, head: Markup, body: Markup) -> String {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                (head)
                link rel="icon" href="data:,";
                title { (plain(title)) " · nodenet" }
                style { (PreEscaped(include_str!("page.css"))) }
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
    html! { time datetime=(time) { (time.strftime("%Y-%m-%d %H:%M:%S UTC")) } }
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

pub fn as_of(time: Timestamp) -> Markup {
    html! {
        p.quiet {
            "As of " (moment(time))
            " · " span.command { "Refresh " a href="./" { "every 10 s" } " or " a href={ "?" (NO_REFRESH) } { "never" } }
        }
    }
}

fn verdict(report: &Report) -> Markup {
    let worst_first = [Status::Failing, Status::Degraded, Status::Unknown, Status::Healthy, Status::NotApplicable];
    let checks =
        worst_first.iter().flat_map(|wanted| report.checks.iter().filter(move |(_, status)| *status == wanted));
    html! {
        header class=(report.verdict) {
            h1 { (state(report.verdict, status_words(report.verdict))) " " span.node { (plain(&report.node)) } }
            (as_of(report.time))
            ul.checks {
                @for (check, status) in checks { li { b { (labels::check(*check)) } " " (state(*status, status_words(*status))) } }
            }
        }
    }
}

fn finding(report: &Report, finding: &Finding) -> Markup {
    let status = status_of(finding.severity);
    html! {
        article class=(status) {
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

pub fn explanation(finding: &Finding) -> Markup {
    html! {
        p.summary { (plain(&finding.summary)) }
        (path(&finding.path, &finding.breaks))
        ul { @for line in &finding.evidence { li { (plain(line)) } } }
        (next_steps(&finding.advice))
        @if let Some(runbook) = Runbook::named(&finding.id) {
            p {
                a href={ "runbooks/" (runbook.id) } { b { "Open the runbook" } }
                span.quiet { ", or run " code.command { "nodenet explain " (runbook.id) } }
            }
        }
    }
}

fn next_steps(steps: &[NextStep]) -> Markup {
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

fn path(hops: &[PathHop], breaks: &[Break]) -> Markup {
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
                @if let (Some(capacity @ 1..), Some(used)) = (pool.capacity, pool.used) {
                    @let width = |part: u64| format!("width:{:.1}%", 100.0 * part.min(capacity) as f64 / capacity as f64);
                    @let leaked = pool.leaked.unwrap_or(0).min(used);
                    div.bar role="img" aria-label=(text::pool_usage(pool)) {
                        div.held style=(width(used - leaked)) {}
                        div.leaked style=(width(leaked)) {}
                    }
                }
            }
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
            h2 { "Timeline" }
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
        let page = render(&samples::hostile(), &IncidentList::default());
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains('\x1b'));
    }

    #[test]
    fn a_command_stands_apart_from_its_sentence() {
        let page = render(&samples::failing(), &IncidentList::default());
        let steps =
            "<li>Turn it on.<pre><code>sysctl -w net.ipv4.ip_forward=1</code></pre></li><li>Find what reset it.</li>";
        assert!(page.contains(steps), "{page}");
    }

    #[test]
    fn a_pool_of_unknown_use_has_no_bar() {
        let mut report = samples::healthy();
        assert!(render(&report, &IncidentList::default()).contains("width:0.8%"));
        report.pools[0].used = None;
        assert!(!render(&report, &IncidentList::default()).contains("class=\"bar\""));
    }
}
