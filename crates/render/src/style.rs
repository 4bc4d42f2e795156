//! Terminal colours. Text is always written with them, and they are stripped where they are not wanted.

use std::fmt::{self, Display};

use anstyle::{AnsiColor, Style};
use nodenet_core::model::{Severity, Status};

pub fn bold(text: impl Display) -> impl Display {
    painted(Style::new().bold(), text)
}

pub fn command(text: impl Display) -> impl Display {
    painted(AnsiColor::Cyan.on_default(), text)
}

pub fn by_status(status: Status, text: impl Display) -> impl Display {
    let style = match status {
        Status::Healthy => AnsiColor::Green.on_default(),
        Status::Degraded => AnsiColor::Yellow.on_default().bold(),
        Status::Failing => AnsiColor::Red.on_default().bold(),
        Status::Unknown => AnsiColor::Magenta.on_default().bold(),
        Status::NotApplicable => Style::new().dimmed(),
    };
    painted(style, text)
}

pub fn status(status: Status) -> impl Display {
    by_status(status, status_words(status))
}

pub fn severity(severity: Severity) -> impl Display {
    by_status(status_of(severity), severity)
}

pub fn status_words(status: Status) -> &'static str {
    if status == Status::NotApplicable { "not applicable" } else { status.into() }
}

/// The verdict that a finding of this severity leads to.
pub fn status_of(severity: Severity) -> Status {
    match severity {
        Severity::Critical => Status::Failing,
        Severity::Warning => Status::Degraded,
    }
}

pub fn stripped(text: impl Display) -> String {
    anstream::adapter::strip_str(&text.to_string()).to_string()
}

fn painted(style: Style, text: impl Display) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{style}{text}{style:#}"))
}
