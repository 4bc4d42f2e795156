//! Replacing addresses so that any two share exactly as long a prefix as before.
//!
//! Each bit is flipped or not by a keyed hash of the bits before it, as in Crypto-PAn. Some bits are never flipped,
//! because a diagnosis rests on more than prefixes: on a pool's size, and on what is loopback or link-local.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnetwork::IpNetwork;
use ring::hmac;

/// The leading bits of an address, at the top of 128, and how many they are.
type Prefix = (u128, u32);

const fn v4(octets: [u8; 4], length: u32) -> Prefix {
    ((u32::from_be_bytes(octets) as u128) << 96, length)
}

/// They mean the same on every network.
const KEPT_V4: [Prefix; 4] =
    [v4([0, 0, 0, 0], 32), v4([127, 0, 0, 0], 8), v4([169, 254, 0, 0], 16), v4([224, 0, 0, 0], 3)];
const KEPT_V6: [Prefix; 2] = [(0, 127), (0xff << 120, 8)];
const LINK_LOCAL_V6: Prefix = (0xfe80 << 112, 16);
/// An address stays inside or outside each of these, so a private one still looks private, and a public one public.
const BLOCKS_V4: [Prefix; 4] =
    [v4([10, 0, 0, 0], 8), v4([100, 64, 0, 0], 10), v4([172, 16, 0, 0], 12), v4([192, 168, 0, 0], 16)];
const BLOCKS_V6: [Prefix; 4] = [(0x2000 << 112, 3), (0xfc << 120, 8), (0xfd << 120, 8), LINK_LOCAL_V6];

pub struct Addresses {
    key: hmac::Key,
    /// Within these the order of addresses counts. `true` for IPv4.
    ranges: BTreeSet<(bool, Prefix)>,
    pub replaced: BTreeMap<IpAddr, IpAddr>,
    pub replaced_networks: BTreeMap<IpNetwork, IpNetwork>,
}

fn bits_of(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn first(count: u32, bits: u128) -> u128 {
    bits & !u128::MAX.checked_shr(count).unwrap_or(0)
}

fn shared(one: u128, other: u128) -> u32 {
    (one ^ other).leading_zeros()
}

impl Addresses {
    pub fn new(secret: &[u8]) -> Self {
        let (ranges, replaced, replaced_networks) = Default::default();
        Self { key: hmac::Key::new(hmac::HMAC_SHA256, secret), ranges, replaced, replaced_networks }
    }

    /// Keeps the order and the number of the addresses between these two. Comes before any replacing.
    pub fn keep_range(&mut self, start: IpAddr, end: IpAddr) {
        let length = shared(bits_of(start), bits_of(end));
        self.ranges.insert((start.is_ipv4(), (first(length, bits_of(start)), length)));
    }

    pub fn address(&mut self, address: IpAddr) -> IpAddr {
        if let Some(known) = self.replaced.get(&address) {
            return *known;
        }
        let new = match (address, address.to_canonical()) {
            (IpAddr::V4(_), _) => self.ipv4(address).into(),
            (_, inner @ IpAddr::V4(_)) => self.ipv4(inner).to_ipv6_mapped().into(),
            _ => Ipv6Addr::from_bits(self.scramble(false, bits_of(address))).into(),
        };
        self.replaced.insert(address, new);
        new
    }

    /// A network stays one, with no host bits.
    pub fn network(&mut self, network: IpNetwork) -> IpNetwork {
        let like = |address| IpNetwork::new(address, network.prefix()).unwrap_or_else(|_| address.into());
        let new = like(self.address(network.ip()));
        if network.ip() != network.network() {
            return new;
        }
        *self.replaced_networks.entry(network).or_insert(like(new.network()))
    }

    fn ipv4(&self, address: IpAddr) -> Ipv4Addr {
        Ipv4Addr::from_bits((self.scramble(true, bits_of(address)) >> 96) as u32)
    }

    fn scramble(&self, is_v4: bool, bits: u128) -> u128 {
        let kept: &[Prefix] = if is_v4 { &KEPT_V4 } else { &KEPT_V6 };
        let lies_in = |(prefix, length): &Prefix| shared(bits, *prefix) >= *length;
        if kept.iter().any(lies_in) {
            return bits;
        }
        let is_link_local = !is_v4 && lies_in(&LINK_LOCAL_V6);
        let fixed = kept.iter().chain(if is_v4 { &BLOCKS_V4 } else { &BLOCKS_V6 });
        // A flip on the way to a kept prefix would move that prefix too.
        let free_from = fixed.map(|(prefix, length)| (shared(bits, *prefix) + 1).min(*length)).max().unwrap_or(0);
        // The last byte tells a gateway or a Service from its neighbours, and names nobody.
        let last_byte = if is_v4 { 24 } else { 120 };
        let in_a_range = |length: &u32| self.ranges.contains(&(is_v4, (first(*length, bits), *length)));
        let free_to = (0..last_byte).find(in_a_range).unwrap_or(last_byte);
        // An IPv6 group keeps its leading zeros, so that short addresses stay short.
        let is_leading = |place: u32| !is_v4 && place >= 16 && first(place % 16, bits << (place - place % 16)) == 0;
        let mut flips = 0;
        for byte in (0..free_to).step_by(8) {
            // Its 256 bits have one for each beginning that the byte can have.
            let before = [&[u8::from(is_v4), byte as u8][..], &first(byte, bits).to_be_bytes()].concat();
            let hash = hmac::sign(&self.key, &before);
            let marked = 0x100 | usize::from(((bits << byte) >> 120) as u8);
            for place in (byte.max(free_from)..free_to.min(byte + 8)).filter(|place| !is_leading(*place)) {
                let beginning = marked >> (byte + 8 - place);
                flips |= u128::from((hash.as_ref()[beginning / 8] >> (beginning % 8)) & 1) << (127 - place);
            }
        }
        // One certain flip, so that no address is replaced by itself, unless a pool fills its whole block.
        if !is_link_local && free_from < free_to {
            flips |= (1u128 << 127).checked_shr(free_from).unwrap_or(0);
        }
        bits ^ flips
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    proptest! {
        #![proptest_config(nodenet_testkit::seeded(300))]

        #[test]
        fn shared_prefixes_keep_their_length(bits: u128, noise: u128, alike in 0..128u32, is_v4: bool, secret: u8) {
            let of = |bits: u128| match is_v4 {
                true => IpAddr::from(Ipv4Addr::from_bits((bits >> 96) as u32)),
                false => IpAddr::from(Ipv6Addr::from_bits(bits)),
            };
            let pair = [bits, bits ^ (noise >> if is_v4 { alike / 4 } else { alike })].map(of);
            let mut addresses = Addresses::new(&[secret]);
            addresses.keep_range(of(first(20, bits)), of(bits | u128::MAX >> 20));
            let [one, other] = pair.map(|address| bits_of(addresses.address(address)));
            prop_assert_eq!(shared(one, other), shared(bits_of(pair[0]), bits_of(pair[1])));
        }
    }

    #[test]
    fn private_addresses_stay_private_and_public_ones_public() {
        let is_private = |address: IpAddr| match address {
            IpAddr::V4(address) => address.is_private(),
            IpAddr::V6(address) => address.is_unique_local(),
        };
        let all =
            "10.244.1.5 172.16.0.1 172.31.44.9 192.168.77.1 fd00:96::a 11.0.0.1 172.32.0.1 192.169.0.1 2001:db8::1";
        for secret in 0..50 {
            let mut addresses = Addresses::new(&[secret]);
            for old in all.split(' ').map(ip) {
                let new = addresses.address(old);
                assert!(new != old && is_private(new) == is_private(old), "{old} became {new}");
            }
        }
    }

    #[test]
    fn ranges_keep_their_size_and_special_addresses_their_meaning() {
        for secret in 0..20 {
            let mut addresses = Addresses::new(&[secret]);
            let ranges =
                [["10.128.0.1", "10.255.255.254"], ["192.168.3.9", "192.168.7.2"], ["1100:200::1", "1100:2ff::"]];
            ranges.iter().for_each(|[start, end]| addresses.keep_range(ip(start), ip(end)));
            for range in ranges.map(|range| range.map(ip)) {
                let [start, end] = range.map(|address| addresses.address(address));
                assert_eq!(bits_of(end) - bits_of(start), bits_of(range[1]) - bits_of(range[0]));
                assert_ne!(start, range[0]);
            }
            for kept in ["0.0.0.0", "127.0.0.53", "169.254.20.10", "255.255.255.0", "::", "::1", "ff02::1"].map(ip) {
                assert_eq!(addresses.address(kept), kept);
            }
            let from_a_mac = ip("fe80::a8bb:ccff:fedd:eeff");
            let new = addresses.address(from_a_mac);
            assert!(new != from_a_mac && new.to_string().starts_with("fe80::"), "{new}");
            assert_eq!(addresses.address(ip("::ffff:192.0.2.1")).to_canonical(), addresses.address(ip("192.0.2.1")));
        }
    }
}
