//! `--probe` for a developer who has only the stock `edit` role, and so gets a stand-in.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{dropping, is_answer, why_in};
use crate::harness::{Lab, PATIENCE, eventually, tenant, throughout};

/// The stand-in waits 20 s for a client that has gone.
const TO_END_BY_ITSELF: Duration = Duration::from_secs(60);

pub fn kubeconfig_of(lab: &Lab, user: &str) -> Result<String> {
    let mut config: Value = serde_json::from_str(&lab.kubectl(&["config", "view", "--raw", "-o", "json"])?)?;
    config["users"][0]["user"]["as"] = user.into();
    let path = lab.state.join(format!("{user}.conf"));
    std::fs::write(&path, config.to_string())?;
    Ok(path.display().to_string())
}

struct Team<'a> {
    lab: &'a Lab,
    flags: String,
}

fn in_team(lab: &Lab, test: impl FnOnce(&Team) -> Result<()>) -> Result<()> {
    let _remove = lab.undo(|lab| lab.kubectl(&["delete", "namespace", "team"]));
    tenant::admit(lab)?;
    lab.kubectl(&["label", "namespace", "team", "pod-security.kubernetes.io/enforce=restricted"])?;
    lab.apply(include_str!("team.yaml"))?;
    let team = Team { lab, flags: format!("-n team --kubeconfig {}", kubeconfig_of(lab, "tenant")?) };
    team.kubectl("wait --for=condition=Available deployment/web --timeout=120s")?;
    team.kubectl("wait --for=condition=Ready pod/api --timeout=120s")?;
    eventually("the Service works", PATIENCE, || team.connect())?;
    test(&team)
}

impl Team<'_> {
    fn kubectl(&self, words: &str) -> Result<String> {
        self.lab.kubectl(&Vec::from_iter(["-n", "team"].into_iter().chain(words.split(' '))))
    }

    fn connect(&self) -> Result<String> {
        self.kubectl("exec deploy/web -c main -- nc -w 2 api 80 -e true")
    }

    fn ask(&self, question: &str, wanted: &str, phrases: &[&str]) -> Result<Value> {
        is_answer(why_in(self.lab, "cp", &format!("{} {question}", self.flags))?, question, wanted, phrases)
    }

    fn probes(&self) -> Result<String> {
        self.kubectl("get jobs,pods -l nodenet-probe -o name")
    }

    fn nothing_is_left(&self) -> Result<()> {
        let left = self.probes()?;
        ensure!(left.is_empty(), "left behind: {left}");
        Ok(())
    }
}

pub fn sound_and_cut_off(lab: &Lab) -> Result<()> {
    in_team(lab, |team| {
        let mut text = lab.command(&["net", "cp", &Lab::binary(), "why", "deploy/web", "api:80"]);
        let text = String::from_utf8(text.args(team.flags.split(' ')).output()?.stdout)?;
        ensure!(
            text.starts_with("unknown: the objects show nothing in the way") && text.contains("With --probe"),
            "{text}"
        );
        team.ask(
            "deploy/web api.vendor.example:443",
            "unknown",
            &["api.vendor.example is a name outside the cluster\""],
        )?;

        let question = "deploy/web api:80 --probe --count 3";
        team.ask(question, "reachable", &["w1 and w2 report nothing on this path", "a stand-in sent the probe"])?;
        team.ask("deploy/web upstream.example:53 --probe", "reachable", &[])?;
        team.ask("deploy/web kube-system/svc/kube-dns:53 --probe", "reachable", &[])?;
        team.nothing_is_left()?;

        // The bridge plugin switches forwarding on for each new pod.
        let _mend = lab.undo(|lab| lab.sh("w1", "sysctl -w net.ipv4.ip_forward=1"));
        lab.sh("w1", "sysctl -w net.ipv4.ip_forward=0")?;
        eventually("the agent names it", PATIENCE, || {
            lab.sh("w1", "curl -s localhost:9977/healthz | grep ip-forwarding-off")
        })?;
        let answer = why_in(lab, "cp", &format!("{} {question}", team.flags))?;
        ensure!(answer["verdict"] == "reachable" && answer.to_string().contains("ip-forwarding-off"), "{answer:#}");
        team.connect()?;

        for values in ["", "security: {restrictRoutes: true}"] {
            lab.deploy(values)?;
            dropping(lab, "w1", "forward", "", || {
                ensure!(team.connect().is_err());
                eventually("the node's finding is given", PATIENCE, || {
                    team.ask(question, "blocked forward-blocked", &[])
                })
            })?;
        }
        team.nothing_is_left()
    })
}

pub fn stand_in_is_harmless(lab: &Lab) -> Result<()> {
    in_team(lab, |team| {
        let real = team.kubectl("get pods -l app=web -o name")?;
        for (signal, limit) in [("INT", Duration::ZERO), ("KILL", TO_END_BY_ITSELF)] {
            let mut why =
                lab.command(&["net", "cp", &Lab::binary(), "why", "deploy/web", "api:80", "--probe", "--for", "5m"]);
            let mut why = why.args(team.flags.split(' ')).stdout(Stdio::null()).spawn()?;
            let stand_in = eventually("the stand-in runs", PATIENCE, || {
                let pod: Value = serde_json::from_str(&team.kubectl("get pods -l nodenet-probe -o json")?)?;
                ensure!(pod["items"][0]["status"]["phase"] == "Running");
                Ok(pod["items"][0].clone())
            });
            let watched = stand_in.and_then(|pod| {
                let labels = &pod["metadata"]["labels"];
                ensure!(pod["spec"]["nodeName"] == "w1" && labels["app"] == "web" && labels["role"].is_null(), "{pod:#}");
                throughout("nothing takes it for the real pod", Duration::from_secs(5), || {
                    let ready = team.kubectl("get endpointslices -o jsonpath={.items[*].endpoints[?(@.conditions.ready==true)].targetRef.name}")?;
                    ensure!(ready.contains("web-") && !ready.contains("nodenet"), "{ready}");
                    ensure!(team.kubectl("get pods -l app=web,!nodenet-probe -o name")? == real);
                    ensure!(team.kubectl("get pods -l nodenet-probe -o jsonpath={..ownerReferences[*].kind}")? == "Job");
                    Ok(())
                })
            });
            lab.sh("switch", &format!("kill -{signal} $(pgrep -P {0} -x nodenet || echo {0})", why.id()))?;
            why.wait()?;
            watched?;
            eventually(&format!("nothing is left after SIG{signal}"), limit, || team.nothing_is_left())?;
        }

        // Now the Service and the policy go by the same label.
        team.kubectl("set selector service peers app=web")?;
        team.ask(
            "deploy/web api:80 --probe",
            "unknown",
            &["the Service peers would list a stand-in", "report nothing on this path"],
        )?;
        team.kubectl("delete networkpolicy api")?;
        team.ask("deploy/web api:80 --probe", "reachable", &["the stand-in lacks one label"]).map(drop)
    })
}

pub fn admission(lab: &Lab) -> Result<()> {
    in_team(lab, |team| {
        let question = "deploy/web api:80 --probe --count 3";
        let apply = |kind: &str, spec: Value| {
            let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "bounds", "namespace": "team"}, "spec": spec});
            lab.apply(&object.to_string())
        };
        let quota = |pods: u8| {
            apply("ResourceQuota", json!({"hard": {"pods": pods, "limits.cpu": 4, "requests.memory": "1Gi"}}))?;
            eventually("the quota holds", PATIENCE, || {
                ensure!(
                    team.kubectl("get quota bounds -o jsonpath={.status.hard.pods}/{.status.used.pods}")?
                        == format!("{pods}/2")
                );
                Ok(())
            })
        };
        let range = include_str!("user-range.yaml");
        let _remove = lab.undo(|lab| {
            lab.kubectl(&["delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", "user-range"])
        });
        lab.apply(range)?;
        quota(3)?;
        team.ask(question, "reachable", &[])?;
        apply(
            "LimitRange",
            json!({"limits": [{"type": "Container", "min": {"memory": "100Mi"}, "max": {"cpu": "200m"}}]}),
        )?;
        quota(3)?;
        team.ask(question, "reachable", &[])?;
        quota(3)?;
        team.ask(
            &format!("{question} --image localhost/absent:1"),
            "unknown",
            &["cannot start on w1", "localhost/absent:1"],
        )?;
        quota(2)?;
        team.ask(question, "unknown", &["exceeded quota: bounds", "\"probed\":false"])?;
        team.nothing_is_left()?;
        // An admin's ephemeral container needs no quota, and the tenant may then use it.
        is_answer(why_in(lab, "cp", &format!("-n team {question}"))?, question, "reachable", &[])?;
        team.ask(question, "reachable", &[]).map(drop)
    })
}

pub fn lookalike_agent(lab: &Lab) -> Result<()> {
    in_team(lab, |team| {
        team.kubectl("label namespace team pod-security.kubernetes.io/enforce-")?;
        let mut lookalike = tenant::pod("zz-agent", json!({}), json!({"hostNetwork": true}));
        lookalike["metadata"]["labels"] =
            json!({"app.kubernetes.io/name": "nodenet", "app.kubernetes.io/component": "agent"});
        tenant::create(lab, &lookalike)?;
        team.kubectl("wait --for=condition=Ready pod/zz-agent --timeout=120s")?;
        team.kubectl("create configmap nodenet-probe --from-literal=image=localhost/busybox:lab")?;
        let question = "-n team deploy/web 198.51.100.1:53 --probe";
        is_answer(why_in(lab, "cp", question)?, question, "reachable", &[])?;
        let image = team.kubectl("get pods -o jsonpath={..ephemeralContainers[*].image}")?;
        ensure!(image.starts_with("localhost/nodenet:"), "{image}");

        lab.deploy("image: {publish: false}")?;
        team.ask("deploy/web api:80 --probe", "unknown", &["nodenet's image is not known"]).map(drop)
    })
}
