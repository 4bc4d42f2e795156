//! What `why` can conclude. To add a cause: a variant here, the step that gives it, and `docs/runbooks/ID.md`.

use nodenet_core::analysis::service::Flaw;
use serde::{Serialize, Serializer};

/// A variant's name in kebab case is its id, which is public.
#[derive(Debug, Clone, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum FlowCause {
    PolicyHasUnknownKey,

    PodLinkBroken,

    DnsPolicySkipsCluster,
    SearchListMissesName,
    NameInOtherNamespace,
    PolicyDeniesDns,
    ProxyCapturesCluster,
    NameNotResolved,
    DnsUnreachable,
    NameResolvesElsewhere,
    DnsSlow,

    IngressClassMissing,
    TlsSecretMissing,
    RouteNotAttached,
    NoRouteMatches,
    ReferenceNotGranted,

    ServiceNotFound,
    PortNotExposed,
    SelectorMatchesNothing,
    NoReadyEndpoint,
    TargetPortWrong,
    NoLocalEndpoint,
    FamilyMismatch,
    ExternalNameInvalid,
    ServiceIsInternal,
    LoadBalancerPending,
    SourceRangeDenies,

    PolicyDeniesEgress,
    PolicyDeniesIngress,

    LocalPortsExhausted,
    ServiceNotForwarding,
    ConnectionFails,
    ConnectionLossy,
    LargePacketsLost,
    TlsInvalid,
    ConnectionReset,
    NoResponse,
    HttpError,
    ConnectionSlow,

    PodNotRunning,
    ListensOnLoopback,
    NothingListening,
    ListensOnOneFamily,
    AcceptQueueFull,

    /// An agent's finding, by its id.
    #[strum(to_string = "{0}")]
    Finding(String),
}

impl FlowCause {
    /// Every cause that is `why`'s own.
    pub fn own() -> impl Iterator<Item = Self> {
        <Self as strum::IntoEnumIterator>::iter().filter(|cause| !matches!(cause, Self::Finding(_)))
    }

    pub(super) fn is_denial_by_policy(&self) -> bool {
        matches!(self, Self::PolicyDeniesDns | Self::PolicyDeniesEgress | Self::PolicyDeniesIngress)
    }
}

impl From<Flaw> for FlowCause {
    fn from(flaw: Flaw) -> Self {
        match flaw {
            Flaw::FamilyMismatch => Self::FamilyMismatch,
            Flaw::NoReadyEndpoint => Self::NoReadyEndpoint,
            Flaw::TargetPortWrong => Self::TargetPortWrong,
            Flaw::NoLocalEndpoint => Self::NoLocalEndpoint,
        }
    }
}

impl Serialize for FlowCause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use nodenet_runbooks::Runbook;

    use super::*;

    #[test]
    fn every_cause_has_a_runbook() {
        for cause in FlowCause::own() {
            assert!(Runbook::named(&cause.to_string()).is_some(), "write docs/runbooks/{cause}.md");
        }
    }
}
