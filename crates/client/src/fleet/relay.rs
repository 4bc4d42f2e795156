//! Reaching an agent through the API server: by its pod proxy, or by port-forward where a firewall stops that.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::StatusCode;

use super::{AgentPod, Unreached, port_forward};
use crate::api::{Api, Reply, no_answer_in};
use crate::output;

/// How long the first way has to itself. A firewall that drops packets gives no other sign.
const HEAD_START: Duration = Duration::from_secs(1);
/// Once this many agents have needed a port-forward, the rest are asked that way first.
const CONVINCING: usize = 3;
/// Once this many agents have timed out and none has answered, the rest are not asked.
const HOPELESS: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Way {
    Proxy,
    Forward,
}

/// What the requests so far have shown, so that thousands of nodes do not each wait to learn the same.
#[derive(Default)]
pub struct Relay {
    forwarded: RefCell<BTreeSet<String>>,
    any_answered: Cell<bool>,
    timeouts: Cell<usize>,
    /// The port-forwards in a row that failed to get what the proxy's answer hid.
    futile_forwards: Cell<usize>,
    has_remarked: Cell<bool>,
}

impl Relay {
    pub async fn get(&self, api: &Api, agent: &AgentPod, path: &str) -> Result<Reply, Unreached> {
        if let Some(why) = &agent.not_running {
            return Err(Unreached::Missing(agent.with_last_words(format!("the agent pod is not running: {why}"))));
        }
        let by = async |way| match way {
            Way::Proxy => by_proxy(api, agent, path).await,
            Way::Forward => Box::pin(port_forward::get(api, agent, path)).await,
        };
        self.race(agent, api.timeout, by).await
    }

    /// Gives agents that timed out another chance.
    pub fn start_afresh(&self) {
        self.any_answered.set(false);
        self.timeouts.set(0);
        self.futile_forwards.set(0);
    }

    /// Once for each command.
    pub fn remark_if_hidden(&self, reply: &Reply, why: impl FnOnce() -> String) {
        if reply.hides_names && !self.has_remarked.replace(true) {
            output::remark(&format!("tenants' names and text are hidden: {}", why()));
        }
    }

    async fn race(
        &self,
        agent: &AgentPod,
        timeout: Duration,
        by: impl AsyncFn(Way) -> Result<Reply, Unreached>,
    ) -> Result<Reply, Unreached> {
        if !self.any_answered.get() && self.timeouts.get() >= HOPELESS {
            return Err(Unreached::Silent(format!("not asked, since {HOPELESS} agents timed out and none answered")));
        }
        let late = Unreached::Silent(no_answer_in(timeout));
        let attempt =
            async |way| (way, tokio::time::timeout(timeout, by(way)).await.unwrap_or_else(|_| Err(late.clone())));
        let [first, second] = self.order(agent);
        let (mut running, mut waiting) = (FuturesUnordered::from_iter([attempt(first)]), Some(second));
        let (mut by_proxy, mut by_forward, mut restricted) = (late.clone(), late.clone(), None);
        loop {
            let ended = tokio::select! {
                Some(ended) = running.next() => Some(ended),
                () = tokio::time::sleep(HEAD_START), if waiting.is_some() => None,
                else => break,
            };
            match ended {
                // An agent serves more on loopback, which is where a port-forward arrives.
                Some((Way::Proxy, Ok(reply))) if reply.status == StatusCode::FORBIDDEN => restricted = Some(reply),
                Some((Way::Proxy, Ok(reply))) if reply.hides_names && self.futile_forwards.get() < HOPELESS => {
                    restricted = Some(reply)
                }
                Some((way, Ok(reply))) => {
                    self.note_answer(agent, way);
                    return Ok(reply);
                }
                Some((Way::Proxy, Err(why))) => by_proxy = why,
                Some((Way::Forward, Err(why))) => by_forward = why,
                None => {}
            }
            if let Some(way) = waiting.take() {
                running.push(attempt(way));
            }
        }
        if let Some(reply) = restricted {
            self.note_answer(agent, Way::Proxy);
            self.futile_forwards.update(|count| count + 1);
            self.remark_if_hidden(&reply, || match by_forward {
                Unreached::Denied(_) => format!(
                    "they come by port-forward, and you may not get and create pods/portforward in the namespace {}",
                    agent.namespace
                ),
                why => format!("they come by port-forward, which failed: {why}"),
            });
            return Ok(reply);
        }
        self.timeouts.update(|count| count + usize::from(by_proxy == late || by_forward == late));
        Err(both_failed(agent, by_proxy, by_forward))
    }

    fn order(&self, agent: &AgentPod) -> [Way; 2] {
        let forwarded = self.forwarded.borrow();
        match forwarded.len() >= CONVINCING || forwarded.contains(&agent.name) {
            true => [Way::Forward, Way::Proxy],
            false => [Way::Proxy, Way::Forward],
        }
    }

    fn note_answer(&self, agent: &AgentPod, way: Way) {
        self.any_answered.set(true);
        if way == Way::Forward {
            self.futile_forwards.set(0);
        }
        let was_second = self.order(agent)[1] == way;
        let mut forwarded = self.forwarded.borrow_mut();
        match way {
            Way::Forward if was_second => drop(forwarded.insert(agent.name.clone())),
            Way::Proxy if was_second => forwarded.clear(),
            _ => {}
        }
    }
}

async fn by_proxy(api: &Api, agent: &AgentPod, path: &str) -> Result<Reply, Unreached> {
    let AgentPod { namespace, name, port, .. } = agent;
    let reply = api.get(&format!("/api/v1/namespaces/{namespace}/pods/{name}:{port}/proxy{path}")).await;
    let reply = reply.map_err(Unreached::Silent)?;
    if reply.status.is_success() {
        return Ok(reply);
    }
    // An agent refuses in plain text, and is no gateway.
    match (reply.status, reply.api_message()) {
        (StatusCode::FORBIDDEN, Some(message)) => Err(Unreached::Denied(message)),
        (StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT | StatusCode::TOO_MANY_REQUESTS, _) | (_, Some(_)) => {
            Err(Unreached::Silent(reply.complaint()))
        }
        _ => Ok(reply),
    }
}

fn both_failed(agent: &AgentPod, by_proxy: Unreached, by_forward: Unreached) -> Unreached {
    let namespace = &agent.namespace;
    let why = match (by_proxy, by_forward) {
        // Naming the pod would set every node's refusal apart from the others.
        (Unreached::Denied(message), by_forward) => {
            let message = message
                .strip_prefix(&format!("pods \"{}:{}\" is forbidden: ", agent.name, agent.port))
                .unwrap_or(&message);
            let message = message.strip_prefix(&format!("pods \"{}\" is forbidden: ", agent.name)).unwrap_or(message);
            let also = match by_forward {
                Unreached::Denied(_) => String::new(),
                why => format!("; a port-forward failed too: {why}"),
            };
            return Unreached::Denied(format!(
                "you may not get pods/proxy in the namespace {namespace}: {message}{also}"
            ));
        }
        (why, Unreached::Denied(_)) => format!(
            "{why}; a port-forward would pass a firewall, but you may not get and create pods/portforward in the namespace {namespace}"
        ),
        (one, other) if one == other => one.to_string(),
        (one, other) => format!("pod proxy: {one}; port-forward: {other}"),
    };
    Unreached::Silent(agent.with_last_words(why))
}

#[cfg(test)]
mod tests {
    use futures_util::stream;
    use tokio::time::Instant;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(10);

    #[derive(Clone, Copy)]
    enum Fate {
        Answers(StatusCode),
        Hides,
        Hangs,
        Denied,
    }
    /// Only so that the tests can tell the two answers apart.
    const HIDDEN: StatusCode = StatusCode::PARTIAL_CONTENT;
    const ANSWERS: Fate = Fate::Answers(StatusCode::OK);

    /// Asks this many agents, 16 at a time, of which one answer takes 10 ms. Gives the replies and the seconds taken.
    async fn ask(count: usize, fate: impl Fn(usize, Way) -> Fate) -> (Vec<Result<StatusCode, Unreached>>, u64) {
        let (relay, began) = (Relay::default(), Instant::now());
        let one = async |number: usize| {
            let agent = AgentPod { name: format!("agent-{number}"), ..AgentPod::default() };
            let by = async |way| {
                tokio::time::sleep(Duration::from_millis(10)).await;
                match fate(number, way) {
                    Fate::Answers(status) => Ok(Reply { status, body: Default::default(), hides_names: false }),
                    Fate::Hides => Ok(Reply { status: HIDDEN, body: Default::default(), hides_names: true }),
                    Fate::Hangs => std::future::pending().await,
                    Fate::Denied => Err(Unreached::Denied("no".into())),
                }
            };
            relay.race(&agent, TIMEOUT, by).await.map(|reply| reply.status)
        };
        let replies = stream::iter(0..count).map(one).buffer_unordered(16).collect().await;
        (replies, began.elapsed().as_secs())
    }

    fn each_way(by_proxy: Fate, by_forward: Fate) -> impl Fn(usize, Way) -> Fate {
        move |_, way| if way == Way::Proxy { by_proxy } else { by_forward }
    }

    #[tokio::test(start_paused = true)]
    async fn a_firewall_in_front_of_all_nodes_or_of_some_is_waited_for_once() {
        for every in [1, 10] {
            let fate = |number: usize, way| match way {
                Way::Proxy if number.is_multiple_of(every) => Fate::Hangs,
                _ => ANSWERS,
            };
            let (replies, seconds) = ask(5000, fate).await;
            // The answers themselves take 3 s.
            assert!(replies.iter().all(Result::is_ok) && seconds <= 7, "{seconds} s");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn no_port_forward_is_opened_while_the_proxy_answers() {
        let fate = |_, way| if way == Way::Proxy { ANSWERS } else { panic!("a port-forward") };
        assert!(ask(100, fate).await.0.iter().all(Result::is_ok));
    }

    #[tokio::test(start_paused = true)]
    async fn a_cluster_that_cannot_be_reached_either_way_is_given_up_early() {
        let (replies, seconds) = ask(5000, each_way(Fate::Hangs, Fate::Denied)).await;
        let reasons: Vec<_> = replies.into_iter().map(|reply| reply.unwrap_err().to_string()).collect();
        assert!(reasons[0].contains("no answer in 10s") && reasons[0].contains("pods/portforward"), "{}", reasons[0]);
        assert!(reasons.iter().filter(|reason| reason.starts_with("not asked")).count() > 4900);
        assert!(seconds <= 31, "{seconds} s");
    }

    #[tokio::test(start_paused = true)]
    async fn many_dead_nodes_do_not_stop_the_others_from_being_asked() {
        let (replies, _) = ask(200, |number, _| if number.is_multiple_of(2) { Fate::Hangs } else { ANSWERS }).await;
        assert_eq!(replies.iter().filter(|reply| reply.is_ok()).count(), 100);
    }

    #[tokio::test(start_paused = true)]
    async fn hidden_names_are_fetched_by_port_forward_and_one_that_cannot_work_is_soon_given_up() {
        for (by_forward, status, most_seconds) in
            [(ANSWERS, StatusCode::OK, 4), (Fate::Denied, HIDDEN, 4), (Fate::Hangs, HIDDEN, 35)]
        {
            let (replies, seconds) = ask(5000, each_way(Fate::Hides, by_forward)).await;
            assert!(replies.iter().all(|reply| *reply == Ok(status)) && seconds <= most_seconds, "{seconds} s");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn either_right_is_enough_and_a_restricted_agent_says_more_on_loopback() {
        let restricted = Fate::Answers(StatusCode::FORBIDDEN);
        let only = async |by_proxy, by_forward| ask(1, each_way(by_proxy, by_forward)).await.0.remove(0);
        assert_eq!(only(Fate::Denied, ANSWERS).await, Ok(StatusCode::OK));
        assert_eq!(only(restricted, ANSWERS).await, Ok(StatusCode::OK));
        assert_eq!(only(restricted, Fate::Denied).await, Ok(StatusCode::FORBIDDEN));
        assert!(matches!(only(Fate::Denied, Fate::Denied).await, Err(Unreached::Denied(_))));
    }
}
