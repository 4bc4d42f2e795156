//! The hops that a probe crosses.
