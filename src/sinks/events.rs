//! The Event that is written on the Node when a finding opens or closes.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::plain;
use crate::model::{Finding, clip};

pub fn event(node: &str, finding: &Finding, opened: bool, now: Timestamp) -> Value {
    let about = [&finding.family, &finding.subject].into_iter().filter(|part| !part.is_empty());
    let name = about.fold(finding.id.clone(), |name, part| format!("{name} {part}"));
    let (kind, reason, message) = if opened {
        ("Warning", "NetworkFindingOpened", format!("{name}: {} Next: {}", finding.summary, finding.next_step))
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
        "message": clip(&plain(&message)),
        "source": {"component": "nodenet", "host": node},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_cannot_steer_the_terminal_that_shows_an_event() {
        let hostile = "a\x1b[2J\r\nb\u{202e}\u{200f}\u{61c}";
        let mut finding = crate::sinks::samples::failing().findings.remove(0);
        (finding.subject, finding.summary) = (hostile.into(), hostile.repeat(100));
        for opened in [true, false] {
            let event = event("w1", &finding, opened, Timestamp::UNIX_EPOCH);
            let message = event["message"].as_str().unwrap();
            assert!(message.contains("a\u{fffd}[2J  b\u{fffd}\u{fffd}\u{fffd}") && message.len() < 1024, "{message:?}");
            assert_eq!(plain(message), message);
        }
    }
}
