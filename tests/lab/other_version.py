"""Stands between a node's agent and its canary, so that each seems to the other to be of a later version.

It takes the place of the agent's socket, which becomes real.sock. While a file named `incompatible` lies beside
them, messages change in a way that no version could follow.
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
listener = socket.create_server("relay.sock", family=socket.AF_UNIX)
os.chmod("relay.sock", 0o666)
# The agent makes its socket again if the name is ever missing.
os.link("agent.sock", "real.sock")
os.rename("relay.sock", "agent.sock")
os.setuid(CANARY_UID)
while True:
    with listener.accept()[0] as canary, socket.socket(socket.AF_UNIX) as agent:
        agent.connect("real.sock")
        threading.Thread(target=relay, args=(agent, canary), daemon=True).start()
        relay(canary, agent)
