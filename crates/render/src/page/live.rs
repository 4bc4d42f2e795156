//! A page that keeps itself current, and that greys out when it cannot: by `live.js`, or else by its style alone.

use std::sync::LazyLock;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use maud::{Markup, PreEscaped, html};
use nodenet_core::model::Status;
use ring::digest::{SHA256, digest};

use super::{document, moment, state};
use crate::plain;
use crate::style::status_words;

const SCRIPT: &str = include_str!("live.js");

/// Only our own script runs, and it can ask only the page's own server.
pub static CONTENT_SECURITY_POLICY: LazyLock<String> = LazyLock::new(|| {
    let hash = BASE64_STANDARD.encode(digest(&SHA256, SCRIPT.as_bytes()));
    format!(
        "default-src 'none'; script-src 'sha256-{hash}'; connect-src 'self'; style-src 'unsafe-inline'; \
         img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    )
});

/// Several of the script's polls, and well within half a minute. `page.css` has the same figure.
pub const FRESH_FOR: Duration = Duration::from_secs(20);

/// The pair in a query that asks for a page that does not change, for reading and copying.
pub const NO_REFRESH: &str = "refresh=off";

/// How far a page can be trusted.
pub struct Freshness {
    /// When what it shows was learnt.
    pub heard: Option<Timestamp>,
    /// How long it holds, unless the browser hears again.
    pub left: Duration,
    /// Why it is out of date already.
    pub trouble: Option<String>,
    /// More answers are expected in a moment.
    pub is_asking: bool,
    /// It has nothing to show but its trouble, so a browser that shows more keeps that.
    pub is_blank: bool,
}

impl Freshness {
    pub fn as_of(time: Timestamp) -> Self {
        Self { heard: Some(time), left: FRESH_FOR, trouble: None, is_asking: false, is_blank: false }
    }

    pub fn blank(heard: Option<Timestamp>, trouble: String) -> Self {
        Self { heard, left: Duration::ZERO, trouble: Some(trouble), is_asking: false, is_blank: true }
    }
}

pub struct Page<'a> {
    /// A node's name, or the cluster's.
    pub subject: &'a str,
    pub verdict: Status,
    pub freshness: Freshness,
    /// Beside that of every page.
    pub style: &'static str,
    pub body: Markup,
}

const RELOAD_WITHOUT_SCRIPT: &str = r#"<noscript><meta http-equiv="refresh" content="10; url=./"></noscript>"#;

impl Page<'_> {
    pub fn render(self) -> String {
        let Freshness { heard, left, trouble, is_asking, is_blank } = self.freshness;
        let seconds = left.min(FRESH_FOR).as_secs();
        let verdict = if seconds == 0 { Status::Unknown } else { self.verdict };
        let head = html! { (PreEscaped(RELOAD_WITHOUT_SCRIPT)) style { (PreEscaped(self.style)) } };
        let body = html! {
            div #live .stale[seconds == 0] data-fresh-for=(seconds) data-asking[is_asking] data-blank[is_blank] {
                div #unheard .if-stale role="status" {
                    b { @if let Some(time) = heard { "Not heard since " (moment(time)) "." } @else { "Not heard yet." } }
                    " " span #why { @if let Some(trouble) = &trouble { (plain(trouble)) } }
                }
                div #content { (self.body) }
            }
            script type="module" { (PreEscaped(SCRIPT)) }
        };
        document(&format!("{}: {verdict}", self.subject), head, body)
    }
}

/// The page as a request with this query wants it. A browser without scripts reloads it with the same query, and
/// without its `#fragment`, to which it would merely scroll.
pub fn for_query(page: &[u8], query: &str) -> String {
    let reload = html! { noscript { meta http-equiv="refresh" content={ "10; url=./?" (query) }; } };
    let is_held = query.split('&').any(|pair| pair == NO_REFRESH);
    String::from_utf8_lossy(page).replacen(RELOAD_WITHOUT_SCRIPT, if is_held { "" } else { &reload.0 }, 1)
}

/// The verdict in a page's heading, which gives way when the page is out of date.
pub fn verdict(status: Status) -> Markup {
    html! {
        span.if-fresh { (state(status, status_words(status))) }
        span.if-stale { (state(Status::Unknown, status_words(Status::Unknown))) }
    }
}

pub fn as_of(time: Timestamp) -> Markup {
    html! {
        p.quiet {
            "As of " (moment(time))
            " · " span.command { "Refresh " a href="./" { "by itself" } " or " a href={ "?" (NO_REFRESH) } { "never" } }
        }
    }
}
