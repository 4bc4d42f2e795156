"""Stands between a node's agent and its canary, so that each seems to the other to be of a later version.

The agent's own socket must have been renamed to real.sock. While a file named `incompatible` lies beside it,
messages change in a way that no version could follow.
"""

import json
import os
import socket
import threading
from contextlib import suppress

CANARY_UID = 65532


def relay(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        for line in source.makefile():
            message = json.loads(line) | {"a_later_field": [1]}
            if "pod" in message:
                message["pod"] |= {"version": "99.0.0", "a_later_field": {}}
            if os.path.exists("incompatible"):
                message |= {"job": "renumbered", "pod": None}
            sink.sendall(f'{json.dumps(message)}\n{{"message": "a_later_message"}}\n'.encode())
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


os.chdir("/run/nodenet")
listener = socket.create_server("agent.sock", family=socket.AF_UNIX)
os.chmod("agent.sock", 0o666)
os.setuid(CANARY_UID)
while True:
    with listener.accept()[0] as canary, socket.socket(socket.AF_UNIX) as agent:
        agent.connect("real.sock")
        threading.Thread(target=relay, args=(agent, canary), daemon=True).start()
        relay(canary, agent)
