//! What each form of value looks like to Helm, and in `--help`.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serializer;
use serde_json::{Value, json};

use super::patterns::{self, LABEL};
use crate::config::form::*;

pub trait Described: Form {
    /// The placeholder in `--help`.
    const NAME: &str;

    fn schema() -> Value;

    /// A default, as a user would write it.
    fn show(value: &Self::Value) -> String;
}

impl<F: Described> JsonSchema for As<F> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<F>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        titled(F::NAME, F::schema())
    }
}

impl<F: Described> As<F> {
    /// schemars writes a field's default with it.
    pub fn serialize<S: Serializer>(value: &F::Value, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&F::show(value))
    }
}

pub fn titled(title: &str, mut schema: Value) -> Schema {
    schema["title"] = title.into();
    schema.try_into().unwrap()
}

/// Helm answers a failed pattern with the pattern, and a failed `const` with the constant, which can be a sentence.
pub fn text(condition: Value, in_words: &str) -> Value {
    json!({"type": "string", "if": condition, "else": {"const": in_words}, "not": {"const": in_words}})
}

pub fn matching(pattern: &str, in_words: &str) -> Value {
    text(json!({"pattern": pattern}), in_words)
}

impl<F: Described> Described for Optional<F> {
    const NAME: &str = F::NAME;

    fn schema() -> Value {
        json!({"type": "string", "if": {"minLength": 1}, "then": F::schema()})
    }

    fn show(value: &Self::Value) -> String {
        value.as_ref().map(F::show).unwrap_or_default()
    }
}

impl<F: Described<Value: PartialEq>> Described for List<F> {
    const NAME: &str = "LIST";

    fn schema() -> Value {
        json!({"type": "array", "items": F::schema(), "if": {"uniqueItems": true}, "then": {"maxItems": LONGEST_LIST}})
    }

    fn show(value: &Self::Value) -> String {
        value.iter().map(F::show).collect::<Vec<_>>().join(",")
    }
}

impl<T: Choice> Described for OneOf<T> {
    const NAME: &str = "WORD";

    fn schema() -> Value {
        json!({"enum": T::WORDS.iter().map(|(word, _)| *word).collect::<Vec<_>>()})
    }

    fn show(value: &T) -> String {
        T::WORDS.iter().find(|(_, choice)| choice == value).unwrap().0.into()
    }
}

impl<T: TryFrom<u64> + ToString, const LEAST: u64, const MOST: u64> Described for Number<T, LEAST, MOST> {
    const NAME: &str = if MOST == u16::MAX as u64 { "PORT" } else { "NUMBER" };

    fn schema() -> Value {
        json!({"type": "integer", "minimum": LEAST, "maximum": MOST})
    }

    fn show(value: &T) -> String {
        value.to_string()
    }
}

impl<const LEAST: u64, const MOST: u64> Described for Time<LEAST, MOST> {
    const NAME: &str = "DURATION";

    /// A schema cannot add up `10m30s`, so `limits` is for the template that does.
    fn schema() -> Value {
        let expected = format!("a duration {}, in ms, s, m, h or d", Self::range_in_words());
        let mut schema = matching(patterns::DURATION, &expected);
        schema["limits"] = json!({"least": LEAST, "most": MOST, "expected": expected});
        schema
    }

    fn show(value: &Self::Value) -> String {
        let milliseconds = value.as_millis() as u64;
        let units = [("d", DAY), ("h", HOUR), ("m", MINUTE), ("s", SECOND), ("ms", 1)];
        let (unit, size) = units.into_iter().find(|(_, size)| milliseconds.is_multiple_of(*size)).unwrap();
        format!("{}{unit}", milliseconds / size)
    }
}

/// For the forms without parameters: the placeholder, how to show a default, and the schema.
macro_rules! describe {
    ($($form:ty: $name:literal, $show:expr, $schema:expr;)+) => {$(
        impl Described for $form {
            const NAME: &str = $name;

            fn schema() -> Value {
                $schema
            }

            fn show(value: &Self::Value) -> String {
                let show: fn(&Self::Value) -> String = $show;
                show(value)
            }
        }
    )+};
}

describe! {
    Switch: "BOOL", ToString::to_string, json!({"type": "boolean"});
    Size: "SIZE", |bytes| format!("{}MiB", bytes >> 20), matching(patterns::SIZE, Size::IN_WORDS);
    AnyPath: "PATH", |path| path.display().to_string(), json!({"type": "string", "minLength": 1});
    NodePath: "PATH", |path| path.display().to_string(), matching("^/", "an absolute path on the node");
    Address: "ADDRESS", ToString::to_string, matching(&patterns::address(), "an IP address");
    AddressAndPort: "ADDRESS", ToString::to_string, text(
        json!({"pattern": patterns::socket_address(), "not": {"pattern": r"^(?:0\.0\.0\.0|\[[0:.]+\]):"}}),
        AddressAndPort::IN_WORDS,
    );
    ObjectName: "NAME", Clone::clone, matching(&format!("^{LABEL}$"), "a Kubernetes name");
    NodeName: "NAME", |_| "the host's name".into(), matching("^[A-Za-z0-9.-]{1,253}$", "the name of a Node");
    ServiceName: "NAMESPACE/NAME", Clone::clone, matching(&format!("^{LABEL}/{LABEL}$"), "namespace/name, in lower case");
    DnsName: "NAME", Clone::clone, text(
        json!({"pattern": patterns::several(&patterns::dns_name()), "not": {"pattern": r"[\w-]{64}|[\w.-]{254}\w"}}),
        "a DNS name in ASCII, such as db.example.org",
    );
    LinkName: "NAME", Clone::clone,
        matching(&patterns::several(r"[^\s,/:]{1,15}"), "an interface name of at most 15 characters");
}
