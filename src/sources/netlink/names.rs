//! Linux allows any bytes in a link's name or alias. The decoder would drop the whole message for one that is not UTF-8.

const MESSAGE_HEADER: usize = 16;
const ATTRIBUTE_HEADER: usize = 4;
const RTM_NEWLINK: u16 = 16;
const RTM_DELLINK: u16 = 17;
const RTM_NEWADDR: u16 = 20;
const RTM_DELADDR: u16 = 21;
/// `IFLA_IFNAME` and `IFA_LABEL`.
const NAME: u16 = 3;
const IFLA_IFALIAS: u16 = 20;
const IFLA_PROP_LIST: u16 = 52;
const IFLA_ALT_IFNAME: u16 = 53;
const NLA_TYPE_MASK: u16 = 0x3fff;

/// Puts `?` for each such byte, in every message of a datagram.
pub fn make_utf8(mut datagram: &mut [u8]) {
    while let Some(&[a, b, c, d, e, f]) = datagram.first_chunk() {
        let length = u32::from_ne_bytes([a, b, c, d]) as usize;
        let Some(body) = datagram.get_mut(MESSAGE_HEADER..length) else { return };
        match u16::from_ne_bytes([e, f]) {
            RTM_NEWLINK | RTM_DELLINK => {
                mend(body.get_mut(16..).unwrap_or_default(), &[NAME, IFLA_IFALIAS, IFLA_PROP_LIST])
            }
            RTM_NEWADDR | RTM_DELADDR => mend(body.get_mut(8..).unwrap_or_default(), &[NAME]),
            _ => {}
        }
        datagram = datagram.get_mut(length.next_multiple_of(4)..).unwrap_or_default();
    }
}

fn mend(mut attributes: &mut [u8], kinds: &[u16]) {
    while let Some(&[a, b, c, d]) = attributes.first_chunk() {
        let length = usize::from(u16::from_ne_bytes([a, b]));
        let Some(value) = attributes.get_mut(ATTRIBUTE_HEADER..length) else { return };
        match u16::from_ne_bytes([c, d]) & NLA_TYPE_MASK {
            kind if !kinds.contains(&kind) => {}
            IFLA_PROP_LIST => mend(value, &[IFLA_ALT_IFNAME]),
            _ => {
                while let Err(error) = str::from_utf8(value) {
                    value[error.valid_up_to()] = b'?';
                }
            }
        }
        attributes = attributes.get_mut(length.next_multiple_of(4)..).unwrap_or_default();
    }
}

#[cfg(test)]
mod tests {
    use netlink_packet_core::NetlinkMessage;
    use netlink_packet_route::RouteNetlinkMessage;
    use netlink_packet_route::address::{AddressAttribute, AddressMessage};
    use netlink_packet_route::link::{LinkAttribute, LinkMessage, Prop};

    use super::*;

    /// A link and its address, as one datagram.
    fn datagram(name: &str) -> Vec<u8> {
        let (mut link, mut address) = (LinkMessage::default(), AddressMessage::default());
        link.attributes = vec![
            LinkAttribute::Mtu(0xffff),
            LinkAttribute::IfName(name.into()),
            LinkAttribute::IfAlias(name.into()),
            LinkAttribute::PropList(vec![Prop::AltIfName(name.into())]),
        ];
        address.attributes = vec![AddressAttribute::Label(name.into())];
        let encode = |message| {
            let mut message = NetlinkMessage::<RouteNetlinkMessage>::from(message);
            message.finalize();
            let mut bytes = vec![0; message.buffer_len()];
            message.serialize(&mut bytes);
            bytes
        };
        [RouteNetlinkMessage::NewLink(link), RouteNetlinkMessage::NewAddress(address)].map(encode).concat()
    }

    #[test]
    fn only_the_bytes_that_are_not_utf8_change() {
        let mut latin1: Vec<u8> =
            datagram("écaf~").iter().map(|&byte| if byte == b'~' { 0xe9 } else { byte }).collect();
        (0..latin1.len()).for_each(|cut| make_utf8(&mut latin1.clone()[..cut]));
        make_utf8(&mut latin1);
        assert_eq!(latin1, datagram("écaf?"));
    }
}
