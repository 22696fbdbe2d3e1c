"""What a process has used, as Linux counts it, and which cores it may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal


def cpu_s(pid: int) -> float:
    """User and system time, of all its threads."""
    user_ticks, system_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def written_bytes(pid: int | Literal["thread-self"]) -> int:
    """Toward a disk. A page counts whole, each time that it is made dirty."""
    fields = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(fields["write_bytes"])


def split_cores() -> tuple[list[int], list[int]]:
    """One core for the gateway, and the others, if any, for what stands for other machines."""
    *others, gateway = sorted(os.sched_getaffinity(0))
    return [gateway], others or [gateway]


@contextmanager
def on_cores(cores: list[int]) -> Iterator[None]:
    """What this thread starts meanwhile stays on them."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
