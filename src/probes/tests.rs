//! Probes against servers on loopback.
