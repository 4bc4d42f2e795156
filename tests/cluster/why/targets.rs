//! `check --target` and the agent's own targets meet a Service as `why` does, and as a real client does.

use anyhow::{Result, ensure};

use super::{agrees, in_shop};
use crate::harness::{Lab, PATIENCE, eventually};

/// Each target, what `why` answers from the pod `web` on cp, and the words of the target's failure there.
const CASES: [(&str, &str, &str); 8] = [
    ("db:80", "reachable", ""),
    ("alias:80", "reachable", ""),
    ("outside:53", "reachable", ""),
    ("headless:8080", "reachable", ""),
    ("headless:80", "blocked target-port-wrong", "targetPort, 8080"),
    ("numeric:80", "blocked external-name-invalid", "resolve phase"),
    ("db:84", "blocked target-port-wrong", "targetPort"),
    ("local:80", "blocked no-local-endpoint", "no ready endpoint is on this node"),
];

const VALUES: &str = "targets: [shop/db:80, shop/alias:80, shop/outside:53, shop/headless:8080, shop/headless:80, \
                          shop/numeric:80, shop/db:84, shop/local:80]";

pub fn agree_with_why(lab: &Lab) -> Result<()> {
    in_shop(lab, || {
        for (to, wanted, words) in CASES {
            agrees(lab, "web", to, wanted, &[])?;
            // No agent listens on this port, so the command's own look is all that counts.
            let text = lab.sh("cp", &format!("{} check --port 9976 -t shop/{to} || true", Lab::binary()))?;
            let verdict = if words.is_empty() { "healthy" } else { "failing: target-failing" };
            ensure!(text.starts_with(verdict) && text.contains(words), "{to}: {text}");
        }
        lab.deploy(VALUES)?;
        eventually("the agents say the same", PATIENCE, || {
            let (on_cp, on_w1) = (lab.get("cp", "/healthz")?.1, lab.get("w1", "/healthz")?.1);
            for (to, _, words) in CASES {
                let is_named = on_cp.contains(&format!("Target shop/{to} fails"));
                ensure!(is_named != words.is_empty() && on_cp.contains(words), "{to}: {on_cp}");
            }
            ensure!(!on_w1.contains("shop/local:80"), "{on_w1}");
            Ok(())
        })
    })
}
