"""silent-fuse.py FOLDER MODE: mounts a FUSE file system that does not answer, until this program's input closes.

In mode "unread" no request is read, and a process that waits can be killed. In mode "read" each is read, and then it
cannot. Ending closes /dev/fuse, which frees them all.
"""

import ctypes
import os
import select
import struct
import sys

MNT_DETACH = 2

folder, mode = sys.argv[1].encode(), sys.argv[2]
libc = ctypes.CDLL(None, use_errno=True)
device = os.open("/dev/fuse", os.O_RDWR)
if libc.mount(b"silent", folder, b"fuse", 0, f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()) != 0:
    raise OSError(ctypes.get_errno(), "mount")
if mode == "read":
    # The kernel sends nothing more until its first request, FUSE_INIT, has an answer: protocol 7.22, with no options.
    (unique,) = struct.unpack_from("Q", os.read(device, 2**20), 8)
    os.write(device, struct.pack("IiQIIIIHHI", 40, 0, unique, 7, 22, 0, 0, 0, 0, 4096))
print("mounted", flush=True)
while sys.stdin not in select.select([sys.stdin, device] if mode == "read" else [sys.stdin], [], [])[0]:
    os.read(device, 2**20)
libc.umount2(folder, MNT_DETACH)
