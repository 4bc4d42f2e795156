//! Which file wins, and how it is read.

use std::os::unix::fs::symlink;

use nodenet_core::model::RangeSource;

use super::*;

const SUBNET_FILE: &str = "/run/flannel/subnet.env";
const SUBNETS: &str = include_str!("../../../../fuzz/seeds/flannel_subnet/dual-stack");

fn flannel() -> Disk {
    let disk = Disk::new();
    disk.write(CONF, json!({"name": "cbr0", "plugins": [{"type": "flannel"}]}).to_string());
    disk
}

#[test]
fn the_first_name_bytewise_wins_and_other_files_are_ignored() {
    let mut disk = Disk::new();
    for name in ["9-z.conflist", "10-a.conflist", "10-B.conflist", "00-x.conflist.bak", "00-y.CONF", "0.conf/inner"] {
        disk.write(&format!("/etc/cni/net.d/{name}"), plain());
    }
    assert_eq!(disk.network().file, "/etc/cni/net.d/10-B.conflist");
    disk.write("/etc/cni/net.d/05-one.json", r#"{"name": "one", "type": "ptp", "ipam": {"type": "dhcp"}}"#);
    assert_eq!(disk.network().ipam, Ipam::Other("dhcp".into()));
}

#[test]
fn containerd_fails_on_a_broken_first_file_and_cri_o_skips_it() {
    let mut disk = Disk::new();
    disk.write("/etc/cni/net.d/00-broken.conflist", "{");
    disk.write(CONF, plain());
    assert_mentions(&disk.refusal(), &["00-broken.conflist", "line 1"]);
    disk.node.as_mut().unwrap().runtime = "cri-o://1.33.0".into();
    assert_eq!(disk.network().file, CONF);
    fs::remove_file(disk.path(CONF)).unwrap();
    assert_mentions(&disk.refusal(), &["00-broken.conflist"]);
}

#[test]
fn what_go_tolerates_reads_the_same() {
    let latin1 = [&plain().as_bytes()[..1], b"\"note\": \"caf\xe9\",", &plain().as_bytes()[1..]].concat();
    let texts = [
        plain().replace('\n', "\r\n"),
        plain().replace("  ", "\t"),
        plain().trim_end().into(),
        plain().replace("\"type", "\"Type").replace("ipam", "IPAM").replace("subnet", "SUBNET"),
        plain().replace("\"subnet\"", r#""gateway": null, "rangeEnd": "", "subnet": "10.0.0.0/8", "subnet""#),
    ];
    for saved in texts.map(String::into_bytes).into_iter().chain([latin1]) {
        let mut disk = Disk::new();
        disk.write(CONF, &saved);
        assert_eq!(disk.capacities(), [253], "{}", String::from_utf8_lossy(&saved));
    }
}

#[test]
fn what_the_runtime_refuses_is_refused_with_the_cause() {
    for (saved, parts) in [
        (format!("\u{feff}{}", plain()), &["line 1", "byte-order mark"][..]),
        (plain().replacen('\n', "\n// pods\n", 1), &["line 2", "no comments"]),
        (plain().replace("\"host-local\"", "\"host-local\","), &["line", "trailing comma"]),
        (plain() + "}", &["trailing characters"]),
        (String::new(), &["not valid JSON"]),
        (plain().replace("plugins", "Plugins"), &["\"plugins\"", "lower case"]),
        (plain().replace("\"pods\"", "\"../../etc\""), &["name", "../../etc"]),
        (r#"{"name": "pods", "plugins": []}"#.into(), &["empty"]),
        (r#"{"name": "pods", "plugins": [{"type": "ptp"}, {}]}"#.into(), &["plugin 2", "\"type\""]),
        ("[".repeat(100_000), &["recursion limit"]),
    ] {
        let mut disk = Disk::new();
        disk.write(CONF, saved);
        assert_mentions(&disk.refusal(), &[&[CONF], parts].concat());
    }
    let mut disk = Disk::new();
    disk.write("/etc/cni/net.d/10-pods.conf", plain());
    assert_mentions(&disk.refusal(), &["*.conflist"]);
}

#[test]
fn a_file_that_cannot_be_read_is_unknown() {
    let why = |disk: &mut Disk| disk.read().config.why_unknown().unwrap().to_owned();
    let mut disk = Disk::new();
    disk.write(CONF, " ".repeat(300_000));
    assert_mentions(&why(&mut disk), &[CONF, "256 KiB"]);
    fs::remove_file(disk.path(CONF)).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, disk.path(CONF), rustix::fs::Mode::RWXU).unwrap();
    assert_mentions(&why(&mut disk), &["not a regular file"]);
    fs::remove_file(disk.path(CONF)).unwrap();
    symlink(CONF, disk.path(CONF)).unwrap();
    assert_mentions(&why(&mut disk), &["symbolic links"]);
    (0..1000).for_each(|number| disk.write(&format!("/etc/cni/net.d/{number}"), ""));
    assert_mentions(&why(&mut disk), &["more than 1000 files"]);
}

#[test]
fn links_resolve_below_the_host_root() {
    for target in ["/opt/real", "../../../../../../../../opt/real", "/var/run/real"] {
        let mut disk = Disk::new();
        ["/opt/real", "/run/real", "/etc/cni/net.d/README"].iter().for_each(|path| disk.write(path, plain()));
        symlink(target, disk.path(CONF)).unwrap();
        assert_eq!(disk.network().file, CONF, "{target}");
    }
}

#[test]
fn flannels_subnet_file_is_read_as_its_plugin_reads_it() {
    let mut disk = flannel();
    for saved in [SUBNETS.into(), SUBNETS.replace('\n', "\r\n"), format!("# flannel\n\n{}", SUBNETS.trim_end())] {
        disk.write(SUBNET_FILE, saved);
        assert_eq!(disk.capacities(), [253, (1 << 64) - 2]);
    }
    for (saved, parts) in [
        ("A=1\nFLANNEL_SUBNET=\"10.244.1.1/24\"", &["line 2", "not a CIDR"][..]),
        ("FLANNEL_SUBNET=10.244.1.1/24 \n", &["line 1", "not a CIDR"]),
        ("FLANNEL_SUBNET=10.244.1.1/31\n", &["line 1", "too small"]),
        ("\u{feff}FLANNEL_SUBNET=10.244.1.1/24", &["skips line 1", "feff"]),
        ("export flannel_subnet=10.244.1.1/24", &["skips line 1"]),
        ("FLANNEL_MTU=1450\rFLANNEL_SUBNET=10.244.1.1/24\r", &["carriage return"]),
        ("", &["no FLANNEL_SUBNET"]),
    ] {
        disk.write(SUBNET_FILE, saved);
        assert_mentions(&disk.refusal(), &[&[SUBNET_FILE], parts].concat());
    }
}

#[test]
fn a_missing_subnet_file_is_a_fault_only_where_its_folder_is_mounted() {
    let mut disk = flannel();
    assert_mentions(disk.host_local().range_sets.why_unknown().unwrap(), &[SUBNET_FILE, "hostPaths.flannel"]);
    fs::create_dir_all(disk.path("/run/flannel")).unwrap();
    assert_mentions(&disk.refusal(), &["has not written", SUBNET_FILE]);
}

#[test]
fn flannels_delegate_and_ipam_move_the_bridge_and_the_leases() {
    let mut disk = flannel();
    let plugin =
        json!({"name": "cbr0", "type": "flannel", "delegate": {"bridge": "br9"}, "ipam": {"dataDir": "/data"}});
    disk.write("/etc/cni/net.d/05-flannel.conf", plugin.to_string());
    disk.write(SUBNET_FILE, SUBNETS);
    assert_eq!((disk.network().bridge.unwrap(), disk.host_local().lease_folder), ("br9".into(), "/data/cbr0".into()));
}

#[test]
fn ranges_from_the_pod_cidr_are_unknown_without_one() {
    for plugin in [
        json!({"type": "calico", "ipam": {"type": "host-local", "subnet": "usepodcidr"}}),
        json!({"type": "bridge", "capabilities": {"ipRanges": true}, "ipam": {"type": "host-local"}}),
    ] {
        let mut disk = Disk::new();
        disk.write(CONF, json!({"name": "pods", "plugins": [plugin]}).to_string());
        assert_eq!((disk.host_local().source, disk.capacities()), (RangeSource::PodCidr, vec![253]));
        for (node, reason) in [(Some(Node::default()), "has none"), (None, "has not been read")] {
            disk.node = node;
            assert_eq!(disk.host_local().source, RangeSource::PodCidr);
            assert_mentions(disk.host_local().range_sets.why_unknown().unwrap(), &[reason]);
        }
    }
}

#[test]
fn plugins_are_appended_from_the_folder_named_after_the_network() {
    const FIRST: &str = "/etc/cni/net.d/pods/10-bridge.conf";
    let bridge = json!({"type": "bridge", "ipam": {"type": "host-local", "subnet": "10.244.1.0/29"}}).to_string();
    let mut disk = Disk::new();
    disk.write(CONF, json!({"name": "pods"}).to_string());
    assert_mentions(&disk.refusal(), &["no \"plugins\" key"]);

    disk.write(FIRST, &bridge);
    disk.write("/etc/cni/net.d/pods/05-ignored.json", "{");
    disk.write("/etc/cni/net.d/pods/20-odd.conf", r#"{"type": "odd"}"#);
    assert_eq!(disk.capacities(), [5]);
    assert!(disk.read().details.doubts.contains(&nodenet_core::model::Doubt::UnknownPlugin("odd".into())));

    for only_inlined in [json!(true), json!("True")] {
        disk.write(CONF, json!({"name": "pods", "loadOnlyInlinedPlugins": only_inlined}).to_string());
        assert_mentions(&disk.refusal(), &["no \"plugins\" key"]);
    }
    disk.write(CONF, json!({"name": "../net.d/pods"}).to_string());
    assert_mentions(&disk.refusal(), &["no \"plugins\" key"]);

    disk.write(CONF, json!({"name": "pods"}).to_string());
    disk.write(FIRST, "{");
    assert_mentions(&disk.refusal(), &[FIRST, "not valid JSON"]);
    disk.write(CONF, plain());
    assert_eq!(disk.capacities(), [253], "an older runtime never opens the folder");
}
