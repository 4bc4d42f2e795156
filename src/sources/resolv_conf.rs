//! resolv.conf, by glibc's rules.
//!
//! hickory's reader would accept lines that glibc skips, refuse the file for one bad search domain, and drop `ndots`
//! after an option that it does not know.

use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hickory_resolver::proto::rr::Name;
use jiff::Timestamp;
use nodenet_core::model::{Observed, ResolvConf};

use super::files::{NodeFiles, encoding_hint, excerpt};
use crate::config::Settings;
use crate::worker::Activity;

/// glibc's `MAXNS`.
const MOST_NAMESERVERS: usize = 3;
/// Kubelet allows 32.
const MOST_SEARCH_DOMAINS: usize = 64;
const HIGHEST_NDOTS: u8 = 15;
/// Most machines write the file anew each time that they start.
const BOOTING: Duration = Duration::from_secs(180);

pub struct ResolvConfReader {
    files: NodeFiles,
    path: PathBuf,
    /// The file hardly ever changes, so it is parsed only when it does.
    last: Option<(Vec<u8>, Observed<ResolvConf>)>,
}

impl ResolvConfReader {
    pub fn new(files: NodeFiles, path: PathBuf) -> Self {
        Self { files, path, last: None }
    }

    /// For a path in this process, rather than on the node.
    pub fn own(path: PathBuf, activity: Activity) -> Self {
        Self::new(NodeFiles::new("/".into(), activity), path)
    }

    pub fn read(&mut self) -> Observed<ResolvConf> {
        match (self.files.read(&self.path), &self.last) {
            (Err(error), _) => Observed::Unknown(self.files.explain(&self.path, &error, "hostPaths.resolvConf").into()),
            (Ok(bytes), Some((known, parsed))) if bytes == *known => parsed.clone(),
            (Ok(bytes), _) => {
                let parsed = parse(&bytes).map(|conf| ResolvConf { written: self.written(), ..conf });
                let parsed = parsed.map_err(|cause| format!("{}: {cause}", self.path.display())).into();
                self.last.insert((bytes, parsed)).1.clone()
            }
        }
    }

    fn written(&self) -> Option<Timestamp> {
        let modified = self.files.locate(&self.path).and_then(fs::metadata).and_then(|file| file.modified()).ok()?;
        let up = Duration::from_secs(rustix::system::sysinfo().uptime.unsigned_abs());
        let is_later = modified.elapsed().is_ok_and(|age| age + BOOTING < up);
        Timestamp::try_from(modified).ok().filter(|_| is_later)
    }
}

/// One read of a path in this process.
pub fn read_own(path: &Path) -> Observed<ResolvConf> {
    ResolvConfReader::own(path.into(), Activity::default()).read()
}

/// The node's nameservers, then this process's own.
pub fn all_nameservers(settings: &Settings) -> Vec<IpAddr> {
    let files = NodeFiles::new(settings.host_root.clone(), Activity::default());
    let read =
        [ResolvConfReader::new(files, settings.node_resolv_conf.clone()).read(), read_own(&settings.resolv_conf)];
    read.iter().filter_map(Observed::get).flat_map(|resolver| resolver.nameservers.clone()).collect()
}

pub fn parse(bytes: &[u8]) -> Result<ResolvConf, String> {
    let text = String::from_utf8_lossy(bytes);
    let (mut nameservers, mut search, mut ndots) = (Vec::new(), Vec::new(), 1);
    let mut first_skipped = None;
    for (line, number) in text.lines().zip(1..) {
        let (keyword, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        let mut words = rest.split_ascii_whitespace().take_while(|word| !word.starts_with(['#', ';'])).peekable();
        let mut skip =
            |cause| _ = first_skipped.get_or_insert_with(|| format!("line {number}, {}, {cause}", excerpt(line)));
        match keyword {
            "nameserver" => match words.next().and_then(|word| word.split('%').next()?.parse::<IpAddr>().ok()) {
                Some(address) if nameservers.len() < MOST_NAMESERVERS => nameservers.push(address),
                Some(_) => {}
                None => skip("holds no IP address"),
            },
            "search" | "domain" if words.peek().is_some() => {
                let limit = if keyword == "domain" { 1 } else { MOST_SEARCH_DOMAINS };
                search = words.take(limit).filter(|word| is_domain(word)).collect();
            }
            "options" => {
                ndots = words.filter_map(|word| word.strip_prefix("ndots:")).last().map_or(ndots, leading_number)
            }
            _ if line.trim_start_matches(['\u{feff}', ' ', '\t']).to_lowercase().starts_with("nameserver") => {
                skip("is skipped by resolvers: the line must begin with `nameserver`, in lower case, and a space");
            }
            _ => {}
        }
    }
    if nameservers.is_empty() {
        let cause = first_skipped.map_or("no nameserver line".into(), |line| format!("no nameserver: {line}"));
        return Err(cause + encoding_hint(bytes));
    }
    let search = search.iter().map(|domain| domain.trim_end_matches('.').to_lowercase().into()).collect();
    Ok(ResolvConf { nameservers, search, ndots, written: None })
}

fn is_domain(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && Name::from_str_relaxed(word).is_ok_and(|name| name.num_labels() > 0)
}

/// As `atoi`, capped as glibc caps `ndots`.
fn leading_number(text: &str) -> u8 {
    let digits = text.bytes().take_while(u8::is_ascii_digit);
    digits.fold(0, |number, digit| (number * 10 + (digit - b'0')).min(HIGHEST_NDOTS))
}

#[cfg(test)]
mod tests {
    use super::*;

    const POD: &str = include_str!("../../fuzz/seeds/resolv_conf/pod");

    fn read(text: &str) -> ResolvConf {
        parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn kubelets_file_reads_the_same_however_it_was_saved() {
        let expected = ResolvConf {
            nameservers: vec!["10.96.0.10".parse().unwrap(), "fd00:96::a".parse().unwrap()],
            search: ["web.svc.cluster.local", "svc.cluster.local", "cluster.local"].map(Into::into).into(),
            ndots: 5,
            written: None,
        };
        for saved in [
            POD.to_owned(),
            POD.replace('\n', "\r\n"),
            POD.replace(' ', "\t"),
            POD.replace('\n', " # note\n"),
            POD.trim_end().into(),
            format!("\u{feff}{POD}"),
            POD.replace("cluster.local", "Cluster.LOCAL."),
            POD.replace("search ", "search . bad..name ").replace("edns0", "unheard-of"),
            format!("; old\nsearch old.example\nnameserver nonsense\nlookup file bind\n{POD}"),
        ] {
            assert_eq!(read(&saved), expected, "{saved:?}");
        }
        assert_eq!(parse(&[b"# caf\xe9\n", POD.as_bytes()].concat()), Ok(expected));
    }

    #[test]
    fn glibcs_limits_and_precedence_hold() {
        let conf = read(&format!("{POD}nameserver fe80::1%eth0\nnameserver 10.0.0.4\ndomain a b\noptions ndots:999"));
        assert_eq!((conf.nameservers.len(), conf.search, conf.ndots), (3, vec!["a".into()], 15));
        assert_eq!(read("nameserver ::1").ndots, 1);
        assert_eq!(read("nameserver ::1\n search indented\nSEARCH upper").search, [""; 0]);
    }

    #[test]
    fn without_a_nameserver_the_skipped_line_is_named() {
        for line in ["NAMESERVER 10.0.0.1", " nameserver 10.0.0.1", "\u{feff}nameserver 10.0.0.1", "nameserver dns"] {
            let cause = parse(format!("search a\n{line}\n").as_bytes()).unwrap_err();
            assert!(cause.starts_with("no nameserver: line 2"), "{cause}");
        }
        assert!(parse(POD.replace('\n', "\r").as_bytes()).unwrap_err().contains("carriage return"));
        assert_eq!(parse(b"").unwrap_err(), "no nameserver line");
    }
}
