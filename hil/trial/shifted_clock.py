"""Runs `edge` on a system clock that a trial can step, while the machine's own stays as it is.

Its first argument is a file that holds the shift in nanoseconds. The rest are for `edge`.
"""

import mmap
import runpy
import struct
import sys
import time
from pathlib import Path

SHIFT = struct.Struct("q")


def main() -> None:
    with Path(sys.argv.pop(1)).open("rb") as file:
        shift = mmap.mmap(file.fileno(), SHIFT.size, access=mmap.ACCESS_READ)
    true_ns = time.time_ns

    def shifted_ns() -> int:
        return true_ns() + int(SHIFT.unpack(shift)[0])

    time.time_ns, time.time = shifted_ns, lambda: shifted_ns() / 1e9
    runpy.run_module("edge", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
