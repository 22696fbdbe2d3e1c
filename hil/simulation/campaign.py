"""Many seeds, and what they come to together."""

import multiprocessing
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from hil.simulation.oracle.oracle import CHECKS
from hil.simulation.run import Result, simulate


def run_seeds(seeds: Sequence[int], jobs: int) -> Iterator[Result]:
    """In the sequence of the seeds, however many processes share them."""
    if jobs == 1 or len(seeds) == 1:
        yield from map(simulate, seeds)
        return
    pool = ProcessPoolExecutor(min(jobs, len(seeds)), multiprocessing.get_context("spawn"))
    try:
        yield from pool.map(simulate, seeds)
    finally:
        pool.shutdown(cancel_futures=True)


def summarise(results: Sequence[Result]) -> dict[str, Any]:
    counts = sum((result.counts for result in results), Counter[tuple[str, str]]())
    kinds = sorted({(result.cycle_s, result.has_network) for result in results})
    return {
        "ok": not any(result.failure for result in results),
        **_totals(results),
        "mix": [
            {
                "cycle_s": cycle_s,
                "network": has_network,
                **_totals(
                    [each for each in results if (each.cycle_s, each.has_network) == (cycle_s, has_network)]
                ),
            }
            for cycle_s, has_network in kinds
        ],
        "faults": dict(sorted(sum((result.faults for result in results), Counter[str]()).items())),
        "checks": {
            check: {what: count for (of, what), count in sorted(counts.items()) if of == check}
            for check in CHECKS
        },
        "failures": [
            {"seed": result.seed, **result.failure._asdict(), "command": repeat_command(result.seed)}
            for result in results
            if result.failure
        ],
        "digests": {str(result.seed): result.digest for result in results},
    }


def repeat_command(seed: int) -> str:
    return f"edge hil simulate --seed {seed}"


def _totals(results: Sequence[Result]) -> dict[str, float]:
    simulated_s, cpu_s = sum(each.simulated_s for each in results), sum(each.cpu_s for each in results)
    return {
        "seeds": len(results),
        "cycles": sum(each.cycles for each in results),
        "simulated_s": round(simulated_s, 1),
        "cpu_s": round(cpu_s, 2),
        "times_real_time": round(simulated_s / cpu_s),
    }
