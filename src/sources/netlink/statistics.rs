//! Links' counters, without the rest of what describes a link.

use std::io;

use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST};
use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::link::Stats64;
use netlink_packet_route::stats::{StatsAttribute, StatsFilterMask, StatsMessage};
use rustix::io::Errno;

use super::Client;

/// `None` if the link has gone.
pub fn of_link(client: &mut Client, link: u32) -> io::Result<Option<Stats64>> {
    let mut found = None;
    match ask(client, link, NLM_F_REQUEST, |_, statistics| found = Some(statistics)) {
        Err(error) if Errno::from_io_error(&error) != Some(Errno::NODEV) => Err(error),
        _ => Ok(found),
    }
}

pub fn of_every_link(client: &mut Client, each: impl FnMut(u32, Stats64)) -> io::Result<()> {
    ask(client, 0, NLM_F_REQUEST | NLM_F_DUMP, each)
}

fn ask(client: &mut Client, link: u32, flags: u16, mut each: impl FnMut(u32, Stats64)) -> io::Result<()> {
    let mut request = StatsMessage::default();
    (request.header.ifindex, request.header.filter_mask) = (link, StatsFilterMask::Link64);
    client.send(RouteNetlinkMessage::GetStats(request), flags, |reply| {
        let RouteNetlinkMessage::NewStats(StatsMessage { header, attributes, .. }) = reply else { return };
        for attribute in attributes {
            if let StatsAttribute::Link64(statistics) = attribute {
                each(header.ifindex, statistics);
            }
        }
    })
}
