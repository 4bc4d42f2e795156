use proptest::prelude::*;
use regex_lite::Regex;
use serde_json::{Value, json};

use super::{SETTING_REFERENCE, SETTINGS, current, patterns};
use crate::config::tests::from_file;
use crate::config::{Settings, parse_target, value, values, yaml};

fn schema() -> Value {
    serde_json::from_str(&current().0).unwrap()
}

/// By the schema alone, without the agent's parsers that `nodenet validate` asks first.
fn schema_takes(text: &str) -> bool {
    let schema = serde_json::from_str(&current().0.replace("setting.", "plain.")).unwrap();
    values::check(&schema, &yaml::parse(text).ok().unwrap(), &mut Settings::default()).is_empty()
}

#[test]
fn a_value_that_is_a_setting_refers_to_its_generated_definition() {
    let schema = schema();
    for key in SETTINGS.iter().map(|setting| setting.key).chain(["targets", "findings", "overrides"]) {
        let own = key.split('.').fold(&schema, |section, name| &section["properties"][name]);
        let wanted = json!({"$ref": format!("{SETTING_REFERENCE}{key}")});
        // The chart's canary.service is a section, and only shares the name.
        assert!(
            own.is_null() || own["type"] == "object" || *own == wanted,
            "in chart/values.schema.json, describe {key} as {wanted}, then run `make schema`"
        );
    }
}

#[test]
fn validate_knows_every_keyword_and_pattern_of_the_schema() {
    // `propertyNames` only repeats what the agent's parser checks.
    const KNOWN: &str = "$schema $comment $ref description type enum const pattern minimum maximum minLength maxLength \
        minItems maxItems minProperties uniqueItems required propertyNames";
    fn walk(root: &Value, schema: &Value) {
        for (keyword, inner) in schema.as_object().into_iter().flatten() {
            match keyword.as_str() {
                "properties" | "definitions" => inner.as_object().unwrap().values().for_each(|one| walk(root, one)),
                "items" | "additionalProperties" | "if" | "then" | "else" | "not" => walk(root, inner),
                "pattern" => drop(Regex::new(inner.as_str().unwrap()).unwrap()),
                "$ref" => assert!(root.pointer(&inner.as_str().unwrap()[1..]).is_some(), "{inner} leads nowhere"),
                _ => assert!(KNOWN.split(' ').any(|known| known == keyword), "teach src/config/values.rs {keyword}"),
            }
        }
    }
    walk(&schema(), &schema());
}

#[test]
fn the_schema_and_the_agent_agree() {
    let long = "a".repeat(64);
    let cases = format!(
        "interval: 50ms|interval: 49ms|interval: 10m|interval: 20m|interval: 601s|interval: 0s|interval: 1m 30s
        probeTimeout: 2m|mesh: {{rotation: 1d}}|mesh: {{rotation: 25h}}|mesh: {{peers: 51}}|pool: {{leakGrace: 0s}}
        history: {{maxSize: 1Mi}}|history: {{maxSize: 1MB}}|history: {{maxSize: 1GiB}}|history: {{maxSize: 1025Mi}}
        pool: {{bridges: ['br0, br1']}}|pool: {{bridges: [a-very-long-bridge]}}|pool: {{bridges: [a/b]}}
        dns: {{externalNames: [Example.org., _a.b]}}|dns: {{externalNames: ['https://example.org']}}
        dns: {{externalNames: [192.0.2.1]}}|dns: {{externalNames: [a.{long}]}}|dns: {{service: -a/b}}|dns: {{service: ''}}
        api: {{addresses: ['0.0.0.0:6443']}}|api: {{addresses: ['[::]:6443']}}|api: {{addresses: ['192.0.2.1:70000']}}
        api: {{addresses: ['192.0.2:6443']}}|api: {{addresses: ['[fd00::1]:6443', '192.0.2.1:443']}}
        findings: {{pool-to-small: {{}}}}|findings: {{dns-lossy: {{hold: 1d}}}}|findings: {{dns-lossy: {{hold: 2d}}}}
        targets: [shop/good]|targets: [a.b, a.b]|targets: [{long}]|targets: ['http://a/{long}']|targets: ['a/b:{long}']
        targets: [{{target: a, name: ' '}}]|targets: [{{target: a, name: 'my db'}}]|targets: [{{target: 'a:0'}}]
        targets: [{{target: '192.0.2.1:80', family: ipv6}}]|targets: [{{target: 'http://192.0.2.1', family: ipv4}}]
        targets: [{{target: 'http://[fd00::1]/', family: ipv4}}]|targets: [{{target: '[fd00::1]:80', family: ipv6}}]
        targets: [{{target: '[::ffff:192.0.2.1]:80', family: ipv4}}]|targets: [{{target: '1/a:80', family: ipv6}}]
        targets: [{{target: '1.example:80', family: ipv6}}]|overrides: [{{nodeSelector: a=b}}]
        overrides: [{{findings: {{dns-losy: {{}}}}}}]|overrides: [{{findings: {{dns-lossy: {{ignore: true}}}}}}]"
    );
    let overrides = "until: 2028-02-29|until: 2027-02-29|until: 2027-04-31|until: '2027-01-31T18:00+02:00'
        until: 2027-01-31T18:00:00|nodeSelector: 'a in (b, c), !d'|nodeSelector: 'a b'|nodeSelector: ''|nodeSelector: {}
        nodeSelector: {a: b}|nodeSelector: {a: b*}|nodeSelector: {matchLabels: {a: b}}|nodeSelector: {matchLabels: {}}
        nodeSelector: {matchLabels: a}|nodeSelector: {matchExpressions: [{key: a, operator: Exists}]}
        nodeSelector: {matchExpressions: [{key: a, operator: In}]}
        nodeSelector: {matchExpressions: [{key: a, operator: Exists, values: [b]}]}";
    let overrides = overrides.split(['|', '\n']).map(|fields| format!("overrides: [{{{fields}, findings: {{}}}}]"));
    for case in cases.split(['|', '\n']).map(|case| case.trim().to_owned()).chain(overrides) {
        assert_eq!(schema_takes(&case), from_file(&case).is_ok(), "{case}: {:?}", from_file(&case).err());
    }
}

#[test]
fn a_range_of_numbers_holds_just_those() {
    for (least, most) in [(0, 0), (0, 255), (1, 9), (7, 1000), (50, 600), (99, 101), (1000, 1999)] {
        let regex = Regex::new(&format!("^{}$", patterns::numbers(least..=most))).unwrap();
        assert!((0..2100).all(|number| regex.is_match(&number.to_string()) == (least..=most).contains(&number)));
    }
}

const HOST: &str =
    r"[aB1_-]{1,3}(\.[aB1_-]{0,3}){0,2}|((0|01|19|255|256)\.){2,3}[0-9]|\[(f0|0|:|::|:1|1:|:1\.2\.3\.4){1,9}\]";
const PORT: &str = r"(:\+?(0|80|080|65535|65536|http|1-2|-a|A)?)?";

thread_local! {
    static PATTERNS: [Regex; 3] = [patterns::target(), patterns::socket_address(), format!("^{}$", patterns::ipv6())]
        .map(|pattern| Regex::new(&pattern).unwrap());
}

fn texts(pattern: String) -> impl Strategy<Value = String> {
    proptest::string::string_regex(&pattern).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_pattern_of_a_target_takes_what_its_parser_takes(
        text in texts(format!(" ?(http://|HTTPS://|ftp://|ns/|u@)?({HOST}){PORT}([/?#][ -~é]{{0,3}})? ?"))
    ) {
        prop_assert_eq!(PATTERNS.with(|all| all[0].is_match(&text)), parse_target(&text).is_ok());
    }

    #[test]
    fn the_patterns_of_addresses_take_what_their_parsers_take(
        socket in texts(format!("({HOST}){PORT}")),
        six in r"(::)?([0aF]{1,5}:{1,2}){0,8}([0aF]{1,4}|1\.2\.3\.4)?",
    ) {
        let is_unspecified = socket.parse::<std::net::SocketAddr>().is_ok_and(|it| it.ip().is_unspecified());
        let is_taken = PATTERNS.with(|all| all[1].is_match(&socket)) && !is_unspecified;
        prop_assert_eq!(is_taken, value::socket_address(&socket).is_ok());
        prop_assert_eq!(PATTERNS.with(|all| all[2].is_match(&six)), six.parse::<std::net::Ipv6Addr>().is_ok());
    }
}
