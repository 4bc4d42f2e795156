//! The tickets that people bring, each held against what busybox in the same pod gets.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::probes::with_rule;
use super::{answers, field, make_namespace};
use crate::harness::{Lab, PATIENCE, eventually, serving};

const OUTSIDE: &str = "198.51.100.1:8091";

fn with_api(lab: &Lab, test: impl FnOnce() -> Result<()>) -> Result<()> {
    let _remove = lab.undo(|lab| lab.kubectl(&["delete", "namespace", "shop"]));
    make_namespace(lab, "shop")?;
    lab.apply(include_str!("tickets.yaml"))?;
    lab.kubectl(&["-n", "shop", "rollout", "status", "daemonset/worker", "--timeout=180s"])?;
    lab.kubectl(&["-n", "shop", "wait", "--for=condition=Ready", "pods", "--all", "--timeout=180s"])?;
    eventually("the Service works", PATIENCE, || fetches(lab, "web", "http://api/", "fine"))?;
    test()
}

fn inside(lab: &Lab, pod: &str, script: &str) -> Result<String> {
    lab.kubectl(&["-n", "shop", "exec", pod, "-c", "main", "--", "sh", "-c", script])
}

/// `wanted` is part of the body, or of wget's complaint.
fn fetches(lab: &Lab, pod: &str, url: &str, wanted: &str) -> Result<()> {
    let got = inside(lab, pod, &format!("(timeout 4 wget -qO- {url} || echo gave up) 2>&1 | tail -c 200"))?;
    ensure!(got.contains(wanted), "wget {url} in {pod} gives {got:?}, not {wanted:?}");
    Ok(())
}

fn probe(lab: &Lab, question: &str, wanted: &str, phrases: &[&str]) -> Result<()> {
    answers(lab, &format!("{question} --probe"), wanted, phrases).map(drop)
}

/// How long the pod's own client takes for the slowest of these requests, in whole seconds.
fn worst_of(lab: &Lab, count: u32, url: &str) -> Result<u64> {
    let times =
        inside(lab, "web", &format!("for i in $(seq {count}); do time -p wget -qO /dev/null {url}; done 2>&1; true"))?;
    let seconds = times.lines().filter_map(|line| line.strip_prefix("real ")?.split('.').next()?.parse().ok());
    seconds.max().with_context(|| format!("no time in {times}"))
}

pub fn bad_servers(lab: &Lab) -> Result<()> {
    with_api(lab, || {
        probe(lab, "web http://api/absent?token=hush", "reachable", &["(api-1) answers HTTP 404: 0 of "])?;
        ensure!(!lab.kubectl(&["-n", "shop", "get", "pods", "-o", "json"])?.contains("hush"));
        with_rule(lab, "w1", "forward", "tcp dport 8081 tcp flags psh reject with tcp reset", || {
            fetches(lab, "web", &format!("http://{}:8081/", field(lab, "pod/api-1", ".status.podIP")?), "reset")?;
            probe(lab, "web http://api:81/", "blocked connection-reset", &["1 of 2 backends (api-1 on w1)"])
        })?;
        fetches(lab, "web", "http://api:82/", "gave up")?;
        probe(lab, "web http://api:82/", "blocked no-response", &["all 2 backends"])?;
        fetches(lab, "web", "http://api:83/", "503")?;
        probe(lab, "web http://api:83/", "blocked http-error", &["503 Service Unavailable"])?;
        probe(lab, "web api:83", "reachable", &[])?;
        ensure!(worst_of(lab, 1, "http://api:84/")? >= 2);
        probe(lab, "web http://api:84/", "blocked connection-slow", &["the wait is for the server"])
    })
}

/// The API server's certificate comes from a private authority.
pub fn certificates(lab: &Lab) -> Result<()> {
    with_api(lab, || {
        probe(lab, "web https://kubernetes.default.svc/livez --count 3", "reachable", &["HTTP 200"])?;
        probe(lab, "web https://198.51.100.10:6443/livez", "blocked tls-invalid", &["unknown issuer"])?;
        probe(lab, "trusting https://198.51.100.10:6443/livez --count 3", "reachable", &["HTTP 200"])?;
        probe(lab, "trusting https://other.example:6443/livez", "blocked tls-invalid", &["not for other.example"])
    })
}

pub fn lost_syns(lab: &Lab) -> Result<()> {
    with_api(lab, || {
        let backend = field(lab, "pod/api-1", ".status.podIP")?;
        with_rule(
            lab,
            "w1",
            "forward",
            &format!("ip daddr {backend} tcp flags == syn numgen inc mod 10 == 0 drop"),
            || {
                ensure!(worst_of(lab, 10, &format!("http://{backend}:8080/"))? >= 1);
                let phrases = ["to 1 of 2 backends (api-1 on w1)", "RetransSegs", "has never overflowed"];
                probe(lab, "web http://api/ --count 30", "blocked connection-lossy", &phrases)
            },
        )
    })
}

pub fn full_accept_queue(lab: &Lab) -> Result<()> {
    with_api(lab, || {
        let url = format!("http://{}:8085/", field(lab, "pod/api-1", ".status.podIP")?);
        inside(
            lab,
            "api-1",
            "kill -STOP $(cat /www/pid); for i in $(seq 12); do timeout 1 nc 127.0.0.1 8085 -e true; done; true",
        )?;
        fetches(lab, "web", &url, "gave up")?;
        probe(lab, "web api:85", "blocked accept-queue-full", &["api-1 does not accept", "ListenOverflows"])
    })
}

pub fn slow_lookups(lab: &Lab) -> Result<()> {
    with_api(lab, || {
        // The type follows the DNS header and the 18 bytes of the name.
        with_rule(lab, "switch", "input", "udp dport 53 @th,304,16 28 drop", || {
            eventually("cluster DNS has forgotten the answer", PATIENCE, || {
                let started = Instant::now();
                inside(lab, "web", "timeout 5 nc upstream.example 53 -e true; true")?;
                ensure!(started.elapsed() > Duration::from_secs(4), "the pod's own lookup is quick");
                Ok(())
            })?;
            let answer = super::why(lab, "web upstream.example:53 --probe")?.to_string();
            let is_named = ["\"dns-slow\"", "the AAAA query for upstream.example"].iter().all(|it| answer.contains(it));
            ensure!(is_named, "{answer}");
            Ok(())
        })
    })
}

pub fn black_hole(lab: &Lab) -> Result<()> {
    with_api(lab, || {
        serving(
            lab,
            "switch",
            OUTSIDE,
            || "x".repeat(20_000) + "end",
            || {
                let (url, client) = (format!("http://{OUTSIDE}/"), field(lab, "pod/web", ".status.podIP")?);
                fetches(lab, "web", &url, "end")?;
                let _mend = lab.undo(|lab| lab.sh("cp", &format!("ip route del {client}")));
                with_rule(lab, "cp", "output", "icmp type destination-unreachable icmp code frag-needed drop", || {
                    lab.sh("cp", &format!("ip route add {client} dev cni0 mtu lock 1380"))?;
                    fetches(lab, "web", &url, "gave up")?;
                    probe(lab, &format!("web {url}"), "blocked large-packets-lost", &["kept to 1360 bytes"])
                })
            },
        )
    })
}

pub fn one_node_not_allowed(lab: &Lab) -> Result<()> {
    with_api(lab, || {
        serving(
            lab,
            "switch",
            OUTSIDE,
            || "fine".into(),
            || {
                with_rule(lab, "w1", "forward", "tcp dport 8091 drop", || {
                    let on =
                        |node| field(lab, "pods", &format!(".items[?(@.spec.nodeName==\"{node}\")].metadata.name"));
                    let worker =
                        |node| Ok::<_, anyhow::Error>(on(node)?.rsplit(' ').next().unwrap_or_default().to_owned());
                    let (url, failing, working) = (format!("http://{OUTSIDE}/"), worker("w1")?, worker("cp")?);
                    fetches(lab, &failing, &url, "gave up")?;
                    fetches(lab, &working, &url, "fine")?;
                    let phrases =
                        [&format!("from {failing} on w1: "), &format!("not seen from {working}"), "has the node w1"];
                    probe(lab, &format!("ds/worker {url}"), "blocked connection-fails", &phrases)
                })
            },
        )
    })
}

pub fn detached_link(lab: &Lab) -> Result<()> {
    with_api(lab, || {
        let index = inside(lab, "api-1", "cat /sys/class/net/eth0/iflink")?;
        lab.sh("w1", &format!("ip link set $(ip -o link | sed -n 's/^{index}: \\([^@]*\\)@.*/\\1/p') nomaster"))?;
        fetches(lab, "api-1", "http://api/", "gave up")?;
        probe(lab, "api-1 kube-system/svc/kube-dns:53", "blocked pod-link-broken", &["nothing reaches api-1"])?;
        probe(lab, "web http://api/", "blocked pod-link-broken", &["nothing reaches api-1"])
    })
}

pub fn forgotten_while_idle(lab: &Lab) -> Result<()> {
    const SETTING: &str = "net.netfilter.nf_conntrack_tcp_timeout_established";
    with_api(lab, || {
        probe(lab, "web http://api/ --count 3 --idle 6s", "reachable", &["held idle, it works"])?;
        let usual = lab.sh("cp", &format!("sysctl -n {SETTING}"))?;
        let _mend = lab.undo(|lab| lab.sh("cp", &format!("sysctl -w {SETTING}={usual}")));
        lab.sh("cp", &format!("sysctl -w {SETTING}=3"))?;
        // A forgotten connection is sent to a backend anew, and only the other one resets it.
        let pooled = "(sleep 6; printf 'GET / HTTP/1.0\\r\\n\\r\\n'; sleep 1) | nc api 80";
        let replies = inside(lab, "web", &format!("for i in $(seq 12); do {pooled} & sleep 0.1; done 2>&1; wait"))?;
        ensure!(replies.matches("fine").count() < 12, "the pod's own connections survive");
        for to in ["http://api/", "api:80"] {
            probe(lab, &format!("web {to} --count 3 --idle 6s"), "blocked connection-reset", &["after 6s idle"])?;
        }
        Ok(())
    })
}

/// No balancer exists, so only kube-proxy's short cut can answer.
pub fn balancer_from_a_pod(lab: &Lab) -> Result<()> {
    with_api(lab, || {
        let patch = |more: &[&str]| lab.kubectl(&[&["-n", "shop", "patch", "service", "api"], more].concat());
        patch(&["-p", r#"{"spec": {"type": "LoadBalancer"}}"#])?;
        patch(&[
            "--subresource=status",
            "-p",
            r#"{"status": {"loadBalancer": {"ingress": [{"ip": "203.0.113.9"}]}}}"#,
        ])?;
        eventually("kube-proxy has the address", PATIENCE, || fetches(lab, "web", "http://203.0.113.9/", "fine"))?;
        probe(lab, "web http://203.0.113.9/ --count 3", "reachable", &["proves nothing for clients outside"])
    })
}

pub fn no_local_port(lab: &Lab) -> Result<()> {
    with_api(lab, || {
        let pod = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "greedy", "namespace": "shop"}, "spec": {
            "nodeName": "cp",
            "terminationGracePeriodSeconds": 0,
            "securityContext": {"sysctls": [{"name": "net.ipv4.ip_local_port_range", "value": "40000 40007"}]},
            "containers": [{"name": "main", "image": "localhost/busybox:lab"}],
        }});
        lab.apply(&pod.to_string())?;
        lab.kubectl(&["-n", "shop", "wait", "--for=condition=Ready", "pod/greedy", "--timeout=120s"])?;
        let backend = field(lab, "pod/api-1", ".status.podIP")?;
        inside(
            lab,
            "greedy",
            &format!("for i in $(seq 8); do (sleep 60 | nc {backend} 8080) >/dev/null 2>&1 & done; sleep 2"),
        )?;
        fetches(lab, "greedy", &format!("http://{backend}:8080/"), "assign requested address")?;
        probe(lab, &format!("greedy {backend}:8080"), "blocked local-ports-exhausted", &["and 8 local ports"])
    })
}

pub fn sound_path(lab: &Lab) -> Result<()> {
    with_api(lab, || {
        let questions =
            ["web http://api/", "web api:80", "ds/worker http://api/", "web https://kubernetes.default/livez"];
        questions.iter().cycle().take(50).try_for_each(|question| probe(lab, question, "reachable", &[]))
    })
}
