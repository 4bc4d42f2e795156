//! What anyone may read: verdicts, causes and the platform's own facts, and nothing of a tenant's.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::tokens::{Token, tokens, without_comments};
use super::{Error, Hider, LEFT_OUT, known, visit};
use crate::analysis::tenants;
use crate::model::{Finding, HOST_PORT_OF, Name, Note, Report, Snapshot, TextType};

/// Hides what tenants wrote or named, firewall comments, and the paths of targets' URLs.
#[derive(Default)]
pub struct Public {
    /// Every string of the objects that are the platform's, whatever its type.
    platforms: BTreeSet<String>,
    /// A diagnosis goes by these, so only the names inside them are hidden.
    platform_namespaces: BTreeSet<String>,
    /// Tenants' namespaces and pods, which may be spelt like known words.
    tenants: BTreeSet<String>,
    targets: Vec<Name>,
    /// By the original. A diagnosis still has to tell pods and namespaces apart.
    numbers: BTreeMap<String, usize>,
}

impl Public {
    /// For these snapshots, and what was said of them.
    pub fn of<'s>(snapshots: impl IntoIterator<Item = &'s Snapshot>) -> Result<Self, Error> {
        let mut public = Self::default();
        for snapshot in snapshots {
            let Snapshot { cluster, cni, settings, .. } = snapshot;
            let pods = cluster.pods.items().iter().map(|pod| &pod.name);
            let named = pods.chain(cluster.sandbox_failures.iter().map(|failure| &failure.pod));
            let namespaces = BTreeSet::from_iter(named.clone().map(|name| tenants::namespace(name)));
            let platforms = namespaces.into_iter().filter(|namespace| tenants::is_the_platforms(snapshot, namespace));
            public.platform_namespaces.extend(platforms.map(String::from));
            let hidden = named.filter(|name| !is_reserved(name)).flat_map(|name| name.split('/'));
            public.tenants.extend(hidden.filter(|part| !public.platform_namespaces.contains(*part)).map(String::from));
            let canaries = Vec::from_iter(cluster.pods.items().iter().filter(|pod| pod.canary));
            let services = (&cluster.dns_service, &cluster.dns_pods, &cluster.canary_service, canaries);
            visit(&(services, &cni.config, &settings.targets), |kind, text| {
                public.platforms.extend(kind.map(|_| text.to_owned()))
            })?;
            public.targets = settings.targets.iter().map(|target| target.name.clone()).collect();
        }
        Ok(public)
    }

    /// The public copies of a report and of its snapshot.
    pub fn round(report: &Report, snapshot: &Snapshot) -> Result<(Report, Snapshot), Error> {
        let public = &mut Self::of([snapshot])?;
        let mut hidden = super::snapshot(snapshot, public)?;
        let mut shown = super::report(report, &hidden, public)?;
        // The timeline loses the summaries of past findings, which is not worth a note on a sound node.
        let timeline = std::mem::replace(&mut shown.timeline, report.timeline.clone());
        shown.notes.extend((shown != *report).then(Note::names_hidden));
        shown.timeline = timeline;
        hidden.names_hidden = hidden != *snapshot;
        Ok((shown, hidden))
    }

    /// The public copy of one finding of this snapshot.
    pub fn finding(finding: &Finding, snapshot: &Snapshot) -> Result<Finding, Error> {
        let public = &mut Self::of([snapshot])?;
        super::finding(finding, Some(&super::snapshot(snapshot, public)?), public)
    }

    /// Whether this name is shown as it is.
    pub fn shows(name: &str) -> bool {
        origin_before_a_path(name).is_none()
    }

    /// A target is named by its URL unless the user names it. Several on one host are numbered, to stay apart.
    fn name(&self, name: &str) -> String {
        let Some(origin) = origin_before_a_path(name) else { return name.into() };
        let mut alike = self.targets.iter().filter(|target| origin_before_a_path(target) == Some(origin));
        match alike.position(|target| target == name) {
            None | Some(0) => format!("{origin}/[hidden]"),
            Some(index) => format!("{origin}/[hidden-{}]", index + 1),
        }
    }

    fn tenant_name(&mut self, name: &str) -> String {
        if let Some((port, pod)) = name.split_once(HOST_PORT_OF) {
            return format!("{}{HOST_PORT_OF}{}", self.words(port, true), self.tenant_name(pod));
        }
        let namespace = name.split_once('/').map_or("", |(namespace, _)| namespace);
        if name.is_empty() || is_reserved(name) {
            return name.into();
        }
        match namespace {
            "" => self.numbered(name),
            _ if self.platform_namespaces.contains(namespace) => format!("{namespace}/{}", self.numbered(name)),
            _ => format!("{}/{}", self.numbered(namespace), self.numbered(name)),
        }
    }

    fn numbered(&mut self, original: &str) -> String {
        let next = self.numbers.len() + 1;
        format!("hidden-{}", self.numbers.entry(original.into()).or_insert(next))
    }

    /// Only what the lists know. Numbers and addresses stay in text that no tenant has written.
    fn words(&self, text: &str, is_own: bool) -> String {
        let mut shown = String::new();
        for (token, text) in tokens(text) {
            let stays = match token {
                Token::Neutral => true,
                Token::Word | Token::Unknown if known::holds_a_name(text, &self.tenants) => false,
                Token::Word => true,
                Token::Number | Token::Address(_) | Token::Network(_) | Token::Mac => is_own,
                Token::Unknown => self.platforms.contains(text) || known::parts(text).all(known::is_name_part),
                Token::Login => false,
            };
            match shown.trim_end() {
                _ if stays => shown.push_str(text),
                before if before.ends_with(LEFT_OUT) => shown.truncate(before.len()),
                _ => shown.push_str(LEFT_OUT),
            }
        }
        shown
    }
}

impl Hider for Public {
    fn hides_flows(&self) -> bool {
        true
    }

    fn text(&mut self, kind: Option<TextType>, text: &str) -> String {
        match kind {
            Some(TextType::Name) => self.name(text),
            Some(TextType::Message | TextType::Mac) => text.into(),
            Some(TextType::FirewallText) => firewall_text(text),
            Some(TextType::TenantName | TextType::TenantText) if self.platforms.contains(text) => self.name(text),
            Some(TextType::TenantName) => self.tenant_name(text),
            Some(TextType::TenantText) => self.words(text, false),
            None if text.parse::<IpAddr>().is_ok() || known::is_constant(text) => text.into(),
            None => self.words(text, true),
        }
    }
}

/// Kubernetes and OpenShift keep these namespaces for themselves.
fn is_reserved(name: &str) -> bool {
    name.split_once('/').is_some_and(|(namespace, _)| namespace == "kube-system" || namespace.starts_with("openshift-"))
}

/// `https://host`, of a URL that has a path.
fn origin_before_a_path(name: &str) -> Option<&str> {
    let (_, path) = name.split_once("://")?.1.split_once('/')?;
    (!path.is_empty()).then(|| &name[..name.len() - path.len() - 1])
}

/// Chains such as `service-HASH-NAMESPACE/NAME/tcp/PORT` are named after tenants' objects.
fn firewall_text(text: &str) -> String {
    let names_an_object = |token, text: &str| {
        matches!(token, Token::Unknown) && text.contains('/') && text.starts_with(char::is_alphabetic)
    };
    let shown = |(token, text)| if names_an_object(token, text) { LEFT_OUT } else { text };
    tokens(&without_comments(text)).into_iter().map(shown).collect()
}
