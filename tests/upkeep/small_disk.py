"""A real file system of 16 MB for a daemon's state folder, which only that daemon can see."""

import errno
import os
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.wire.depot import LiveDepot, open_depot_rig
from tests.wire.sender import Sender


class SmallDisk:
    def __init__(self, holder, folder):
        self._folder = folder
        self.enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        self.path = Path(f"/proc/{holder.pid}/root{folder}")

    def fill(self):
        """To the last block. Called again, it takes whatever has been freed."""
        with (self.path / "filler").open("ab", buffering=0) as filler, pytest.raises(OSError) as full:  # noqa: PT011, PT012
            while True:
                filler.write(bytes(4096))
        assert full.value.errno == errno.ENOSPC

    def free(self):
        (self.path / "filler").unlink()

    def remount(self, option):
        subprocess.run([*self.enter, "mount", "-o", f"remount,bind,{option}", self._folder], check=True)
        assert bool(os.statvfs(self.path).f_flag & os.ST_RDONLY) == (option == "ro")


@contextmanager
def depot_on_a_small_disk(folder):
    (state_dir := folder / "state").mkdir()
    script = 'mount -t tmpfs -o size=16m,mode=700 state "$0" && echo mounted && read -r _'
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, state_dir]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("This machine lets no user mount a file system in a namespace of their own")
        disk = SmallDisk(holder, state_dir)
        with open_depot_rig(folder) as rig:
            rig.daemon._command, rig.daemon.state_dir = [*disk.enter, *rig.daemon._command], disk.path
            rig.broker.start()
            with closing(Sender(rig.broker.port, disk.path / "gateway.pub")) as sender:
                rig.daemon.start()
                yield LiveDepot(rig, sender), disk
