//! The agent and the canary at their stated limits, and when what they stand on is odd or taken away.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::harness::{Lab, PATIENCE, Test, eventually, shape};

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
