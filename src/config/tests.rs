use std::time::Duration;

use clap::Parser;
use nodenet_core::model::{DiagnosisSettings, Family, Severity, TargetHost, TargetKind, Vantage};

use super::*;

const FULL: &str = include_str!("../../fuzz/seeds/settings/full");

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    settings: SettingsArgs,
}

fn load(flags: &[&str], variables: &[(&str, &str)]) -> Result<Settings, String> {
    let line = Line::try_parse_from([&["nodenet"], flags].concat()).unwrap();
    let environment = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into());
    line.settings.load_with(&environment).map_err(|error| error.to_string())
}

pub fn from_file(text: impl AsRef<[u8]>) -> Result<Settings, String> {
    Document::parse("c.yaml", text.as_ref()).and_then(|file| file.settings()).map_err(|error| error.to_string())
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T, String>, parts: &[&str]) {
    let message = result.unwrap_err();
    assert!(parts.iter().all(|part| message.contains(part)), "{message} lacks one of {parts:?}");
}

#[test]
fn flags_override_variables_which_override_the_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "port: 1\nkubeProxyPort: 1\nmesh: {peers: 1}\n").unwrap();
    let config = ("NODENET_CONFIG", file.path().to_str().unwrap());
    let settings = load(&["--port", "3"], &[config, ("NODENET_PORT", "2"), ("NODENET_KUBE_PROXY_PORT", "2")]).unwrap();
    assert_eq!((settings.port, settings.kube_proxy_port, settings.mesh.peers), (3, 2, 1));
}

#[test]
fn a_flag_replaces_a_list_and_only_the_findings_that_it_names() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, FULL).unwrap();
    let flags = ["--config", file.path().to_str().unwrap(), "--targets", "a.example", "--findings", "dns-lossy: {}"];
    let settings = load(&flags, &[]).unwrap();
    assert_eq!((settings.targets.len(), settings.findings["dns-lossy"].hold), (1, None));
    assert!(settings.findings["pool-too-small"].ignore);
}

#[test]
fn switches_lists_and_findings_can_be_flags() {
    let flags = "--canary-enabled --mesh-enabled=false --node-addresses 192.0.2.1,::2 --node-addresses 192.0.2.1";
    let mut flags: Vec<_> = flags.split(' ').collect();
    flags.extend(["--findings", "{dns-lossy: {ignore: true}}", "--targets", "a.example,b.example:80"]);
    let settings = load(&flags, &[]).unwrap();
    assert!(settings.canary.enabled && !settings.mesh.enabled && settings.findings["dns-lossy"].ignore);
    assert_eq!((settings.node_addresses.len(), settings.targets.len()), (2, 2));
}

#[test]
fn service_links_and_empty_variables_are_not_settings() {
    let variables = [("NODENET_PORT", "tcp://10.96.0.7:9977"), ("NODENET_INTERVAL", ""), ("NODENET_SERVICE_HOST", "x")];
    assert_eq!(load(&[], &variables), Ok(Settings::default()));
}

#[test]
fn the_file_sets_nested_values() {
    let settings = from_file(FULL).unwrap();
    assert_eq!((settings.interval, settings.pool.nearly_full_percent), (Duration::from_secs(10), 80));
    let shop = &settings.targets[1];
    assert_eq!((shop.severity, shop.vantage, shop.family), (Severity::Critical, Vantage::Host, Some(Family::Ipv6)));
    assert_eq!(settings.findings["dns-lossy"].hold, Some(Duration::from_secs(60)));
    assert_eq!(from_file("nodeName: 007\nnamespace: no").map(|it| it.node_name + &it.namespace).unwrap(), "007no");
}

#[test]
fn the_file_reads_the_same_however_it_was_saved() {
    let utf16: Vec<u8> = format!("\u{feff}{FULL}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(from_file(utf16), from_file(FULL));
    for saved in [
        FULL.replace('\n', "\r\n"),
        format!("\u{feff}{FULL}"),
        format!("---\n{FULL}\n\n"),
        format!("---\n# nothing\n---\n{FULL}---\n"),
        FULL.trim_end().to_owned(),
        FULL.replace('\n', " \t# note\n"),
        FULL.replace("true", "True").replace("critical", "CRITICAL").replace("ipv6", "IPv6"),
        FULL.replace("80", "\"80\"").replace("enabled: true", "enabled: yes"),
    ] {
        assert_eq!(from_file(&saved).unwrap(), from_file(FULL).unwrap(), "{saved:?}");
    }
    for empty in ["", "# nothing\n", "---\n", "canary:\ntargets:\nport:\n"] {
        assert_eq!(from_file(empty), Ok(Settings::default()), "{empty:?}");
    }
}

#[test]
fn a_bad_value_is_named_with_its_key_and_place() {
    assert_refused(load(&["--interval", "5"], &[]), &["--interval: interval: bad value \"5\"", "unit"]);
    assert_refused(load(&["--port", "-1"], &[]), &["port", "\"-1\""]);
    assert_refused(load(&[], &[("NODENET_MESH_PEERS", "many")]), &["NODENET_MESH_PEERS", "mesh.peers", "\"many\""]);
    assert_refused(load(&["--port", "9978"], &[]), &["mesh.port", "9978"]);
    assert_refused(load(&["--config", "/no/such.yaml"], &[]), &["cannot read /no/such.yaml"]);
    for (text, parts) in [
        ("port: 1\npool:\n  nearlyFullPercent: 101\n", &["c.yaml, line 3", "pool.nearlyFullPercent", "\"101\""][..]),
        ("api:\n  addresses: ['fd00::1:6443']", &["line 2", "api.addresses", "fd00::1:6443"]),
        ("canary: true", &["line 1", "canary", "keys"]),
        ("canary: [true]", &["line 1", "canary: expected keys", "a list"]),
        ("port: 1\ncni.confDir: etc", &["line 2", "cni.confDir", "absolute"]),
        ("port: 1\n---\nport: 2\n", &["line 3", "second YAML document"]),
        ("port: [1]", &["port", "a list"]),
        ("port: 1\nport: 2\n", &["line 2", "port"]),
        ("log:\n\tformat: json\n", &["line 2", "tab"]),
        ("findings:\n  dns-lossy:\n    severity: page", &["line 3", "findings.dns-lossy.severity", "\"page\""]),
        ("targets:\n- a.example\n- a.example\n", &["line 3", "two are named"]),
        ("targets:\n- {target: '192.0.2.1:80', family: ipv6}", &["line 2", "not an IPv6 address"]),
        ("targets:\n- {name: a}", &["line 2", "no `target`"]),
    ] {
        assert_refused(from_file(text), parts);
    }
    assert_refused(from_file(b"port: 1\n# caf\xe9\n"), &["line 2", "UTF-8"]);
}

#[test]
fn an_unknown_name_gets_the_nearest() {
    for (text, nearest) in [
        ("intervall: 5s", "interval"),
        ("NodeName: a", "nodeName"),
        ("cni: {conf_dir: /a}", "cni.confDir"),
        ("leakGrace: 1m", "pool.leakGrace"),
        ("canry: {enabled: true}", "canary"),
        ("findings: {pool-to-small: {ignore: true}}", "pool-too-small"),
        ("findings: {dns-lossy: {ignored: true}}", "ignore"),
        ("targets: [{target: a.example, severty: warning}]", "severity"),
    ] {
        assert_refused(from_file(text), &["c.yaml, line 1", &format!("did you mean {nearest:?}?")]);
    }
}

#[test]
fn a_name_that_is_like_none_gets_no_guess() {
    for (text, hint) in [
        ("replicas: 2", "lists them"),
        ("image: nodenet", "lists them"),
        ("canary: {foo: 1}", "expected one of enabled, uid, service"),
        ("dns: {enabled: false}", "expected one of service, externalNames"),
        ("findings: {dns-down: {ignore: true}}", "nodenet explain"),
        ("findings: {dns-lossy: {mute: true}}", "expected one of ignore, severity, hold"),
        ("targets:\n- db.example.org: 5432", "write \"db.example.org:5432\", with no space"),
    ] {
        let message = from_file(text).unwrap_err();
        assert!(message.contains(hint) && !message.contains("did you mean"), "{message}");
    }
}

#[test]
fn a_name_stays_as_it_was_written_and_a_number_may_be_spelt_in_any_way() {
    for name in ["1.10", "0x1F", "0o17", "4e21", "1e999", "1_000", "+1", "-0", "007", "True", "no", ".inf", ".NaN"] {
        let block = format!("# é\ntargets:\n- target: a.example\n  name: {name} # note\n");
        let aliased = format!("pool: {{bridges: [&n {name}]}}\ntargets: [{{target: a.example, name: *n}}]");
        for text in [block.replace('\n', "\r\n"), format!("\u{feff}{block}"), block, aliased.clone()] {
            assert_eq!(from_file(&text).unwrap().targets[0].name, name, "{text}");
        }
        assert_eq!(from_file(aliased).unwrap().pool.bridges, [name]);
    }
    for port in ["8000", "0x1F40", "8e+03", "8000.0", "8_000", "'8000'"] {
        assert_eq!(from_file(format!("port: {port}")).unwrap().port, 8000);
    }
}

#[test]
fn input_past_the_limits_is_refused() {
    let targets = |count| format!("targets:\n{}", (0..count).map(|n| format!("- n{n}.example\n")).collect::<String>());
    assert_eq!(from_file(targets(50)).unwrap().targets.len(), 50);
    assert_refused(from_file(targets(51)), &["51", "at most 50"]);
    assert_refused(from_file("#".repeat(2 << 20)), &["1 MiB"]);
    assert_refused(from_file(format!("port: {}", "[".repeat(100_000))), &["line 1"]);
    let laughs: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    assert_refused(from_file(format!("a0: &a0 x\n{laughs}")), &["not valid YAML"]);
    let echoes = format!("a: &a {}\nb: [{}]", "x".repeat(900_000), "*a,".repeat(3));
    assert_refused(from_file(echoes), &["not valid YAML"]);
    assert_refused(load(&["--config", "/dev/zero"], &[]), &["1 MiB"]);
}

#[test]
fn each_form_of_target_is_recognised() {
    let name = |name: &str| TargetHost::Name(name.into());
    let six = || TargetHost::Address("2001:db8::1".parse().unwrap());
    for (text, kind) in [
        ("_sip._tcp.Example.org.", TargetKind::Dns { name: "_sip._tcp.example.org.".into() }),
        ("db:5432", TargetKind::Tcp { host: name("db"), port: 5432 }),
        ("[2001:db8::1]:22", TargetKind::Tcp { host: six(), port: 22 }),
        ("HTTP://web?a=1#b", TargetKind::Http { host: name("web"), port: 80, tls: false, path: "/?a=1".into() }),
        ("https://[2001:db8::1]/up", TargetKind::Http { host: six(), port: 443, tls: true, path: "/up".into() }),
        ("shop/db:sql", TargetKind::Service { service: "shop/db".into(), port: "sql".into() }),
    ] {
        assert_eq!(parse_target(text).unwrap().kind, kind);
    }
    for (text, cause) in [
        ("2001:db8::1:443", "brackets"),
        ("http://2001:db8::1/", "brackets"),
        ("192.0.2.1", "needs a port"),
        ("192.0.2.300:80", "expected a DNS name"),
        ("db:0", "port"),
        ("db:65536", "port"),
        ("shop/db", "namespace/service:port"),
        ("ftp://files", "http or https"),
        ("http://web/a b", "percent-encoded"),
    ] {
        assert_refused(parse_target(text).map_err(|error| error.to_string()), &[text, cause]);
    }
}

#[test]
fn no_message_or_name_repeats_a_secret() {
    assert_eq!(parse_target("https://web/up?key=hunter2").unwrap().name, "https://web/up");
    for text in [
        "https://me:hunter2@web/",
        "https://me:hun?ter2@web/",
        "https://me:hunter2/@web/",
        "https://me:hunter2,x@web/",
        "me:hunter2@db:5432",
        "https://web:0/?key=hunter2",
    ] {
        let messages = [
            parse_target(text).unwrap_err().to_string(),
            load(&["--targets", text], &[]).unwrap_err(),
            from_file(format!("targets:\n- {text}\n")).unwrap_err(),
            from_file(format!("targets:\n- {text}: [\n")).unwrap_err(),
        ];
        assert!(messages.iter().all(|message| !message.contains("hun") && !message.contains("ter2")), "{messages:#?}");
    }
}

#[test]
fn diagnosis_has_the_same_defaults() {
    assert_eq!(Settings::default().for_diagnosis().leak_grace, DiagnosisSettings::default().leak_grace);
    assert_eq!(Settings::default().pool.nearly_full_percent, DiagnosisSettings::default().nearly_full_percent);
    assert_eq!(Settings::default().pool.bridges, DiagnosisSettings::default().counted_bridges);
}

#[test]
fn a_target_may_have_a_latency_statuses_and_a_selector() {
    let target = |keys: &str| from_file(format!("targets: [a, {{target: 'http://a/', {keys}}}]"));
    let targets = target("maxLatency: 250ms, expectStatus: [2xx, 401], nodeSelector: {pool: edge}").unwrap().targets;
    assert_eq!(targets[1].max_latency, Some(std::time::Duration::from_millis(250)));
    assert_eq!(targets[1].expect_status, [200..=299, 401..=401]);
    let selected = |pool: &str| selected_targets(&targets, &[("pool".into(), pool.into())].into());
    assert_eq!((selected("edge"), selected("core")), ([1].into(), [].into()));
    assert_eq!(target("expectStatus: 503").unwrap().targets[1].expect_status, [503..=503]);
    for bad in ["99", "600", "1xx", "20x", "+200", "ok", "[]", "true", "200.5", "{a: b}"] {
        assert_refused(target(&format!("expectStatus: '{bad}'")), &["200 to 599"]);
    }
    assert_refused(target("maxLatency: 250"), &["with its unit"]);
    assert_refused(target("nodeSelector: {}"), &["leave it out"]);
    assert_refused(from_file("targets: [{target: 'a:80', expectStatus: 200}]"), &["needs an http or https URL"]);
}
