"""A busy node: load.py PROCESSES LISTENERS CONNECTED_SOCKETS. Prints "ready", and ends when its input closes.

The listeners are spread from the oldest process to the youngest, and each is opened after its process's connections,
so no search can stop early. One process in ten holds connections.
"""

import os
import resource
import socket
import struct
import sys

FIRST_PORT = 11000
BINDINGS = [
    (socket.SOCK_STREAM, "0.0.0.0"),
    (socket.SOCK_STREAM, "127.0.0.1"),
    (socket.SOCK_STREAM, "::"),
    (socket.SOCK_STREAM, "0.0.0.0"),
    (socket.SOCK_DGRAM, "0.0.0.0"),
    (socket.SOCK_STREAM, "::1"),
    (socket.SOCK_STREAM, "0.0.0.0"),
    (socket.SOCK_STREAM, "127.0.0.1"),
    (socket.SOCK_STREAM, "::"),
    (socket.SOCK_DGRAM, "::"),
]


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def open_listener(number):
    kind, address = BINDINGS[number % len(BINDINGS)]
    listener = socket.socket(family_of(address), kind)
    listener.bind((address, FIRST_PORT + number))
    if kind == socket.SOCK_STREAM:
        listener.listen()
    return listener


def open_connections(count, address):
    ends = []
    with socket.create_server((address, 0), family=family_of(address)) as server:
        while len(ends) < count:
            client = socket.create_connection(server.getsockname()[:2])
            # Closing with a reset leaves nothing in TIME_WAIT to slow the next row.
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            ends += [client, server.accept()[0]]
    return ends


def hold(index, processes, listeners, connected):
    sockets = []
    if index % 10 == 9:
        sockets += open_connections(connected // (processes // 10), "::1" if index % 50 == 9 else "127.0.0.1")
    mine = [number for number in range(listeners) if (number + 1) * processes // listeners - 1 == index]
    return sockets + [open_listener(number) for number in mine]


def main(processes, listeners, connected):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for index in range(processes):
        heard, told = os.pipe()
        if os.fork() == 0:
            os.close(heard)
            _held = hold(index, processes, listeners, connected)
            os.write(told, b"+")
            os.close(told)
            os.read(0, 1)
            os._exit(0)
        os.close(told)
        if os.read(heard, 1) != b"+":
            sys.exit(f"process {index} could not open its sockets")
        os.close(heard)
    print("ready", flush=True)
    for _ in range(processes):
        os.wait()


main(*map(int, sys.argv[1:]))
