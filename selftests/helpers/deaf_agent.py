"""An enrolled agent that asks for the policy over and over and reads none of it.

usage: deaf_agent.py CERTIFICATE KEY
"""

import socket
import ssl
import sys


def frame(body):
    return len(body).to_bytes(4, "big") + body


context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname = False
context.verify_mode = ssl.CERT_NONE
context.load_cert_chain(*sys.argv[1:])
gateway = context.wrap_socket(socket.create_connection(("10.0.0.1", 7443), timeout=60))
replies = gateway.makefile("rb")


def receive():
    return replies.read(int.from_bytes(replies.read(4), "big"))


gateway.sendall(frame(b"\1\0"))
assert receive() == b"\1", "not welcomed"
receive()  # the proof engine's first message
gateway.sendall(frame(bytes([0, 0, 1, 0, 192, 0, 2, 53, 0xD5, 6])))  # Watch 192.0.2.53:853
digest = receive()[5:37]
fetches = frame(b"\0\1" + digest + b"\0") * 1000
try:
    for _ in range(1000):
        gateway.sendall(fetches)
except (ConnectionError, ssl.SSLEOFError):
    sys.exit(0)
sys.exit("the gateway took a million requests without hanging up")
