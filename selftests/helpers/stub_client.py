"""Sends the stub what kdig cannot: stub_client.py SCENARIO [ARGUMENT]. Fails by assertion."""

import os
import signal
import socket
import struct
import sys

STUB = ("127.0.0.1", 53)
NOERROR, FORMERR, SERVFAIL, NXDOMAIN, NOTIMP = range(5)
socket.setdefaulttimeout(30)


def question(name):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return labels + b"\0" + struct.pack(">HH", 1, 1)


def query(name, ident=1, flags=0x0100):
    return struct.pack(">6H", ident, flags, 1, 0, 0, 0) + question(name)


def framed(message):
    return struct.pack(">H", len(message)) + message


def udp():
    client = socket.socket(type=socket.SOCK_DGRAM)
    client.connect(STUB)
    return client


def replies(connection):
    stream = connection.makefile("rb")
    while prefix := stream.read(2):
        yield stream.read(int.from_bytes(prefix, "big"))


def expect(reply, name, code=NOERROR, ident=1):
    assert reply[:2] == struct.pack(">H", ident), reply
    assert reply[3] & 15 == code, reply
    assert reply[12:].startswith(question(name)), reply


def clashing_ids():
    clients = {f"Clash{number}.Test": udp() for number in range(20)}
    for name, client in clients.items():
        client.send(query(name))
    for name, client in clients.items():
        expect(client.recv(512), name)


def coalescing():
    clients = [udp() for _ in range(10)]
    for ident, client in enumerate(clients):
        client.send(query("shared.slow.test", ident))
    for ident, client in enumerate(clients):
        expect(client.recv(512), "shared.slow.test", SERVFAIL, ident)


def pipelining():
    """More queries than the stub takes at once, cut anywhere, from a client that then shuts down."""
    names = [f"pipe{number % 30}.test" for number in range(300)]
    stream = b"".join(framed(query(name, ident)) for ident, name in enumerate(names))
    connection = socket.create_connection(STUB)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for start in range(0, len(stream), 7):
        connection.sendall(stream[start : start + 7])
    connection.shutdown(socket.SHUT_WR)
    received = sorted(replies(connection))
    assert len(received) == len(names), len(received)
    for ident, name in enumerate(names):
        expect(received[ident], name, ident=ident)


def reordering():
    connection = socket.create_connection(STUB)
    connection.sendall(framed(query("first.slow.test")) + framed(query("second.test")))
    received = replies(connection)
    expect(next(received), "second.test")
    expect(next(received), "first.slow.test", SERVFAIL)


def bad_queries():
    client = udp()
    good = query("good.test")
    for message, code in [
        (good[:15], FORMERR),
        (good[:12] + b"\xc0\x0c\0\1\0\1", FORMERR),
        (good[:5] + b"\2" + good[6:] + question("blocked.test"), FORMERR),
        (query("good.test", flags=5 << 11), NOTIMP),
    ]:
        client.send(message)
        assert client.recv(512)[3] & 15 == code, message
    for ignored in [b"", good[:11], query("response.test", flags=0x8000)]:
        client.send(ignored)
    client.send(good)
    expect(client.recv(512), "good.test")


def crowding():
    """Idle connections give way to a new one, and the rest time out."""
    idle = [socket.create_connection(STUB) for _ in range(300)]
    connection = socket.create_connection(STUB)
    connection.sendall(framed(query("crowded.test")))
    expect(next(replies(connection)), "crowded.test")
    assert all(waiting.recv(1) == b"" for waiting in idle)


def deaf_client():
    """A client that never reads is not read from, and holds up nobody else."""
    deaf = socket.create_connection(STUB)
    deaf.settimeout(1)
    batch = framed(query(".".join(["a" * 60] * 3) + ".blocked.test")) * 1000
    try:
        for _ in range(1000):
            deaf.sendall(batch)
    except TimeoutError:
        client = udp()
        client.send(query("heard.test"))
        expect(client.recv(512), "heard.test")
    else:
        raise AssertionError("the stub took 200 MB from a client that read nothing")


def burst(agent):
    """Queries that come while the agent is busy all wait their turn. On a slow machine the last
    may time out, but none is lost or turned away."""
    so_rcvbufforce, queue_full = 33, b"\0\0"
    client = udp()
    client.setsockopt(socket.SOL_SOCKET, so_rcvbufforce, 8 << 20)
    opt = b"\0" + struct.pack(">HHIH", 41, 1232, 0, 0)
    os.kill(int(agent), signal.SIGSTOP)
    try:
        for ident in range(3000):
            message = query(f"burst{ident}.test", ident)
            client.send(message[:11] + b"\1" + message[12:] + opt)
    finally:
        os.kill(int(agent), signal.SIGCONT)
    received = sorted(client.recv(512) for _ in range(3000))
    expect(received[0], "burst0.test", ident=0)
    for ident, reply in enumerate(received):
        assert reply[:2] == struct.pack(">H", ident), reply
        if reply[3] & 15 != NOERROR:
            error_code = 12 + len(question(f"burst{ident}.test")) + len(opt) + 4
            assert reply[error_code : error_code + 2] != queue_full, reply


globals()[sys.argv[1]](*sys.argv[2:])
