"""A real file system of 16 MB over a folder, which only the programs that enter it can see."""

import errno
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hil.processes import RigError

_MOUNT = 'mount -t tmpfs -o size=16m,mode=700 state "$0" && echo mounted && read -r _'


class SmallDisk:
    def __init__(self, holder_pid: int, folder: Path) -> None:
        self.folder = folder
        self.enter = ["nsenter", f"--target={holder_pid}", "--user", "--mount", "--preserve-credentials"]
        self.path = Path(f"/proc/{holder_pid}/root{folder}")  # as seen from outside

    def fill(self) -> None:
        """To the last block. Called again, it takes whatever has been freed."""
        try:
            with (self.path / "filler").open("ab", buffering=0) as filler:
                while True:
                    filler.write(bytes(4096))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise

    def free(self) -> None:
        (self.path / "filler").unlink(missing_ok=True)


@contextmanager
def small_disk(folder: Path) -> Iterator[SmallDisk]:
    """It needs no root. Raises RigError where the kernel lets no user mount in a namespace of their own."""
    folder.mkdir(exist_ok=True)
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", _MOUNT, str(folder)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True) as holder:
        assert holder.stdout
        assert holder.stderr
        if not holder.stdout.readline():
            why = holder.stderr.read().decode(errors="replace").strip()
            raise RigError(f"This machine cannot give the daemon a disk of its own to fill ({why}).")
        yield SmallDisk(holder.pid, folder)
