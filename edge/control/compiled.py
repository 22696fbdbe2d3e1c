"""The compiled kernel: the build of `edge compile` if there is one, else Numba's, or its cache."""

import gc
import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from edge.control import built, image
from edge.control.kernel import FUNCTIONS, INLINED
from edge.control.nearest import Variable
from edge.control.network import image as network
from edge.control.network.sweep import solve_typical
from edge.control.parcel import unwrap, wrap
from edge.control.records import Table, new_table
from edge.control.step import step
from edge.control.switching import image as switching

# Without Numba's runtime, code that allocates does not compile.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_WHOLES = {Table[image.Device], Table[Variable], Table[network.Junction], network.Net, switching.Switchgear}


log = logging.getLogger(__name__)


class Kernel(NamedTuple):
    run: Callable[[object], None]  # takes a parcel
    origin: Literal["built", "jit"]


def bound_step(tables: tuple[Any, ...]) -> Callable[[], None]:
    """Takes the arguments of `step`, and does not check their types."""
    return partial(load_kernel(isinstance(tables[-1], switching.Switchgear)).run, wrap(tables))


@cache
def load_kernel(with_network: bool) -> Kernel:
    """Apart for a site with no network, which so does not wait for those rules to compile."""
    return _load("step", with_network, partial(jit_step, with_network))


@cache
def load_flow() -> Kernel:
    """Traces a network and solves it, for the commands that stand in for a plant."""
    return _load("flow", True, jit_flow)


def _load(name: built.Entry, with_network: bool, by_jit: Callable[[], Any]) -> Kernel:
    if path := built.find(with_network):
        try:
            return Kernel(built.load(path, name), "built")
        except OSError as error:  # as on a disk that is mounted noexec
            log.warning("The built checker cannot be loaded: %s", error)
    log.info("Loading the checker through Numba, which may take minutes. `edge compile` spares that.")
    return Kernel(by_jit().entry_point, "jit")


@cache
def jit_step(with_network: bool) -> Any:
    """Numba's result of compiling it."""
    # Numba's cache watches only the entry's own file, but keys on what the entry closes over.
    source_digest = built.source_digest()

    def entry(parcel: Any) -> None:
        _ = source_digest
        step(*unwrap(parcel))

    layouts = (image.Cycle, image.Device, image.Node, Variable, image.Plan, image.Term, image.Day)
    examples: list[Any] = [*(new_table(layout, 1) for layout in layouts), np.empty(1)]
    if with_network:
        entry.__qualname__ += "_with_network"  # or two first starts at once could share a cache file
        parts = (switching.Operation, switching.Part, switching.Bus, switching.Entry, switching.Need)
        gear: list[Any] = [new_table(layout, 1) for layout in parts]
        examples += [new_table(network.Net, 1), switching.Switchgear(*gear)]
    return compile_entry(entry, tuple(examples))


@cache
def jit_flow() -> Any:
    """The last table takes one number: whether the flow converged."""
    source_digest = built.source_digest()

    def entry(parcel: Any) -> None:
        _ = source_digest
        topologies, buses, switches, branches, junctions, flows, settled = unwrap(parcel)
        settled[0] = solve_typical(topologies[0], buses, switches, branches, junctions, flows)

    layouts = (
        network.Topology,
        network.Bus,
        network.Switch,
        network.Branch,
        network.Junction,
        network.Phasors,
    )
    return compile_entry(entry, (*(new_table(layout, 1) for layout in layouts), np.empty(1)))


def compile_entry(entry: Callable[..., object], *examples: object) -> Any:
    gc.disable()  # the compiler makes millions of objects, and frees few
    try:
        numba = _numba_with_kernel()
        from edge.control.simd import type_of

        signature = tuple(map(type_of, examples))
        dispatcher = numba.njit(**_OPTIONS)(entry)
        try:
            dispatcher.enable_caching()
        except RuntimeError:  # a read-only install, and a user with no home
            log.warning("Numba has nowhere to keep what it compiles; set NUMBA_CACHE_DIR.")
        dispatcher.compile(signature)
    finally:
        gc.enable()
    return dispatcher.overloads[signature]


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
