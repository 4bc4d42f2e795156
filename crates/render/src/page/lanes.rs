//! Spells of trouble, drawn along a line of time.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use nodenet_core::model::{Severity, Spell};

use crate::plain;
use crate::style::status_of;

/// The spans that a reader can choose from, each with the time between its ticks.
pub const SPANS: [(Duration, Duration); 4] = [
    (Duration::from_mins(15), Duration::from_mins(2)),
    (Duration::from_hours(1), Duration::from_mins(10)),
    (Duration::from_hours(6), Duration::from_hours(1)),
    (LONGEST_SPAN, Duration::from_hours(3)),
];
pub const LONGEST_SPAN: Duration = Duration::from_hours(24);

/// The stretch of time that is drawn.
#[derive(Clone, Copy)]
pub struct Window {
    pub span: Duration,
    tick: Duration,
    pub end: Timestamp,
}

impl Window {
    /// The shortest that is at least this long.
    pub fn of(least: Duration, end: Timestamp) -> Self {
        let [.., longest] = SPANS;
        let (span, tick) = SPANS.into_iter().find(|(span, _)| *span >= least).unwrap_or(longest);
        Self { span, tick, end }
    }

    /// The shortest that holds all of these times that any can hold.
    pub fn around(times: impl Iterator<Item = Timestamp>, end: Timestamp) -> Self {
        let ages = times.filter_map(|time| Duration::try_from(end.duration_since(time)).ok());
        Self::of(ages.filter(|age| *age <= LONGEST_SPAN).max().unwrap_or_default(), end)
    }

    pub fn start(self) -> Timestamp {
        self.end.checked_sub(self.span).unwrap_or(Timestamp::MIN)
    }

    pub fn shows(self, spell: Spell) -> bool {
        spell.end.is_none_or(|end| end >= self.start())
    }

    fn percent(self, time: Timestamp) -> f64 {
        (100.0 * time.duration_since(self.start()).as_secs_f64() / self.span.as_secs_f64()).clamp(0.0, 100.0)
    }

    /// At round times, and clear of both ends.
    fn ticks(self) -> impl Iterator<Item = (Timestamp, String)> {
        let (start, tick) = (self.start(), self.tick.as_secs().cast_signed());
        let first = tick - start.as_second().rem_euclid(tick);
        let offsets = (0..).map(move |index| SignedDuration::from_secs(first + index * tick));
        let times = offsets.map_while(move |offset| start.checked_add(offset).ok().filter(|time| *time < self.end));
        let placed = times.map(move |time| (time, self.percent(time)));
        placed.filter(|(_, at)| (5.0..88.0).contains(at)).map(|(time, at)| (time, format!("left:{at:.2}%")))
    }
}

pub struct Lane {
    pub name: Markup,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub spell: Spell,
    pub kind: Kind,
    /// Written on it, where there is room.
    pub label: String,
    pub title: String,
    /// The id of the element that tells more.
    pub target: Option<String>,
}

/// In the order of the legend.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Nothing is known of this time.
    Hole,
    /// The fault was here.
    Fault(Severity),
    /// The fault was elsewhere.
    Felt(Severity),
}

impl Kind {
    fn class(self) -> String {
        match self {
            Self::Hole => "spell unknown".into(),
            Self::Fault(severity) => format!("spell {}", status_of(severity)),
            Self::Felt(severity) => format!("spell felt {}", status_of(severity)),
        }
    }

    fn meaning(self) -> &'static str {
        match self {
            Self::Hole => "not known",
            Self::Fault(severity) => severity.into(),
            Self::Felt(Severity::Critical) => "felt an outage elsewhere",
            Self::Felt(Severity::Warning) => "felt trouble elsewhere",
        }
    }
}

pub fn render(window: Window, lanes: &[Lane]) -> Markup {
    let kinds: BTreeSet<Kind> = lanes.iter().flat_map(|lane| &lane.bars).map(|bar| bar.kind).collect();
    html! {
        @if !lanes.is_empty() {
            div.lanes {
                @for lane in lanes { div.lane { (lane.name) } (track(window, &lane.bars)) }
                div.axis aria-hidden="true" {
                    @for (time, place) in window.ticks() { span style=(place) { (time.strftime("%H:%M")) } }
                    span.now { "UTC" }
                }
            }
            p.legend.quiet { @for kind in kinds { span { span class=(kind.class()) {} (kind.meaning()) } } }
        }
    }
}

fn track(window: Window, bars: &[Bar]) -> Markup {
    let mut bars: Vec<&Bar> = bars.iter().filter(|bar| window.shows(bar.spell)).collect();
    // The shorter lie on top, so that each can be clicked.
    bars.sort_by_key(|bar| {
        (bar.kind != Kind::Hole, bar.spell.start.duration_since(bar.spell.end.unwrap_or(window.end)))
    });
    html! {
        div.track {
            @for (_, place) in window.ticks() { i style=(place) {} }
            @for one in bars { (bar(window, one)) }
        }
    }
}

fn bar(window: Window, Bar { spell, kind, label, title, target }: &Bar) -> Markup {
    let (from, to) = (window.percent(spell.start), spell.end.map_or(100.0, |end| window.percent(end)));
    // A bar that is drawn wider than its time grows towards the middle, and so stays on the track.
    let side = if from > 50.0 { format!("right:{:.2}%", 100.0 - to) } else { format!("left:{from:.2}%") };
    let (place, title) = (format!("{side};width:{:.2}%", (to - from).max(0.0)), plain(title));
    html! {
        @if let Some(target) = target {
            a class=(kind.class()) style=(place) href={ "#" (target) } title=(title) aria-label=(title) {
                @if matches!(kind, Kind::Fault(_)) { span { (plain(label)) } }
            }
        } @else {
            span class=(kind.class()) style=(place) title=(title) role="img" aria-label=(title) {}
        }
    }
}
