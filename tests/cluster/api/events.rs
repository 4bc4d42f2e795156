use anyhow::{Result, ensure};

use crate::harness::shape::STANDARD;
use crate::harness::{Lab, PATIENCE, Test, eventually};

pub fn tests() -> Vec<Test> {
    vec![Test::new("api::events-show-in-describe-node", &STANDARD, events_show_in_describe_node)]
}

fn events_show_in_describe_node(lab: &Lab) -> Result<()> {
    // A new agent has its whole burst of Events, whatever earlier tests caused.
    let own_agent = ["-l", "app.kubernetes.io/component=agent", "--field-selector", "spec.nodeName=cp"];
    lab.kubectl(&[&["-n", "nodenet", "delete", "pods"], &own_agent[..]].concat())?;
    lab.wait_healthy()?;
    lab.kubectl(&["delete", "--raw", "/api/v1/namespaces/default/events"])?;
    let shows = |words: [&str; 3]| {
        eventually("kubectl shows the Event", PATIENCE, || {
            let text = lab.kubectl(&["describe", "node", "cp"])?;
            ensure!(text.lines().any(|line| words.iter().all(|word| line.contains(word))), "{text}");
            Ok(())
        })
    };
    {
        let _mend = lab.undo(|lab| lab.sh("cp", "sysctl -w net.ipv4.ip_forward=1"));
        lab.sh("cp", "sysctl -w net.ipv4.ip_forward=0")?;
        shows(["Warning", "NetworkFindingOpened", "ip-forwarding-off"])?;
    }
    shows(["Normal", "NetworkFindingClosed", "ip-forwarding-off"])
}
