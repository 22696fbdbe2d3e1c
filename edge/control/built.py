"""Finds and loads a kernel that `edge compile` has built. It needs no Numba.

A build's name holds all that it depends on, and the digest of its bytes. So one that is stale, damaged, or
for another processor is never loaded.
"""

import ctypes
import platform
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Literal

from edge.site.assembly import MAX_ELEMENTS
from edge.site.device import MAX_CURVE_POINTS, MAX_STAGES

FOLDER = Path(__file__).with_name("builds")
Entry = Literal["step", "flow"]  # only the build with a network has the flow
OUTSIDE_CONSTANTS = MAX_CURVE_POINTS, MAX_ELEMENTS, MAX_STAGES  # all that the kernel takes from elsewhere
_DIGEST_CHARS = 16
_PACKAGE = Path(__file__).parents[1]
_BUILDER = _PACKAGE / "deploy/kernel_build.py"
_X86_V3_FLAGS = {"abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"}


@cache
def source_digest() -> str:
    sources = digest_of_sources([*Path(__file__).parent.rglob("*.py"), _BUILDER])
    return sha256(sources + repr(OUTSIDE_CONSTANTS).encode()).hexdigest()


def digest_of_sources(paths: Iterable[Path]) -> bytes:
    """Of files in the package, wherever that is installed."""
    digest = sha256()
    for path in sorted(paths):
        digest.update(f"{path.relative_to(_PACKAGE)}\0".encode() + sha256(path.read_bytes()).digest())
    return digest.digest()


def processor() -> str:
    """One build serves every ARM64. On x86-64, the fused multiply-add is worth a build of its own."""
    with suppress(OSError):
        flags = re.search(r"^flags\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        if platform.machine() == "x86_64" and flags and _X86_V3_FLAGS.issubset(flags[1].split()):
            return "x86_64_v3"
    return platform.machine()


def kind_of(with_network: bool, for_processor: str) -> str:
    """The start of a name. A new build replaces any other of its kind."""
    return f"{'network' if with_network else 'plain'}-{for_processor}-"


def name_of(with_network: bool, for_processor: str, content: bytes) -> str:
    digests = (each[:_DIGEST_CHARS] for each in (source_digest(), sha256(content).hexdigest()))
    return f"{kind_of(with_network, for_processor)}{'-'.join(digests)}.so"


def find(with_network: bool) -> Path | None:
    here = processor()
    for path in FOLDER.glob(f"{kind_of(with_network, here)}*.so"):
        with suppress(OSError):
            if path.name == name_of(with_network, here, path.read_bytes()):
                return path
    return None


def symbol_of(entry: Entry) -> str:
    """It names a PyMethodDef, which is in Python's stable ABI."""
    return f"edge_{entry}_method"


def load(path: Path, entry: Entry = "step") -> Callable[[object], None]:
    """It takes a parcel. A builtin, since a call through ctypes takes microseconds with cold caches."""
    method = ctypes.c_char.in_dll(ctypes.PyDLL(str(path)), symbol_of(entry))
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
    new_builtin = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    builtin: Callable[[object], None] = new_builtin(ctypes.addressof(method), None, None)
    return builtin
