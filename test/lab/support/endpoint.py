"""Both ends of a lab connection. Node cannot bind to a device, or answer UDP from the address that was asked.

    endpoint.py listen NAME   reads a JSON list of sockets, opens them, prints "listening", and answers for ever
    endpoint.py probe SECONDS reads a JSON list of targets, and prints a JSON list: did each answer in time?
"""

import errno
import json
import random
import resource
import select
import socket
import struct
import sys
import time

IP_PKTINFO = 8
IP_TRANSPARENT = 19
IPV6_TRANSPARENT = 75
SCTP_INIT_ACK = 2
TCP_ESTABLISHED = 1


def socket_for(spec):
    kind = socket.SOCK_DGRAM if spec["protocol"] == "udp" else socket.SOCK_STREAM
    number = socket.IPPROTO_SCTP if spec["protocol"] == "sctp" else 0
    return socket.socket(socket.AF_INET6 if ":" in spec["address"] else socket.AF_INET, kind | socket.SOCK_NONBLOCK, number)


def open_listener(spec):
    sock = socket_for(spec)
    is_ipv6 = sock.family == socket.AF_INET6
    options = [(socket.SOL_SOCKET, socket.SO_REUSEPORT, int(spec.get("reuseport", False)))]
    if is_ipv6:
        options.append((socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, int(spec.get("v6only", False))))
    if spec.get("transparent"):
        options.append((socket.IPPROTO_IP, IP_TRANSPARENT, 1))
    if "device" in spec:
        options.append((socket.SOL_SOCKET, socket.SO_BINDTODEVICE, spec["device"].encode()))
    if spec["protocol"] == "udp":
        options.append((socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1) if is_ipv6 else (socket.IPPROTO_IP, IP_PKTINFO, 1))
    else:
        options.append((socket.SOL_SOCKET, socket.SO_REUSEADDR, 1))
    for option in options:
        sock.setsockopt(*option)
    sock.bind((spec["address"], spec["port"]))
    for group, interface_address in spec.get("joins", []):
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, socket.inet_aton(group) + socket.inet_aton(interface_address))
    if spec["protocol"] != "udp":
        sock.listen(1024)
    return sock


def answer(sock):
    if sock.type == socket.SOCK_DGRAM:
        payload, ancillary, _, client = sock.recvmsg(128, 512)
        if client[0] in ("127.0.0.1", "::ffff:127.0.0.1", "::1"):
            # The packet info names the interface that holds the address, and a loopback client is not behind that one.
            without_interface = lambda info: bytes(4) + info[4:] if sock.family == socket.AF_INET else info[:16] + bytes(4)
            ancillary = [(level, kind, without_interface(info)) for level, kind, info in ancillary]
        if sock.family == socket.AF_INET6:
            # An answer cannot come from a group.
            ancillary = [(level, kind, info) for level, kind, info in ancillary if info[0] != 0xFF]
        sock.sendmsg([payload], ancillary, 0, client)
    else:
        connection, _ = sock.accept()
        connection.close()


def listen(name, specs):
    with open("/proc/self/comm", "w") as comm:
        comm.write(name)
    listeners = {sock.fileno(): sock for sock in map(open_listener, specs)}
    poller = select.poll()
    for descriptor in listeners:
        poller.register(descriptor, select.POLLIN)
    print("listening", flush=True)
    while True:
        for descriptor, _ in poller.poll():
            try:
                answer(listeners[descriptor])
            except OSError:
                continue  # The client gave up, or a rule refused the reply.


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def probe_sctp(specs):
    """Sends each an INIT from a raw socket, which needs no SCTP in this kernel. Gives a way to ask who has answered."""
    raw = {family: socket.socket(family, socket.SOCK_RAW, socket.IPPROTO_SCTP) for family in (socket.AF_INET, socket.AF_INET6)}
    by_tag = dict(zip(random.sample(range(20000, 60000), len(specs)), specs))
    for tag, spec in by_tag.items():
        header, init = struct.pack("!HHI", tag, spec["port"], 0), struct.pack("!BBHIIHHI", 1, 0, 20, tag, 65535, 1, 1, 1)
        packet = header + struct.pack("<I", crc32c(header + bytes(4) + init)) + init
        try:
            raw[socket.AF_INET6 if ":" in spec["address"] else socket.AF_INET].sendto(packet, (spec["address"], 0))
        except OSError:
            continue  # A rule refused it.

    def answered():
        while ready := select.select(raw.values(), [], [], 0)[0]:
            reply = ready[0].recv(4096)
            start = (reply[0] & 15) * 4 if ready[0].family == socket.AF_INET else 0
            tag, chunk = struct.unpack_from("!I4xB", reply, start + 4)
            if chunk == SCTP_INIT_ACK and tag in by_tag:
                yield by_tag[tag]

    return answered


def start_probe(spec):
    sock = socket_for(spec)
    if "source" in spec:
        sock.setsockopt(*((socket.IPPROTO_IPV6, IPV6_TRANSPARENT) if ":" in spec["source"] else (socket.IPPROTO_IP, IP_TRANSPARENT)), 1)
    if "source" in spec or "sourcePort" in spec:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, "sourcePort" in spec)
        sock.bind((spec.get("source", ""), spec.get("sourcePort", 0)))
    try:
        if spec.get("group"):
            # The answer to a multicast or broadcast packet comes from another address, so the socket stays unconnected.
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            sock.sendto(b"?", (spec["address"], spec["port"]))
            return sock
        sock.connect((spec["address"], spec["port"]))
        if spec["protocol"] == "udp":
            sock.send(b"?")
    except BlockingIOError:
        pass
    except OSError:
        return None
    return sock


def has_answer(sock):
    """A rule may refuse the packets that follow the handshake. That resets the connection, or leaves an error on it."""
    if sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) in (0, errno.ECONNRESET):
        return True
    return sock.type == socket.SOCK_STREAM and sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] == TCP_ESTABLISHED


def probe(seconds, specs):
    sctp = [spec for spec in specs if spec["protocol"] == "sctp"]
    sctp_answers = probe_sctp(sctp) if sctp else list
    sockets = [None if spec in sctp else start_probe(spec) for spec in specs]
    waiting = {sock.fileno(): sock for sock in sockets if sock}
    poller = select.poll()
    for descriptor, sock in waiting.items():
        poller.register(descriptor, select.POLLIN if sock.type == socket.SOCK_DGRAM else select.POLLOUT)
    answered = set()
    end = time.monotonic() + float(seconds)
    while (waiting or sctp) and (left := end - time.monotonic()) > 0:
        for descriptor, _ in poller.poll(left * 1000):
            poller.unregister(descriptor)
            if has_answer(waiting.pop(descriptor)):
                answered.add(descriptor)
    acknowledged = list(sctp_answers())
    print(json.dumps([sock.fileno() in answered if sock else spec in acknowledged for spec, sock in zip(specs, sockets)]))


resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
{"listen": listen, "probe": probe}[sys.argv[1]](sys.argv[2], json.load(sys.stdin))
