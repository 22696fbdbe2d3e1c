"""Compiles the kernel with Numba, or loads it from Numba's cache."""

import gc
from collections.abc import Callable
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from edge.control import image
from edge.control.kernel import FUNCTIONS, INLINED
from edge.control.nearest import Variable, find_nearest
from edge.control.network import image as network
from edge.control.network.sweep import solve_typical
from edge.control.records import Table, new_table
from edge.control.step import step
from edge.control.switching import image as switching

# Without Numba's runtime, code that allocates does not compile.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_WHOLES = {Table[image.Device], Table[Variable], Table[network.Junction], network.Net, switching.Switchgear}

T = TypeVar("T")


def bound_step(tables: tuple[Any, ...]) -> Callable[[], None]:
    """Takes the arguments of `step`, and does not check their types."""
    from edge.control.parcel import wrap

    return partial(compiled_step(isinstance(tables[-1], switching.Switchgear)), wrap(tables))


@cache
def compiled_step(with_network: bool) -> Callable[..., None]:
    """Built apart for a site with no network, which so does not wait for those rules to compile."""
    # Numba's cache watches only the entry's own file, but keys on what the entry closes over.
    source_digest = _source_digest()

    def entry(tables: Any) -> None:
        _ = source_digest
        step(*tables)

    layouts = (image.Cycle, image.Device, image.Node, Variable, image.Plan, image.Term, image.Day)
    examples: list[Any] = [*(new_table(layout, 1) for layout in layouts), np.empty(1)]
    if with_network:
        entry.__qualname__ += "_with_network"  # or two first starts at once could share a cache file
        parts = (switching.Operation, switching.Part, switching.Bus, switching.Entry, switching.Need)
        gear: list[Any] = [new_table(layout, 1) for layout in parts]
        examples += [new_table(network.Net, 1), switching.Switchgear(*gear)]
    return _compile(entry, tuple(examples))


@cache
def compiled_find_nearest() -> Callable[..., None]:
    """The correction alone, to be timed beside other solvers."""
    source_digest = _source_digest()

    def entry(variables: Any, nodes: Any) -> None:
        _ = source_digest
        find_nearest(variables, nodes)

    return _compile(entry, new_table(Variable, 1), new_table(image.Node, 1))


@cache
def compiled_flow() -> Callable[..., bool]:
    """Traces a network and solves it. Returns whether the flow converged."""
    source_digest = _source_digest()

    def entry(topologies: Any, buses: Any, switches: Any, branches: Any, junctions: Any, flow: Any) -> bool:
        _ = source_digest
        return solve_typical(topologies[0], buses, switches, branches, junctions, flow)

    layouts = (
        network.Topology,
        network.Bus,
        network.Switch,
        network.Branch,
        network.Junction,
        network.Phasors,
    )
    return _compile(entry, *(new_table(layout, 1) for layout in layouts))


def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _compile(entry: Callable[..., T], *examples: object) -> Callable[..., T]:
    gc.disable()  # the compiler makes millions of objects, and frees few
    try:
        numba = _numba_with_kernel()
        from edge.control.simd import type_of

        signature = tuple(map(type_of, examples))
        compiled: Callable[..., T] = numba.njit(cache=True, **_OPTIONS)(entry).compile(signature)
    finally:
        gc.enable()
    return compiled


@cache
def _numba_with_kernel() -> Any:
    import numba
    from llvmlite.binding import set_option
    from numba.extending import register_jitable

    # The step runs cold, so it waits for each line of its code. Unrolled loops only make that longer.
    numba.config.LOOP_VECTORIZE = 0
    set_option("", "-unroll-runtime=false")
    for function in FUNCTIONS:
        # Work on one element is inlined into the loop over all. Inlining the loops too only slows the build.
        has_loop = not _WHOLES.isdisjoint(function.__annotations__.values()) and function not in INLINED
        register_jitable(forceinline=not has_loop, **_OPTIONS)(function)
    return numba
