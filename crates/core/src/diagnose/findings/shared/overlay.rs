//! What the findings say of a tunnel that their failing probes cross.

use crate::analysis::tunnels;
use crate::diagnose::findings::prelude::*;

/// The VXLAN link across which DNS replicas answer the very packets that their Service loses.
pub fn vxlan_behind<'a>(view: &'a View, lost: &Probes) -> Option<&'a Link> {
    let lost = lost.of(&[DnsService]);
    let is_alike = |replica: &ProbeResult| {
        let flow = |probe: &ProbeResult| (probe.id.family, probe.id.vantage, probe.id.protocol);
        lost.iter().any(|probe| flow(probe) == flow(replica))
    };
    let replicas = view.remote().of(&[DnsReplica]).filter(is_alike);
    let link = replicas.addresses().into_iter().find_map(|address| tunnels::toward(view, address))?;
    (replicas.all_passed() && link.vxlan.is_some()).then_some(link)
}

pub fn offload_command(link: &Link) -> String {
    format!("ethtool --show-offload {} | grep tx-checksum", shell_word(&link.name))
}

/// For a finding that has likelier causes to name first.
pub fn checksum_doubt(view: &View, lost: &Probes) -> Option<String> {
    let link = vxlan_behind(view, lost).filter(|_| lost.of(&[ApiService, CanaryService]).none())?;
    Some(format!(
        "replicas across {} answer at their own addresses, so checksum offload is a suspect: {}",
        link.name,
        offload_command(link)
    ))
}
