//! What NetworkPolicies allow.
