//! What the reader has asked to see. It is all in the URL, so a view can be shared, and needs no script.

use std::time::Duration;

use maud::{Markup, html};
use nodenet_core::prose::span;
use nodenet_render::page::lanes::SPANS;
use nodenet_render::plain;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::cluster::report::NodeReport;

const LONGEST_SEARCH: usize = 300;

pub struct Choice {
    search: String,
    /// How far back the timeline goes.
    pub last: Option<Duration>,
}

impl Choice {
    pub fn of(query: &str) -> Self {
        let value = |name: &str| {
            let value = query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
            Some(percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned())
        };
        Self {
            search: value("q").unwrap_or_default().chars().take(LONGEST_SEARCH).collect(),
            last: value("last").and_then(|text| humantime::parse_duration(&text).ok()),
        }
    }

    pub fn is_searching(&self) -> bool {
        !self.search.trim().is_empty()
    }

    /// Whether every word of the search is in one of these texts.
    pub fn finds<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> bool {
        !self.is_searching() || {
            let all = Vec::from_iter(texts).join(" ").to_lowercase();
            self.search.to_lowercase().split_whitespace().all(|word| all.contains(word))
        }
    }

    pub fn finds_node(&self, node: &NodeReport) -> bool {
        let not_ready = node.not_ready_reason.as_ref().map(|_| "NotReady");
        let own = [Some(&*node.node), node.zone.as_deref(), Some(node.verdict.into()), not_ready];
        self.finds(own.into_iter().flatten().chain(node.findings.iter().map(|finding| &*finding.id)))
    }

    pub fn search_box(&self) -> Markup {
        html! {
            form role="search" action="./" {
                input #search type="search" name="q" value=(plain(&self.search)) maxlength=(LONGEST_SEARCH)
                    placeholder="Search nodes, zones and causes" aria-label="Search nodes, zones and causes"
                    autocomplete="off" autocapitalize="none" spellcheck="false";
                @if let Some(last) = self.last { input type="hidden" name="last" value=(span(last)); }
            }
        }
    }

    pub fn spans(&self, shown: Duration) -> Markup {
        let search = utf8_percent_encode(&self.search, NON_ALPHANUMERIC);
        html! {
            span.spans {
                @for (one, _) in SPANS {
                    @let name = span_name(one);
                    a href={ "?last=" (name) @if self.is_searching() { "&q=" (search.to_string()) } "#history" }
                        aria-current=[(one == shown).then_some("true")] { (name) }
                }
            }
        }
    }
}

/// A day is "24h" too.
pub fn span_name(length: Duration) -> String {
    if length.as_secs().is_multiple_of(3600) { format!("{}h", length.as_secs() / 3600) } else { span(length) }
}

/// A link to the page that searches for this.
pub fn search_for(text: &str) -> String {
    format!("?q={}", utf8_percent_encode(text, NON_ALPHANUMERIC))
}
