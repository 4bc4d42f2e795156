//! Every fault that the lab can cause and every healthy set-up that it can build. The one list serves the cluster
//! tests, the scoreboard and the recorded snapshots.

mod balanced_api;
mod churn;
mod data_planes;
mod expectation;
mod fault;
mod faults;
mod healthy;
mod look_alikes;
mod loss;
mod named_rules;
mod node_caches;
mod odd_routing;
mod overrides;
mod platforms;
mod quiet;
mod reading;
pub mod recording;
mod repairs;
mod scoreboard;
pub mod shapes;
mod slow_dns;
mod stand_ins;
mod step;
mod surroundings;
mod tenants;
mod traffic;
mod unscheduled;

use std::process::ExitCode;

pub use named_rules::INSPECTOR_ON;

use crate::harness::Test;

fn healthy_set_ups() -> impl Iterator<Item = quiet::Quiet> {
    healthy::all()
        .into_iter()
        .chain(odd_routing::all())
        .chain(look_alikes::all())
        .chain(faults::delay::look_alikes())
        .chain(slow_dns::healthy_set_ups())
        .chain(faults::addresses::look_alikes())
        .chain(loss::healthy_set_ups())
        .chain(platforms::healthy_set_ups())
        .chain(stand_ins::healthy_set_ups())
        .chain(node_caches::healthy_set_ups())
        .chain(balanced_api::healthy_set_ups())
        .chain(churn::all())
        .chain(data_planes::healthy_set_ups())
        .chain(unscheduled::all())
        .chain(tenants::all())
        .chain(traffic::healthy_set_ups())
}

pub fn tests() -> Vec<Test> {
    let faults: Vec<_> = faults::all().iter().map(|fault| fault.name).collect();
    repairs::check(&faults).expect("every repair has its fault and its runbook's commands");
    let quiet = healthy_set_ups().map(quiet::Quiet::into_test);
    quiet.chain(faults::all().into_iter().map(fault::Fault::into_test)).chain(overrides::tests()).collect()
}

pub fn print_scoreboard() -> ExitCode {
    let faults: Vec<_> = faults::all().iter().map(|fault| fault.name).collect();
    let set_ups: Vec<_> = healthy_set_ups().map(|quiet| quiet.name).collect();
    scoreboard::print(&faults, &set_ups)
}
