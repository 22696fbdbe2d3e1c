import os
import subprocess
import sys
from functools import partial

from pytest import approx

from edge.control.step import step
from hil.reference import Reference
from hil.virtual import VirtualSite

COUNT_ALLOCATIONS = """
import tracemalloc
from functools import partial
import numba, numpy
from numba.core.runtime import rtsys
from tests.control.test_compiled import reference_site

site = reference_site()

def allocations(function):
    before = rtsys.get_allocation_stats().alloc
    tracemalloc.start()
    function()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return rtsys.get_allocation_stats().alloc - before, peak_bytes

allocating = numba.njit(lambda: numpy.zeros(1000))
allocating()
assert min(allocations(allocating)) > 0, "the counters do not work"
for _ in range(20):
    site.measure()
    site.freeze()
    assert allocations(site.checker.step) == allocations(partial(len, ()))
    site.write()
assert any(outcome.verdict for outcome in site.outcomes.values())
"""


def reference_site():
    reference = Reference()
    site = VirtualSite(reference.site(), reference.plant())
    site.admit(reference.order(site.signers, breaks_limits=True, step_s=0.1, now_ms=site.now_ms))
    return site


def test_step_allocates_nothing(pytestconfig):
    environment = os.environ | {"NUMBA_NRT_STATS": "1"}
    subprocess.run(
        [sys.executable, "-c", COUNT_ALLOCATIONS], env=environment, cwd=pytestconfig.rootpath, check=True
    )


def test_the_compiled_step_does_what_its_source_says():
    """Compiled code checks no index; the interpreter does."""
    compiled, interpreted = reference_site(), reference_site()
    interpreted.checker.step = partial(step, *interpreted.checker.arguments)
    for _ in range(4):
        for site in (compiled, interpreted):
            site.measure()
            site.decide()
        assert [outcome.p_kw for outcome in compiled.outcomes.values()] == approx(
            [outcome.p_kw for outcome in interpreted.outcomes.values()], abs=1e-9
        )
