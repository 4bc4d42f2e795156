//! One link's qdiscs. A dump would have a message for each pod's link, so each is asked for by itself.

use std::io;

use netlink_packet_core::{NLM_F_ACK, NLM_F_ECHO, NLM_F_REQUEST, Nla, NlasIterator};
use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::tc::{TcAttribute, TcHandle, TcMessage, TcOption};
use nodenet_core::model::Queue;
use rustix::io::Errno;

use super::Client;

const SINGLE_LINES: [&str; 6] = ["pfifo_fast", "pfifo", "bfifo", "pfifo_head_drop", "codel", "red"];
const TCA_TBF_PARMS: u16 = 1;
const TCA_TBF_RATE64: u16 = 4;

pub struct Qdisc {
    /// Another handle is another qdisc, which counts from zero.
    pub handle: TcHandle,
    pub dropped: u32,
    pub queue: Queue,
}

/// With its children's figures added in, those of each of a card's queues too.
pub fn root(client: &mut Client, link: u32) -> io::Result<Option<Qdisc>> {
    let Some(mut root) = get(client, link, TcHandle::ROOT)?.filter(|root| root.queue.kind != "noqueue") else {
        return Ok(None);
    };
    if root.queue.kind == "tbf" {
        // The kernel does not show the plain FIFO that a tbf starts with.
        let inner = get(client, link, TcHandle { minor: 1, ..root.handle })?;
        root.queue.single_line = inner.is_none_or(|inner| inner.queue.single_line);
    }
    Ok(Some(root))
}

/// It queues nothing, and counts what its filters drop.
pub fn ingress(client: &mut Client, link: u32) -> io::Result<Option<Qdisc>> {
    get(client, link, TcHandle::INGRESS)
}

fn get(client: &mut Client, link: u32, parent: TcHandle) -> io::Result<Option<Qdisc>> {
    let mut request = TcMessage::default();
    (request.header.index, request.header.parent) = (link.cast_signed(), parent);
    let mut found = None;
    // The kernel answers this request as an announcement, of which the sender gets a copy only by asking. For a hidden
    // qdisc there may be nothing but the acknowledgement.
    let flags = NLM_F_REQUEST | NLM_F_ECHO | NLM_F_ACK;
    let asked = client.send(RouteNetlinkMessage::GetQueueDiscipline(request), flags, |reply| {
        if let RouteNetlinkMessage::NewQueueDiscipline(message) = reply {
            found = Some(decode(&message));
        }
    });
    // There is none, or only a hidden one, or the link has gone, or the kernel has no qdiscs at all.
    let absent = [Errno::NOENT, Errno::INVAL, Errno::NODEV, Errno::OPNOTSUPP];
    match asked {
        Err(error) if !Errno::from_io_error(&error).is_some_and(|errno| absent.contains(&errno)) => Err(error),
        _ => Ok(found),
    }
}

fn decode(message: &TcMessage) -> Qdisc {
    let (mut queue, mut dropped) = (Queue::default(), 0);
    for attribute in &message.attributes {
        match attribute {
            TcAttribute::Kind(kind) => (queue.kind, queue.single_line) = (kind.into(), SINGLE_LINES.contains(&&**kind)),
            TcAttribute::Stats(stats) => (dropped, queue.backlog) = (stats.drops, stats.backlog.into()),
            TcAttribute::Options(options) if queue.kind == "tbf" => queue.limit = options.first().and_then(tbf_rate),
            _ => {}
        }
    }
    Qdisc { handle: message.header.handle, dropped, queue }
}

/// The decoder leaves a tbf's options as they came.
fn tbf_rate(options: &TcOption) -> Option<u64> {
    let mut bytes = vec![0; options.value_len()];
    options.emit_value(&mut bytes);
    let rates = NlasIterator::new(&bytes[..]).map_while(Result::ok).filter_map(|option| match option.kind() {
        TCA_TBF_PARMS => Some(u32::from_ne_bytes(*option.value().get(8..)?.first_chunk()?).into()),
        TCA_TBF_RATE64 => Some(u64::from_ne_bytes(*option.value().first_chunk()?)),
        _ => None,
    });
    rates.max()
}
