//! One node's incidents, newest first, for its own page and for `nodenet ui`.

use maud::{Markup, html};
use nodenet_core::model::{Incident, IncidentList};

use super::state;
use crate::style::status_of;
use crate::{incidents, plain, text};

pub const MOST_SHOWN: usize = 20;

/// `route` is the URL of that node's `/incidents`, where the reader can reach it.
pub fn render(list: &IncidentList, route: Option<&str>) -> Markup {
    html! {
        section #incidents {
            h2 { "Incidents" }
            @for note in &list.notes { p.quiet { (plain(note)) } }
            @if list.incidents.is_empty() { p.quiet { "None is on record." } }
            @for one in incidents::first_few(list.incidents.iter().rev(), MOST_SHOWN, |one| *one) { (incident(one, route)) }
            @if list.incidents.len() > MOST_SHOWN {
                p.quiet { "Older ones: " code.command { "nodenet history --node " (plain(&list.node)) } }
            }
        }
    }
}

fn incident(incident: &Incident, route: Option<&str>) -> Markup {
    let finding = &incident.finding;
    html! {
        details {
            summary {
                time { (incident.start) } " " (state(status_of(finding.severity), finding.severity.into())) " "
                b.wide { (text::name(finding)) } " " span.quiet { (incidents::course(incident)) }
            }
            p { (plain(&finding.summary)) }
            ul { @for line in &finding.evidence { li { (plain(line)) } } }
            p { (incidents::comparison(incident)) }
            ul { @for difference in &incident.differences { li { (incidents::difference(difference)) } } }
            @if Incident::is_id(&incident.id) {
                p.quiet {
                    "Replay it: " code { "nodenet history " (incident.id) " -o json | nodenet diagnose -" }
                    @if let Some(route) = route { " · " a href={ (route) "/" (incident.id) } { "JSON" } }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use nodenet_core::model::Difference;
    use nodenet_sim::samples;
    use nodenet_sim::samples::HOSTILE;

    use super::*;

    #[test]
    fn outside_text_stays_text_and_an_odd_id_is_no_link_or_command() {
        let mut incident = samples::incident("w1", samples::hostile().findings.remove(1), 0, Some(90));
        incident.differences.push(Difference { what: HOSTILE.into(), before: HOSTILE.into(), after: HOSTILE.into() });
        let odd = Incident { id: "../x; reboot".into(), ..incident.clone() };
        let list = IncidentList { incidents: vec![incident, odd], notes: vec![HOSTILE.into()], ..Default::default() };
        let page = render(&list, Some("incidents")).into_string();
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains('\x1b'));
        assert!(page.contains("for 1m 30s") && page.matches("href").count() == 1 && !page.contains("reboot"));
    }
}
