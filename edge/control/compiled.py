"""Compiles `step()` with Numba, or loads it from Numba's cache."""

from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from edge.control import image
from edge.control.kernel import FUNCTIONS
from edge.control.nearest import Variable
from edge.control.records import new_table
from edge.control.step import step

# Without Numba's runtime, code that allocates does not compile.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_LAYOUTS = (image.Cycle, image.Device, image.Node, Variable, image.Plan, image.Term, image.Day)


@cache
def compiled_step() -> Callable[..., None]:
    """Takes the arguments of `step`, and does not check their types."""
    import numba
    from numba.extending import register_jitable

    for function in FUNCTIONS:
        register_jitable(**_OPTIONS)(function)

    # Numba's cache watches only the entry's own file, but keys on what the entry closes over.
    sources = sorted(Path(__file__).parent.glob("*.py"))
    source_digest = sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()

    def entry(
        cycles: Any, devices: Any, nodes: Any, variables: Any, plans: Any, terms: Any, days: Any, values: Any
    ) -> None:
        _ = source_digest
        step(cycles, devices, nodes, variables, plans, terms, days, values)

    signature = (*(numba.typeof(new_table(layout, 1)) for layout in _LAYOUTS), numba.float64[::1])
    compiled: Callable[..., None] = numba.njit(cache=True, **_OPTIONS)(entry).compile(signature)
    return compiled
