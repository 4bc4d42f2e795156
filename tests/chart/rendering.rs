//! What the chart renders.

use anyhow::Result;
use serde_json::{Value, json};

use crate::helm::{EVERYTHING, Release, items, template, text};

fn host_paths(pod: &Value) -> Vec<&str> {
    items(&pod["spec"]["volumes"]).iter().filter_map(|volume| volume["hostPath"]["path"].as_str()).collect()
}

#[test]
#[ignore = "needs helm"]
fn renders_the_same_every_time() -> Result<()> {
    let first = template("nodenet", EVERYTHING)?;
    for _ in 0..3 {
        assert_eq!(first, template("nodenet", EVERYTHING)?);
    }
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn both_pods_are_confined_and_run_on_every_linux_node() -> Result<()> {
    let release = Release::with("")?;
    for component in ["agent", "canary"] {
        let pod = &release.pod(component)["spec"];
        assert_eq!(pod["tolerations"], json!([{"operator": "Exists"}]));
        assert_eq!(pod["nodeSelector"], json!({"kubernetes.io/os": "linux"}));
        assert_eq!((&pod["enableServiceLinks"], &pod["hostPID"]), (&json!(false), &Value::Null));
        let container = &pod["containers"][0];
        let context = &container["securityContext"];
        assert_eq!(context["capabilities"], json!({"drop": ["ALL"]}));
        assert_eq!((&context["readOnlyRootFilesystem"], &context["privileged"]), (&json!(true), &Value::Null));
        assert_eq!(context["seccompProfile"]["type"], "RuntimeDefault");
        for mount in items(&container["volumeMounts"]) {
            let own = ["state", "data"].contains(&text(&mount["name"]));
            assert_eq!(mount["readOnly"] != true, component == "agent" && own, "{mount}");
        }
    }
    let canary = &release.pod("canary")["spec"];
    assert_eq!(canary["automountServiceAccountToken"], false);
    assert_eq!(canary["containers"][0]["securityContext"]["runAsNonRoot"], true);
    assert_eq!(release.get("PriorityClass", text(&canary["priorityClassName"]))["preemptionPolicy"], "Never");
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn each_ipam_brings_only_its_own_rights() -> Result<()> {
    let rules = |values| anyhow::Ok(Release::with(values)?.get("ClusterRole", "nodenet")["rules"].to_string());
    let granted = |values| rules(values).map(|rules| ["projectcalico.org", "cilium.io"].map(|it| rules.contains(it)));
    assert_eq!(granted("")?, [true, true]);
    assert_eq!(granted("rbac: {ipams: null}")?, [true, true], "as after an upgrade with --reuse-values");
    assert_eq!(granted("rbac: {ipams: [cilium]}")?, [false, true]);
    assert_eq!(granted("rbac: {ipams: []}")?, [false, false]);
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn the_inspector_is_opt_in_and_holds_one_capability_and_its_socket() -> Result<()> {
    let (without, with) = (Release::with("")?, Release::with("inspector: {enabled: true}")?);
    assert_eq!(items(&without.pod("agent")["spec"]["containers"]).len(), 1);
    assert_eq!(Release::with("inspector: null")?.pod("agent"), without.pod("agent"));
    assert_eq!(with.pod("canary"), without.pod("canary"));
    assert_eq!(host_paths(with.pod("agent")), host_paths(without.pod("agent")));

    let pod = &with.pod("agent")["spec"];
    let (agent, inspector) = (&pod["containers"][0], &pod["containers"][1]);
    assert_eq!(agent["securityContext"]["capabilities"], json!({"drop": ["ALL"]}));
    assert_eq!(inspector["securityContext"]["capabilities"], json!({"add": ["NET_ADMIN"], "drop": ["ALL"]}));
    assert_eq!(inspector["volumeMounts"], json!([{"name": "inspector", "mountPath": "/run/inspector"}]));
    assert_eq!((&pod["automountServiceAccountToken"], &inspector["ports"]), (&json!(false), &Value::Null));
    assert!(items(&agent["volumeMounts"]).iter().any(|mount| mount["name"] == "token"));
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn the_agent_may_write_only_events() -> Result<()> {
    let release = Release::with("")?;
    for rule in items(&release.get("ClusterRole", "nodenet")["rules"]) {
        assert!(items(&rule["verbs"]).iter().all(|verb| ["get", "list", "watch"].contains(&text(verb))), "{rule}");
    }
    let writes = json!([{"apiGroups": [""], "resources": ["events"], "verbs": ["create"]}]);
    assert_eq!(release.get("Role", "nodenet-events")["rules"], writes);
    assert!(Release::with("api: {events: false}")?.find("Role", "nodenet-events").is_none());

    let anywhere = Release::with("rbac: {clusterWideEvents: true}")?;
    assert!(anywhere.find("Role", "nodenet-events").is_none());
    let events = json!({"apiGroups": [""], "resources": ["events"], "verbs": ["list", "create"]});
    assert!(items(&anywhere.get("ClusterRole", "nodenet")["rules"]).contains(&events));
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn every_user_may_read_the_images_name_and_nothing_else() -> Result<()> {
    let release = Release::with("{image: {repository: registry.example/nodenet, tag: v7}, port: 9000}")?;
    let published = release.get("ConfigMap", "nodenet-probe");
    assert_eq!(published["metadata"]["namespace"], "kube-public");
    assert_eq!([&published["data"]["image"], &published["data"]["port"]], ["registry.example/nodenet:v7", "9000"]);
    let one =
        json!([{"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["nodenet-probe"], "verbs": ["get"]}]);
    assert_eq!(release.get("Role", "nodenet-probe")["rules"], one);
    let with_secrets = Release::with("imagePullSecrets: [{name: a}, {name: b}]")?;
    assert_eq!(with_secrets.get("ConfigMap", "nodenet-probe")["data"]["pullSecrets"], "a b");
    let private = Release::with("image: {publish: false}")?;
    assert!(["ConfigMap", "Role", "RoleBinding"].iter().all(|kind| private.find(kind, "nodenet-probe").is_none()));
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn the_roles_for_people_only_read_and_can_be_left_out() -> Result<()> {
    let release = Release::with("")?;
    for rule in
        ["nodenet-cli", "nodenet-cli-reads"].iter().flat_map(|it| items(&release.get("ClusterRole", it)["rules"]))
    {
        assert!(items(&rule["verbs"]).iter().all(|verb| ["get", "list"].contains(&text(verb))), "{rule}");
        assert!(!items(&rule["resources"]).iter().any(|it| ["*", "secrets"].contains(&text(it))), "{rule}");
    }
    assert!(Release::with("rbac: {cli: false}")?.find("ClusterRole", "nodenet-cli").is_none());
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn the_right_to_set_conditions_is_opt_in_and_never_comes_without_its_policy() -> Result<()> {
    let has = |release: &Release, kind| release.find(kind, "nodenet-conditions").is_some();
    let usual = Release::with("nodeConditions: {after: 5m}")?;
    assert!(!has(&usual, "ClusterRole") && usual.settings()?["nodeConditions"]["enabled"] == false);
    for (values, has_role) in [("", true), ("rbac: {create: false}", false)] {
        let release = Release::with(&format!("nodeConditions: {{enabled: true}}\n{values}"))?;
        assert!(has(&release, "ValidatingAdmissionPolicy") && has(&release, "ValidatingAdmissionPolicyBinding"));
        assert_eq!(has(&release, "ClusterRole"), has_role);
    }
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn a_platform_chooses_the_folders_and_each_can_be_overridden() -> Result<()> {
    let (conf, data, flannel) = ("/etc/cni/net.d", "/var/lib/cni", "/run/flannel");
    let microk8s = ["/var/snap/microk8s/current/args/cni-network", data, "/var/snap/microk8s/common/run/flannel"];
    let cases: [(&str, &[&str]); 11] = [
        ("platform: kubeadm", &[conf, data, flannel]),
        ("platform: k3s", &["/var/lib/rancher/k3s/agent/etc/cni/net.d", data, flannel]),
        ("platform: rke2", &[conf, data, flannel]),
        ("platform: kind", &[conf, "/run/cni-ipam-state"]),
        ("platform: gke", &[conf, data]),
        ("platform: eks", &[conf, data]),
        ("platform: aks", &[conf, data]),
        ("platform: openshift", &["/etc/kubernetes/cni/net.d", data]),
        ("platform: microk8s", &microk8s),
        ("platform: talos", &[conf, data, flannel]),
        ("{platform: k3s, hostPaths: {cniConf: /opt/net.d/, flannel: none}}", &["/opt/net.d", data]),
    ];
    for (values, folders) in cases {
        let release = Release::with(values)?;
        assert_eq!(
            host_paths(release.pod("agent")),
            [&["/run/nodenet", "/var/lib/nodenet"], folders, &["/etc/resolv.conf"]].concat()
        );
        assert_eq!(release.settings()?["cni"]["confDir"], folders[0]);
    }
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn only_the_agent_mounts_the_folder_for_saved_state() -> Result<()> {
    for (values, folder) in [
        ("", Some("/var/lib/nodenet")),
        ("hostPaths: {data: /opt/nodenet/}", Some("/opt/nodenet")),
        // As after an upgrade with --reuse-values from a release without the key.
        ("hostPaths: {data: null}", Some("/var/lib/nodenet")),
        ("hostPaths: {data: ''}", None),
        ("hostPaths: {data: none}", None),
    ] {
        let release = Release::with(values)?;
        let agent = &release.pod("agent")["spec"];
        let named = |list: &Value, name: &str| items(list).iter().find(|item| item["name"] == name).cloned();
        let path = named(&agent["volumes"], "data").map(|volume| volume["hostPath"]["path"].clone());
        assert_eq!(path, folder.map(Value::from), "{values}");
        let mount = named(&agent["containers"][0]["volumeMounts"], "data").map(|mount| mount["mountPath"].clone());
        let setting = named(&agent["containers"][0]["env"], "NODENET_DATA_DIR").map(|it| it["value"].clone());
        assert_eq!((mount.is_some(), &setting), (folder.is_some(), &mount), "{values}");
        assert_eq!(host_paths(release.pod("canary")), ["/run/nodenet"]);
    }
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn a_changed_setting_restarts_the_agent_alone() -> Result<()> {
    let (before, after) = (Release::with("")?, Release::with("interval: 7s")?);
    assert_ne!(before.pod("agent"), after.pod("agent"));
    assert_eq!(before.pod("canary"), after.pod("canary"));
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn the_agent_is_told_only_of_services_that_exist() -> Result<()> {
    let cases = [
        ("", true, true),
        ("canary: {enabled: false}", false, true),
        ("canary: {service: {enabled: false}}", false, true),
        ("mesh: {enabled: false}", true, false),
    ];
    for (values, canary, peers) in cases {
        let release = Release::with(values)?;
        let settings = release.settings()?;
        for (section, name, wanted) in [("canary", "nodenet-canary", canary), ("mesh", "nodenet-peers", peers)] {
            assert_eq!(release.find("Service", name).is_some(), wanted, "{name} with {values}");
            assert_eq!(settings[section]["service"].as_str(), wanted.then_some(name), "{values}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn images_and_labels_follow_the_values() -> Result<()> {
    let digest = format!("sha256:{}", "ab".repeat(32));
    let release = Release::with(&format!(
        "image: {{repository: team/nodenet, tag: unused, digest: '{digest}'}}
imagePullSecrets: [{{name: pull}}]
commonLabels: {{team: net, app.kubernetes.io/name: other}}
agent: {{nodeSelector: {{pool: a}}}}
podMonitor: {{enabled: true, labels: {{release: stack}}}}"
    ))?;
    for component in ["agent", "canary"] {
        let pod = release.pod(component);
        assert_eq!(pod["spec"]["containers"][0]["image"], format!("team/nodenet@{digest}"));
        assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "pull"}]));
        assert_eq!(pod["spec"]["nodeSelector"]["pool"], "a");
        let labels = &pod["metadata"]["labels"];
        assert_eq!((text(&labels["team"]), text(&labels["app.kubernetes.io/name"])), ("net", "nodenet"));
    }
    assert_eq!(release.get("PodMonitor", "nodenet")["metadata"]["labels"]["release"], "stack");
    let numeric = Release::with("image: {tag: 20260102}")?;
    assert_eq!(numeric.pod("agent")["spec"]["containers"][0]["image"], "nodenet:20260102");
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn the_longest_release_name_gives_valid_service_names() -> Result<()> {
    let release = Release::named(&format!("a.{}", "b".repeat(51)), "")?;
    let services: Vec<_> = release.0.iter().filter(|object| object["kind"] == "Service").collect();
    assert_eq!(services.len(), 2);
    for name in services.iter().map(|service| text(&service["metadata"]["name"])) {
        assert!(name.len() <= 63 && !name.contains('.'), "{name}");
    }
    Ok(())
}
