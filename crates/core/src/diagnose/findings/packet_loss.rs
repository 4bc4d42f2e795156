//! A lasting share of round trips to peers is lost.

use super::prelude::*;
use crate::analysis::path::CLEAR_LEAD;
use crate::diagnose::loss::{self, LOSS_WINDOW, Leak, Loss};
use crate::model::Onset;

pub static FINDING: Definition = Definition {
    rank: Rank::Loss,
    peers: PeerRole::Sees(Reachability::Lossy),
    checks: &[Check::Peers],
    explains: &[&dns_lossy::FINDING],
    is_rate: true,
    traced: Some(SummaryEdit::Added),
    raise,
    extent: Extent::Partial,
    ..Definition::named("packet-loss")
};

/// How long it waits for the counts to tell one node or family from several, before it goes by the likeliest.
const PATIENCE: Duration = Duration::from_secs(25);
const MOST_PLACES: usize = 5;

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let open: Vec<&Onset> =
        view.history.onsets.iter().filter(|onset| onset.id == FINDING.id && onset.stage.is_open()).collect();
    let known =
        |leak: &Leak| open.iter().copied().find(|onset| (onset.family, onset.subject.as_str()) == identity(leak));
    // The canary's own Service shows whether pods' packets are lost before they are forwarded.
    let mut left = view.probes.of(&[Peer, CanaryService]).over(Protocol::Udp);
    let mut suspicions: Vec<Suspicion> = Vec::new();
    for _ in 0..MOST_PLACES {
        if loss::count_within(&left.of(&[Peer]), view.uptime, LOSS_WINDOW).lost < 2 {
            break;
        }
        let ranked = Leak::ranked(view, &left);
        let Some(best) = ranked.first() else { break };
        // What has been said stands until the counts clearly speak against it.
        let leak = [best].into_iter().chain(best.rivals(&ranked)).find(|leak| known(leak).is_some()).unwrap_or(best);
        // Nor is the loss said to spare pods or hosts before the counts show that.
        let alike = || leak.rivals(&ranked).chain([leak]).filter(|other| identity(other) == identity(leak));
        let widest = alike().max_by_key(|other| other.probes.of(&[Peer]).iter().count()).unwrap_or(leak);
        let breaks: Vec<Break> =
            alike().filter(|other| other.candidates != widest.candidates).flat_map(Leak::breaks).collect();
        let leak = widest;
        left = left.without(&leak.probes);
        let echoes = leak.probes.of(&[Peer]);
        let is_clear = || leak.rivals(&ranked).all(|rival| identity(rival) == identity(leak));
        let loss = match known(leak) {
            Some(_) => Loss::continuing(&echoes, view.uptime),
            None if view.mode().is_one_shot() => Loss::glaring(&echoes, view.uptime),
            None => Loss::lasting(&echoes, view.uptime).filter(|loss| loss.over >= PATIENCE || is_clear()),
        };
        let is_new = suspicions.iter().all(|other| (other.family, other.subject.as_str()) != identity(leak));
        let Some(loss) = loss.filter(|_| is_new && (leak.score >= CLEAR_LEAD || known(leak).is_some())) else {
            continue;
        };
        let is_critical = loss::cuts_off(view)
            || loss::loses_dns_or_api(view, &view.explained_by(&Vec::from_iter(leak.breaks())))
            || loss::stays_critical(known(leak), &loss);

        let suspicion = describe(view, leak, &loss, is_critical).suspects(breaks);
        // One that takes another's place leaves no gap.
        suspicions.push(suspicion.hold((!open.is_empty()).then_some(Duration::ZERO)));
    }
    suspicions
}

/// The family and the subject.
fn identity<'a>(leak: &Leak<'a>) -> (Option<Family>, &'a str) {
    let echoes = leak.probes.of(&[Peer]);
    (echoes.sole_family(), super::shared::peers::sole(&Vec::from_iter(echoes.nodes())))
}

fn describe<'a>(view: &View<'a>, leak: &Leak<'a>, loss: &Loss, is_critical: bool) -> Suspicion<'a> {
    let (echoes, (family, subject)) = (leak.probes.of(&[Peer]), identity(leak));
    let spared = loss::echoes(view).without(&echoes);
    let whom = list(echoes.nodes(), 3);
    let is_spared = |other: Vantage| {
        echoes.from(other).none() && spared.from(other).nodes().iter().any(|node| echoes.on_node(node).any())
    };
    let (only_pods, only_hosts) = (is_spared(Vantage::Host), is_spared(Vantage::Pod));
    let between = match (only_pods, only_hosts) {
        (true, _) => format!("this node's pods and those on {whom}"),
        (_, true) => format!("this node's own address and {whom}"),
        _ => format!("this node and {whom}"),
    };
    let over = family.filter(|_| spared.iter().any(|probe| probe.id.family != family));
    let over = over.map(|family| format!(" over {family}")).unwrap_or_default();
    let summary = format!("About {}% of round trips between {between}{over} are lost.", loss.percent());

    let elsewhere = loss::count_within(&spared, view.uptime, LOSS_WINDOW);
    let comparison =
        format!("for comparison, of {} probes that go another way, {} were lost", elsewhere.sent, elsewhere.lost);
    let place: String = match (subject, only_pods || only_hosts) {
        ("", false) => {
            "every peer is affected, so this node's link fits, and so does the network just beyond it".into()
        }
        ("", true) if only_pods => "the nodes' own packets get through, so the way of this node's pods fits".into(),
        ("", true) => "pods' packets get through, so this node's own firewall or sockets fit".into(),
        (node, _) if loss::echoes(view).nodes().len() == 1 => {
            format!("there is no peer but {node} to compare with, so the loss may be at either node")
        }
        (node, false) => format!("{node}'s link fits, and so does the network on the way to it"),
        (node, true) => format!("other packets reach {node}, so something on that node fits"),
    };
    let counters = step(
        "Read the links' and the queues' counters twice. Rising errors mean a bad link, and rising drops a full one.",
    )
    .command("ip -s link; tc -s qdisc");
    let last = if only_pods || only_hosts || !over.is_empty() {
        step(
            "A link loses all kinds of packets alike, so look for a rate limit, a shaper or a full table that picks these.",
        )
    } else {
        step("If no counter rises on either node, check the switch ports between them.")
    };
    let ask_the_peer = (!subject.is_empty()).then(|| steps::ask_node(subject));
    Suspicion::critical_if(is_critical, summary)
        .family(family)
        .subject(subject)
        .fact(Fact::Probe(format!("of {} probes in the last {}, {} were lost", loss.sent, span(loss.over), loss.lost)))
        .facts((elsewhere.sent > 0).then_some(Fact::Probe(comparison)))
        .fact(place)
        .next_steps(ask_the_peer.into_iter().chain([counters, last]))
        .shown_by(echoes.filter(ProbeResult::has_lost))
        .suspects(leak.breaks())
}
