//! The values: bad ones are refused, good ones reach the agent, and all are documented.

use std::fs;

use anyhow::Result;
use nodenet_testkit::Command;
use serde_json::Value;

use crate::helm::{ROOT, Release, file_of, template};

/// What `nodenet validate` says against a file of values, if anything.
fn refusal_by_validate(values: &str) -> Result<Option<String>> {
    let file = file_of(values)?;
    let mut validate = Command::new(env!("CARGO_BIN_EXE_nodenet"));
    let output = validate.args(["validate", "--as", "values"]).arg(file.path()).output()?;
    Ok((!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned()))
}

#[test]
#[ignore = "needs helm"]
fn helm_and_validate_refuse_the_same_values_by_name() -> Result<()> {
    let too_many = format!("targets: [{}]", (0..51).map(|n| format!("t{n}.example,")).collect::<String>());
    for (values, key) in [
        ("findings: {pool-to-small: {ignore: true}}", "pool-to-small"),
        ("targets: [shop/good]", "namespace/service:port"),
        ("canary: {enabled: null}", "enabled"),
        ("security: {nonRoot: null}", "nonRoot"),
        ("interval: 20m", "from 50ms to 10m"),
        ("interval: 10m30s", "from 50ms to 10m"),
        ("probeTimeout: 5ms 4ms", "probeTimeout"),
        ("mesh: {rotation: 1d1s}", "rotation"),
        ("findings: {dns-lossy: {hold: 23h 61m}}", "hold"),
        ("targets: [{target: a, maxLatency: 2m}]", "maxLatency"),
        ("targets: ['http://a/?x', {target: 'b:80', name: 'http://a/'}]", "two are named"),
        ("targets: [{target: '192.0.2.1:80', family: ipv6}]", "family"),
        ("dns: {externalNames: ['https://example.org']}", "externalNames"),
        ("api: {addresses: ['192.0.2.300:6443']}", "addresses"),
        ("overrides: [{nodeSelector: 'a b', findings: {}}]", "nodeSelector"),
        ("overrides: [{nodeSelector: {'a b': c}, findings: {}}]", "a b"),
        ("overrides: [{until: 2027-02-30, findings: {}}]", "until"),
        ("overrides: [{findings: {dns-lossy: {hold: 1d 1s}}}]", "hold"),
        ("port: '9000'", "port"),
        ("nameOverride: no", "nameOverride"),
        ("commonLabels: {tier: 1}", "tier"),
        ("imagePullSecrets: [{}]", "name"),
        ("canery: {enabled: false}", "canery"),
        ("platform: open-shift", "platform"),
        ("port: 70000", "port"),
        ("port: 9978", "mesh.port"),
        ("interval: 5", "interval"),
        ("image: {digest: abc}", "digest"),
        ("hostPaths: {cniConf: etc/cni}", "cniConf"),
        ("hostPaths: {cniData: /var/lib/}", "cniData"),
        ("hostPaths: {data: /var/lib/}", "hold secrets"),
        ("hostPaths: {data: /run/nodenet/data}", "hostPaths.data"),
        ("api: {addresses: ['fd00::1:6443']}", "addresses"),
        ("findings: {dns-lossy: {severity: fatal}}", "severity"),
        ("targets: [{name: db}]", "target"),
        ("agent: {maxUnavailable: 0%}", "maxUnavailable"),
        ("alerts: {critical: {for: soon}}", "for"),
        ("serviceAccount: {create: false}", "serviceAccount.create is false"),
        ("{nodeConditions: {enabled: true}, mesh: {enabled: false}}", "needs mesh.enabled"),
        ("{nodeConditions: {enabled: true}, mesh: {enabled: null}}", "needs mesh.enabled"),
        ("{port: 9978, mesh: {enabled: false}}", "mesh.port"),
        ("hostPaths: {flannel: /var//./run}", "hold secrets"),
        ("hostPaths: {flannel: /run/flannel/..}", "hold secrets"),
        ("hostPaths: {resolvConf: /}", "hold secrets"),
        ("{security: {nonRoot: true}, hostPaths: {data: /dev/shm/nodenet/a}}", "hostPaths.state"),
        ("hostPaths: {state: /var/lib}", "hostPaths.state"),
        ("history: {maxSize: 2GiB}", "maxSize"),
        ("findings: {dns-lossy: null}", "dns-lossy"),
        ("agent: {replicas: null}", "replicas"),
        ("mesh: null", "mesh"),
        ("nameOverride: 1e3", "nameOverride"),
        (&too_many, "targets"),
    ] {
        let error = template("nodenet", values).expect_err(values).to_string();
        assert!(error.contains(key), "{values}: {error}");
        let error = refusal_by_validate(values)?;
        assert!(error.as_ref().is_some_and(|error| error.contains(key)), "{values}: {error:?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn helm_and_validate_take_the_same_values() -> Result<()> {
    for values in [
        "---\ninterval: 5s\n---\n",
        "{probeEgress: n, port: 9_000, interval: null, history: null}",
        "{nodeConditions: {enabled: true, after: 0h 10s}, dns: {service: ''}}",
        "{nodeConditions: {enabled: false}, mesh: {enabled: false}}",
        "serviceAccount: {create: false, name: own}",
        "{agent: {nodeSelector: , podLabels: , podAnnotations: }, canary: {podLabels: , podAnnotations: }}",
        "hostPaths: {flannel: /var/run/flannel, cniData: /etcetera, data: /run/nodenet-data}",
    ] {
        template("nodenet", values)?;
        assert_eq!(refusal_by_validate(values)?, None, "{values}");
    }
    Ok(())
}

/// Runs in an empty network namespace, since `check` would probe the targets.
fn refusal_by_the_binary(values: &str) -> Result<Option<String>> {
    let file = file_of(Release::with(values)?.settings_file())?;
    let mut check = Command::new("unshare");
    check.args(["--map-root-user", "--net", env!("CARGO_BIN_EXE_nodenet"), "check", "-o", "json", "--config"]);
    let output = check.arg(file.path()).output()?;
    let reported = serde_json::from_slice::<Value>(&output.stdout).is_ok_and(|report| report["schema"] == 1);
    Ok((!reported).then(|| String::from_utf8_lossy(&output.stderr).into_owned()))
}

#[test]
#[ignore = "needs helm and unshare"]
fn the_binary_accepts_the_rendered_settings() -> Result<()> {
    let everything = "
api: {addresses: ['192.0.2.1:6443', '[fd00::1]:6443'], events: false}
dns: {service: dns/coredns, externalNames: [upstream.example]}
log: {format: json, level: debug}
mesh: {peers: 20, rotation: 2m}
security: {readPods: false, nonRoot: true, restrictRoutes: true}
findings: {pool-too-small: {ignore: true}, packet-loss: {severity: critical, hold: 2m}}
targets: [shop/db:5432, '[fd00::2]:80', {target: 'http://192.0.2.2/', name: site, severity: critical, vantage: host}]";
    let oddly_written = "
interval: 0m 600s
probeTimeout: 5ms5ms
probeEgress: no
pool: {leakGrace: 6d 24h, bridges: ['br0, br1']}
dns: {externalNames: [Example.ORG., _sip._tcp.example.org]}
targets: [' db ', 'HTTPS://[::ffff:192.0.2.1]:0443?a=b#c d', {target: db, name: '1.10'}]
overrides:
- {nodeSelector: 'pool in (a, b),!spot', until: 2027-01-31, findings: {dns-lossy: {hold: 1d}}}
- {nodeSelector: {matchLabels: {spot: 'true'}}, until: 2027-01-31T18:00:00+02:00, findings: {dns-lossy: {}}}";
    for values in [everything, oddly_written] {
        assert_eq!((refusal_by_the_binary(values)?, refusal_by_validate(values)?), (None, None), "{values}");
    }
    for values in ["", "{canary: {enabled: false}, mesh: {enabled: false}}", "hostPaths: {cniConf: none}"] {
        assert_eq!(refusal_by_the_binary(values)?, None, "{values}");
    }
    Ok(())
}

/// Stops at maps whose keys are the user's own.
pub fn value_names(schema: &Value, prefix: &str) -> Vec<String> {
    let Some(properties) = schema["properties"].as_object() else { return vec![prefix.to_owned()] };
    let below = |(key, schema): (&String, &Value)| value_names(schema, format!("{prefix}.{key}").trim_matches('.'));
    properties.iter().flat_map(below).collect()
}

#[test]
fn every_value_is_documented() -> Result<()> {
    let read = |path: &str| fs::read_to_string(format!("{ROOT}/{path}"));
    let docs = read("docs/reference/chart-values.md")?;
    let mut missing = value_names(&serde_json::from_str(&read("chart/values.schema.json")?)?, "");
    // `global` and `enabled` belong to a parent chart.
    missing.retain(|name| !["global", "enabled"].contains(&name.as_str()));
    missing.retain(|name| {
        let shared = name.split_once('.').filter(|(first, _)| ["agent", "canary"].contains(first));
        let in_shared_table = shared.is_some_and(|(_, rest)| docs.contains(&format!("| `{rest}` |")));
        !(in_shared_table || docs.contains(&format!("`{name}`")) || docs.contains(&format!("`{name}.")))
    });
    assert!(missing.is_empty(), "{missing:?}");
    Ok(())
}
