"""Gives the calling thread what `[realtime]` asks for, and keeps it from the processes that it starts."""

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from edge.site.realtime import Realtime

_MCL_CURRENT, _MCL_ONFAULT = 1, 4

_spare_cpus: set[int] = set()


@contextmanager
def claimed(settings: Realtime) -> Iterator[list[str]]:
    """Yields a sentence for each thing that is not allowed. All is undone after, as an exec would keep it."""
    wishes: list[tuple[object, Callable[[Realtime, ExitStack], None], str, str]] = [
        (settings.cpus, _pin, "cpus", "name cores that this process may use"),
        (settings.priority, _prioritise, "priority", "raise LimitRTPRIO, or grant CAP_SYS_NICE"),
        (settings.lock_memory, _lock, "lock_memory", "raise LimitMEMLOCK, or grant CAP_IPC_LOCK"),
    ]
    with ExitStack() as undoing:
        refusals = []
        for is_wanted, claim, key, mend in wishes:
            try:
                if is_wanted:
                    claim(settings, undoing)
            except OSError as error:
                refusals.append(f"realtime.{key} is not allowed here ({error.strerror}); {mend}.")
        yield refusals


def keep_off_our_cpus(pid: int) -> None:
    if _spare_cpus:
        with suppress(OSError):  # it has ended already
            os.sched_setaffinity(pid, _spare_cpus)


def _pin(settings: Realtime, undoing: ExitStack) -> None:
    wanted, before = set(settings.cpus or ()), os.sched_getaffinity(0)
    os.sched_setaffinity(0, wanted)
    undoing.callback(os.sched_setaffinity, 0, before)
    _spare_cpus.update(before - wanted)
    undoing.callback(_spare_cpus.clear)


def _prioritise(settings: Realtime, undoing: ExitStack) -> None:
    # Without the flag's being kept, only a privileged thread could go back.
    os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(settings.priority or 0))
    undoing.callback(os.sched_setscheduler, 0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))


def _lock(_settings: Realtime, undoing: ExitStack) -> None:
    """Only what is mapped now, as it is touched. Locking the future too could make an allocation fail."""
    library = ctypes.CDLL(None, use_errno=True)
    if library.mlockall(_MCL_CURRENT | _MCL_ONFAULT):
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    undoing.callback(library.munlockall)
