//! Carrying out an order in this process: in a pod, or on the user's own machine.

mod attempt;
mod clock;
mod idle;
#[cfg_attr(not(target_os = "linux"), path = "no_kernel.rs")]
mod kernel;
mod schedule;
mod series;
mod tls;
pub mod wire;
pub mod words;

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::join_all;
use nodenet_core::analysis::policy::Transport;
use tokio::time::{Instant, sleep};

use self::attempt::Dialler;
pub use self::attempt::REPLY_PATIENCE;
use self::clock::Clock;
pub use self::schedule::LONGEST_SPAN;
use self::schedule::Schedule;
use self::series::LookupSeries;
use self::wire::{Connection, Lookup, Order, Progress, Queue, Results};

const MOST_RESOLVED: usize = 8;
const MOST_ADDRESSES: usize = 128;
/// Enough to tell an address that opens from one that does not.
const GLANCES: usize = 3;
/// A queue that overflows only in bursts needs a while to show it.
const QUEUE_WATCH: Duration = Duration::from_secs(2);
/// For the lookup and the tries that are under way when the time is up, smaller packets, and the link.
const OVERTIME: Duration = Duration::from_secs(180);

impl Order {
    /// Carrying it out takes no longer.
    pub fn longest(&self) -> Duration {
        Schedule::new(self.effort, 1).span + self.effort.idle.unwrap_or_default() + OVERTIME
    }
}

/// What the tries of one order share.
struct Run<'a> {
    order: &'a Order,
    clock: &'a Clock,
    dialler: Dialler<'a>,
    progress: Cell<Progress>,
}

/// `look_up` resolves a name as programs do in this place. Dropping the future stops all sending.
pub async fn carry_out(
    order: &Order,
    look_up: impl AsyncFn(&str) -> Lookup,
    mut tell: impl FnMut(Progress),
) -> Results {
    let (clock, started) = (Clock::new(), Instant::now());
    let run = Run { order, clock: &clock, dialler: Dialler::new(order, &clock), progress: Cell::default() };
    let longest_queue = Cell::new(None::<Queue>);
    let keep_telling = async {
        loop {
            sleep(Duration::from_secs(1)).await;
            tell(Progress { seconds: started.elapsed().as_secs(), ..run.progress.get() });
        }
    };
    let watch_queue = async {
        while let Some(port) = order.listener {
            let queues = kernel::accept_queues(port).into_iter().chain(longest_queue.get());
            longest_queue.set(queues.max_by_key(|queue| queue.waiting));
            sleep(Duration::from_millis(50)).await;
        }
        std::future::pending().await
    };
    let results = tokio::select! {
        results = Box::pin(run.all(look_up)) => results,
        never = clock.watch() => never,
        never = keep_telling => never,
        never = watch_queue => never,
    };
    Results { queue: longest_queue.get(), ..results }
}

/// This machine's own resolver, which alone knows of a VPN's split DNS.
pub async fn system_lookup(name: &str) -> Lookup {
    let found = tokio::net::lookup_host((name, 0)).await;
    Lookup { queries: Vec::new(), resolved: found.into_iter().flatten().map(|socket| socket.ip()).collect() }
}

impl Run<'_> {
    async fn all(&self, look_up: impl AsyncFn(&str) -> Lookup) -> Results {
        let order = self.order;
        let before = order.in_pod.then(kernel::counters).flatten();
        let by_name = async {
            let Some(name) = &order.name else { return Default::default() };
            let (mut series, schedule) = (LookupSeries::default(), Schedule::for_lookups(order.effort));
            while series.resolved().is_empty() && series.go_on(self, &schedule, look_up(name)).await {}
            let is_new = |socket: &SocketAddr| !order.addresses.contains(socket) && !order.glances.contains(socket);
            let resolved = series.resolved().iter().filter_map(|address| Some(SocketAddr::new(*address, order.port?)));
            let resolved: Vec<_> = resolved.filter(is_new).take(MOST_RESOLVED).collect();
            let dial = async {
                if order.addresses.is_empty() { self.try_all(resolved).await } else { self.glance_at(resolved).await }
            };
            let (connections, ()) =
                tokio::join!(dial, async { while series.go_on(self, &schedule, look_up(name)).await {} });
            (series.sum_up(), connections)
        };
        let listed =
            |addresses: &std::collections::BTreeSet<_>| addresses.iter().copied().take(MOST_ADDRESSES).collect();
        let ((lookups, named), mut connections, glanced) =
            tokio::join!(by_name, self.try_all(listed(&order.addresses)), self.glance_at(listed(&order.glances)));
        let full = if order.addresses.is_empty() { named.len() } else { connections.len() };
        connections.extend(named.into_iter().chain(glanced));
        if order.listener.is_some() {
            sleep(QUEUE_WATCH).await;
        }
        let counters = before.and_then(|before| Some(kernel::counters()?.since(before)));

        let has_heard = |connection: &Connection| connection.opened > 0 || connection.is_refused();
        let is_answered = lookups.example.queries.iter().any(|query| !query.unanswered);
        let doubts_link = order.listener.is_some() || !(is_answered || connections.iter().any(has_heard));
        let silence = if order.in_pod && doubts_link { kernel::test_link().await } else { None };
        if let Some(span) = order.effort.idle.filter(|_| order.transport == Transport::Tcp) {
            self.progress.set(Progress { is_idling: true, ..self.progress.get() });
            let sound = connections.iter_mut().take(full).filter(|connection| connection.failed() == 0);
            let schedule = Schedule::new(order.effort, full);
            let hold = async |(turn, connection): (usize, &mut Connection)| {
                connection.held = idle::hold(&self.dialler, connection.address, span, schedule.in_turn(turn)).await;
            };
            join_all(sound.enumerate().map(hold)).await;
        }
        Results { lookups, connections, counters, queue: None, silence }
    }

    async fn try_all(&self, addresses: Vec<SocketAddr>) -> Vec<Connection> {
        let schedule = Schedule::new(self.order.effort, addresses.len()).after(Duration::from_micros(self.clock.now()));
        let url = self.order.url.as_ref();
        let each = addresses.iter().enumerate();
        join_all(each.map(|(turn, address)| series::of_tries(self, *address, url, schedule.in_turn(turn)))).await
    }

    async fn glance_at(&self, addresses: Vec<SocketAddr>) -> Vec<Connection> {
        let schedule = Schedule::briefly(GLANCES, addresses.len());
        let each = addresses.iter().enumerate();
        join_all(each.map(|(turn, address)| series::of_tries(self, *address, None, schedule.in_turn(turn)))).await
    }

    fn count(&self, is_failed: bool) {
        let before = self.progress.get();
        self.progress.set(Progress {
            tries: before.tries + 1,
            failed: before.failed + usize::from(is_failed),
            ..before
        });
    }
}
