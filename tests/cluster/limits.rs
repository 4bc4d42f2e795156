//! The agent and the canary at their stated limits, and when what they stand on is odd or taken away.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::harness::{Lab, PATIENCE, Test, eventually, shape, tenant};

const AGENT: &str = "pgrep -of '^/nodenet agent'";
/// Just under the limit of a lease folder.
const LEASES: &str = "import itertools
for a, b in itertools.product(range(1, 131), range(1000)):
    open(f'fd00:244:0:11:ffff:ffff:{0x1000 + a:x}:{0x1000 + b:x}', 'w').close()";

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("limits::a-deleted-socket-folder-comes-back", &shape::STANDARD, socket_folder_deleted),
        Test::new("limits::a-link-whose-name-is-not-utf8", &shape::STANDARD, odd_link_name),
        Test::new("limits::the-most-leases-and-the-worst-clients-fit", &shape::STANDARD, memory_holds).slow(),
        Test::new("limits::250-of-the-largest-pods-fit", &shape::STANDARD, largest_pods_fit).slow(),
    ]
}

fn socket_folder_deleted(lab: &Lab) -> Result<()> {
    lab.sh("w1", &format!("rm -r /run/nodenet; kill $({AGENT})"))?;
    eventually("the canary probes for the new agent", PATIENCE, || {
        lab.sh("w1", "test -S /run/nodenet/agent.sock")?;
        let report = lab.report("w1")?;
        let mut probes = report.rest["probes"].as_array().into_iter().flatten();
        ensure!(probes.any(|probe| probe["vantage"] == "pod"), "{report:?}");
        lab.check_healthy()
    })
}

fn odd_link_name(lab: &Lab) -> Result<()> {
    let _remove = lab.undo(|lab| lab.sh("w1", r"ip link del $'caf\xe9'"));
    lab.sh("w1", r"ip link add $'caf\xe9' up type bridge; ip addr add 192.0.2.78/32 dev $'caf\xe9'")?;
    eventually("the link is in the snapshot, with its address", PATIENCE, || {
        let snapshot = lab.get("w1", "/snapshot")?.1;
        ensure!(snapshot.contains(r#""name":"caf?""#) && snapshot.contains(r#""cidr":"192.0.2.78/32""#));
        ensure!(snapshot.contains("192.0.2.78/32 added to caf?"), "the timeline lacks it");
        lab.check_healthy()
    })
}

fn memory_holds(lab: &Lab) -> Result<()> {
    const IN_LEASES: &str = "cd /var/lib/cni/networks/*/";
    let agent = lab.sh("w1", AGENT)?;
    let _remove = lab.undo(|lab| lab.sh("w1", &format!("{IN_LEASES}; find . -name '*:ffff:ffff:*' -delete")));
    lab.sh("w1", &format!("{IN_LEASES}; python3 -c \"{LEASES}\""))?;
    eventually("they are counted", PATIENCE, || {
        let report = lab.report("w1")?;
        let mut pools = report.rest["pools"].as_array().into_iter().flatten();
        ensure!(pools.any(|pool| pool["used"].as_u64() >= Some(130_000)), "{}", report.rest["notes"]);
        Ok(())
    })?;

    let slow_headers = format!("GET / HTTP/1.1\r\nCookie: {}", "x".repeat(15_000));
    lab.in_network("w1", || {
        let mut crowd = std::collections::VecDeque::new();
        // Long enough for the first clients to be let go, and for many rounds.
        for _ in 0..40 {
            for address in ["127.0.0.1:9977", "[::1]:9977", "198.51.100.11:9977", "[fd00:1::11]:9977"] {
                for request in
                    ["GET /snapshot HTTP/1.1\r\n\r\n", &slow_headers, &slow_headers, &slow_headers, &slow_headers]
                {
                    let mut client = TcpStream::connect_timeout(&address.parse::<SocketAddr>()?, PATIENCE)?;
                    client.write_all(request.as_bytes())?;
                    crowd.push_back(client);
                }
            }
            crowd.drain(..crowd.len().saturating_sub(400));
            sleep(Duration::from_secs(1));
        }
        Ok(())
    })?;
    ensure!(lab.sh("w1", AGENT)? == agent, "the agent was killed");
    print!("[{}] ", lab.sh("w1", &format!("grep -E 'VmHWM|RssFile' /proc/{agent}/status | xargs"))?);
    Ok(())
}

/// Nearly the 1.5 MB that etcd stores, in one of the shapes that cost a reader most.
fn largest_pod(number: usize) -> Value {
    let addresses = |count| (0..count).map(|n| format!("10.20.{}.{},", n / 250 % 250, n % 250)).collect::<String>();
    let proxy = |list| json!([{"name": "HTTPS_PROXY", "value": "proxy"}, {"name": "NO_PROXY", "value": list}]);
    let container = match number % 10 {
        // 9 MB as the API server's JSON.
        0 => json!({"args": ["<".repeat(1_500_000)]}),
        1 => {
            json!({"env": (0..1500).map(|n| json!({"name": format!("V{n}")})).collect::<Vec<_>>(), "args": ["x".repeat(1_400_000)]})
        }
        2..5 => json!({"env": proxy(addresses(128)), "args": ["x".repeat(1_500_000)]}),
        _ => json!({"env": proxy(addresses(114_000))}),
    };
    let mut pod = tenant::pod(&format!("{number}-{}", "n".repeat(240)), container, json!({}));
    if number % 10 == 1 {
        pod["metadata"]["labels"] = (0..5000).map(|n| (n.to_string(), "")).collect();
    }
    pod
}

fn largest_pods_fit(lab: &Lab) -> Result<()> {
    const PODS: usize = 250;
    const LEASE: &str = "/var/lib/cni/networks/lab/10.244.11.250";
    const LONG: Duration = Duration::from_secs(600);
    let shows = |condition: &str| {
        let ask = format!("curl -s localhost:9977/snapshot | jq -e '.cluster | {condition}'");
        eventually(condition, LONG, || lab.sh("w1", &ask)).map(drop)
    };
    let has_pods =
        |count| shows(&format!(r#"[.pods.present[] | select(.name | startswith("team/"))] | length == {count}"#));
    let remove_pods = |lab: &Lab| {
        let delete =
            format!(r#"delete --raw "/api/v1/namespaces/team/pods/$n-{}?gracePeriodSeconds=0""#, "n".repeat(240));
        lab.sh("cp", &format!("for n in $(seq 0 {}); do kubectl {delete} &>/dev/null || true; done", PODS - 1))
    };
    tenant::admit(lab)?;
    let (agent, before) = (lab.sh("w1", AGENT)?, tenant::agents_memory(lab)?);
    // The kubelet would refuse most of them, and the agent is not sent finished pods.
    lab.cluster(&["stop", "w1", "kubelet"])?;
    let _start = lab.undo(|lab| lab.cluster(&["start", "w1", "kubelet"]));
    let _remove = lab.undo(|lab| lab.sh("w1", &format!("rm -f {LEASE}")).and(remove_pods(lab)));
    let mut highest = before;
    thread::scope(|scope| {
        let work = scope.spawn(|| {
            (0..PODS).try_for_each(|number| tenant::create(lab, &largest_pod(number)))?;
            has_pods(PODS)?;
            // A lease that looks leaked makes the agent list them all, as it does when it starts.
            let listed_at = lab.sh("w1", "curl -s localhost:9977/snapshot | jq .cluster.pods_listed_at")?;
            lab.sh("w1", &format!("touch -d '1 hour ago' {LEASE}"))?;
            shows(&format!(".pods_listed_at != {listed_at}"))?;
            lab.sh("w1", &format!("rm {LEASE}"))?;
            has_pods(PODS)
        });
        while !work.is_finished() {
            highest = highest.max(tenant::agents_memory(lab)?);
            sleep(Duration::from_millis(500));
        }
        work.join().unwrap_or_else(|_| Err(anyhow::anyhow!("a step panicked")))
    })?;
    remove_pods(lab)?;
    has_pods(0)?;
    let after = tenant::agents_memory(lab)?;
    print!("[private bytes: {before} before, {highest} at most, {after} after] ");
    // The allocator keeps about 2 MB of freed heap, and uses it again for the next pods.
    ensure!(after < before + 3_000_000, "it stays at {after} bytes, from {before}");
    ensure!(lab.sh("w1", AGENT)? == agent, "the agent was killed");
    Ok(())
}
