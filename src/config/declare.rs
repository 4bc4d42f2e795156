//! From one declaration of a setting to its field, default, flag, variable, key and help.

use super::value::Parsed;
use super::{Error, Settings};

pub struct Setting {
    /// As in the file, with a dot between a section and its key.
    pub key: &'static str,
    pub shape: Shape,
    pub meaning: &'static str,
    pub default: &'static str,
    pub parse_into: fn(&mut Settings, &str) -> Parsed<()>,
}

/// With its placeholder in `--help`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Switch,
    /// In the file, it may be spelt as any YAML number.
    Number(&'static str),
    One(&'static str),
    List(&'static str),
}

impl Setting {
    pub fn apply(&self, settings: &mut Settings, text: &str) -> Result<(), Error> {
        (self.parse_into)(settings, text.trim()).map_err(|cause| Error::bad_value(self.key, text, &cause))
    }
}

/// `cni.confDir` is `cni-conf-dir`.
pub fn flag(key: &str) -> String {
    key.replace('.', "-").chars().fold(String::new(), |flag, letter| {
        format!("{flag}{}{}", if letter.is_ascii_uppercase() { "-" } else { "" }, letter.to_ascii_lowercase())
    })
}

/// `cni.confDir` is `NODENET_CNI_CONF_DIR`.
pub fn variable(key: &str) -> String {
    format!("NODENET_{}", flag(key).replace('-', "_").to_uppercase())
}

/// Makes `Settings`, a struct for each section, their `Default`, and `SETTINGS`. A row is
///
/// ```text
/// /// What it means, on one line.
/// "key" => field: Type = "default", Shape, parser;
/// ```
macro_rules! settings {
    (
        { $(#[doc = $meaning:literal] $key:literal => $field:ident: $type:ty = $default:expr, $shape:expr, $parse:expr;)+ }
        $($section:ident: $Section:ident {
            $(#[doc = $meaning2:literal] $key2:literal => $field2:ident: $type2:ty = $default2:expr, $shape2:expr, $parse2:expr;)+
        })+
    ) => {
        #[derive(Debug, Clone, PartialEq)]
        pub struct Settings {
            $(#[doc = $meaning] pub $field: $type,)+
            $(pub $section: $Section,)+
            pub targets: Vec<Target>,
            pub findings: BTreeMap<String, FindingOverride>,
            pub overrides: Vec<NodeOverride>,
        }

        $(#[derive(Debug, Clone, PartialEq)]
        pub struct $Section {
            $(#[doc = $meaning2] pub $field2: $type2,)+
        })+

        impl Default for Settings {
            fn default() -> Self {
                Self {
                    $($field: default($default, $parse),)+
                    $($section: $Section { $($field2: default($default2, $parse2),)+ },)+
                    targets: Vec::new(),
                    findings: BTreeMap::new(),
                    overrides: Vec::new(),
                }
            }
        }

        /// Every setting but `targets`, `findings` and `overrides`, which are nested.
        pub(super) const SETTINGS: &[Setting] = &[
            $(Setting {
                key: $key, shape: $shape, meaning: $meaning.trim_ascii(), default: $default,
                parse_into: |settings, text| $parse(text).map(|value| settings.$field = value),
            },)+
            $($(Setting {
                key: $key2, shape: $shape2, meaning: $meaning2.trim_ascii(), default: $default2,
                parse_into: |settings, text| $parse2(text).map(|value| settings.$section.$field2 = value),
            },)+)+
        ];
    };
}
pub(super) use settings;

#[expect(clippy::expect_used, reason = "defaults are constants, and every test reads them")]
pub fn default<T>(text: &str, parse: fn(&str) -> Parsed<T>) -> T {
    parse(text).expect("a default is a valid value")
}
