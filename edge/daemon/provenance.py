"""Which code runs on which machine, so that a trial's report can name both."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path

from edge.control.built import digest_of_sources

_PACKAGE = Path(__file__).parents[1]


def code_digest() -> bytes:
    """Unlike the version, it tells a changed copy from the release."""
    return digest_of_sources(_PACKAGE.rglob("*.py"))


def machine() -> str:
    parts = (
        _model(),
        f"{os.cpu_count()} cores",
        f"{platform.system()} {platform.release()} on {platform.machine()}",
        f"Python {platform.python_version()}",
    )
    return f"{platform.node()}: {', '.join(filter(None, parts))}"


def _model() -> str:
    """An ARM board names itself in its device tree, and an x86 processor in cpuinfo."""
    with suppress(OSError):
        return Path("/proc/device-tree/model").read_text(errors="replace").rstrip("\0")
    with suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1]
    return ""
