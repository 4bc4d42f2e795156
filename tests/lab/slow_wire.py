"""A wire between two tap links that holds frames back, for kernels without netem."""

import argparse
import collections
import fcntl
import ipaddress
import os
import random
import select
import struct
import time
from pathlib import Path

TUNSETIFF = 0x400454CA
IFF_TAP_NO_PI = 0x1002
LARGEST_FRAME = 65536
MOST_HELD = 20000
# By EtherType: where a frame's source address begins, and its length. The destination follows it.
ADDRESSES = {b"\x08\x00": (26, 4), b"\x86\xdd": (22, 16)}
ICMPV6 = 58
NEIGHBOUR_DISCOVERY = range(133, 138)

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


def attach(name: str) -> int:
    tap = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP_NO_PI))
    return tap


def is_within(frame: bytes, ranges: list[Network]) -> bool:
    """Whether both of the frame's addresses lie in these ranges. With none, every frame does."""
    if not ranges:
        return True
    start, length = ADDRESSES.get(frame[12:14], (0, 0))
    if not length or len(frame) <= start + 2 * length:
        return False
    if length == 16 and frame[20] == ICMPV6 and frame[54] in NEIGHBOUR_DISCOVERY:
        return False
    ends = (ipaddress.ip_address(frame[at : at + length]) for at in (start, start + length))
    return all(any(end in network for network in ranges) for end in ends)


def relay(one: int, other: int, seconds: float, share: float, ranges: list[Network]) -> None:
    held: collections.deque[tuple[float, int, bytes]] = collections.deque(maxlen=MOST_HELD)
    while True:
        wait = max(0.0, held[0][0] - time.monotonic()) if held else None
        for tap in select.select([one, other], [], [], wait)[0]:
            frame, out = os.read(tap, LARGEST_FRAME), other if tap == one else one
            if is_within(frame, ranges) and random.random() < share:
                held.append((time.monotonic() + seconds, out, frame))
            else:
                os.write(out, frame)
        while held and held[0][0] <= time.monotonic():
            os.write(*held.popleft()[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("taps", nargs=2)
    parser.add_argument("pidfile", type=Path, help="written once frames pass")
    parser.add_argument("milliseconds", type=float, help="added to a round trip, half in each direction")
    parser.add_argument("--share", type=float, default=1, help="of the frames in each direction")
    parser.add_argument("--only", type=ipaddress.ip_network, action="append", default=[], metavar="RANGE")
    args = parser.parse_args()
    one, other = map(attach, args.taps)
    args.pidfile.write_text(str(os.getpid()))
    relay(one, other, args.milliseconds / 2000, args.share, args.only)


if __name__ == "__main__":
    main()
