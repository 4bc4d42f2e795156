"""Fills a kernel table with real traffic, for some seconds: crowd.py connections|neighbours SECONDS."""

import contextlib
import ipaddress
import resource
import socket
import sys
import time

MOST_CONNECTIONS = 4000
NEIGHBOURS = ipaddress.ip_network("100.64.0.0/20")


def hold_connections(deadline: float) -> None:
    """Established connections, which the kernel does not evict to make room. It takes each entry that comes free."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (3 * MOST_CONNECTIONS, 3 * MOST_CONNECTIONS))
    listener = socket.create_server(("127.0.0.1", 0))
    held: list[socket.socket] = []
    while time.monotonic() < deadline and len(held) < 2 * MOST_CONNECTIONS:
        with contextlib.suppress(OSError):
            held.append(socket.create_connection(listener.getsockname(), timeout=0.2))
            held.append(listener.accept()[0])


def greet_neighbours(deadline: float) -> None:
    """Over and over, since a full table drops the entries that have rested for 5 s."""
    sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
    addresses = [str(address) for address in NEIGHBOURS.hosts()]
    while time.monotonic() < deadline:
        for address in addresses:
            with contextlib.suppress(OSError):
                sender.sendto(b"", (address, 9))
        time.sleep(1)


if __name__ == "__main__":
    fill = {"connections": hold_connections, "neighbours": greet_neighbours}[sys.argv[1]]
    fill(time.monotonic() + float(sys.argv[2]))
