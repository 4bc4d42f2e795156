//! The metrics of the AWS VPC CNI's daemon, which it serves on the node.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use nodenet_core::model::{IpamRecords, Ipamd, Observed};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::apiserver::feed::Feed;

/// ipamd has no setting for it.
const ADDRESS: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 61678);
const PERIOD: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(2);
/// It has a line for each address that it has ever given out.
const LARGEST_BODY: usize = 4 << 20;
/// How long the last reading stands in while aws-node is replaced.
const RESTART: Duration = Duration::from_secs(60);
/// Kubelet retries a refused pod about every 12 s.
const REFUSAL_LASTS: Duration = Duration::from_secs(40);
/// ipamd asks a full subnet again after two minutes.
const SUBNET_ERROR_LASTS: Duration = Duration::from_secs(300);
/// ipamd looks every 5 s for a lack of spare addresses, and EC2 adds some to an attached interface within seconds.
const TOP_UP: Duration = Duration::from_secs(10);
const SUBNET_ERRORS: [&str; 2] = ["InsufficientFreeAddressesInSubnet", "InsufficientCidrBlocks"];

#[derive(Default)]
pub struct Follower(Option<Feed<Observed<IpamRecords>>>);

impl Follower {
    /// Waits only for the first reading.
    pub async fn read(&mut self, is_wanted: bool) -> Option<Observed<IpamRecords>> {
        if !is_wanted {
            self.0 = None;
        } else if self.0.is_none() {
            self.0.insert(Feed::spawn(follow)).changed().await;
        }
        self.0.as_ref().map(|feed| feed.get().clone())
    }
}

async fn follow(output: watch::Sender<Observed<IpamRecords>>) {
    let mut trend = Trend::default();
    loop {
        let reading = scrape(ADDRESS).await;
        output.send_replace(trend.note(reading, Instant::now()));
        sleep(PERIOD).await;
    }
}

#[derive(Clone, Default)]
pub(super) struct Reading {
    figures: Ipamd,
    refused: u64,
    subnet_errors: BTreeMap<&'static str, u64>,
}

pub(super) async fn scrape(address: SocketAddr) -> Result<Reading, String> {
    let body = timeout(PATIENCE, fetch(address)).await.unwrap_or_else(|_| Err("no answer in time".into()));
    let body = body.map_err(|cause| {
        format!("ipamd's metrics at {address}: {cause}; is aws-node running here, without DISABLE_METRICS?")
    })?;
    parse(&String::from_utf8_lossy(&body)).map_err(|cause| format!("ipamd's metrics at {address} {cause}"))
}

async fn fetch(address: SocketAddr) -> Result<Bytes, String> {
    let stream = TcpStream::connect(address).await.map_err(|error| error.to_string())?;
    let response = nodenet_io::http::get(stream, &address.to_string(), "/metrics", LARGEST_BODY).await?;
    let status = response.status();
    if status.is_success() { Ok(response.into_body()) } else { Err(format!("HTTP {}", status.as_u16())) }
}

pub(super) fn parse(text: &str) -> Result<Reading, String> {
    let (mut totals, mut subnet_errors) = (BTreeMap::new(), BTreeMap::new());
    // Line by line, so that one that a later version adds cannot spoil the rest.
    for line in text.lines().filter(|line| line.starts_with("awscni_") && !line.contains("_per_")) {
        let line = format!("{}\n", line.trim_end());
        let Ok((_, families)) = nom_openmetrics::parser::prometheus(&line) else { continue };
        for sample in families.iter().flat_map(|family| &family.samples).filter(|it| it.number() >= 0.0) {
            let add = |total: &mut u64| *total = total.saturating_add(sample.number() as u64);
            add(totals.entry(sample.name().to_owned()).or_default());
            let has_code = |code: &&str| sample.labels().iter().any(|it| it.name == "error" && it.value == *code);
            if let Some(code) = SUBNET_ERRORS.into_iter().find(has_code)
                && sample.name() == "awscni_aws_api_error_count"
            {
                add(subnet_errors.entry(code).or_default());
            }
        }
    }
    let optional = |name: &str| totals.get(name).copied();
    let required = |name| optional(name).ok_or_else(|| format!("lack {name}, so this version is not known"));
    let figures = Ipamd {
        assigned: required("awscni_assigned_ip_addresses")?,
        attached: required("awscni_total_ip_addresses")?,
        ceiling: required("awscni_ip_max")?,
        interfaces: optional("awscni_eni_allocated").unwrap_or(0),
        most_interfaces: optional("awscni_eni_max").unwrap_or(0),
        prefixes: optional("awscni_total_ipv4_prefixes").unwrap_or(0),
        ..Ipamd::default()
    };
    Ok(Reading { figures, refused: optional("awscni_no_available_ip_addresses").unwrap_or(0), subnet_errors })
}

/// Turns counters into what has happened lately.
#[derive(Default)]
pub(super) struct Trend {
    last: Option<(Reading, Instant)>,
    refusals: Option<(u32, Instant)>,
    subnet_error: Option<(&'static str, Instant)>,
    /// Since when it has had every interface, and no spare among so many addresses.
    dry: Option<(u64, Instant)>,
    stopped_at: Option<u64>,
}

impl Trend {
    pub(super) fn note(&mut self, reading: Result<Reading, String>, now: Instant) -> Observed<IpamRecords> {
        self.refusals.take_if(|(_, at)| now - *at > REFUSAL_LASTS);
        self.subnet_error.take_if(|(_, at)| now - *at > SUBNET_ERROR_LASTS);
        let figures = match (reading, self.last.clone()) {
            (Ok(reading), last) => {
                last.inspect(|(before, _)| self.compare(before, &reading, now));
                self.note_stop(&reading.figures, now);
                self.last.insert((reading, now)).0.figures.clone()
            }
            (Err(_), Some((last, at))) if now - at < RESTART => last.figures,
            (Err(reason), _) => return Observed::Unknown(reason.into()),
        };
        let refusals = self.refusals.map_or(0, |(count, _)| count);
        let subnet_error = self.subnet_error.map(|(code, _)| code.to_owned().into());
        Observed::Present(IpamRecords::Aws(Ipamd { refusals, subnet_error, stopped_at: self.stopped_at, ..figures }))
    }

    fn note_stop(&mut self, figures: &Ipamd, now: Instant) {
        let Ipamd { assigned, attached, interfaces, most_interfaces, .. } = *figures;
        self.stopped_at.take_if(|most| attached > *most || self.subnet_error.is_some());
        let has_no_spare = assigned >= attached || self.refusals.is_some();
        let is_dry = has_no_spare && (1..=interfaces).contains(&most_interfaces) && self.subnet_error.is_none();
        self.dry.take_if(|(among, _)| !is_dry || *among != attached);
        if is_dry && now - self.dry.get_or_insert((attached, now)).1 >= TOP_UP {
            self.stopped_at = Some(attached);
        }
    }

    fn compare(&mut self, before: &Reading, reading: &Reading, now: Instant) {
        if reading.figures.attached > before.figures.attached {
            (self.refusals, self.subnet_error) = (None, None);
            return;
        }
        if reading.refused > before.refused {
            self.refusals = Some((self.refusals.map_or(0, |(count, _)| count).saturating_add(1), now));
        }
        let has_risen =
            |(code, count): &(&&str, &u64)| **count > before.subnet_errors.get(**code).copied().unwrap_or(0);
        if let Some((code, _)) = reading.subnet_errors.iter().find(has_risen) {
            self.subnet_error = Some((code, now));
        }
    }
}
