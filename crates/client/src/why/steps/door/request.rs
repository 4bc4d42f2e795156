//! The request as a controller sees it, and the ways in which hosts and paths are compared.

use percent_encoding::percent_decode_str;
use regex_lite::Regex;

use crate::why::probe::wire::Url;

#[derive(clap::Args)]
#[group(id = "routing")]
pub struct Args {
    /// The method by which an HTTPRoute's rule is chosen [default: GET]
    #[arg(short = 'X', long, conflicts_with = "probe")]
    method: Option<http::Method>,
    /// A header by which a rule is chosen, as 'Name: value'; may be repeated
    #[arg(short = 'H', long = "header", value_name = "HEADER", conflicts_with = "probe", value_parser = header)]
    headers: Vec<(String, String)>,
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("expected 'Name: value'")?;
    Ok((name.trim().to_lowercase(), value.trim().into()))
}

/// Only its host is ever printed, since the rest may hold a secret.
pub struct Request {
    pub port: Port,
    pub host: String,
    pub path: String,
    pub method: String,
    /// Their names are in lower case.
    pub headers: Vec<(String, String)>,
    pub query: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Port {
    pub number: u16,
    pub tls: bool,
}

impl Port {
    pub fn usual(tls: bool) -> Self {
        Self { number: if tls { 443 } else { 80 }, tls }
    }

    pub fn scheme(self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }

    /// What controllers call this port.
    pub fn is_named(self, name: &str) -> bool {
        if self.tls { &["https", "websecure"][..] } else { &["http", "web", "http2"] }.contains(&name)
    }
}

impl Request {
    pub fn new(url: &Url, args: &Args) -> Self {
        let (path, query) = url.path.split_once('?').unwrap_or((&url.path, ""));
        let decode = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
        let query = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let given = args.headers.iter().find(|(name, _)| name == "host").and_then(|(_, host)| host.split(':').next());
        Self {
            port: Port { number: url.port, tls: url.tls },
            host: given.unwrap_or(&url.host).trim_end_matches('.').to_lowercase(),
            path: path.into(),
            method: args.method.as_ref().map_or("GET", http::Method::as_str).to_uppercase(),
            headers: args.headers.clone(),
            query: query.map(|(name, value)| (decode(name), decode(value))).collect(),
        }
    }
}

/// Whether a request matches. `Maybe` is left to the controller by the API.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    No,
    Maybe,
    Yes,
}

impl From<bool> for Fit {
    fn from(fits: bool) -> Self {
        if fits { Self::Yes } else { Self::No }
    }
}

/// How closely a pattern names a host. The greater wins.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostMatch {
    #[default]
    Any,
    /// With the length of its suffix.
    Wildcard(usize),
    Exact,
}

/// As Gateway API has it, where a wildcard stands for one label or more.
pub fn match_host(pattern: &str, host: &str) -> Option<HostMatch> {
    match pattern.strip_prefix('*') {
        Some(suffix) => {
            (host.len() > suffix.len() && host.ends_with(suffix)).then_some(HostMatch::Wildcard(suffix.len()))
        }
        None if pattern.is_empty() => Some(HostMatch::Any),
        None => (pattern == host).then_some(HostMatch::Exact),
    }
}

/// As an Ingress and a certificate have it, where a wildcard stands for exactly one label.
pub fn match_one_label(pattern: &str, host: &str) -> Option<HostMatch> {
    let is_as_deep = pattern.matches('.').count() == host.matches('.').count();
    match_host(pattern, host).filter(|found| is_as_deep || *found == HostMatch::Any)
}

/// By whole elements: `/a` and `/a/` both cover `/a/b`, and neither covers `/ab`.
pub fn has_prefix(path: &str, prefix: &str) -> bool {
    path.strip_prefix(prefix.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Controllers differ in their syntax, and in whether the expression must cover the whole text.
pub fn match_expression(expression: &str, text: &str) -> Fit {
    let finds = |expression: &str| Regex::new(expression).ok().map(|regex| regex.is_match(text));
    match (finds(&format!("^(?:{expression})$")), finds(expression)) {
        (Some(true), _) => Fit::Yes,
        (_, Some(false)) => Fit::No,
        _ => Fit::Maybe,
    }
}

/// How far a rule's host and path are from the request's, for naming the nearest rule.
pub fn distance(request: &Request, host: &str, path: &str) -> (usize, usize) {
    let hosts = match match_host(host, &request.host) {
        Some(HostMatch::Exact) => 0,
        Some(_) => 1,
        None => 1 + strsim::levenshtein(host, &request.host),
    };
    let start: String = request.path.chars().take(path.len().max(64)).collect();
    (hosts, strsim::levenshtein(path, &start))
}
