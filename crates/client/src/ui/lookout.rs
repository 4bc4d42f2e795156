//! Asks the cluster, round after round, for as long as some page is open. No page waits for a slow agent.

use std::cell::Cell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use ipnetwork::IpNetwork;
use nodenet_core::model::{Incident, IncidentList, Node, Report};
use nodenet_io::clock;
use nodenet_render::page::lanes::LONGEST_SPAN;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use super::known::{Agent, Known, age};
use crate::capacity::room::Room;
use crate::fleet::{Fleet, Member, Unreached};
use crate::history::{Timeline, Window, agents};
use crate::{Failure, cluster};

/// Between rounds. After a round that took longer, the pause is as long, which halves the load on a large cluster.
const PAUSE: Duration = Duration::from_secs(5);
/// The first page after a rest waits this long for a round, and then shows what there is.
const FIRST_WAIT: Duration = Duration::from_secs(1);
/// A round goes on without an agent that takes longer. Its answer still counts when it comes.
const LATE: Duration = Duration::from_secs(2);
/// Beyond this many late agents, a round waits after all.
const MOST_LATE: usize = 48;
/// How long Events are kept, and incidents while no report hints at a change.
const SELDOM: Duration = Duration::from_secs(30);
/// The ranges take several requests to find, and nodes come slowly.
const ROOM_KEPT: Duration = Duration::from_mins(1);

/// Whom to ask, and whom to tell whether it gave a report.
type Questions = mpsc::Sender<(Member, oneshot::Sender<bool>)>;

pub struct Lookout<'a> {
    pub fleet: Fleet<'a>,
    known: watch::Sender<Known>,
    wanted: Notify,
    history_changed: Cell<bool>,
}

impl<'a> Lookout<'a> {
    pub fn new(fleet: Fleet<'a>) -> Self {
        Self { fleet, known: watch::Sender::default(), wanted: Notify::new(), history_changed: Cell::default() }
    }

    /// What is known, for a page that has just been asked for.
    pub async fn look<T>(&self, read: impl FnOnce(&Known) -> T) -> T {
        self.wanted.notify_one();
        let is_recent = |known: &Known| {
            let is_warm =
                known.round_ended.is_some_and(|at| age(at, clock::now()) < PAUSE + LATE + known.round_took * 2);
            is_warm && (known.timeline.is_some() || known.trouble.is_some())
        };
        let _ = timeout(FIRST_WAIT, self.until(is_recent)).await;
        self.peek(read)
    }

    /// The same, with no wait at all.
    pub fn peek<T>(&self, read: impl FnOnce(&Known) -> T) -> T {
        read(&self.known.borrow())
    }

    /// As `look`, but it waits for the first try to list the nodes.
    pub async fn look_listed<T>(&self, read: impl FnOnce(&Known) -> T) -> T {
        self.wanted.notify_one();
        self.until(|known| known.listed.is_some() || known.trouble.is_some()).await;
        self.look(read).await
    }

    async fn until(&self, holds: impl FnMut(&Known) -> bool) {
        let _ = self.known.subscribe().wait_for(holds).await;
    }

    /// Never ends. `pod_ranges` are those that the user has named.
    pub async fn run(&self, pod_ranges: &[IpNetwork]) {
        let (questions, mut waiting): (Questions, _) = mpsc::channel(1);
        let ask = async |(member, reported): (Member, oneshot::Sender<bool>)| {
            let _ = reported.send(self.ask(&member).await);
        };
        let most_open = self.fleet.concurrency() + MOST_LATE;
        let answers = stream::poll_fn(|context| waiting.poll_recv(context)).for_each_concurrent(most_open, ask);
        tokio::join!(self.keep_asking(&questions), answers, self.keep_history(), self.keep_room(pod_ranges));
    }

    async fn keep_asking(&self, questions: &Questions) {
        loop {
            self.wanted.notified().await;
            let began = Instant::now();
            match self.list().await {
                Ok((members, nodes)) => {
                    self.known.send_modify(|known| known.list(&members, nodes, clock::now()));
                    self.ask_all(&members, began, questions).await;
                }
                Err(Failure::Unknown(why) | Failure::Usage(why)) => {
                    self.known.send_modify(|known| known.trouble = Some(why));
                }
            }
            self.known.send_modify(|known| known.round_ended = Some(clock::now()));
            sleep(PAUSE.max(self.peek(|known| known.round_took))).await;
        }
    }

    async fn list(&self) -> Result<(Vec<Member>, Vec<Node>), Failure> {
        let members = self.fleet.members_unasked().await?;
        let Some(api) = self.fleet.api() else { return Ok((members, Vec::new())) };
        Ok((members, cluster::all_nodes(api).await?))
    }

    async fn ask_all(&self, members: &[Member], began: Instant, questions: &Questions) {
        let is_free =
            |member: &&Member| self.peek(|known| known.agents.get(&member.node).is_some_and(|it| it.asked.is_none()));
        let members: Vec<Member> = members.iter().filter(is_free).cloned().collect();
        // Until the last report, so that a round in which nothing works does not make old answers last longer.
        let took = Cell::new(began.elapsed());
        let ask = async |member: &Member| {
            let (reported, report) = oneshot::channel();
            let _ = questions.send((member.clone(), reported)).await;
            if let Ok(Ok(true)) = timeout(LATE, report).await {
                took.set(began.elapsed());
                self.known.send_modify(|known| known.round_took = known.round_took.max(took.get()));
            }
        };
        self.fleet.ask_each::<(), ()>(&members, ask).await;
        self.known.send_modify(|known| known.round_took = took.get());
    }

    /// Whether it gave a report.
    async fn ask(&self, member: &Member) -> bool {
        self.update(member, |agent| agent.asked = Some(clock::now()));
        let began = Instant::now();
        let answer = cluster::ask_whole(async |path| self.fleet.get(member, path).await).await;
        let (now, mut wants_incidents) = (clock::now(), false);
        let fingerprint = answer.as_ref().ok().map(|answer| fingerprint(&answer.report));
        let silence = answer.as_ref().err().cloned();
        if let Ok(answer) = &answer {
            self.learn_name(member, &answer.report.node);
        }
        self.update(member, |agent| {
            let is_old = agent.incidents.as_ref().is_none_or(|(listed, _)| age(*listed, now) > SELDOM);
            wants_incidents = is_old || agent.fingerprint != fingerprint;
            if answer.is_ok() {
                (agent.heard, agent.took) = (Some(now), began.elapsed());
            }
            (agent.fingerprint, agent.answer) = (fingerprint, Some((now, answer.map(cluster::AgentReport::slim))));
        });
        if wants_incidents {
            self.ask_for_incidents(member, silence).await;
        }
        self.update(member, |agent| agent.asked = None);
        fingerprint.is_some()
    }

    async fn ask_for_incidents(&self, member: &Member, silence: Option<Unreached>) {
        let since = Window::last(LONGEST_SPAN, clock::now()).asked_since();
        let list = match silence {
            Some(why) => Err(why),
            None => agents::list(&self.fleet, member, since).await.map(|(list, _)| list),
        };
        self.update(member, |agent| {
            let before = agent.incidents.take().map(|(_, list)| list);
            // The next round asks again.
            agent.fingerprint = agent.fingerprint.filter(|_| list.is_ok());
            let list = list.or_else(|why| before.clone().unwrap_or(Err(why)).map(|old| as_last_heard(old, agent)));
            if before.as_ref() != Some(&list) {
                self.history_changed.set(true);
            }
            agent.incidents = Some((clock::now(), list));
        });
    }

    /// With `--agents`, each goes by its node's name, which is what other agents call it.
    fn learn_name(&self, member: &Member, name: &str) {
        if self.fleet.api().is_none() && !name.is_empty() && self.known.borrow().agent(name).is_none() {
            self.update(member, |agent| agent.name = name.into());
        }
    }

    fn update(&self, member: &Member, change: impl FnOnce(&mut Agent)) {
        self.known.send_if_modified(|known| known.agents.get_mut(&member.node).map(change).is_some());
    }

    async fn keep_history(&self) {
        let mut last_events = None::<(Instant, Vec<Incident>, Option<String>)>;
        loop {
            self.next_round().await;
            let is_due = last_events.as_ref().is_none_or(|(read, ..)| read.elapsed() > SELDOM);
            if !(self.history_changed.take() || is_due) {
                continue;
            }
            let mut sources = self.known.borrow().sources(clock::now());
            match last_events.clone().filter(|_| !is_due) {
                Some((_, recovered, why)) => (sources.recovered, sources.why_no_events) = (recovered, why),
                None => {
                    sources.add_events(&self.fleet).await;
                    last_events = Some((Instant::now(), sources.recovered.clone(), sources.why_no_events.clone()));
                }
            }
            let window = Window::last(LONGEST_SPAN, sources.time);
            let timeline = Timeline::of(sources, window);
            self.known.send_modify(|known| known.timeline = Some(timeline));
        }
    }

    async fn keep_room(&self, pod_ranges: &[IpNetwork]) {
        let Some(api) = self.fleet.api() else { return };
        loop {
            self.next_round().await;
            let (answers, nodes) = {
                let known = self.known.borrow();
                (known.answers(clock::now()), known.nodes.clone())
            };
            let room = Room::find(api, pod_ranges, answers, &nodes).await;
            self.known.send_modify(|known| known.room = Some(room));
            sleep(ROOM_KEPT).await;
        }
    }

    /// Until a round ends in which the nodes could be listed.
    async fn next_round(&self) {
        let last = self.known.borrow().round_ended;
        self.until(|known| known.round_ended != last && known.trouble.is_none()).await;
    }
}

/// What a node has said of the past stays true when it falls silent. What was open then may have ended since.
fn as_last_heard(mut list: IncidentList, agent: &Agent) -> IncidentList {
    for record in list.incidents.iter_mut().filter(|record| record.end.is_none()) {
        record.close(agent.heard.unwrap_or(record.start));
        record.end_unseen = true;
    }
    list
}

/// It changes when the node's incidents do.
fn fingerprint(report: &Report) -> u64 {
    let findings = report.findings.iter().map(|finding| (&finding.id, finding.severity as u8, finding.since));
    let changed = report.timeline.last().map(|entry| entry.time);
    BuildHasherDefault::<DefaultHasher>::new().hash_one((Vec::from_iter(findings), changed))
}
