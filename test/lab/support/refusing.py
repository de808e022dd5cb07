"""refusing.py netlink|send|bpf ERRNO COMMAND...

Runs a command under a seccomp filter that answers with ERRNO, a name or a number. It refuses netlink sockets, as
systemd's RestrictAddressFamilies does; every request on a socket that is open; or bpf(), as a container runtime does
without the BPF capability.
"""

import ctypes
import errno
import os
import socket
import struct
import sys

SOCKET_CALL, SEND_CALL, BPF_CALL = {"x86_64": (41, 44, 321), "aarch64": (198, 206, 280)}[os.uname().machine]
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
PR_SET_SECCOMP, SECCOMP_MODE_FILTER = 22, 2
ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000
REFUSE = (RETURN, 0, 0, FAIL_WITH | int(getattr(errno, sys.argv[2], sys.argv[2])))

REFUSALS = {
    "netlink": [
        (JUMP_IF_EQUAL, 0, 3, SOCKET_CALL),
        (LOAD, 0, 0, 16),  # its first argument
        (JUMP_IF_EQUAL, 0, 1, socket.AF_NETLINK),
        REFUSE,
    ],
    "send": [(JUMP_IF_EQUAL, 0, 1, SEND_CALL), REFUSE],
    "bpf": [(JUMP_IF_EQUAL, 0, 1, BPF_CALL), REFUSE],
}

program = [(LOAD, 0, 0, 0), *REFUSALS[sys.argv[1]], (RETURN, 0, 0, ALLOW)]  # It starts with the call's number.
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
if ctypes.CDLL(None).prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, struct.pack("HP", len(program), ctypes.addressof(code))):
    sys.exit("the filter was refused")
os.execvp(sys.argv[3], sys.argv[3:])
