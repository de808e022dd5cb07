"""Runs a command under a seccomp filter that refuses netlink sockets, as systemd's RestrictAddressFamilies does."""

import ctypes
import errno
import os
import socket
import struct
import sys

SOCKET_CALL = {"x86_64": 41, "aarch64": 198}[os.uname().machine]
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
PR_SET_SECCOMP, SECCOMP_MODE_FILTER = 22, 2
ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000

program = [
    (LOAD, 0, 0, 0),  # the call's number
    (JUMP_IF_EQUAL, 0, 3, SOCKET_CALL),
    (LOAD, 0, 0, 16),  # its first argument
    (JUMP_IF_EQUAL, 0, 1, socket.AF_NETLINK),
    (RETURN, 0, 0, FAIL_WITH | errno.EAFNOSUPPORT),
    (RETURN, 0, 0, ALLOW),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
if ctypes.CDLL(None).prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, struct.pack("HP", len(program), ctypes.addressof(code))):
    sys.exit("the filter was refused")
os.execvp(sys.argv[1], sys.argv[1:])
