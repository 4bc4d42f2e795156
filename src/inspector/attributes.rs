//! Looking up netlink attributes by number, for the messages that `netlink-packet-netfilter` leaves undecoded.

use netlink_packet_core::{NLA_HEADER_SIZE, NlasIterator};

/// What is missing or malformed reads as absent.
#[derive(Clone, Copy, Default)]
pub struct Attributes<'a>(pub &'a [u8]);

impl<'a> Attributes<'a> {
    pub fn all(self, kind: u16) -> impl Iterator<Item = &'a [u8]> {
        NlasIterator::new(self.0).map_while(Result::ok).filter(move |nla| nla.kind() == kind).filter_map(|nla| {
            let end = usize::from(nla.length());
            nla.into_inner().get(NLA_HEADER_SIZE..end)
        })
    }

    pub fn bytes(self, kind: u16) -> Option<&'a [u8]> {
        self.all(kind).next()
    }

    pub fn nested(self, kind: u16) -> Self {
        Self(self.bytes(kind).unwrap_or_default())
    }

    pub fn u32(self, kind: u16) -> Option<u32> {
        Some(u32::from_be_bytes(self.bytes(kind)?.try_into().ok()?))
    }

    pub fn u64(self, kind: u16) -> Option<u64> {
        Some(u64::from_be_bytes(self.bytes(kind)?.try_into().ok()?))
    }

    pub fn text(self, kind: u16) -> Option<String> {
        self.bytes(kind).map(c_text)
    }
}

/// Up to the first NUL, with nothing that could steer a terminal.
pub fn c_text(bytes: &[u8]) -> String {
    let text = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).replace(char::is_control, "?")
}
