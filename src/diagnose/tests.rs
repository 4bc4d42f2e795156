//! Rules against hand-built snapshots.
