"""The folder that one daemon owns: its lock and its key."""

import fcntl
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nacl.signing import SigningKey

from edge.site.keyfile import is_open_to_others, read_key, write_key
from edge.site.reading import BadFile

DAEMON_PATIENCE_S = 2.0  # `edge stop` holds the lock for a moment when it finds no daemon
_LOCK_RETRY_S = 0.05

log = logging.getLogger(__name__)


class InUse(Exception):
    pass


@contextmanager
def take_lock(state_dir: Path, patience_s: float) -> Iterator[None]:
    """It is on the folder itself, so it needs no writable disk and cannot be deleted."""
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(state_dir, os.O_DIRECTORY)
    except OSError as error:
        raise BadFile(
            f"{state_dir}: is of no use as state_dir ({error.strerror}); choose a writable folder."
        ) from error
    try:
        deadline_s = time.monotonic() + patience_s
        while not _locks(folder, fcntl.LOCK_EX):
            if time.monotonic() >= deadline_s:
                raise InUse(f"Another daemon is running on {state_dir}.")
            time.sleep(_LOCK_RETRY_S)
        yield
    finally:
        os.close(folder)


def is_in_use(state_dir: Path) -> bool:
    """True from before a daemon first reaches its devices. It makes no file."""
    try:
        folder = os.open(state_dir, os.O_DIRECTORY)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except PermissionError:
        raise PermissionError(f"{state_dir}: belongs to another user; run this as the daemon's.") from None
    try:
        return not _locks(folder, fcntl.LOCK_SH)
    finally:
        os.close(folder)


def _locks(folder: int, kind: int) -> bool:
    try:
        fcntl.flock(folder, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def gateway_key(state_dir: Path) -> SigningKey:
    """Made on first use. Its public half is left beside it, for the plane."""
    private, public = state_dir / "gateway.key", state_dir / "gateway.pub"
    if not private.exists():
        write_key(private, SigningKey.generate())
    key = read_key(private)
    with suppress(OSError):  # the disk may be full or read-only
        if is_open_to_others(private):
            log.warning("%s could be read by other users; making its mode 0600.", private)
            private.chmod(0o600)
        if not public.exists() or public.read_bytes().strip() != bytes(key.verify_key).hex().encode():
            public.write_text(bytes(key.verify_key).hex() + "\n")
    return key
