use proptest::prelude::*;
use regex_lite::Regex;

use super::{MANUAL, ROOT, chart_schema, patterns};
use crate::config::form::{AddressAndPort, Form, Size, port};
use crate::config::tests::from_file;
use crate::config::{Document, Settings, chart_values, parse_target};

#[test]
fn the_manuals_example_loads() {
    let manual = std::fs::read_to_string(format!("{ROOT}/{MANUAL}")).unwrap();
    let example = manual.split("```yaml\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    assert_ne!(from_file(example).unwrap(), Settings::default());
}

/// The limits of durations are a template's to check, and tests/chart holds it to them.
#[test]
fn the_schema_and_the_agent_agree() {
    let long = "a".repeat(64);
    let cases = format!(
        "interval: 50ms|interval: 1m 30s|interval: 5|interval: 5 parsecs|mesh: {{peers: 50}}|mesh: {{peers: 51}}
        history: {{maxSize: 1Mi}}|history: {{maxSize: 1MB}}|history: {{maxSize: 1GiB}}|history: {{maxSize: 1025Mi}}
        pool: {{bridges: ['br0, br1']}}|pool: {{bridges: [a-very-long-bridge]}}|pool: {{bridges: [a/b]}}
        dns: {{externalNames: [Example.org., _a.b]}}|dns: {{externalNames: ['https://example.org']}}
        dns: {{externalNames: [192.0.2.1]}}|dns: {{externalNames: [a.{long}]}}|dns: {{service: -a/b}}|dns: {{service: ''}}
        api: {{addresses: ['0.0.0.0:6443']}}|api: {{addresses: ['[::]:6443']}}|api: {{addresses: ['192.0.2.1:70000']}}
        api: {{addresses: ['192.0.2:6443']}}|api: {{addresses: ['[fd00::1]:6443', '192.0.2.1:443']}}
        findings: {{pool-to-small: {{}}}}|findings: {{dns-lossy: {{hold: 1d}}}}|findings: {{dns-lossy: {{hold: 2}}}}
        targets: [shop/good]|targets: [a.b, a.b]|targets: [{long}]|targets: ['http://a/{long}']|targets: ['a/b:{long}']
        targets: [{{target: a, name: ' '}}]|targets: [{{target: a, name: 'my db'}}]|targets: [{{target: 'a:0'}}]
        targets: [{{target: '192.0.2.1:80', family: ipv6}}]|targets: [{{target: 'http://192.0.2.1', family: ipv4}}]
        targets: [{{target: 'http://[fd00::1]/', family: ipv4}}]|targets: [{{target: '[fd00::1]:80', family: ipv6}}]
        targets: [{{target: '[::ffff:192.0.2.1]:80', family: ipv4}}]|targets: [{{target: '1/a:80', family: ipv6}}]
        targets: [{{target: '1.example:80', family: ipv6}}]|overrides: [{{nodeSelector: a=b}}]
        targets: [{{target: a, maxLatency: 250ms}}]|targets: [{{target: a, maxLatency: 250}}]
        targets: [{{target: 'a:80', expectStatus: 200}}]
        targets: [{{target: 'http://a', expectStatus: 401}}]|targets: [{{target: 'http://a', expectStatus: [2xx, 401]}}]
        targets: [{{target: 'http://a', expectStatus: []}}]|targets: [{{target: 'http://a', expectStatus: 600}}]
        targets: [{{target: a, nodeSelector: a=b}}]|targets: [{{target: a, nodeSelector: {{}}}}]
        overrides: [{{findings: {{dns-losy: {{}}}}}}]|overrides: [{{findings: {{dns-lossy: {{ignore: true}}}}}}]"
    );
    let overrides = "until: 2028-02-29|until: 2027-02-29|until: 2027-04-31|until: '2027-01-31T18:00+02:00'
        until: 2027-01-31T18:00:00|nodeSelector: 'a in (b, c), !d'|nodeSelector: 'a b'|nodeSelector: ''|nodeSelector: {}
        nodeSelector: {a: b}|nodeSelector: {a: b*}|nodeSelector: {matchLabels: {a: b}}|nodeSelector: {matchLabels: {}}
        nodeSelector: {matchLabels: a}|nodeSelector: {matchExpressions: [{key: a, operator: Exists}]}
        nodeSelector: {matchExpressions: [{key: a, operator: In}]}
        nodeSelector: {matchExpressions: [{key: a, operator: Exists, values: [b]}]}";
    let overrides = overrides.split(['|', '\n']).map(|fields| format!("overrides: [{{{fields}, findings: {{}}}}]"));
    let cases: Vec<_> = cases.split(['|', '\n']).map(|case| case.trim().to_owned()).chain(overrides).collect();
    // One list of them all, so that the schema is compiled once.
    let mut schema = chart_schema();
    schema["items"] = serde_json::json!({"properties": schema["properties"].take()});
    schema.as_object_mut().unwrap().retain(|keyword, _| ["$schema", "definitions", "items"].contains(&&**keyword));
    let values = cases.iter().map(|case| Document::parse("", case.as_bytes()).unwrap().typed).collect();
    let problems = chart_values::against_schema(&schema, &values);
    for (place, case) in cases.iter().enumerate() {
        let schema_takes = problems.iter().all(|problem| problem.path[0] != place.to_string());
        assert_eq!(schema_takes, from_file(case).is_ok(), "{case}: {:?}", from_file(case).err());
    }
}

#[test]
fn the_patterns_of_sizes_and_ports_hold_just_their_ranges() {
    let [size, socket] = [patterns::SIZE, &patterns::socket_address()].map(|pattern| Regex::new(pattern).unwrap());
    for text in (0..1200).flat_map(|count| ["MiB", "M", "Gi", " GB"].map(|unit| format!("{count}{unit}"))) {
        assert_eq!(size.is_match(&text), Size::parse(&text).is_ok(), "{text}");
    }
    for number in (0..70_000).step_by(97).chain(65_400..65_600).map(|number| number.to_string()) {
        assert_eq!(socket.is_match(&format!("192.0.2.1:{number}")), port(&number).is_ok(), "{number}");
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
        prop_assert_eq!(is_taken, AddressAndPort::parse(&socket).is_ok());
        prop_assert_eq!(PATTERNS.with(|all| all[2].is_match(&six)), six.parse::<std::net::Ipv6Addr>().is_ok());
    }
}
