//! Text from outside nodenet. Its type says who wrote it, and `hide` decides by the type who may read it.
//!
//! A plain `String` in saved data is for nodenet's own words. It is shown only as far as `hide`'s lists know them.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

macro_rules! text_types {
    ($($(#[$doc:meta])* $name:ident,)+) => {
        /// Serde passes a newtype's name to the serializer, which is how `hide` tells them apart.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
        pub enum TextType {
            $($name,)+
            /// [`Mac`](super::Mac).
            Mac,
        }
        $(text_type!($(#[$doc])* $name);)+
    };
}

macro_rules! text_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }

            pub fn is_empty(&self) -> bool {
                self.0.is_empty()
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl From<$name> for String {
            fn from(text: $name) -> Self {
                text.as_str().into()
            }
        }

        impl From<&$name> for String {
            fn from(text: &$name) -> Self {
                text.as_str().into()
            }
        }

        impl From<&$name> for $name {
            fn from(text: &$name) -> Self {
                text.clone()
            }
        }

        with_plain_text!($name: String, &String, &str);

        impl PartialEq<str> for $name {
            fn eq(&self, other: &str) -> bool {
                self.as_str() == other
            }
        }
    };
}

macro_rules! with_plain_text {
    ($name:ident: $($plain:ty),+) => {$(
        impl From<$plain> for $name {
            fn from(text: $plain) -> Self {
                Self(text[..].into())
            }
        }

        impl PartialEq<$plain> for $name {
            fn eq(&self, other: &$plain) -> bool {
                self[..] == other[..]
            }
        }

        impl PartialEq<$name> for $plain {
            fn eq(&self, other: &$name) -> bool {
                self[..] == other[..]
            }
        }
    )+};
}

text_types! {
    /// A name that the platform team chose: of a node, zone, link, file, domain or target, or of a Service that it set.
    Name,
    /// What the platform's own software said, or a sentence of nodenet's around that. It names nothing of a tenant's.
    Message,
    /// A name that a tenant may have chosen, such as a pod's `namespace/name`.
    TenantName,
    /// Text that a tenant may have written, or that may quote a tenant.
    TenantText,
    /// A firewall's rule or chain. Its comments are anyone's, and kube-proxy puts Services' names in it.
    FirewallText,
}

/// Shortens free text from the cluster to a length that suits a report and an Event.
pub fn clip(text: &str) -> String {
    const MAX_BYTES: usize = 600;
    if text.len() <= MAX_BYTES {
        text.to_owned()
    } else {
        format!("{}...", &text[..text.floor_char_boundary(MAX_BYTES)])
    }
}
