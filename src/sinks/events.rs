//! The Event that is written on the Node when a finding opens or closes.

use jiff::Timestamp;
use nodenet_core::model::{Advice, Finding};
use nodenet_render::plain;
use serde_json::{Value, json};

/// events.k8s.io refuses a note above 1 kB.
const LONGEST_MESSAGE: usize = 1000;

pub fn event(node: &str, finding: &Finding, opened: bool, now: Timestamp) -> Value {
    let about = [&*finding.family, &finding.subject].into_iter().filter(|part| !part.is_empty());
    let name = about.fold(finding.id.clone(), |name, part| format!("{name} {part}"));
    let (kind, reason, message) = if opened {
        ("Warning", "NetworkFindingOpened", opening(&name, finding))
    } else {
        ("Normal", "NetworkFindingClosed", format!("{name} has cleared."))
    };
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        // A fixed name makes a retry harmless.
        "metadata": {"name": format!("{}.{:016x}", node.get(..200).unwrap_or(node), fastrand::u64(..))},
        // `kubectl describe node` looks for the node's name in the uid, as the kubelet writes it.
        "involvedObject": {"kind": "Node", "name": node, "uid": node},
        "type": kind,
        "reason": reason,
        "message": shortened(&message, LONGEST_MESSAGE),
        "source": {"component": "nodenet", "host": node},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    })
}

/// The evidence gets the room that is left, so that it never crowds out the advice.
fn opening(name: &str, finding: &Finding) -> String {
    let head = shortened(&format!("{name}: {}", finding.summary), 300);
    let tail = format!("Severity: {}. Next: {}", finding.severity, whole_steps(&finding.advice, 450));
    if finding.evidence.is_empty() {
        return format!("{head} {tail}");
    }
    let evidence = format!("Evidence: {}.", finding.evidence.join("; "));
    format!("{head} {} {tail}", shortened(&evidence, LONGEST_MESSAGE - head.len() - tail.len() - 2))
}

/// As many steps as fit. Part of a command could do something else than the whole.
fn whole_steps(advice: &Advice, most_bytes: usize) -> String {
    let first = |count: usize| {
        let more = if count < advice.len() { " `nodenet cluster` gives every step." } else { "" };
        plain(&format!("{}{more}", Advice::from_iter(advice[..count].iter().cloned()))).trim_start().to_owned()
    };
    (0..=advice.len()).rev().map(first).find(|text| text.len() <= most_bytes).unwrap_or_default()
}

fn shortened(text: &str, most_bytes: usize) -> String {
    let text = plain(text);
    if text.len() <= most_bytes {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(most_bytes - 3)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_carries_the_evidence_and_keeps_the_next_step_however_long_that_is() {
        let mut finding = nodenet_sim::samples::failing().findings.remove(0);
        finding.evidence.push("more ".repeat(1000));
        let event = event("w1", &finding, true, Timestamp::UNIX_EPOCH);
        let message = event["message"].as_str().unwrap();
        assert!(message.contains("Evidence: net.ipv4.ip_forward is 0; more") && message.len() < 1024, "{message}");
        let next = "Next: Turn it on: `sysctl -w net.ipv4.ip_forward=1`. Find what reset it.";
        assert!(message.ends_with(&format!("... Severity: critical. {next}")), "{message}");
    }

    #[test]
    fn a_step_that_does_not_fit_is_left_out_whole() {
        let mut finding = nodenet_sim::samples::failing().findings.remove(0);
        let long = nodenet_core::model::step("Let them in.").command("nft ".repeat(100));
        finding.advice.extend([long]);
        let event = event("w1", &finding, true, Timestamp::UNIX_EPOCH);
        let message = event["message"].as_str().unwrap();
        assert!(message.ends_with("Find what reset it. `nodenet cluster` gives every step."), "{message}");
    }

    #[test]
    fn outside_text_cannot_steer_the_terminal_that_shows_an_event() {
        let hostile = "a\x1b[2J\r\nb\u{202e}\u{200f}\u{61c}";
        let mut finding = nodenet_sim::samples::failing().findings.remove(0);
        (finding.subject, finding.summary) = (hostile.into(), hostile.repeat(100));
        for opened in [true, false] {
            let event = event("w1", &finding, opened, Timestamp::UNIX_EPOCH);
            let message = event["message"].as_str().unwrap();
            assert!(message.contains("a\u{fffd}[2J  b\u{fffd}\u{fffd}\u{fffd}") && message.len() < 1024, "{message:?}");
            assert_eq!(plain(message), message);
        }
    }
}
