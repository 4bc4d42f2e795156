//! Flags and variables, laid over the file.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, ArgAction, ArgMatches, Command};

use super::declare::{Shape, flag, variable};
use super::settings::SETTINGS;
use super::{Error, Settings, file, findings, overrides, target, yaml};

/// The settings that are not in [`SETTINGS`].
const OTHERS: [(&str, Shape, &str); 4] = [
    ("config", Shape::One("FILE"), "A YAML file of settings; NODENET_* variables override it, and flags override both"),
    ("targets", Shape::List("TARGETS"), "Names, host:port, URLs or namespace/service:port to probe each round"),
    ("findings", Shape::One("YAML"), "Changes to findings, such as '{pool-too-small: {ignore: true}}'"),
    (
        "overrides",
        Shape::One("YAML"),
        "Changes to findings for the nodes that a label selector matches, or until a time",
    ),
];

/// Each one's key, shape, meaning and default.
pub(super) fn all_settings() -> impl Iterator<Item = (&'static str, Shape, &'static str, &'static str)> {
    let others = OTHERS.into_iter().map(|(key, shape, meaning)| (key, shape, meaning, ""));
    others.chain(SETTINGS.iter().map(|setting| (setting.key, setting.shape, setting.meaning, setting.default)))
}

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

impl SettingsArgs {
    pub fn load(&self) -> Result<Settings, Error> {
        self.load_with(&|name| std::env::var_os(name))
    }

    pub(super) fn load_with(&self, environment: &dyn Fn(&str) -> Option<OsString>) -> Result<Settings, Error> {
        let mut settings = Settings::default();
        if let Some(Given { text, .. }) = self.given("config", environment)? {
            file::load(Path::new(&text), &mut settings)?;
        }
        for setting in SETTINGS {
            if let Some(Given { place, text }) = self.given(setting.key, environment)? {
                setting.apply(&mut settings, &text).map_err(|error| error.at(&place))?;
            }
        }
        if let Some(Given { place, text }) = self.given("targets", environment)? {
            settings.targets = target::from_list(&text).map_err(|error| error.at(&place))?;
        }
        if let Some(Given { place, text }) = self.given("findings", environment)? {
            let changes = yaml::parse(&text).and_then(|node| findings::from_yaml(&node));
            settings.findings.extend(changes.map_err(|misread| misread.error.at(&place))?);
        }
        if let Some(Given { place, text }) = self.given("overrides", environment)? {
            let list = yaml::parse(&text).and_then(|node| overrides::from_yaml(&node));
            settings.overrides = list.map_err(|misread| misread.error.at(&place))?;
        }
        settings.check_ports().map(|()| settings)
    }

    fn given(&self, key: &str, environment: &dyn Fn(&str) -> Option<OsString>) -> Result<Option<Given>, Error> {
        if let Some(text) = self.0.get(key) {
            return Ok(Some(Given { place: format!("--{}", flag(key)), text: text.clone() }));
        }
        let place = variable(key);
        let Some(text) = environment(&place) else { return Ok(None) };
        let text = text
            .into_string()
            .map_err(|text| Error::bad_value(key, &text.to_string_lossy(), "expected UTF-8").at(&place))?;
        // Kubelet sets NODENET_PORT=tcp://... in every pod beside a Service that is named nodenet.
        let service_link =
            place.ends_with("_PORT") && ["tcp://", "udp://", "sctp://"].iter().any(|scheme| text.starts_with(scheme));
        Ok((!text.is_empty() && !service_link).then_some(Given { place, text }))
    }
}

impl clap::Args for SettingsArgs {
    fn augment_args(command: Command) -> Command {
        command.args(all_settings().map(|(key, shape, meaning, default)| {
            let help = if default.is_empty() { meaning.into() } else { format!("{meaning} [default: {default}]") };
            // Values are taken as text, so that every error is worded here and none repeats a password.
            let arg = Arg::new(key).long(flag(key)).help(help).help_heading("Settings").action(ArgAction::Append);
            match shape {
                Shape::Switch => arg.value_name("BOOL").num_args(0..=1).default_missing_value("true"),
                Shape::Number(name) | Shape::One(name) | Shape::List(name) => {
                    arg.value_name(name).allow_negative_numbers(true)
                }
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
        for (key, shape, ..) in all_settings() {
            let Some(mut values) = matches.get_many::<String>(key) else { continue };
            let text = match shape {
                Shape::List(_) => values.map(String::as_str).collect::<Vec<_>>().join(","),
                _ => values.next_back().cloned().unwrap_or_default(),
            };
            self.0.insert(key, text);
        }
        Ok(())
    }
}
