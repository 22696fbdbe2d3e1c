"""The folder that one daemon owns: its lock and its key."""

import fcntl
import time
from pathlib import Path
from typing import IO

from nacl.signing import SigningKey

from edge.site.keyfile import read_key, write_key
from edge.site.reading import BadFile

_LOCK_RETRY_S = 0.05


class InUse(Exception):
    pass


def take_lock(state_dir: Path, patience_s: float) -> IO[str]:
    """Held until the file is closed or the process ends."""
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (state_dir / "lock").open("a")
    except OSError as error:
        raise BadFile(
            f"{state_dir}: is of no use as state_dir ({error.strerror}); choose a writable folder."
        ) from error
    deadline_s = time.monotonic() + patience_s
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        except BlockingIOError:
            if time.monotonic() >= deadline_s:
                lock.close()
                raise InUse(f"Another daemon is running on {state_dir}.") from None
            time.sleep(_LOCK_RETRY_S)


def is_in_use(state_dir: Path) -> bool:
    """True from before a daemon first reaches its devices. It makes no file."""
    try:
        with (state_dir / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except BlockingIOError:
        return True
    except PermissionError:
        raise PermissionError(f"{state_dir}: belongs to another user; run this as the daemon's.") from None
    return False


def gateway_key(state_dir: Path) -> SigningKey:
    """Made on first use. Its public half is left beside it, for the plane."""
    private, public = state_dir / "gateway.key", state_dir / "gateway.pub"
    is_new = not private.exists()
    if is_new:
        write_key(private, SigningKey.generate())
    key = read_key(private)
    if is_new or not public.exists():
        public.write_text(bytes(key.verify_key).hex() + "\n")
    return key
