//! A setting as a flag and a variable.

use super::flag_table::SETTINGS;

pub struct Flag {
    /// As in the file, with a dot between a section and its key.
    pub key: &'static str,
    /// Its placeholder in `--help`.
    pub value_name: &'static str,
    pub is_list: bool,
    pub default: &'static str,
    pub meaning: &'static str,
}

/// The one flag that is no key of the file.
pub const CONFIG: Flag = Flag {
    key: "config",
    value_name: "FILE",
    is_list: false,
    default: "",
    meaning: "A YAML file of settings; NODENET_* variables override it, and flags override both",
};

pub fn all() -> impl Iterator<Item = &'static Flag> {
    [&CONFIG].into_iter().chain(SETTINGS)
}

pub fn is_setting(key: &str) -> bool {
    SETTINGS.iter().any(|setting| setting.key == key)
}

pub fn is_section(name: &str) -> bool {
    SETTINGS.iter().any(|setting| setting.key.split_once('.').is_some_and(|(section, _)| section == name))
}

/// `cni.confDir` is `cni-conf-dir`.
pub fn long_name(key: &str) -> String {
    key.replace('.', "-").chars().fold(String::new(), |flag, letter| {
        format!("{flag}{}{}", if letter.is_ascii_uppercase() { "-" } else { "" }, letter.to_ascii_lowercase())
    })
}

/// `cni.confDir` is `NODENET_CNI_CONF_DIR`.
pub fn variable(key: &str) -> String {
    format!("NODENET_{}", long_name(key).replace('-', "_").to_uppercase())
}
