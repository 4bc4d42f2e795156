//! What operators do with a release: watch it, follow its runbooks, harden, upgrade and remove it.

mod conditions;
mod monitoring;
mod overrides;
mod panels;
mod prometheus;
mod release;
mod repeated_outages;
pub mod rolling_upgrade;
mod runbooks;

use crate::harness::Test;
use crate::harness::shape::STANDARD;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("operations::one-fault-is-one-notification-and-shows-on-the-dashboards", &STANDARD, monitoring::run)
            .values("targets: [default/kubernetes:443]"),
        Test::new("operations::a-node-cut-off-half-the-time-pages-once", &STANDARD, repeated_outages::run).slow(),
        Test::new("operations::a-condition-marks-only-a-node-that-is-alone", &STANDARD, conditions::only_when_alone)
            .values(conditions::VALUES),
        Test::new("operations::a-condition-ignores-outages-of-the-cluster", &STANDARD, conditions::not_for_outages)
            .values(conditions::VALUES)
            .slow(),
        Test::new("operations::a-condition-outlasts-a-restart-and-can-be-cleared", &STANDARD, conditions::life)
            .values(conditions::VALUES)
            .slow(),
        Test::new("operations::an-override-follows-labels-and-ends", &STANDARD, overrides::run).slow(),
        Test::new("operations::runbook-commands-run", &STANDARD, runbooks::confirm_commands_run),
        Test::new("operations::the-leak-runbook-frees-only-leaks", &STANDARD, runbooks::leak_is_mended),
        Test::new("operations::security-options-hold", &STANDARD, release::security_options_hold)
            .values("security: {readPods: false, nonRoot: true, restrictRoutes: true}"),
        Test::new("operations::an-upgrade-passes-a-broken-node", &STANDARD, release::upgrade_passes_a_broken_node),
        Test::new("operations::an-upgrade-under-a-fault-says-nothing-false", &STANDARD, rolling_upgrade::run).slow(),
        Test::new("operations::helm-test-passes-and-uninstall-is-clean", &STANDARD, release::test_and_uninstall),
    ]
}
