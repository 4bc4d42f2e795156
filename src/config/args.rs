//! Flags and variables, laid over the file.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::{Value, json};

use super::flag_table::SETTINGS;
use super::{Document, Error, Settings, flag, target, tree};

/// The settings that were given as flags, by key.
#[derive(Clone, Default)]
pub struct SettingsArgs(BTreeMap<&'static str, String>);

/// Without the values, since a target's query may hold a secret.
impl std::fmt::Debug for SettingsArgs {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

struct Given {
    /// The flag or the variable.
    place: String,
    text: String,
}

impl Given {
    /// It is checked alone, so that an error names the flag or the variable.
    fn checked_value(self, key: &str) -> Result<Value, Error> {
        let value = match key {
            "findings" | "overrides" => Document::parse(&self.place, self.text.as_bytes())?.written,
            "targets" => target::split(&self.text).map_err(|error| error.at(&self.place))?.into(),
            _ => self.text.into(),
        };
        tree::read(&tree::nested(&json!({key: value}))).map_err(|problem| problem.error.at(&self.place))?;
        Ok(value)
    }
}

impl SettingsArgs {
    pub fn load(&self) -> Result<Settings, Error> {
        self.load_with(&|name| std::env::var_os(name))
    }

    pub(super) fn load_with(&self, environment: &dyn Fn(&str) -> Option<OsString>) -> Result<Settings, Error> {
        let mut all = json!({});
        if let Some(Given { text, .. }) = self.given(flag::CONFIG.key, environment)? {
            let file = Document::open(Path::new(&text))?;
            file.settings()?;
            all = tree::nested(&file.written);
        }
        for setting in SETTINGS {
            let Some(given) = self.given(setting.key, environment)? else { continue };
            match (setting.key, given.checked_value(setting.key)?) {
                ("findings", Value::Object(changes)) => {
                    changes.into_iter().for_each(|(id, change)| all["findings"][id] = change);
                }
                (key, value) => tree::set(&mut all, key, value),
            }
        }
        let settings = tree::read(&all).map_err(|problem| problem.error)?;
        settings.check_ports().map_err(|problem| problem.error).map(|()| settings)
    }

    fn given(&self, key: &str, environment: &dyn Fn(&str) -> Option<OsString>) -> Result<Option<Given>, Error> {
        if let Some(text) = self.0.get(key) {
            return Ok(Some(Given { place: format!("--{}", flag::long_name(key)), text: text.clone() }));
        }
        let place = flag::variable(key);
        let Some(text) = environment(&place) else { return Ok(None) };
        let text = text
            .into_string()
            .map_err(|text| Error::bad_value(&text.to_string_lossy(), "expected UTF-8").at(key).at(&place))?;
        // Kubelet sets NODENET_PORT=tcp://... in every pod beside a Service that is named nodenet.
        let service_link =
            place.ends_with("_PORT") && ["tcp://", "udp://", "sctp://"].iter().any(|scheme| text.starts_with(scheme));
        Ok((!text.is_empty() && !service_link).then_some(Given { place, text }))
    }
}

impl clap::Args for SettingsArgs {
    fn augment_args(command: Command) -> Command {
        command.args(flag::all().map(|&flag::Flag { key, value_name, default, meaning, .. }| {
            let help = if default.is_empty() { meaning.into() } else { format!("{meaning} [default: {default}]") };
            // Values are taken as text, so that every error is worded here and none repeats a password.
            let arg = Arg::new(key).long(flag::long_name(key)).value_name(value_name).action(ArgAction::Append);
            let arg = arg.help(help).help_heading("Settings");
            match value_name {
                "BOOL" => arg.num_args(0..=1).default_missing_value("true"),
                _ => arg.allow_negative_numbers(true),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for SettingsArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut args = Self::default();
        args.update_from_arg_matches(matches).map(|()| args)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for flag in flag::all() {
            let Some(mut values) = matches.get_many::<String>(flag.key) else { continue };
            let text = if flag.is_list {
                values.map(String::as_str).collect::<Vec<_>>().join(",")
            } else {
                values.next_back().cloned().unwrap_or_default()
            };
            self.0.insert(flag.key, text);
        }
        Ok(())
    }
}
