"""Times `step()` on this box, for this site. It touches no device."""

import time
from collections.abc import Mapping
from typing import Any

from edge.authority.plan import Schedule
from edge.control.network.flow import NoSolution, NotRadial
from edge.daemon.timings import Timings
from edge.deploy.findings import Finding
from edge.dry_run.ideal_site import Assumptions, IdealSite
from edge.dry_run.plan_file import as_proposal, permitted_outright
from edge.site.site import Site

BUDGET_US = 100
CYCLES = 500
_CYCLES_A_STEP = 100
_LONGEST_PAUSE_S = 0.02


def judge_latency(step_us: Mapping[str, Any], where: str) -> Finding:
    figures = (
        f"step() takes {step_us['p50']:.0f} µs at the median and {step_us['p99']:.0f} µs at p99, {where}"
    )
    if step_us["p99"] > BUDGET_US:
        return Finding("latency", "failed", f"{figures}. The budget is {BUDGET_US} µs; see [realtime].")
    return Finding("latency", "ok", f"{figures}.")


def examine_latency(site: Site) -> Finding:
    try:
        return judge_latency(_time_steps(site), f"over {CYCLES} cycles on ideal devices")
    except (NoSolution, NotRadial):
        return Finding("latency", "failed", "The network has no power flow; `edge check` says why.")


def _time_steps(site: Site) -> Mapping[str, Any]:
    """Every device is asked for one end of its range and then the other, so any limit that can bind does."""
    series = [
        {"target": name, "quantity": "p_kw", "values": [device.max_kw, device.min_kw]}
        for name, device in site.controlled.items()
    ]
    proposal = as_proposal({"start_ms": 0, "step_ms": 1, "series": series}, site)
    ideal, timings = IdealSite(site, Assumptions()), Timings()
    ideal.checker.hold([permitted_outright(Schedule(proposal), site)])
    step, pause_s = ideal.checker.step, min(site.cycle_s, _LONGEST_PAUSE_S)

    def timed_step() -> None:
        time.sleep(pause_s)  # the caches cool, as between two cycles
        started_ns = time.perf_counter_ns()
        step()
        timings.add((time.perf_counter_ns() - started_ns) / 1000)

    ideal.checker.step = timed_step
    for cycle in range(CYCLES):
        ideal.cycle(now_ms=cycle // _CYCLES_A_STEP % 2)
    return timings.summary()
