#!/usr/bin/env python3
"""Sends a TCP segment in a shape that no socket would give it, to a neighbour in the testbed."""
import argparse
import ipaddress
import socket
import struct

TCP, HOP_BY_HOP, ROUTING, FRAGMENT, DESTINATION_OPTIONS = 6, 0, 43, 44, 60
SOL_PACKET, PACKET_VNET_HDR = 263, 15
FLAGS = {"F": 1, "S": 2, "R": 4, "A": 16}


def checksum(data):
    data += bytes(len(data) % 2)
    return -sum(struct.unpack(f"!{len(data) // 2}H", data)) % 0xFFFF


class Segment:
    """Each public method is a shape, and returns the frames to send."""

    def __init__(self, options):
        self.options = options
        self.version = options.source.version
        self.addresses = options.source.packed + options.destination.packed

    def _tcp(self, size=0, options=b"", port=None):
        given = self.options
        flags = sum(FLAGS[flag] for flag in given.flags)
        ports = struct.pack("!HH", given.source_port, port or given.port)
        start = ports + struct.pack("!IIBBH", 1000, 2000, (20 + len(options)) << 2, flags, 60000)
        rest = bytes(2) + options + bytes(size)
        total = checksum(self.addresses + struct.pack("!II", TCP, 18 + len(rest)) + start + rest)
        return start + struct.pack("!H", total) + rest

    def _ip(self, payload, protocol=TCP, options=b"", fragment=0):
        # BIG TCP states a length of 0.
        stated = lambda length: length if length <= 0xFFFF else 0
        if self.version == 6:
            header = struct.pack("!IHBB", 6 << 28, stated(len(payload)), protocol, 64)
            return b"\x86\xdd" + header + self.addresses + payload
        length = 20 + len(options)
        start = struct.pack("!BBHHHBB", 0x40 | length // 4, 0, stated(length + len(payload)),
                            self.options.port, fragment, 64, protocol)
        rest = self.addresses + options
        return b"\x08\x00" + start + struct.pack("!H", checksum(start + rest)) + rest + payload

    def _frame(self, packet, linear=0, gso_size=0):
        gso_type = {4: 1, 6: 4}[self.version] if gso_size else 0
        transport = {4: 34, 6: 54}[self.version]
        vnet = struct.pack("=BBHHHH", bool(gso_size), gso_type, linear, gso_size, transport, 16)
        macs = self.options.to_mac + self.options.from_mac
        return vnet + bytes.fromhex(macs.replace(":", "")) + packet

    def _fragment(self, data, offset, more, protocol=TCP):
        if self.version == 4:
            return self._frame(self._ip(data, fragment=more << 13 | offset // 8))
        header = struct.pack("!BBHHH", protocol, 0, offset | more, self.options.source_port, self.options.port)
        return self._frame(self._ip(header + data, FRAGMENT))

    def _fragments(self, data, cut, protocol=TCP):
        return [self._fragment(data[:cut], 0, 1, protocol), self._fragment(data[cut:], cut, 0, protocol)]

    def _extended(self, *kinds):
        # Padding options, or a routing header of an experimental type with no segments left.
        body = {ROUTING: b"\xfd" + bytes(5)}
        headers = [bytes([following, 0]) + body.get(kind, b"\x01\x04" + bytes(4))
                   for kind, following in zip(kinds, kinds[1:] + (TCP,))]
        return [self._frame(self._ip(b"".join(headers) + self._tcp(), kinds[0]))]

    def plain(self):
        return [self._frame(self._ip(self._tcp()))]

    def padded(self):
        return [self.plain()[0] + b"\xff" * 9]

    def multipath(self):
        return [self._frame(self._ip(self._tcp(options=b"\x02\x04\x05\x00\x1e\x04\x01\x01")))]

    def fragments(self):
        return self._fragments(self._tcp(40), 32)

    def uneven_fragments(self):
        """The gateway has to copy these to cut them again, and so forgets where they came in."""
        data = self._tcp(1980)
        first = struct.pack("!BBHHH", TCP, 0, 1, self.options.source_port, self.options.port) + data[:200]
        padding = bytes([FRAGMENT, 0, 1, 4, 0, 0, 0, 0])
        return [self._frame(self._ip(padding + first, HOP_BY_HOP)),
                self._fragment(data[200:1432], 200, 1), self._fragment(data[1432:], 1432, 0)]

    def tiny_fragments(self):
        return self._fragments(self._tcp(40), 8)

    def ports_in_second_fragment(self):
        """The link padding of the first holds a harmless TCP header."""
        options = bytes([TCP, 0, 1, 4, 0, 0, 0, 0])
        first, second = self._fragments(options + self._tcp(), 8, DESTINATION_OPTIONS)
        return [first + self._tcp(port=9), second]

    def ip_options(self):
        if self.version == 6:
            return self._extended(HOP_BY_HOP, DESTINATION_OPTIONS)
        return [self._frame(self._ip(self._tcp(), options=b"\x01\x01\x01\x00"))]

    def source_route(self):
        if self.version == 6:
            return self._extended(ROUTING)
        route = b"\x01\x83\x07\x04" + ipaddress.ip_address("192.0.2.53").packed
        return [self._frame(self._ip(self._tcp(), options=route))]

    def endless_headers(self):
        return self._extended(*[DESTINATION_OPTIONS] * 9)

    def priority_tag(self):
        return [self._frame(b"\x81\x00\x20\x00" + self._ip(self._tcp()))]

    def stacked_tags(self):
        return [self._frame(b"\x81\x00\x00\x00" * 2 + self._ip(self._tcp()))]

    def vlan_10(self):
        return [self._frame(b"\x81\x00\x00\x0a" + self._ip(self._tcp()))]

    def bad_checksum(self):
        frame = self._frame(self._ip(self._tcp(1)))
        return [frame[:-1] + b"\x01"]

    def bad_ip_checksum(self):
        packet = bytearray(self._ip(self._tcp()))
        packet[12] ^= 1
        return [self._frame(packet)]

    def truncated(self):
        return [self._frame(self._ip(self._tcp(10)))[:-5]]

    def nonlinear(self):
        """Only the Ethernet header is in the packet's linear part."""
        return [self._frame(self._ip(self._tcp(5000)), linear=14)]

    def gso(self):
        return [self._frame(self._ip(self._tcp(60000)), linear=128, gso_size=1400)]

    def oversized(self):
        return [self._frame(self._ip(self._tcp(66000)), linear=8192, gso_size=1400)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape")
    parser.add_argument("source", type=ipaddress.ip_address)
    parser.add_argument("source_port", type=int)
    parser.add_argument("destination", type=ipaddress.ip_address)
    parser.add_argument("port", type=int)
    parser.add_argument("--to-mac", required=True)
    parser.add_argument("--device", default="eth0")
    parser.add_argument("--flags", default="S")
    parser.add_argument("--repeat", type=int, default=1)
    options = parser.parse_args()

    sock = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    sock.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    sock.bind((options.device, 0))
    options.from_mac = sock.getsockname()[4].hex()
    for frame in getattr(Segment(options), options.shape)() * options.repeat:
        sock.send(frame)


main()
