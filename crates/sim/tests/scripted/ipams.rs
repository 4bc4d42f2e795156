//! The pools of Calico, Cilium, the AWS VPC CNI and IPAMs that keep no records.

use super::*;

const POOL: &str = "10.244.0.0/16";

fn with_ipam(name: &str) -> Scripted {
    let mut agent = Scripted::healthy();
    (agent.network().ipam, agent.network().bridge) = (Ipam::Other(name.into()), None);
    agent.sources().cni.leases = Observed::NotApplicable("not host-local".into());
    agent.own_node().max_pods = Some(110);
    agent
}

fn keeping(records: IpamRecords) -> Scripted {
    let mut agent = with_ipam(match records {
        IpamRecords::Calico(_) => "calico-ipam",
        IpamRecords::Cilium(_) => "cilium-cni",
        IpamRecords::Aws(_) => "aws-cni",
    });
    set(&mut agent, Observed::Present(records));
    agent
}

fn set(agent: &mut Scripted, records: Observed<IpamRecords>) {
    (agent.sources().cluster.ipam, agent.sources().cni.ipamd) = (Some(records.clone()), Some(records));
}

/// Pods of two tenants are refused.
fn refuse(agent: &mut Scripted, error: &str, count: u32) {
    refuse_pod(agent, "shop/new", error, count);
    refuse_pod(agent, "web/new", error, count);
}

#[track_caller]
fn quiet(agent: &mut Scripted) -> Report {
    let report = agent.after(30);
    assert_eq!((report.checks[&Check::Pool], &report.findings), (Status::Healthy, &Vec::new()));
    report
}

#[track_caller]
fn says(agent: &mut Scripted, id: &str, parts: &[&str]) {
    let report = agent.after(30);
    assert_eq!(ids(&report), [id], "{:#?}", report.findings);
    let text = format!("{:?}", report.findings[0]);
    assert!(parts.iter().all(|part| text.contains(part)), "{text} lacks one of {parts:?}");
}

fn figures(report: &Report) -> (u64, u64, bool) {
    (report.pools[0].used.unwrap(), report.pools[0].capacity.unwrap(), report.pools[0].estimate)
}

/// With these many addresses used in each own block, and the rest of the pool's 1,024 blocks as given.
fn calico(own: &[u64], others: Option<(u64, u64)>) -> Calico {
    let others = others.map(|(blocks, free_addresses)| OtherBlocks { blocks, free_addresses });
    let pool = CalicoPool {
        name: "main".into(),
        cidr: parse(POOL),
        block_prefix: 26,
        serves_pods: true,
        selective: false,
        others,
    };
    let block = |(n, used): (usize, &u64)| CalicoBlock {
        cidr: parse(&format!("10.244.{n}.0/26")),
        own: true,
        used: *used,
        free: 64 - used,
    };
    Calico {
        pools: vec![pool],
        blocks: own.iter().enumerate().map(block).collect(),
        most_blocks: 20,
        ..Calico::default()
    }
}

fn borrowing(mut calico: Calico) -> Calico {
    calico.blocks.push(CalicoBlock { cidr: parse("10.244.99.0/26"), own: false, used: 3, free: 40 });
    calico
}

fn on_calico(calico: Calico) -> Scripted {
    keeping(IpamRecords::Calico(calico))
}

#[test]
fn a_full_calico_block_is_no_exhaustion() {
    assert_eq!(figures(&quiet(&mut on_calico(calico(&[64], Some((5, 100)))))), (64, 1280, false));
    assert_eq!(figures(&quiet(&mut on_calico(calico(&[64, 64], None)))), (128, 1280, true));
}

#[test]
fn calico_at_its_block_limit_cannot_borrow() {
    let limited = |own| on_calico(Calico { most_blocks: 2, ..calico(own, Some((5, 100))) });
    says(&mut limited(&[64, 64]), "pool-exhausted", &["limit of 2 blocks", "Raise its maxBlocksPerHost"]);
    says(&mut limited(&[64, 60]), "pool-nearly-full", &["Only 4 of the 128"]);
    says(&mut on_calico(Calico { most_blocks: 1, ..calico(&[3], None) }), "pool-too-small", &["only 64"]);
}

#[test]
fn a_calico_pool_without_a_free_block() {
    let roomy = quiet(&mut on_calico(calico(&[5], Some((1023, 900)))));
    assert!(roomy.notes.iter().any(|note| note.text.contains("no free block, so a new node must borrow")));
    let full = || calico(&[64], Some((1023, 900)));
    says(
        &mut on_calico(borrowing(full())),
        "pool-nearly-full",
        &["borrows", "3 addresses are borrowed", "Add an IPPool"],
    );
    says(&mut on_calico(borrowing(calico(&[64], None))), "pool-nearly-full", &["seems to have no free block"]);
    says(&mut on_calico(Calico { strict_affinity: true, ..full() }), "pool-exhausted", &["strictAffinity"]);
    says(&mut on_calico(calico(&[64], Some((1023, 0)))), "pool-exhausted", &["no address to borrow"]);
}

#[test]
fn another_calico_pool_takes_over_and_a_disabled_one_gives_nothing() {
    let with_second = |change: fn(&mut CalicoPool)| {
        let mut calico = calico(&[64], Some((1023, 0)));
        let others = Some(OtherBlocks::default());
        calico.pools.push(CalicoPool { cidr: parse("10.245.0.0/24"), others, ..calico.pools[0].clone() });
        change(&mut calico.pools[1]);
        on_calico(calico)
    };
    assert_eq!(figures(&quiet(&mut with_second(|_| {}))), (64, 64 + 256, false));
    says(&mut with_second(|pool| pool.serves_pods = false), "pool-exhausted", &[]);
    // It may select this node, so nothing is critical until a pod waits.
    says(&mut with_second(|pool| pool.selective = true), "pool-nearly-full", &["an estimate"]);
}

#[test]
fn one_tenants_word_does_not_exhaust_a_pool_that_has_room_or_grows() {
    let growing = on_cilium(CiliumMode::Eni, "10.244.11.0/28", Some(16), None, None);
    for mut agent in [on_calico(calico(&[64], None)), growing] {
        refuse_pod(&mut agent, "team/waits", "No IPs available in pools", 9);
        quiet(&mut agent);
    }
}

#[test]
fn calicos_refusal_is_believed_where_its_pool_is_too_large_to_read() {
    let mut agent = on_calico(calico(&[64], None));
    let error =
        "failed to request IPv4 addresses: Assigned 0 out of 1 requested IPv4 addresses; No IPs available in pools";
    refuse(&mut agent, error, 2);
    says(&mut agent, "pool-exhausted", &["Calico refuses", "shop/new", "ipv4"]);
}

#[test]
fn a_calico_leak_is_counted_if_it_was_old_when_read_and_raised_once_calico_is_late_to_free_it() {
    let mut agent = on_calico(calico(&[5], None));
    let read = |agent: &mut Scripted, age| {
        let unheld = vec![Lease { address: parse("10.244.0.7"), modified: Some(agent.seconds_ago(age).as_second()) }];
        let records = Calico { unheld, read_at: agent.now().uptime, ..calico(&[5], None) };
        set(agent, Observed::Present(IpamRecords::Calico(records)));
        agent.list_pods();
    };
    read(&mut agent, 100);
    assert_eq!(quiet(&mut agent).pools[0].leaked, Some(0));
    read(&mut agent, 25 * 60);
    assert_eq!(quiet(&mut agent).pools[0].leaked, Some(1));
    read(&mut agent, 31 * 60);
    says(&mut agent, "pool-leaked", &["10.244.0.7", "calicoctl ipam check"]);
}

fn on_cilium(mode: CiliumMode, cidr: &str, used: Option<u64>, needed: Option<u64>, error: Option<&str>) -> Scripted {
    let pool = CiliumPool { name: "blue".into(), family: Family::Ipv4, cidrs: all(cidr), used, needed, ceiling: None };
    let own_addresses = all("10.244.11.1 10.244.11.4 10.244.11.5 10.244.11.6");
    keeping(IpamRecords::Cilium(Cilium {
        mode,
        pools: vec![pool],
        own_addresses,
        operator_error: error.map(Into::into),
    }))
}

#[test]
fn ciliums_fixed_range_is_counted_by_pods_and_its_own_addresses() {
    let fixed = |cidr| on_cilium(CiliumMode::ClusterPool, cidr, None, None, None);
    assert_eq!(figures(&quiet(&mut fixed("10.244.11.0/24"))), (6, 254, true));
    says(&mut fixed("10.244.11.0/26"), "pool-too-small", &["kubectl get ciliumnode w1"]);
    says(&mut fixed("10.244.11.0/29"), "pool-exhausted", &["All 6 addresses"]);

    let operator_error = Some("allocator full".into());
    let mut agent = keeping(IpamRecords::Cilium(Cilium { operator_error, ..Cilium::default() }));
    says(&mut agent, "pool-exhausted", &["allocator full", "clusterPoolIPv4PodCIDRList"]);
}

#[test]
fn a_supply_that_grows_may_be_full_until_its_operator_fails() {
    let multi = |needed, error| on_cilium(CiliumMode::MultiPool, "10.244.11.0/29", None, Some(needed), error);
    assert_eq!(quiet(&mut multi(16, None)).pools[0].limit, PoolLimit::Grows);
    quiet(&mut multi(6, Some("an error that was never cleared")));
    says(&mut multi(16, Some("pool empty")), "pool-exhausted", &["pool empty", "CiliumPodIPPool blue"]);

    let eni = |used, error| on_cilium(CiliumMode::Eni, "10.244.11.0/28", Some(used), None, error);
    assert_eq!(figures(&quiet(&mut eni(16, None))), (16, 16, false));
    says(&mut eni(15, Some("no subnet has room")), "pool-nearly-full", &["no subnet has room"]);
    let mut agent = eni(16, None);
    refuse(&mut agent, "no IPs currently available on the node", 3);
    says(&mut agent, "pool-exhausted", &["Cilium refuses"]);
}

#[test]
fn a_cloud_node_that_stays_short_of_spares_is_named_without_the_operators_word() {
    let eni = |used| on_cilium(CiliumMode::Eni, "10.244.11.0/28", Some(used), Some(used + 8), None);
    let mut short = eni(12);
    assert!(short.during(110).iter().all(|report| report.findings.is_empty()));
    says(&mut short, "pool-nearly-full", &["for 20 addresses", "only 16", "cilium-operator's log"]);

    let mut well_filled = eni(12);
    well_filled.own_node().max_pods = Some(18);
    let mut after_an_old_error = on_cilium(CiliumMode::Eni, "10.244.11.0/28", Some(10), Some(18), Some("long mended"));
    after_an_old_error.own_node().max_pods = Some(18);
    for mut agent in [eni(8), well_filled, after_an_old_error] {
        agent.after(130);
        quiet(&mut agent);
    }
}

fn on_aws(max_pods: u64, ipamd: Ipamd) -> Scripted {
    let mut agent = keeping(IpamRecords::Aws(Ipamd { ceiling: 27, ..ipamd }));
    agent.own_node().max_pods = Some(max_pods);
    agent
}

fn using(assigned: u64, attached: u64) -> Ipamd {
    Ipamd { assigned, attached, ..Ipamd::default() }
}

#[test]
fn an_eks_node_may_use_all_that_is_attached_and_all_that_it_can_have() {
    assert_eq!(figures(&quiet(&mut on_aws(29, using(9, 9)))), (9, 27, false));
    assert_eq!(quiet(&mut on_aws(29, using(27, 27))).pools[0].limit, PoolLimit::MaxPods);
    assert_eq!(quiet(&mut on_aws(110, using(9, 1 << 48))).pools[0].family, Family::Ipv6);
    says(&mut on_aws(110, using(9, 18)), "pool-too-small", &["only 27", "ENABLE_PREFIX_DELEGATION"]);
    says(&mut on_aws(110, using(27, 27)), "pool-exhausted", &["All 27 addresses that this instance"]);
}

#[test]
fn an_interface_that_serves_no_pods_lowers_the_ceiling() {
    let stopped = |assigned, attached| Ipamd {
        interfaces: 3,
        most_interfaces: 3,
        stopped_at: Some(attached),
        ..using(assigned, attached)
    };
    assert_eq!(figures(&quiet(&mut on_aws(20, stopped(18, 18)))), (18, 18, false));
    says(&mut on_aws(29, stopped(12, 18)), "pool-too-small", &["only 18", "awscni_ip_max is 27"]);
    for assigned in [17, 18] {
        let mut agent = on_aws(29, Ipamd { refusals: 2, ..stopped(assigned, 18) });
        says(&mut agent, "pool-exhausted", &["All 18 addresses that this instance", "Lower kubelet's maxPods"]);
    }
    // Short of a whole interface, something else has stopped it.
    let mut agent = on_aws(29, Ipamd { refusals: 2, ..stopped(20, 20) });
    says(&mut agent, "pool-exhausted", &["20 of 27", "3 of 3 interfaces", "ipamd's log"]);
}

#[test]
fn a_full_subnet_refuses_pods_far_below_the_ceiling() {
    let subnet_error = Some("InsufficientFreeAddressesInSubnet".to_owned());
    says(
        &mut on_aws(29, Ipamd { subnet_error: subnet_error.clone().map(Into::into), ..using(7, 9) }),
        "pool-nearly-full",
        &["2 addresses left"],
    );
    let mut agent = on_aws(29, Ipamd { subnet_error: subnet_error.map(Into::into), refusals: 2, ..using(9, 9) });
    refuse(&mut agent, "add cmd: failed to assign an IP address to container", 2);
    says(&mut agent, "pool-exhausted", &["The VPC subnet has no room", "describe-subnets"]);

    let mut agent = on_aws(29, using(5, 9));
    refuse(&mut agent, "add cmd: failed to assign an IP address to container", 3);
    says(&mut agent, "pod-sandbox-failing", &["shop/new"]);
}

#[test]
fn a_burst_that_ipamd_catches_up_with_is_no_outage() {
    let mut agent = on_aws(29, using(8, 9)).started();
    set(&mut agent, Observed::Present(IpamRecords::Aws(Ipamd { ceiling: 27, refusals: 1, ..using(9, 9) })));
    assert!(agent.during(12).iter().all(|report| report.findings.is_empty()));
    set(&mut agent, Observed::Present(IpamRecords::Aws(Ipamd { ceiling: 27, ..using(10, 18) })));
    quiet(&mut agent);
}

#[test]
fn any_other_ipam_is_estimated_only_where_pods_lie_in_the_pod_cidr() {
    let report = quiet(&mut with_ipam("whereabouts"));
    assert_eq!((figures(&report), &*report.pools[0].source), ((2, 253, true), "pod-cidr"));
    assert!(report.notes.iter().any(|note| note.text.contains("an estimate")));

    let mut agent = with_ipam("whereabouts");
    agent.own_node().pod_cidrs = all("192.168.0.0/24 fd00:9::/64");
    let report = agent.after(5);
    assert_eq!((report.checks[&Check::Pool], report.pools.len()), (Status::NotApplicable, 0));
}

#[test]
fn records_that_cannot_be_read_are_unknown_and_close_nothing() {
    for name in ["calico-ipam", "cilium-cni", "aws-cni"] {
        let mut agent = with_ipam(name);
        set(&mut agent, Observed::Unknown("the CRD is missing".into()));
        says(&mut agent, "check-blind", &["the CRD is missing"]);
        assert_eq!(agent.report.checks[&Check::Pool], Status::Unknown);
    }
    let mut agent = on_calico(calico(&[64], Some((1023, 0))));
    says(&mut agent, "pool-exhausted", &[]);
    set(&mut agent, Observed::Unknown("RBAC denies".into()));
    assert!(agent.after(30).findings.iter().any(|finding| finding.id == "pool-exhausted" && finding.unverifiable));
}
