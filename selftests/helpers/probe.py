#!/usr/bin/env python3
"""Ordinary sockets, for the datapath's tests. Each probe prints what became of it.

    probe.py serve PORT...                     echoes TCP and UDP
    probe.py connect|echo|udp|ping HOST PORT   open, echoed, refused, reset, blocked or timeout
    probe.py hold HOST PORT --until FILE       connects, and tries an echo once FILE exists
    probe.py knock HOST PORT --until FILE      sends UDP without pause, and counts the echoes
"""
import argparse
import contextlib
import errno
import os
import socket
import sys
import threading
import time

OUTCOMES = {
    errno.ECONNREFUSED: "refused",
    errno.ECONNRESET: "reset",
    errno.EPIPE: "reset",
    errno.EHOSTUNREACH: "blocked",
    errno.EACCES: "blocked",
}
ECHO_REQUESTS = {
    socket.AF_INET: (socket.IPPROTO_ICMP, b"\x08" + bytes(7)),
    socket.AF_INET6: (socket.IPPROTO_ICMPV6, b"\x80" + bytes(7)),
}


def in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def echo_stream(connection):
    with connection, contextlib.suppress(OSError):
        while data := connection.recv(65536):
            connection.sendall(data)


def accept(listener):
    while True:
        in_background(echo_stream, listener.accept()[0])


def echo_datagrams(sock):
    while True:
        # Answer from the address that was asked.
        data, destination, _, source = sock.recvmsg(65536, 64)
        sock.sendmsg([data], destination, 0, source)


def serve(ports):
    for port in map(int, ports):
        listener = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
        in_background(accept, listener)
        sock = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
        sock.bind(("::", port))
        in_background(echo_datagrams, sock)
    print("ready", flush=True)
    threading.Event().wait()


def knock(sock, until):
    sent = echoed = 0
    sock.settimeout(0.01)
    while not os.path.exists(until):
        sent += 1
        with contextlib.suppress(ConnectionRefusedError, TimeoutError):
            sock.send(b"?")
            echoed += len(sock.recv(1))
        if sent == 1:
            print("knocking", flush=True)
        time.sleep(0.001)
    return f"{echoed} echoed"


def probe(options):
    host, port = options.target
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    kind = socket.SOCK_DGRAM if options.action in ("udp", "knock", "ping") else socket.SOCK_STREAM
    protocol, message = ECHO_REQUESTS[family] if options.action == "ping" else (0, bytes(options.size))
    sock = socket.socket(family, kind, protocol)
    sock.settimeout(options.timeout)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, options.mark.to_bytes(4, sys.byteorder))
    sock.bind((options.source, options.source_port))
    sock.connect((host, int(port)))
    if options.action == "connect":
        return "open"
    if options.action == "knock":
        return knock(sock, options.until)
    if options.action == "hold":
        print("open", flush=True)
        while not os.path.exists(options.until):
            time.sleep(0.02)
    sock.sendall(message)
    return "echoed" if sock.recv(len(message)) else "closed"


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("action", choices=["serve", "connect", "echo", "udp", "ping", "hold", "knock"])
    parser.add_argument("target", nargs="+")
    parser.add_argument("--source", default="")
    parser.add_argument("--source-port", type=int, default=0)
    parser.add_argument("--mark", type=int, default=0)
    parser.add_argument("--size", type=int, default=5)
    parser.add_argument("--timeout", type=float, default=20)
    parser.add_argument("--until")
    options = parser.parse_args()
    if options.action == "serve":
        serve(options.target)
    try:
        print(probe(options))
    except TimeoutError:
        print("timeout")
    except OSError as error:
        print(OUTCOMES.get(error.errno, error))


main()
