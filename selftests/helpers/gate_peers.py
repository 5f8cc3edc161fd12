"""The two ends of gate.sh, for the testbed only.

    gate_peers.py serve DIR        on the server: real TCP, which writes what it reads to DIR
    gate_peers.py SCENARIO DIR     on the client: hand-made segments; fails on a wrong outcome

A scenario whose name starts with `ungated_` shows that a trick works when no gateway runs.
"""

import socket
import struct
import sys
import threading
import time
from collections import namedtuple
from pathlib import Path

CLIENT, SERVER, PORT = "10.0.0.2", "192.0.2.80", 853
# gate.sh drops the resets that lack this mark: the client's kernel knows none of these flows.
MARK = 77
FIN, SYN, RST, ACK, URG = 1, 2, 4, 16, 32
MSS_1460 = struct.pack("!BBH", 2, 4, 1460)
# The start of a record that never ends, which the gate lets through without a verdict.
UNFINISHED = b"\x16\x03\x01\x30\x00" + bytes(range(200))

Reply = namedtuple("Reply", "seq ack flags")


def serve():
    def read(connection, log):
        with connection, log.open("ab", buffering=0) as received:
            try:
                while data := connection.recv(65536):
                    received.write(data)
                log.with_suffix(".end").write_bytes(b"closed")
            except ConnectionResetError:
                log.with_suffix(".end").write_bytes(b"reset")

    listener = socket.create_server((SERVER, PORT))
    (logs / "ready").touch()
    while True:
        connection, (_, port) = listener.accept()
        threading.Thread(target=read, args=(connection, logs / str(port))).start()


def checksum(data):
    total = sum(struct.unpack(f"!{(len(data) + 1) // 2}H", data + b"\0" * (len(data) % 2)))
    return 0xFFFF - total % 0xFFFF


def unused_port():
    with (logs / "ports").open("ab") as used:
        used.write(b".")
        return 5000 + used.tell()


class Flow:
    """Offsets count from each stream's first byte."""

    def __init__(self, start=1_000_000, address=CLIENT):
        self.start, self.server_start, self.port = start, 0, unused_port()
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, MARK)
        self.socket.settimeout(30)
        self.socket.bind((address, 0))

    def send(self, offset, payload=b"", flags=ACK, acknowledged=0, urgent=0, ttl=64):
        options = MSS_1460 if flags & SYN else b""
        seq, ack = (self.start + offset) % 2**32, (self.server_start + acknowledged) % 2**32
        words = 5 + len(options) // 4
        head = struct.pack("!HHIIBBH", self.port, PORT, seq, ack, words << 4, flags, 65535)
        tail = struct.pack("!H", urgent) + options + payload
        pseudo = socket.inet_aton(self.socket.getsockname()[0]) + socket.inet_aton(SERVER)
        pseudo += struct.pack("!HH", socket.IPPROTO_TCP, len(head) + 2 + len(tail))
        segment = head + struct.pack("!H", checksum(pseudo + head + tail)) + tail
        self.socket.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, ttl)
        self.socket.sendto(segment, (SERVER, 0))

    def expect(self, flags, offset=None):
        """Waits for a reply with these flags that, if an offset is given, acknowledges it."""
        while True:
            _, port, seq, ack, _, found = struct.unpack_from("!HHIIBB", self.socket.recv(200), 20)
            fits = offset is None or ack == (self.start + offset) % 2**32
            if port == self.port and found & flags == flags and fits:
                return Reply(seq, ack, found)

    def begin(self, payload=b""):
        self.send(-1, payload, SYN)
        reply = self.expect(SYN | ACK)
        self.server_start = reply.seq + 1
        return reply

    def deliver(self, start, end):
        self.send(start, UNFINISHED[start:end])
        self.expect(ACK, end)

    def connect(self):
        self.begin()
        self.send(0)
        self.deliver(0, 20)
        return self

    def server_has(self, expected, suffix=""):
        log = logs / f"{self.port}{suffix}"
        deadline = time.monotonic() + 30
        while (found := log.read_bytes() if log.exists() else None) != expected:
            assert time.monotonic() < deadline, f"{log} holds {found}, not {expected}"
            time.sleep(0.01)


def ungated_syn_data():
    flow = Flow()
    flow.begin(b"early")
    flow.server_has(b"early")


def syn_data():
    flow = Flow()
    assert flow.begin(b"early").ack == flow.start
    flow.deliver(0, 20)
    flow.server_has(UNFINISHED[:20])


def shift_by_bare_ack(flow):
    flow.begin()
    flow.send(100, acknowledged=100)
    flow.send(100, UNFINISHED[100:], acknowledged=100)


def shift_by_data(flow):
    flow.begin()
    flow.send(1, UNFINISHED[1:])


def ungated_cookie_shift():
    """Linux 6.1 takes the shifted stream. A kernel that is not fooled answers with a reset."""
    for shift, skipped in (shift_by_bare_ack, 100), (shift_by_data, 1):
        flow = Flow()
        shift(flow)
        if not flow.expect(0).flags & RST:
            flow.server_has(UNFINISHED[skipped:])


def cookie_shift():
    for shift in shift_by_bare_ack, shift_by_data:
        flow = Flow()
        shift(flow)
        flow.send(0, UNFINISHED)
        assert flow.expect(0).ack == flow.start + len(UNFINISHED)
        flow.server_has(UNFINISHED)


def first_flight():
    """Any segment but the first might start at the number that redeems an older cookie. These
    do not, so one that arrived early would draw a reset."""
    flow, flight = Flow(), UNFINISHED.ljust(4000, b"x")
    flow.begin()
    for start in 3000, 2000, 1000, 0:
        flow.send(start, flight[start : start + 1000])
    assert flow.expect(0).flags == ACK
    flow.server_has(flight)


def crossed_handshakes():
    """Tries to have the server accept one initial number, and then the gate another, five lower."""
    for _ in range(3):
        Flow().send(-1, flags=SYN)  # The answers queue up on the server's slow link.
    flow = Flow()
    flow.send(-1, flags=SYN)
    flow.send(-6, flags=SYN)
    flow.send(-1, flags=SYN)
    flow.server_start = flow.expect(SYN | ACK, 0).seq + 1
    flow.send(0)
    flow.send(0, flags=RST, ttl=1)
    flow.start -= 5
    flow.send(-1, flags=SYN)
    while not (reply := flow.expect(0)).flags & (SYN | RST):
        pass
    if reply.flags & SYN:
        flow.send(0, UNFINISHED, acknowledged=reply.seq + 1 - flow.server_start)
        flow.expect(ACK)
        flow.send(5, UNFINISHED[5:])
    flow.server_has(b"reset", ".end")
    flow.server_has(b"")


def send_urgent_pointer():
    flow = Flow().connect()
    flow.send(20, flags=ACK | URG, urgent=6)
    flow.send(20, UNFINISHED[20:])
    return flow


def ungated_urgent():
    send_urgent_pointer().server_has(UNFINISHED[:25] + UNFINISHED[26:])


def urgent():
    flow = send_urgent_pointer()
    flow.expect(RST)
    flow.server_has(b"reset", ".end")
    flow.server_has(UNFINISHED[:20])


def not_tls():
    flow = Flow()
    flow.begin()
    flow.send(0)
    flow.send(0, b"GET / HTTP/1.1\r\n\r\n")
    assert flow.expect(RST).seq == flow.server_start
    flow.server_has(b"reset", ".end")
    flow.server_has(b"")


def wrap():
    flow = Flow(start=2**32 - 50).connect()
    flow.send(60, UNFINISHED[60:])
    flow.send(20, UNFINISHED[20:60])
    flow.server_has(UNFINISHED)


def keepalive():
    flow = Flow().connect()
    flow.send(19, b"?")
    assert flow.expect(ACK, 20).flags == ACK
    flow.deliver(20, 40)
    flow.server_has(UNFINISHED[:40])


def blind_segments():
    flow = Flow().connect()
    for flags in RST, ACK | FIN, ACK:
        flow.send(2**30, b"blind", flags)
    flow.deliver(20, 40)
    flow.server_has(UNFINISHED[:40])


def reset_that_expires_on_the_way():
    flow = Flow().connect()
    flow.send(20, flags=RST, ttl=1)
    flow.send(20, UNFINISHED[20:])
    flow.expect(RST)
    flow.server_has(b"reset", ".end")
    flow.server_has(UNFINISHED[:20])


def reset_that_only_nat_believes():
    """If NAT forgot the flow, a second one would get its outside port, and later its bytes."""
    flow = Flow().connect()
    flow.send(21, ttl=1)
    flow.send(21, flags=RST, ttl=1)
    time.sleep(2)
    second = Flow(start=flow.start + 20, address="10.0.0.3")
    second.port = flow.port
    second.send(-1, flags=SYN)
    assert second.expect(ACK).flags & SYN, "both flows lead to one connection"
    second.send(0, flags=RST)
    flow.send(20, flags=RST)


def forgotten_by_nat():
    """NAT forgets two flows in turn that had the same outside port, and the first goes on."""
    flow = Flow().connect()
    time.sleep(2)
    second = Flow(start=flow.start + 10_000, address="10.0.0.3")
    second.port = flow.port
    second.send(-1, flags=SYN)
    second.send(second.expect(ACK).ack - second.start, flags=RST)
    flow.server_has(b"reset", ".end")
    time.sleep(2)
    second.start = flow.start + 30
    second.begin()
    second.send(0)
    time.sleep(2)
    flow.server_start = second.server_start
    flow.send(20, UNFINISHED[20:])
    time.sleep(1)
    flow.server_has(UNFINISHED[:20])
    flow.send(20, flags=RST)
    second.send(0, flags=RST)


def reused_tuple():
    flow = Flow().connect()
    flow.start += 10
    flow.send(-1, flags=SYN)
    flow.server_has(b"reset", ".end")
    flow.connect().server_has(UNFINISHED[:20] * 2)


def clean_close():
    flow = Flow().connect()
    flow.send(20, UNFINISHED[20:], ACK | FIN)
    flow.expect(FIN)
    flow.send(len(UNFINISHED) + 1, acknowledged=1)
    flow.server_has(UNFINISHED)
    flow.server_has(b"closed", ".end")


def fragmented_syn_from_the_server():
    """To the client itself. The header on the first fragment makes the gateway copy the datagram
    when it cuts it up again, and the copies do not say which device they came in on."""
    ends = [socket.inet_pton(socket.AF_INET6, end) for end in ("2001:db8::80", "fd00::2")]
    head = struct.pack("!HHIIBBH", PORT, unused_port(), 0, 0, 5 << 4, SYN, 65535)
    syn = head + struct.pack("!H", checksum(b"".join(ends) + struct.pack("!II", 2000, 6) + head))
    syn = syn.ljust(2000, b"\0")
    hop_by_hop = bytes([socket.IPPROTO_FRAGMENT, 0, 1, 4, 0, 0, 0, 0])
    raw = socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_RAW)
    for start, end in (0, 200), (200, 1432), (1432, 2000):
        kind, before = (socket.IPPROTO_FRAGMENT, b"") if start else (0, hop_by_hop)
        body = before + struct.pack("!BxHI", 6, start | (end < 2000), 1) + syn[start:end]
        header = struct.pack("!IHBB", 6 << 28, len(body), kind, 64) + b"".join(ends)
        raw.sendto(header + body, ("2001:db8::80", 0))


def syn_flood():
    """Half as many again as one client may have. Each hundredth waits, so that none is lost."""
    flow = Flow()
    for flow.port in range(6000, 6000 + 24576):
        flow.send(-1, flags=SYN)
        if flow.port % 100 == 0:
            Flow().begin()


logs = Path(sys.argv[2])
globals()[sys.argv[1]]()
