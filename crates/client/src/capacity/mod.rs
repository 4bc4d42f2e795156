//! `nodenet capacity`: how full the cluster's pools and ranges are, and how many more nodes fit.

mod cni_ranges;
mod declared;
mod objects;
mod overlaps;
mod parts;
mod pod_ranges;
mod pools;
pub mod room;
mod services;
mod summary;
mod text;

use std::process::ExitCode;

use ipnetwork::IpNetwork;
use nodenet_core::model::parse_cidr;
use nodenet_k8s::{Node, Object, Resource};

use self::declared::Declared;
use self::objects::Objects;
use self::pools::Pools;
use self::services::Ports;
use self::summary::CapacityReport;
use super::api::Query;
use super::fleet::Fleet;
use super::{Failure, fleet, output, runtime};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    verdict: output::VerdictArgs,
    #[command(flatten)]
    fleet: fleet::Args,
    /// The ranges that Nodes' pod CIDRs are cut from; comma-separated [default: found in the cluster]
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = range, conflicts_with = "agents")]
    cluster_cidr: Vec<IpNetwork>,
    /// The Service ranges; comma-separated [default: found in the cluster]
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = range, conflicts_with = "agents")]
    service_cidr: Vec<IpNetwork>,
    /// The NodePort range [default: found in the cluster, else 30000-32767]
    #[arg(long, value_name = "FIRST-LAST", value_parser = Ports::parse, conflicts_with = "agents")]
    node_port_range: Option<Ports>,
}

pub fn range(text: &str) -> Result<IpNetwork, String> {
    let cidr = parse_cidr(text.trim()).ok_or("it must be a CIDR, such as 10.244.0.0/16")?;
    IpNetwork::new(cidr.network(), cidr.prefix()).map_err(|error| error.to_string())
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    runtime::command(async {
        let summary = survey(&Fleet::connect(&args.fleet).await?, args).await?;
        args.verdict.give(summary.verdict, text::Text { summary: &summary, verbose: args.verdict.verbose }, &summary)
    })
}

async fn survey(fleet: &Fleet<'_>, args: &Args) -> Result<CapacityReport, Failure> {
    let Some(api) = fleet.api() else {
        let pools = Pools::ask(fleet, &fleet.members().await?).await;
        let notes = vec!["--agents gives only the pools; the ranges need the API server".into()];
        return Ok(CapacityReport { notes, ..CapacityReport::of(pools, &[]) }.judged());
    };
    let mut objects = Objects::new(api);
    let nodes = api.list_as(Node::KIND, Query::default(), Node::slim).await;
    let nodes = nodes.map_err(|error| error.about("nodes", api))?;
    let is_narrowed = !args.fleet.node.is_empty() || args.fleet.selector.is_some();
    let mut pools = match fleet.members().await {
        Ok(members) => Pools::ask(fleet, &members).await,
        // The ranges need no agent.
        Err(Failure::Unknown(reason)) if !is_narrowed => Pools::without_agents(&nodes, &reason),
        Err(failure) => return Err(failure),
    };

    let declared = Declared::find(&mut objects).await;
    let pod_ranges = pod_ranges::find(&mut objects, &args.cluster_cidr, &declared, &pools, &nodes).await;
    if pod_ranges.uses_pod_cidrs {
        pools.add_pod_cidrs(&nodes);
    }
    let service_ranges = services::ranges(&mut objects, &args.service_cidr, &declared).await;
    let usage = services::usage(&mut objects, service_ranges, Ports::find(args.node_port_range, &declared)).await;
    let service_cidrs: Vec<IpNetwork> = usage.ranges.iter().map(|range| range.cidr).collect();
    let pod_ranges = pod_ranges.without(&service_cidrs);
    let summary = CapacityReport {
        room_for_nodes: pod_ranges.room_for_nodes(),
        overlaps: overlaps::find(&pod_ranges, &service_cidrs, &nodes),
        pod_ranges: pod_ranges.ranges,
        service_ranges: usage.ranges,
        node_ports: Some(usage.node_ports),
        notes: objects.notes,
        ..CapacityReport::of(pools, &nodes)
    };
    Ok(summary.judged())
}
