"""What a process has used, as Linux counts it, and which cores it may use."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal


def cpu_s(pid: int) -> float:
    """User and system time, of all its threads."""
    user_ticks, system_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def proportional_bytes(pids: Iterable[int]) -> tuple[int, int]:
    """Their proportional set sizes together: as Linux counts them now, and if nothing else were running.

    Linux shares a library's pages out among all who use it, which here includes the benchmark.
    """
    counted_kb = anonymous_kb = 0
    files_kb: Counter[str] = Counter()
    for pid in pids:
        own_kb: Counter[str] = Counter()
        mapped, resident_kb = "", 0
        for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
            match line.split():
                case ["Rss:", size_kb, _]:
                    resident_kb = int(size_kb)
                case ["Pss:", size_kb, _]:
                    counted_kb += int(size_kb)
                case ["Anonymous:", size_kb, _]:
                    anonymous_kb += int(size_kb)
                    own_kb[mapped] += resident_kb - int(size_kb)
                case [_, _, offset, device, inode, *_] if not line.startswith("VmFlags"):
                    mapped = f"{device} {inode} {offset}"
        files_kb |= own_kb
    return 1024 * counted_kb, 1024 * (anonymous_kb + files_kb.total())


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
