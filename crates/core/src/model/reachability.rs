use serde::Serialize;

/// How one node's packets fare on the way to another, ordered from good to bad. The names are public.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reachability {
    Works,
    /// Its probes fail, and no finding says that this matters.
    Unconfirmed,
    Slow,
    Lossy,
    LargeLost,
    PodsLost,
    Lost,
}

impl Reachability {
    pub fn is_bad(self) -> bool {
        self > Self::Unconfirmed
    }

    /// Whether a fault that does this would also be seen as `other`. A queue delays packets before it drops any.
    pub fn includes(self, other: Self) -> bool {
        self == other || matches!((self, other), (Self::Lost, Self::PodsLost) | (Self::Lossy, Self::Slow))
    }

    /// A node that is silent and one whose pods are silent are often the same fault, seen earlier or later.
    pub fn class(self) -> Self {
        if self == Self::PodsLost { Self::Lost } else { self }
    }
}
