//! host-local's ranges, with the plugin's defaults and its reasons for refusing a config.

use std::net::IpAddr;

use ipnetwork::IpNetwork;
use nodenet_core::model::{Family, Range, RangeSet, parse_cidr};

use super::Failure;
use super::json::{self, Object};
use crate::sources::files::excerpt;

/// Real configs have one or two. The overlap check compares every pair.
const MOST_RANGES: usize = 256;

#[derive(Default)]
pub struct Context<'a> {
    /// The config's `cniVersion`.
    pub version: &'a str,
    /// `None` while the Node is unknown.
    pub pod_cidrs: Option<&'a [IpNetwork]>,
    /// The plugin declares the `ipRanges` capability.
    pub runtime_supplies_ranges: bool,
    /// Calico replaces `usePodCidr` before it calls host-local.
    pub knows_placeholders: bool,
}

#[derive(Debug, Default)]
pub struct Ranges {
    pub sets: Vec<RangeSet>,
    pub from_pod_cidrs: bool,
}

/// Unknown only for want of a pod CIDR.
pub fn range_sets(ipam: Object, context: &Context) -> Result<Ranges, Failure> {
    let mut written = Vec::new();
    if ipam.text("subnet")?.is_some() {
        written.push(vec![ipam]);
    }
    for set in ipam.list("ranges")? {
        let ranges = json::list(set, "each item of \"ranges\"")?.iter().map(|range| Object::new(range, "a range"));
        written.push(ranges.collect::<Result<_, _>>()?);
    }
    if written.iter().map(Vec::len).sum::<usize>() > MOST_RANGES {
        return Err(format!("more than {MOST_RANGES} ranges, which is nodenet's limit").into());
    }
    let mut ranges = Ranges::default();
    for set in written {
        let set = set.into_iter().map(|range| read_range(range, context, &mut ranges.from_pod_cidrs));
        let set = RangeSet(set.collect::<Result<_, _>>()?);
        ranges.sets.push(set);
    }
    if context.runtime_supplies_ranges {
        add_runtime_ranges(&mut ranges, context)?;
    }
    check(&ranges.sets, context.version)?;
    Ok(ranges)
}

/// The runtime's ranges come first. A file with ranges of its own shows that the runtime supplies none.
fn add_runtime_ranges(ranges: &mut Ranges, context: &Context) -> Result<(), Failure> {
    if ranges.sets.is_empty() {
        ranges.from_pod_cidrs = true;
        for &cidr in pod_cidrs(context)? {
            ranges.sets.push(RangeSet(vec![whole(cidr)?]));
        }
    }
    Ok(())
}

fn pod_cidrs<'a>(context: &Context<'a>) -> Result<&'a [IpNetwork], Failure> {
    match context.pod_cidrs {
        None => Err(Failure::Unknown("the ranges are the Node's pod CIDRs, and the Node has not been read".into())),
        Some([]) => Err(Failure::Unknown("the ranges are the Node's pod CIDRs, and the Node has none".into())),
        Some(cidrs) => Ok(cidrs),
    }
}

fn read_range(range: Object, context: &Context, from_pod_cidrs: &mut bool) -> Result<Range, Failure> {
    let subnet = range.text("subnet")?.ok_or_else(|| "a range has no \"subnet\"".to_owned())?;
    let placeholder = [("usePodCidr", Family::Ipv4), ("usePodCidrIPv6", Family::Ipv6)]
        .into_iter()
        .find(|(name, _)| context.knows_placeholders && name.eq_ignore_ascii_case(subnet));
    let subnet = match placeholder {
        Some((name, family)) => {
            *from_pod_cidrs = true;
            let cidr = pod_cidrs(context)?.iter().find(|cidr| Family::of(cidr.ip()) == family);
            *cidr
                .ok_or_else(|| Failure::Unknown(format!("the config has {name}, and the Node no {family} pod CIDR")))?
        }
        None => parse_cidr(subnet).ok_or_else(|| format!("subnet {} is not a CIDR", excerpt(subnet)))?,
    };
    let address = |key| {
        let parse =
            |text: &str| text.parse::<IpAddr>().map_err(|_| format!("{key} {} is not an address", excerpt(text)));
        Ok::<_, String>(range.text(key)?.map(parse).transpose()?.map(|address| address.to_canonical()))
    };
    let bound = |key| match address(key)? {
        Some(address) if !subnet.contains(address) => Err(format!("{key} {address} is not in {subnet}")),
        address => Ok(address),
    };
    let whole = whole(subnet)?;
    let (start, end) = (bound("rangeStart")?.unwrap_or(whole.start), bound("rangeEnd")?);
    if let Some(end) = end.filter(|&end| end < start) {
        return Err(format!("rangeEnd {end} is before the range's start, {start}").into());
    }
    Ok(Range { subnet, start, end: end.unwrap_or(whole.end), gateway: address("gateway")?.unwrap_or(whole.gateway) })
}

pub fn whole(subnet: IpNetwork) -> Result<Range, String> {
    if subnet.prefix() > if subnet.is_ipv4() { 30 } else { 126 } {
        Err(format!("{subnet} is too small to allocate from"))
    } else if subnet.ip() != subnet.network() {
        Err(format!("{subnet} has host bits set; its network address is {}", subnet.network()))
    } else {
        Ok(Range::whole(subnet))
    }
}

fn check(sets: &[RangeSet], version: &str) -> Result<(), String> {
    if sets.is_empty() {
        return Err("no \"subnet\" or \"ranges\"".into());
    }
    for set in sets {
        let family = set.family().ok_or("a range set is empty")?;
        if set.0.iter().any(|range| Family::of(range.start) != family) {
            return Err("a range set mixes IPv4 and IPv6".into());
        }
        let old_result_format = matches!(version, "0.1.0" | "0.2.0");
        if old_result_format && sets.iter().filter(|other| other.family() == Some(family)).count() > 1 {
            return Err(format!("cniVersion {version} allows one range set for each family"));
        }
    }
    let all: Vec<&Range> = sets.iter().flat_map(|set| &set.0).collect();
    for (index, one) in all.iter().enumerate() {
        if let Some(other) = all[..index].iter().find(|other| one.start <= other.end && other.start <= one.end) {
            return Err(format!("the ranges {}-{} and {}-{} overlap", other.start, other.end, one.start, one.end));
        }
    }
    Ok(())
}
