//! The user's changes to findings, and those that hold only on some nodes or only for a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use nodenet_core::analysis::selector::{Labels, Selector};
use nodenet_core::diagnose::catalogue;
use nodenet_core::model::{FindingOverride, Override, Severity};
use serde::{Deserialize, Deserializer, de};

use super::form::{As, DAY, Form, OneOf, Parsed, Switch, Time};
use super::selector::NodeSelector;
use super::shape::{Items, Keys};

pub type Hold = Time<0, DAY>;

pub const MOST_OVERRIDES: usize = 50;
pub const TIME_FORMS: &str = "a date, or a time with its zone, such as 2027-01-31 or 2027-01-31T18:00:00Z";

#[derive(Debug, Clone, PartialEq)]
pub struct NodeOverride {
    /// `None` selects every node.
    selector: Option<Selector>,
    pub change: Override,
}

/// The places of those whose selector matches a Node with these labels.
pub fn selecting(overrides: &[NodeOverride], labels: &Labels) -> BTreeSet<usize> {
    let selects = |one: &NodeOverride| one.selector.as_ref().is_some_and(|selector| selector.matches(labels));
    overrides.iter().enumerate().filter(|(_, one)| selects(one)).map(|(place, _)| place).collect()
}

pub fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<NodeOverride>, D::Error> {
    let Items::<Keys<Item>>(items) = Items::deserialize(deserializer)?;
    if items.len() > MOST_OVERRIDES {
        return Err(de::Error::custom(format!("{} are given, and at most {MOST_OVERRIDES} are allowed", items.len())));
    }
    let convert = |Keys(Item { node_selector, until, findings })| NodeOverride {
        change: Override { by_label: node_selector.is_some(), until: until.map(|until| until.0), findings },
        selector: node_selector.map(|selector| selector.0),
    };
    Ok(items.into_iter().map(convert).collect())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Item {
    node_selector: Option<NodeSelector>,
    until: Option<As<Until>>,
    #[serde(deserialize_with = "findings")]
    findings: BTreeMap<String, FindingOverride>,
}

pub fn findings<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, FindingOverride>, D::Error> {
    let Keys::<BTreeMap<FindingId, Option<Keys<Change>>>>(changes) = Keys::deserialize(deserializer)?;
    let convert = |Keys(Change { ignore, severity, hold })| FindingOverride {
        ignore: ignore.is_some_and(|ignore| ignore.0),
        severity: severity.map(|severity| severity.0),
        hold: hold.map(|hold| hold.0),
    };
    Ok(changes.into_iter().map(|(id, change)| (id.0, change.map(convert).unwrap_or_default())).collect())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Change {
    ignore: Option<As<Switch>>,
    severity: Option<As<OneOf<Severity>>>,
    hold: Option<As<Hold>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FindingId(String);

impl<'de> Deserialize<'de> for FindingId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        static IDS: LazyLock<Vec<&str>> = LazyLock::new(|| catalogue().map(|finding| finding.id).collect());
        let id = String::deserialize(deserializer)?;
        if IDS.contains(&id.as_str()) { Ok(Self(id)) } else { Err(de::Error::unknown_variant(&id, &IDS)) }
    }
}

/// A date alone is its first moment in UTC. A time without a zone is refused, since nodes and people differ on it.
struct Until;

impl Form for Until {
    type Value = Timestamp;

    fn parse(text: &str) -> Parsed<Timestamp> {
        let date = || text.parse::<Date>().ok().filter(|_| text.len() == "2027-01-31".len());
        let time = text.parse().ok().or_else(|| Offset::UTC.to_timestamp(date()?.into()).ok());
        time.ok_or_else(|| format!("expected {TIME_FORMS}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::{assert_refused, from_file};

    fn selects(selector: &str, labels: &[(&str, &str)]) -> bool {
        let settings = from_file(format!("overrides: [{{nodeSelector: {selector}, findings: {{}}}}]")).unwrap();
        let labels = labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        !selecting(&settings.overrides, &labels).is_empty()
    }

    #[test]
    fn a_selector_is_written_as_for_kubectl_a_pod_or_a_workload() {
        let (edge, core) = ([("example.org/pool", "edge"), ("spot", "")], [("example.org/pool", "core"), ("gpu", "1")]);
        for selector in [
            "example.org/pool=edge",
            "'example.org/pool == edge, spot'",
            "'example.org/pool in (edge, far),!gpu'",
            "'example.org/pool notin (core)'",
            "gpu!=1",
            "spot=",
            "{example.org/pool: edge}",
            "{matchLabels: {example.org/pool: edge}}",
            "{matchExpressions: [{key: example.org/pool, operator: In, values: [edge]}]}",
            "{matchLabels: {spot: ''}, matchExpressions: [{key: gpu, operator: DoesNotExist}]}",
        ] {
            assert!(selects(selector, &edge) && !selects(selector, &core), "{selector}");
        }
    }

    #[test]
    fn until_is_a_date_or_a_time_with_its_zone() {
        for until in ["2027-01-31", "2027-01-31T00:00:00Z", "'2027-01-31 02:00+02:00'"] {
            let settings = from_file(format!("overrides: [{{until: {until}, findings: {{}}}}]")).unwrap();
            assert_eq!(settings.overrides[0].change.until, "2027-01-31T00:00:00Z".parse().ok(), "{until}");
        }
    }

    #[test]
    fn a_bad_override_is_refused_with_its_cause() {
        for (fields, cause) in [
            ("until: 2027-01-31T18:00:00", "with its zone"),
            ("until: 01/02/2027", "with its zone"),
            ("until: 2027-02-30", "2027-02-30"),
            ("until: 2h", "a date"),
            ("nodeSelector: ''", "leave it out"),
            ("nodeSelector: {}", "leave it out"),
            ("nodeSelector: {matchLabels: {}}", "leave it out"),
            ("nodeSelector: 'pool: edge'", "pool=edge"),
            ("nodeSelector: 'pool in ()'", "pool=edge"),
            ("nodeSelector: 'a=b,'", "pool=edge"),
            ("nodeSelector: {pool: edge*}", "label's value"),
            ("nodeSelector: {matchLabels: {a: b}, pool: edge}", "beside matchLabels"),
            ("nodeSelector: {matchExpressions: [{key: a, operator: In}]}", "needs values"),
            ("nodeSelector: {matchExpressions: [{key: a, operator: Gt, values: ['1']}]}", "NotIn"),
            ("nodeselector: a=b", "did you mean \"nodeSelector\""),
        ] {
            assert_refused(from_file(format!("overrides:\n- {{{fields}, findings: {{}}}}")), &["line 2", cause]);
        }
        assert_refused(from_file("overrides: [{nodeSelector: a=b}]"), &["no `findings`"]);
        assert_refused(from_file("overrides: [{findings: {dns-losy: {}}}]"), &["dns-lossy"]);
        assert_refused(from_file(format!("overrides: [{}]", "{findings: {}},".repeat(51))), &["at most 50"]);
    }
}
