//! What became of a try, in words.

use super::attempt::REPLY_PATIENCE;
use super::wire::{Fault, Phase};

/// It completes "the connection ...".
pub fn fault(fault: &Fault) -> String {
    let patience = REPLY_PATIENCE.as_secs();
    match fault {
        Fault::Timeout => "times out".into(),
        Fault::Unreachable => "is unreachable".into(),
        Fault::Refused => "is refused".into(),
        Fault::NoSource => "gets no source port or address".into(),
        Fault::Reset(Phase::Open) => format!("is reset {}", Phase::Open),
        Fault::Reset(phase) => format!("is reset or closed {phase}"),
        Fault::Hung(Phase::Reply) => format!("opens, and gets no reply within {patience} s"),
        Fault::Hung(phase) => format!("opens, and goes silent for {patience} s {phase}"),
        Fault::Status(code) => {
            let status = http::StatusCode::from_u16(*code).ok().and_then(|status| status.canonical_reason());
            format!("gets HTTP {code} {}", status.unwrap_or_default()).trim_end().into()
        }
        Fault::Certificate { flaws, is_untrusted } => {
            let issuer = is_untrusted.then_some("comes from an unknown issuer");
            format!(
                "gets a certificate that {}",
                Vec::from_iter(issuer.into_iter().chain(flaws.iter().map(String::as_str))).join(", and ")
            )
        }
        Fault::Handshake(why) => format!("fails: {why}"),
        Fault::Undecided(why) => format!("cannot be judged: {why}"),
    }
}
