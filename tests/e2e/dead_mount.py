"""Mounts a file system on the folder that is named. It can be entered, and answers nothing else."""

import errno
import os
import struct
import subprocess
import sys

INIT, ACCESS = 26, 34

device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0"
mount = ["mount", "-icn", "-t", "fuse", "-o", options, "dead", sys.argv[1]]
subprocess.run(mount, pass_fds=[device], check=True)
print("mounted", flush=True)
# Once a request has been read, not even SIGKILL ends the wait for its answer.
while True:
    _, operation, number = struct.unpack_from("IIQ", os.read(device, 1 << 21))
    if operation == INIT:
        os.write(device, struct.pack("IiQIIIIHHI", 40, 0, number, 7, 22, 0, 0, 0, 0, 4096))
    elif operation == ACCESS:
        os.write(device, struct.pack("IiQ", 16, -errno.ENOSYS, number))
