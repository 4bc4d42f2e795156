//! Makes one finding's rule return nothing, so that `make rule-coverage` can show that a test notices.

use super::definition::Definition;
use super::suspicion::Suspicion;

#[cfg(not(debug_assertions))]
compile_error!("the feature `disable-a-rule` is for tests, and must not be in a release");

pub fn unless_disabled<'a>(definition: &Definition, suspicions: Vec<Suspicion<'a>>) -> Vec<Suspicion<'a>> {
    let is_disabled = std::env::var_os("NODENET_DISABLED_RULE").is_some_and(|id| id == definition.id);
    if is_disabled { Vec::new() } else { suspicions }
}
