//! The DNS probes. Their cadences keep a healthy dual-stack node under 15 queries a round, and under 10 among many
//! replicas.

use std::net::{IpAddr, SocketAddr};

use super::{Cadence, Plan, in_view, probe_of};
use crate::analysis::outside_names::is_in_doubt;
use crate::analysis::slow_dns;
use crate::model::ProbeKind::*;
use crate::model::{
    DNS_PORT, Endpoint, Family, Learnt, ProbeId, ProbeKind, ProbeResult, Protocol, ROOT_NAMESERVERS, ResolvConf,
    Service, Snapshot, Vantage,
};
use crate::request::{ProbeAction, Question};

/// CoreDNS's metrics port.
const OTHER_PORT: u16 = 9153;
const ROUTINE_REPLICAS: usize = 2;
const MOST_REPLICAS: usize = 6;
/// With more, each replica is asked by so many nodes that one query from each will do.
const FEW_REPLICAS: usize = 16;
/// The host's probes, which matter less than a pod's, come round once in this many rounds.
const SLOW: usize = 6;
/// A record that a replica has once had right is asked for again after this many rounds.
const ANSWERED: usize = 60;
const MOST_INHERITED_DOMAINS: usize = 6;

pub fn plan(plan: &mut Plan) {
    let snapshot = plan.snapshot;
    let Some(api) = snapshot.cluster.api.service.map(|api| api.ip()) else { return };
    let name = format!("kubernetes.default.svc.{}", cluster_domain(plan));
    let mut asker = Asker { plan, name, api };
    let service = snapshot.dns_service();
    let service_addresses = service.map_or(&[][..], |service| &service.addresses);

    for nameserver in snapshot.nameservers().iter().filter(|ip| !service_addresses.contains(ip)) {
        asker.ask(DnsNameserver, (*nameserver, DNS_PORT).into(), None, |is_main, protocol| match (protocol, is_main) {
            (Protocol::Udp, true) => Cadence::ALWAYS,
            (_, true) => Cadence::every(SLOW / 2, 1),
            (Protocol::Udp, false) => Cadence::every(SLOW, 2),
            _ => Cadence::InTrouble,
        });
    }
    if let Some(service) = service {
        for (turn, address) in service.addresses.iter().enumerate() {
            asker.service(service, *address, turn);
        }
        for (turn, family) in Family::ALL.into_iter().enumerate() {
            asker.replicas(service, family, turn);
        }
    }
    let zone_server = service_addresses.first().or(snapshot.nameservers().first());
    if let Some(server) = zone_server {
        asker.once(DnsZone, *server, String::new(), String::new(), Question::ZoneOf(api), Cadence::InTrouble);
    }
    if let Some(resolver) = snapshot.pod_resolver() {
        asker.as_a_workload(resolver);
    }
}

/// Every node makes up the same name for ten seconds, so the cache spares the upstream but does not go stale.
pub fn made_up_label(snapshot: &Snapshot) -> String {
    let turn = snapshot.taken.as_second() / 10;
    // A cache on the node may keep an expired answer for days, so no name comes round again there.
    format!("nodenet-absent-{}", if snapshot.node_nameservers().next().is_some() { turn } else { turn % 1000 })
}

/// What pods are told; failing that, what DNS says that it serves.
pub(super) fn cluster_domain<'a>(plan: &Plan<'a>) -> &'a str {
    let served = plan.snapshot.probes.iter().find_map(|probe| match &probe.learnt {
        Some(Learnt::Name(zone)) if probe.id.kind == DnsZone => Some(zone.as_str()),
        _ => None,
    });
    let told = plan.snapshot.pod_resolver().and_then(ResolvConf::cluster_domain);
    told.or(plan.snapshot.host.resolver.get().and_then(ResolvConf::cluster_domain))
        .or(served)
        .unwrap_or("cluster.local")
}

pub fn replica_port(service: &Service) -> u16 {
    service.ports.iter().find(|port| port.port == DNS_PORT).and_then(|port| port.endpoint_port).unwrap_or(DNS_PORT)
}

/// From where, and in which family, `sweep` tries every replica's port.
pub fn scanned_way(snapshot: &Snapshot) -> Option<(Vantage, Family)> {
    Some((snapshot.main_vantage(), Family::of(*snapshot.nameservers().first()?)))
}

/// Whether no query for the cluster's names has been lost or slow of late.
fn is_calm(snapshot: &Snapshot) -> bool {
    let mut queries =
        snapshot.probes.iter().filter(|probe| matches!(probe.id.kind, DnsNameserver | DnsService | DnsReplica));
    queries.all(|probe| probe.passed() && !probe.has_suffered() && !probe.has_answered_slowly())
}

/// Whether a bare connection is lost where those stand in for queries. It then counts as a lost query does.
pub fn has_lost_a_stand_in(snapshot: &Snapshot) -> bool {
    let Some(service) = snapshot.dns_service() else { return false };
    let has_many = |family| snapshot.backends(service, family).len() > FEW_REPLICAS;
    let is_lost = |probe: &ProbeResult| {
        let is_on_its_port = probe.id.address.is_some_and(|address| address.port() == replica_port(service));
        probe.id.kind == ReplicaPod && is_on_its_port && !probe.passed() && probe.id.family.is_some_and(has_many)
    };
    snapshot.probes.iter().any(is_lost)
}

struct Asker<'p, 'a> {
    plan: &'p mut Plan<'a>,
    /// The `kubernetes` Service's name, and the address that it must have.
    name: String,
    api: IpAddr,
}

impl Asker<'_, '_> {
    /// Asks a server for the known name, from each vantage, over UDP and TCP.
    fn ask(
        &mut self,
        kind: ProbeKind,
        server: SocketAddr,
        node: Option<&str>,
        cadence: impl Fn(bool, Protocol) -> Cadence,
    ) {
        for vantage in self.plan.vantages(Family::of(server.ip())) {
            for protocol in [Protocol::Udp, Protocol::Tcp] {
                let id = ProbeId { name: self.name.as_str().into(), ..probe_of(kind, vantage, protocol, server, node) };
                let action = ProbeAction::Dns {
                    server,
                    protocol,
                    name: self.name.clone(),
                    question: Question::HasAddress(self.api),
                };
                self.plan.add(id, action, cadence(vantage == self.plan.main_vantage(), protocol));
            }
        }
    }

    fn once(
        &mut self,
        kind: ProbeKind,
        server: IpAddr,
        label: String,
        name: String,
        question: Question,
        cadence: Cadence,
    ) {
        let server = SocketAddr::new(server, DNS_PORT);
        let id =
            ProbeId { name: label.into(), ..probe_of(kind, self.plan.main_vantage(), Protocol::Udp, server, None) };
        self.plan.add(id, ProbeAction::Dns { server, protocol: Protocol::Udp, name, question }, cadence);
    }

    fn service(&mut self, service: &Service, address: IpAddr, turn: usize) {
        // An address that pods are not given, with nothing behind it, is of no concern to them.
        let snapshot = self.plan.snapshot;
        let is_empty = service.endpoints.get().is_some() && snapshot.backends(service, Family::of(address)).is_empty();
        if is_empty && !snapshot.nameservers().contains(&address) {
            return;
        }
        self.ask(DnsService, (address, DNS_PORT).into(), None, |is_main, protocol| match (protocol, is_main) {
            (Protocol::Udp, _) => Cadence::ALWAYS,
            (_, true) => Cadence::every(2, turn),
            _ => Cadence::every(SLOW, turn + 4),
        });
    }

    fn replicas(&mut self, service: &Service, family: Family, family_turn: usize) {
        let port = replica_port(service);
        let other = service.ports.iter().find(|port| port.port != DNS_PORT);
        let other_port = other.and_then(|port| port.endpoint_port).unwrap_or(OTHER_PORT);
        let ready = self.plan.snapshot.backends(service, family);
        let start = if ready.len() > ROUTINE_REPLICAS {
            self.plan.context.round / SLOW as u64 * ROUTINE_REPLICAS as u64
        } else {
            0
        };
        // Neither a peer that is being replaced nor a lost API server is a reason to ask more replicas.
        let is_trouble =
            |probe: &ProbeResult| probe.id.kind.is_essential() && !probe.id.kind.is_to_the_api() && !probe.passed();
        let in_trouble = self.plan.snapshot.probes.iter().any(is_trouble);
        let most = if in_trouble { MOST_REPLICAS } else { ROUTINE_REPLICAS };
        let snapshot = self.plan.snapshot;
        let slow = slow_dns::servers(snapshot);
        let is_slow = |replica: &Endpoint| slow.iter().any(|server| server.query.ip() == Some(replica.address));
        let is_failing = |replica: &Endpoint| {
            let is_odd = |probe: &ProbeResult| probe.ip() == Some(replica.address) && is_in_doubt(snapshot, probe);
            let is_scan = |probe: &ProbeResult| {
                probe.id.kind == ReplicaPod && probe.id.address == Some((replica.address, port).into())
            };
            self.plan.is_failing(DnsReplica, replica.address)
                || is_slow(replica)
                || snapshot.probes.iter().any(is_odd)
                || self.plan.is_failing(DnsRecord, replica.address)
                || self.plan.snapshot.probes.iter().any(|probe| is_scan(probe) && !probe.passed())
        };
        let chosen = in_view(&ready, start, most, is_failing);
        // A replica has the same records in both families.
        let has_replicas = |family: &Family| service.ready_endpoints(*family).next().is_some();
        let asks_for_records = self.plan.snapshot.pod_families().into_iter().find(has_replicas) == Some(family);
        let is_sparing =
            ready.len() > FEW_REPLICAS && !in_trouble && is_calm(snapshot) && !snapshot.mode().is_one_shot();
        for (index, replica) in chosen.into_iter().enumerate() {
            let node = replica.node.as_deref();
            self.ask(DnsReplica, (replica.address, port).into(), node, |is_main, protocol| {
                let turn = family_turn + usize::from(protocol == Protocol::Tcp);
                match (index < ROUTINE_REPLICAS, is_main) {
                    (_, true) if protocol == Protocol::Udp && is_slow(replica) => Cadence::ALWAYS,
                    (false, _) => Cadence::InTrouble,
                    (true, true) if protocol == Protocol::Udp => {
                        Cadence::every(if is_sparing { SLOW } else { 2 }, turn)
                    }
                    (true, _) if is_sparing => Cadence::InTrouble,
                    (true, _) => Cadence::every(SLOW, turn + index * 3),
                }
            });
            if is_sparing {
                let cadence = Cadence::every(SLOW, family_turn + 1 + index * 3);
                self.try_the_port((replica.address, port).into(), node, cadence);
            }
            if asks_for_records && index < ROUTINE_REPLICAS {
                self.newest_record((replica.address, port).into(), node);
            }
            self.time_the_way((replica.address, port).into(), node, is_slow(replica));
            let address = SocketAddr::new(replica.address, other_port);
            for vantage in self.plan.vantages(family) {
                self.plan.add(
                    probe_of(ReplicaPod, vantage, Protocol::Tcp, address, node),
                    ProbeAction::Connect { address },
                    Cadence::InTrouble,
                );
            }
        }
    }

    /// In place of a query over TCP. It meets the same firewalls and routes, and costs DNS no query.
    fn try_the_port(&mut self, address: SocketAddr, node: Option<&str>, cadence: Cadence) {
        let family = Family::of(address.ip());
        for vantage in self.plan.vantages(family) {
            if scanned_way(self.plan.snapshot) != Some((vantage, family)) {
                let id = probe_of(ReplicaPod, vantage, Protocol::Tcp, address, node);
                self.plan.add(id, ProbeAction::Connect { address }, cadence);
            }
        }
    }

    /// A replica that has answered slowly may only be far away. A bare connection tells.
    fn time_the_way(&mut self, address: SocketAddr, node: Option<&str>, is_slow: bool) {
        let has_been_slow = |probe: &ProbeResult| {
            (probe.id.kind, probe.id.address) == (DnsReplica, Some(address)) && probe.has_answered_slowly()
        };
        if self.plan.snapshot.probes.iter().any(has_been_slow)
            || slow_dns::is_stalled(self.plan.snapshot, Some(address))
        {
            let id = probe_of(ReplicaPod, self.plan.main_vantage(), Protocol::Tcp, address, node);
            let cadence = if is_slow { Cadence::ALWAYS } else { Cadence::every(2, 0) };
            self.plan.add(id, ProbeAction::Connect { address }, cadence);
        }
    }

    /// The known name is old, so a replica that hears nothing more from the API still has it right.
    fn newest_record(&mut self, server: SocketAddr, node: Option<&str>) {
        let snapshot = self.plan.snapshot;
        let Some(service) = &snapshot.cluster.newest_service else { return };
        let Some((namespace, name)) = service.name.split_once('/') else { return };
        let name = format!("{name}.{namespace}.svc.{}", cluster_domain(self.plan));
        let protocol = Protocol::Udp;
        let id = ProbeId {
            name: name.as_str().into(),
            ..probe_of(DnsRecord, self.plan.main_vantage(), protocol, server, node)
        };
        // A Service that is made again keeps its name, and gets another address.
        let is_open = snapshot.probes.iter().any(|last| last.id == id && (!last.passed() || last.at < service.read_at));
        let cadence = if is_open { Cadence::ALWAYS } else { Cadence::every(ANSWERED, 5) };
        self.plan.add(
            id,
            ProbeAction::Dns { server, protocol, name, question: Question::KnowsService(service.address) },
            cadence,
        );
    }

    /// The nameserver that a pod's lookups end on: the first that is not known to be silent.
    fn answering(&self, resolver: &ResolvConf) -> Option<IpAddr> {
        let is_silent = |server: IpAddr| {
            self.plan.snapshot.probes.iter().any(|probe| {
                matches!(probe.id.kind, DnsNameserver | DnsService)
                    && (probe.id.vantage, probe.id.protocol) == (self.plan.main_vantage(), Protocol::Udp)
                    && probe.ip() == Some(server)
                    && probe.silent()
            })
        };
        resolver.nameservers.iter().copied().find(|server| !is_silent(*server))
    }

    fn as_a_workload(&mut self, resolver: &ResolvConf) {
        const SHORT_NAME: &str = "kubernetes.default";
        let snapshot = self.plan.snapshot;
        let Some(first) = resolver.nameservers.first().copied() else { return };
        for vantage in self.plan.vantages(Family::of(first)) {
            let id = ProbeId {
                address: None,
                name: SHORT_NAME.into(),
                ..probe_of(DnsSearch, vantage, Protocol::Udp, (first, DNS_PORT).into(), None)
            };
            let action =
                ProbeAction::Search { resolver: resolver.clone(), name: SHORT_NAME.into(), expected: self.api };
            let cadence =
                if vantage == self.plan.main_vantage() { Cadence::every(SLOW / 2, 0) } else { Cadence::every(SLOW, 1) };
            self.plan.add(id, action, cadence);
        }

        let server = self.answering(resolver).unwrap_or(first);
        // Some name is asked in every round, since a failure here is critical and takes seconds to show.
        let rounds = snapshot.settings.external_names.len().min(2);
        for (turn, name) in snapshot.settings.external_names.iter().enumerate() {
            self.once(DnsUpstream, server, name.into(), name.into(), Question::Exists, Cadence::every(rounds, turn));
        }
        if snapshot.settings.external_names.is_empty() {
            self.once(
                DnsUpstream,
                server,
                ROOT_NAMESERVERS.into(),
                ".".into(),
                Question::Nameservers,
                Cadence::every(2, 0),
            );
        }

        let inherited: Vec<&str> = resolver.inherited_domains().take(MOST_INHERITED_DOMAINS).collect();
        for (turn, domain) in inherited.iter().enumerate() {
            let name = format!("{}.{domain}", made_up_label(snapshot));
            let cadence = Cadence::every(2 * inherited.len(), 2 * turn + 1);
            self.once(DnsWildcard, server, (*domain).into(), name, Question::IsAbsent(Family::of(self.api)), cadence);
        }
    }
}
