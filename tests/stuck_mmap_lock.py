# SPDX-License-Identifier: GPL-2.0
"""Start a process whose mmap lock is held until this one ends, and print its pid.

One of its threads faults on a file whose server, which is this process, never
answers a read. It does so through /proc/self/mem, which keeps the lock
meanwhile. The main thread then queues for the lock in mmap().
"""
import ctypes
import mmap
import os
import signal
import struct
import sys
import threading

LOOKUP, OPEN, READ, INIT = 1, 14, 15, 26
ENOSYS = 38
FOREVER = 1 << 30


def victim(path, read_seen):
    mapping = mmap.mmap(os.open(path, os.O_RDONLY), 4096, access=mmap.ACCESS_COPY)
    address = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
    memory = os.open("/proc/self/mem", os.O_RDONLY)
    threading.Thread(target=os.pread, args=(memory, 1, address)).start()
    os.read(read_seen, 1)
    os.write(1, b"%d\n" % os.getpid())
    mmap.mmap(-1, 4096)


def serve_until_read(device):
    attributes = struct.pack("6Q10I", 2, 4096, 8, 0, 0, 0, 0, 0, 0, 0o100444, 1, 0, 0, 0, 4096, 0)
    answers = {
        INIT: struct.pack("4I2HI", 7, 22, 0, 0, 0, 0, 4096),
        LOOKUP: struct.pack("4Q2I", 2, 0, FOREVER, FOREVER, 0, 0) + attributes,
        OPEN: bytes(16),
    }
    while True:
        _, opcode, unique = struct.unpack_from("2IQ", os.read(device, 1 << 20))
        if opcode == READ:
            return
        answer = answers.get(opcode, b"")
        os.write(device, struct.pack("IiQ", 16 + len(answer), 0 if answer else -ENOSYS, unique) + answer)


def main(directory):
    device = os.open("/dev/fuse", os.O_RDWR)
    options = b"fd=%d,rootmode=40000,user_id=0,group_id=0" % device
    if ctypes.CDLL(None).mount(b"stuck", directory.encode(), b"fuse", 0, options):
        sys.exit("cannot mount FUSE")

    read_seen, tell = os.pipe()
    if not os.fork():
        os.close(device)
        victim(directory + "/file", read_seen)
        os._exit(0)

    serve_until_read(device)
    os.write(tell, b"x")
    signal.pause()


main(sys.argv[1])
