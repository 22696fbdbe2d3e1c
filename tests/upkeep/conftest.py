import os
from textwrap import dedent

import pytest

from tests.wire.conftest import depot, gateway, shared_depot, site

__all__ = ["depot", "gateway", "shared_depot", "site"]


class Machine:
    """What the programs that a test starts see of the system clock, NTP and the boot."""

    def __init__(self, folder):
        self._folder, self._boots = folder, 0
        self.set_clock(0)
        self.reboot()

    def set_clock(self, ahead_ms):
        self._write("ahead_ms", ahead_ms)

    def synchronise(self):
        (self._folder / "synchronised").touch()

    def reboot(self):
        self._boots += 1
        self._write("boot", self._boots)
        (self._folder / "synchronised").unlink(missing_ok=True)

    def _write(self, name, number):
        (self._folder / "draft").write_text(str(number))
        (self._folder / "draft").replace(self._folder / name)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    folder = tmp_path / "machine"
    folder.mkdir()
    patch = f"""
        import functools, pathlib, sys, time
        if "run" in sys.orig_argv:
            from edge.daemon import clock
            folder = pathlib.Path({str(folder)!r})
            clock.Clock = functools.partial(
                clock.Clock,
                read_wall_ns=lambda: int((folder / "ahead_ms").read_text()) * 10**6 + time.time_ns(),
                is_synchronised=(folder / "synchronised").exists,
                read_boot_id=(folder / "boot").read_text,
            )
    """
    (folder / "sitecustomize.py").write_text(dedent(patch))
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    return Machine(folder)
