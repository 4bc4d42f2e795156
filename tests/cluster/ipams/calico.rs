use super::objects::{
    CALICO, NEWER_CALICO, apply, block, calico_crds, config, delete_crds, name_of, object, pod_that_is_gone, tunnel,
};
use super::*;

/// cp's pods have their addresses in the first of its four blocks.
const POOL: &str = "10.244.10.0/24";
const FIRST: &str = "10.244.10.0/26";

fn plugin() -> Value {
    json!({"type": "calico", "ipam": {"type": "calico-ipam"}})
}

fn install(lab: &Lab, group: &str, pool: &str) -> Result<()> {
    apply(lab, calico_crds(group))?;
    let pool = object(group, "IPPool", "main", json!({"cidr": pool, "nodeSelector": "all()"}));
    apply(lab, [pool, block(group, FIRST, 64, "cp", &[(64, tunnel("cp"))])])
}

pub fn is_counted(lab: &Lab) -> Result<()> {
    install(lab, CALICO, POOL)?;
    playing(lab, plugin(), || {
        counts(lab, json!({"cidr": POOL, "source": "calico", "used": 64, "capacity": 256, "leaked": 0}))?;
        let capacity = capacity(lab, "")?;
        ensure!(has_fields(&capacity["pools"][0], &json!({"node": "cp", "used": 64})), "{capacity:#}");
        ensure!(
            has_fields(&capacity["pod_ranges"][0], &json!({"room_for_nodes": 3, "free_addresses": 192})),
            "{capacity:#}"
        );
        let cluster = nodenet(lab, "cluster")?;
        ensure!(cluster.contains("Fullest pool: 10.244.10.0/24 on cp, 64 used of 256"), "{cluster}");
        Ok(())
    })
}

pub fn runs_out(lab: &Lab) -> Result<()> {
    install(lab, CALICO, POOL)?;
    let others = |holders: &[(usize, Value)]| {
        apply(lab, [64, 128, 192].map(|start| block(CALICO, &format!("10.244.10.{start}/26"), 64, "w9", holders)))
    };
    playing(lab, plugin(), || {
        counts(lab, json!({"used": 64, "capacity": 256}))?;
        record(lab, "calico-full-block")?;
        apply(lab, [config(CALICO, json!({"maxBlocksPerHost": 1}))])?;
        finds(lab, "pool-exhausted", &["limit of 1 block", "ipamconfigs.crd.projectcalico.org"])?;

        others(&[(4, tunnel("w9")), (1, tunnel("cp"))])?;
        apply(lab, [config(CALICO, json!({"maxBlocksPerHost": 0}))])?;
        finds(lab, "pool-nearly-full", &["no free block", "3 addresses are borrowed"])?;
        record(lab, "calico-borrowing")?;
        apply(lab, [config(CALICO, json!({"strictAffinity": true}))])?;
        finds(lab, "pool-exhausted", &["strictAffinity"])?;

        apply(lab, [object(CALICO, "IPPool", "more", json!({"cidr": "10.250.0.0/24"}))])?;
        counts(lab, json!({"cidr": "10.244.10.0/24,10.250.0.0/24", "used": 67, "capacity": 67 + 256}))?;

        let ipv6 = object(CALICO, "IPPool", "six", json!({"cidr": "fd00:250::/64"}));
        apply(
            lab,
            [ipv6, block(CALICO, "fd00:250::40/122", 64, "cp", &[(1, tunnel("cp")), (2, pod_that_is_gone("cp"))])],
        )?;
        finds(lab, "pool-leaked", &["fd00:250::41, fd00:250::42", "calicoctl ipam check"])?;
        record(lab, "calico-leaked")
    })
}

pub fn in_a_large_cluster(lab: &Lab) -> Result<()> {
    const LEAKED: &str = "10.244.250.0/26";
    install(lab, NEWER_CALICO, "10.244.0.0/16")?;
    let elsewhere = (100..230).map(|n| block(NEWER_CALICO, &format!("10.244.{n}.0/26"), 64, "w9", &[]));
    apply(lab, elsewhere.chain([block(NEWER_CALICO, LEAKED, 64, "cp", &[(5, pod_that_is_gone("cp"))])]))?;
    playing(lab, plugin(), || {
        counts(lab, json!({"used": 64, "capacity": 20 * 64, "estimate": true}))?;
        apply(
            lab,
            [FIRST, LEAKED].map(|cidr| {
                let spec = json!({"cidr": cidr, "node": "cp", "state": "confirmed"});
                let mut affinity = object(NEWER_CALICO, "BlockAffinity", &format!("cp-{}", name_of(cidr)), spec);
                affinity["metadata"]["labels"] = json!({"projectcalico.org/hostname-hash": "HASHOFCP"});
                affinity
            }),
        )?;
        finds(lab, "pool-leaked", &["5 addresses", "10.244.250.4"])?;
        let capacity = capacity(lab, "")?;
        ensure!(capacity["room_for_nodes"] == 1024 - 132, "{capacity:#}");
        Ok(())
    })
}

/// The older group's objects stay behind, and the newer Calico bars a pool and takes empty blocks back.
pub fn is_migrated(lab: &Lab) -> Result<()> {
    install(lab, CALICO, POOL)?;
    apply(lab, calico_crds(NEWER_CALICO))?;
    let mut barred = object(NEWER_CALICO, "IPPool", "barred", json!({"cidr": "10.250.0.0/24"}));
    barred["status"] = json!({"conditions": [{"type": "Allocatable", "status": "False"}]});
    apply(lab, [object(NEWER_CALICO, "IPPool", "main", json!({"cidr": POOL})), barred])?;
    playing(lab, plugin(), || {
        counts(lab, json!({"used": 64, "capacity": 256}))?;
        let empty = [64, 128, 192].map(|start| {
            let mut empty = block(NEWER_CALICO, &format!("10.244.10.{start}/26"), 64, "w9", &[]);
            empty["spec"]["affinityClaimTime"] = "2020-01-02T03:04:05Z".into();
            empty
        });
        apply(lab, empty.into_iter().chain([config(NEWER_CALICO, json!({"strictAffinity": true}))]))?;
        apply(lab, [block(NEWER_CALICO, FIRST, 64, "cp", &[(60, tunnel("cp"))])])?;
        // The agent asks about the group once a minute.
        let migrated = || counts(lab, json!({"cidr": POOL, "used": 60, "capacity": 256}));
        eventually("the newer group is read", 2 * PATIENCE, migrated)
    })
}

pub fn cannot_be_read(lab: &Lab) -> Result<()> {
    playing(lab, plugin(), || {
        is_unknown(lab, "the CRD is missing")?;
        apply(lab, calico_crds("crd.projectcalico.org/v9"))?;
        is_unknown(lab, "version v9")?;
        delete_crds(lab)?;
        install(lab, CALICO, POOL)?;
        counts(lab, json!({"used": 64}))?;
        lab.kubectl(&["delete", "crd", "ipamblocks.crd.projectcalico.org"])?;
        is_unknown(lab, "the CRD is missing")?;
        lab.deploy("rbac: {ipams: [cilium]}")?;
        is_unknown(lab, "permission to list ippools")
    })
}

/// The runtime really calls the plugin, which answers as Calico does when the pool that a pod asks for is empty.
pub fn refuses_a_pod(lab: &Lab) -> Result<()> {
    const ERROR: &str = "failed to request IPv4 addresses: Assigned 0 out of 1 requested IPv4 addresses; No IPs available in pools: [10.9.0.0/28]";
    let _mend = lab.undo(|lab| {
        let restore = "cd /run; mv -T cni-plugins.kept cni-plugins; rm -r more-plugins; kubectl delete events --all";
        lab.sh("cp", &format!("kubectl delete pod refused --ignore-not-found; {restore}"))
    });
    let refusal = json!({"code": 999, "msg": ERROR});
    lab.sh(
        "cp",
        &format!(
            r#"cd /run; mkdir more-plugins; ln -s "$(readlink cni-plugins)"/* more-plugins
        mv -T cni-plugins cni-plugins.kept; ln -s more-plugins cni-plugins
        cat >more-plugins/calico <<'END'
#!/bin/sh
[ "$CNI_COMMAND" = ADD ] || exit 0
echo '{refusal}'; exit 1
END
        chmod +x more-plugins/calico"#
        ),
    )?;
    install(lab, CALICO, POOL)?;
    playing(lab, plugin(), || {
        counts(lab, json!({"used": 64}))?;
        let spec = json!({"nodeName": "cp", "containers": [{"name": "idle", "image": "localhost/busybox:lab"}]});
        apply(lab, [object("v1", "Pod", "refused", spec)])?;
        finds(lab, "pool-exhausted", &["Calico refuses", "default/refused", "10.9.0.0/28"])?;
        lab.kubectl(&["delete", "pod", "refused", "--now"])?;
        counts(lab, json!({"used": 64}))
    })
}
