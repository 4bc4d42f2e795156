//! A pool's state and its remedies, in the terms of the IPAM that keeps it.

use crate::analysis::ipam::{Basis, PoolCount, aws, calico, cilium};
use crate::analysis::{ipam, sandboxes, tenants};
use crate::diagnose::findings::prelude::*;
use crate::model::{CiliumMode, IpamRecords, Ipamd, PoolLimit, SandboxFailure};

/// How Calico, Cilium, Whereabouts and host-local say that they have no address.
pub const REFUSALS: [&str; 11] = [
    "no ips available in pools",
    "per host block limit",
    "no more free affine blocks",
    "assigned 0 out of",
    "range is full",
    "no more ips available",
    "no ips currently available",
    "cidr ranges are exhausted",
    "could not allocate ip in range",
    "no ip addresses available",
    "failed to assign an ip address",
];

/// The pods that this pool has turned away, which shows an end that the figures may not.
pub fn refused<'a>(view: &View<'a>, pool: &PoolCount) -> Vec<&'a SandboxFailure> {
    let counts = match &pool.basis {
        Basis::Leases | Basis::Bridge(_) => false,
        // Its plugin says the same whatever went wrong.
        Basis::Aws(ipamd) => ipamd.refusals > 0 || ipamd.assigned >= ipamd.attached,
        // The error may be a second network's.
        Basis::PodCidr => pool.used.is_some_and(|used| ipam::is_nearly_full(view, used, pool.capacity)),
        Basis::Calico(_) | Basis::Cilium(_) => true,
    };
    let is_its_refusal = |failure: &&SandboxFailure| {
        let message = failure.message.to_lowercase();
        let named = Family::ALL.into_iter().find(|family| message.contains(family.label()));
        let candidates =
            view.pools.iter().filter(|it| it.serves_pods && named.is_none_or(|family| it.family == family));
        let fullest = candidates.min_by_key(|it| it.capacity.saturating_sub(it.used.unwrap_or(0)));
        REFUSALS.iter().any(|words| message.contains(words))
            && !sandboxes::is_by_a_second_network(view, failure)
            && fullest.is_some_and(|fullest| fullest.cidr == pool.cidr)
            && (pool.limit != PoolLimit::Grows || failure.count >= sandboxes::REFUSALS_WHILE_GROWING)
    };
    let failures = &view.snapshot.cluster.sandbox_failures;
    let refused: Vec<_> = failures.iter().filter(|_| counts).filter(is_its_refusal).collect();
    // A tenant can write such an Event, so one tenant's word needs the IPAM's own figures beside it.
    let figures_agree = match &pool.basis {
        Basis::Aws(ipamd) => ipamd.refusals > 0,
        _ if pool.limit == PoolLimit::Grows => false,
        _ => pool.used.is_some_and(|used| ipam::is_nearly_full(view, used, pool.capacity)),
    };
    let pods: Vec<&str> = refused.iter().map(|failure| &*failure.pod).collect();
    if figures_agree || tenants::is_beyond_one_tenant(view, &pods) { refused } else { Vec::new() }
}

/// Why no address is left, where "all are in use" would not say it.
pub fn exhaustion(pool: &PoolCount) -> Option<String> {
    let is_full = pool.used.is_some_and(|used| used >= pool.capacity);
    let cause = match &pool.basis {
        Basis::Calico(_) if !is_full => "Calico refuses pods on this node an address".to_owned(),
        Basis::Calico(it) if it.own_blocks >= it.most_blocks => {
            format!("This node's Calico blocks are full, and it is at its limit of {}", blocks(it.most_blocks))
        }
        Basis::Calico(it) if it.strict_affinity => {
            format!("Calico's pool {} has no free block, and strictAffinity forbids borrowing", pool.cidr)
        }
        Basis::Calico(_) => format!("Calico's pool {} has no free block and no address to borrow", pool.cidr),
        Basis::Cilium(it) if it.stalled => "Cilium's operator can give this node no more addresses".to_owned(),
        Basis::Cilium(_) if !is_full || pool.limit == PoolLimit::Grows => {
            "Cilium refuses pods on this node an address".to_owned()
        }
        Basis::Aws(_) if is_full => format!("All {} addresses that this instance can have are in use", pool.capacity),
        Basis::Aws(Ipamd { subnet_error: Some(_), .. }) => "The VPC subnet has no room for this node".to_owned(),
        Basis::Aws(it) if it.attached >= pool.capacity => {
            format!("All {} addresses that this instance can have are in use or were just freed", pool.capacity)
        }
        Basis::Aws(_) => "ipamd has no free address, though the instance could have more".to_owned(),
        Basis::PodCidr if !is_full => format!("The CNI finds no free address in {}", pool.cidr),
        _ => return None,
    };
    Some(format!("{cause}, so new pods cannot start."))
}

/// What is wrong with a supply whose figures alone do not show it.
pub fn strain(view: &View, pool: &PoolCount) -> Option<String> {
    match &pool.basis {
        Basis::Calico(it) => {
            let own_are_full = it.own_free == 0 || ipam::is_nearly_full(view, it.own_used, it.own_used + it.own_free);
            let what = match (it.free_blocks, it.borrowed > 0) {
                (Some(0), true) => "has no free block, so this node borrows addresses from other nodes' blocks",
                (Some(0), false) if own_are_full => "has no free block, and this node has little room in its own",
                (None, true) if it.own_free == 0 => "seems to have no free block, since this node borrows addresses",
                _ => return None,
            };
            Some(format!("Calico's pool {} {what}.", pool.cidr))
        }
        Basis::Cilium(it) if it.stalled => Some("Cilium's operator fails to give this node more addresses.".into()),
        Basis::Aws(it) if it.subnet_error.is_some() => Some(format!(
            "The VPC subnet has no room, and this node has {} left.",
            count(it.attached.saturating_sub(it.assigned), "address", "addresses")
        )),
        _ => None,
    }
}

/// A supply that has not grown as it was asked to, which is usual for a moment.
pub fn lag(pool: &PoolCount) -> Option<String> {
    let Basis::Cilium(cilium::Standing { unmet_need: Some(needed), .. }) = pool.basis else { return None };
    Some(format!(
        "This node asks Cilium's operator for {needed} addresses, spares included, and gets only {}; the subnet may \
         be full, or the instance at its limit.",
        pool.capacity
    ))
}

/// Whether the capacity is this node's own ceiling, to be held against its `maxPods`.
pub fn is_ceiling(view: &View, pool: &PoolCount) -> bool {
    match &pool.basis {
        Basis::Calico(it) => it.limited_by_blocks || (it.strict_affinity && it.free_blocks == Some(0)),
        Basis::Cilium(it) => it.mode == CiliumMode::ClusterPool && pool.capacity > 0,
        Basis::Aws(_) => !aws::scheduler_stops_first(view, pool.capacity),
        Basis::Leases | Basis::Bridge(_) | Basis::PodCidr => true,
    }
}

/// Follows "N of M addresses are in use".
pub fn how_counted(view: &View, pool: &PoolCount) -> String {
    match &pool.basis {
        Basis::Leases => {
            view.host_local().map(|it| format!("by the leases in {}", it.lease_folder)).unwrap_or_default()
        }
        Basis::Bridge(bridge) => format!("by the ports of {bridge}"),
        Basis::PodCidr => "an estimate from the pods in the Node's pod CIDR".into(),
        Basis::Calico(_) if pool.estimate => "by its IPAMBlocks and an estimate of what it can still claim".into(),
        Basis::Calico(_) => "by its IPAMBlocks and what it can still claim or borrow".into(),
        Basis::Cilium(_) if pool.estimate => "an estimate from its pods and Cilium's own addresses".into(),
        Basis::Cilium(_) => "by its CiliumNode".into(),
        Basis::Aws(_) => "by ipamd's metrics".into(),
    }
}

fn blocks(number: u64) -> String {
    count(number, "block", "blocks")
}

pub fn facts(pool: &PoolCount) -> Vec<String> {
    match &pool.basis {
        Basis::Calico(it) => {
            let own = format!(
                "this node has {} with {} free, and maxBlocksPerHost allows {}",
                blocks(it.own_blocks),
                count(it.own_free, "address", "addresses"),
                it.most_blocks
            );
            let pools = format!("IPPool {}", list(&it.pools, 4));
            // An IPv6 pool has more than is worth saying.
            let free = it
                .free_blocks
                .filter(|free| (1..1 << 20).contains(free))
                .map(|free| format!("{pools} has {} free", blocks(free)));
            [own].into_iter().chain(free).chain(remarks(pool)).collect()
        }
        Basis::Aws(it) => {
            let prefixes = if it.prefixes > 0 { format!(", in {} /28 prefixes", it.prefixes) } else { String::new() };
            let attached = format!("{} addresses are attached now{prefixes}", it.attached);
            let refusals = (it.refusals > 0).then(|| "awscni_no_available_ip_addresses is rising".to_owned());
            let subnet = it.subnet_error.as_ref().map(|code| format!("EC2 answers ipamd with {code}"));
            let interfaces = (it.most_interfaces > 0)
                .then(|| format!("{} of {} interfaces are attached", it.interfaces, it.most_interfaces));
            [attached].into_iter().chain(interfaces).chain(refusals).chain(subnet).chain(remarks(pool)).collect()
        }
        _ => remarks(pool),
    }
}

/// What is worth knowing of a pool even while nothing is wrong.
pub fn remarks(pool: &PoolCount) -> Vec<String> {
    match &pool.basis {
        Basis::Calico(it) => {
            let full = (it.free_blocks == Some(0)).then(|| {
                let fate = if it.strict_affinity { "gets no addresses" } else { "must borrow" };
                format!("IPPool {} has no free block, so a new node {fate}", list(&it.pools, 4))
            });
            let borrowed = (it.borrowed > 0).then(|| {
                format!(
                    "{} borrowed from blocks that are not this node's",
                    count(it.borrowed, "address is", "addresses are")
                )
            });
            full.into_iter().chain(borrowed).collect()
        }
        Basis::Cilium(it) => Vec::from_iter(
            it.operator_error.iter().map(|error| format!("Cilium's operator last said: {}", excerpt(error))),
        ),
        Basis::Aws(it) if pool.capacity < it.ceiling => vec![format!(
            "awscni_ip_max is {}, but ipamd stopped at {} with every interface attached; a trunk interface, or the \
             primary one under custom networking, gives pods no addresses",
            it.ceiling, pool.capacity
        )],
        _ => Vec::new(),
    }
}

/// How to look at the supply, and then how to enlarge it. `None` where it is the Node's pod CIDR.
pub fn next_steps(view: &View, pool: &PoolCount) -> Option<Vec<NextStep>> {
    match &pool.basis {
        Basis::Calico(it) => Some(calico_steps(view, it)),
        Basis::Cilium(it) => Some(cilium_steps(view, it, pool)),
        Basis::Aws(it) => Some(aws_steps(view, it, pool)),
        Basis::Leases | Basis::Bridge(_) | Basis::PodCidr => None,
    }
}

fn calico_steps(view: &View, standing: &calico::Standing) -> Vec<NextStep> {
    if !standing.limited_by_blocks {
        return vec![
            step("See how full Calico's pools and blocks are.").command("calicoctl ipam show --show-blocks"),
            step("Or, without calicoctl, ask nodenet.").command("nodenet capacity"),
            step("Add an IPPool that selects this node."),
        ];
    }
    let config = match view.records().and_then(Observed::get) {
        Some(IpamRecords::Calico(calico)) if calico.group == "projectcalico.org" => {
            "ipamconfigurations.projectcalico.org"
        }
        _ => "ipamconfigs.crd.projectcalico.org",
    };
    vec![
        step("Read Calico's IPAMConfiguration.").command(format!("kubectl get {config} -o yaml")),
        step("Raise its maxBlocksPerHost, which needs strictAffinity, or lower kubelet's maxPods."),
    ]
}

fn cilium_steps(view: &View, standing: &cilium::Standing, pool: &PoolCount) -> Vec<NextStep> {
    let remedy = match standing.mode {
        CiliumMode::ClusterPool if pool.capacity == 0 => {
            step("Add a range to Cilium's clusterPoolIPv4PodCIDRList or its IPv6 twin. Change none that is there.")
        }
        CiliumMode::ClusterPool => {
            step("Move pods away and lower kubelet's maxPods, since a node's range cannot grow in this mode.")
        }
        CiliumMode::MultiPool => step(format!("Add a CIDR to the CiliumPodIPPool {}.", standing.pool)),
        CiliumMode::Eni => {
            step("Read cilium-operator's log, and check the subnet's free addresses and the instance's limit.")
        }
    };
    let read = format!("kubectl get ciliumnode {} -o yaml", shell_word(&view.node));
    vec![step("Read the CiliumNode's spec.ipam and status.ipam.").command(read), remedy]
}

fn aws_steps(view: &View, ipamd: &Ipamd, pool: &PoolCount) -> Vec<NextStep> {
    if ipamd.subnet_error.is_some() || (ipamd.refusals > 0 && ipamd.attached < pool.capacity) {
        let prefixes = if ipamd.prefixes > 0 { " A prefix needs a whole free /28." } else { "" };
        return vec![
            step(format!("Read the AvailableIpAddressCount of this node's subnet.{prefixes}"))
                .command("aws ec2 describe-subnets"),
            step("On the node, read ipamd's log.").command("tail -n 50 /var/log/aws-routed-eni/ipamd.log"),
            step("If the subnet is full, add one, or set WARM_IP_TARGET so that nodes hold fewer spares."),
        ];
    }
    vec![
        step("Read the node's instance type and its capacity of pods.")
            .command(format!("kubectl describe node {}", shell_word(&view.node))),
        step("Lower kubelet's maxPods, set ENABLE_PREFIX_DELEGATION on aws-node, or use a larger instance."),
    ]
}
