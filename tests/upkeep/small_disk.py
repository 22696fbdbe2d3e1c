"""A real file system of 16 MB for a daemon's state folder, which only that daemon can see."""

import os
import subprocess
from contextlib import ExitStack, closing, contextmanager

import pytest

from hil.processes import EDGE, Daemon, RigError
from hil.small_disk import small_disk
from tests.wire.depot import LiveDepot, open_depot_rig
from tests.wire.sender import Sender


def remount(disk, option):
    subprocess.run([*disk.enter, "mount", "-o", f"remount,bind,{option}", disk.folder], check=True)
    assert bool(os.statvfs(disk.path).f_flag & os.ST_RDONLY) == (option == "ro")


@contextmanager
def depot_on_a_small_disk(folder):
    with ExitStack() as cleanup:
        try:
            disk = cleanup.enter_context(small_disk(folder / "state"))
        except RigError as error:
            pytest.skip(str(error))
        rig = cleanup.enter_context(open_depot_rig(folder))
        rig.daemon = Daemon(rig.site_path, edge=[*disk.enter, *EDGE])
        rig.daemon.state_dir = disk.path
        cleanup.callback(rig.daemon.kill)
        rig.broker.start()
        with closing(Sender(rig.broker.port, disk.path / "gateway.pub")) as sender:
            rig.daemon.start()
            yield LiveDepot(rig, sender), disk
