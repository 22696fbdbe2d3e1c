"""What several checks, or several trials, come to."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hil.report.words import STEP_FIGURES
from hil.trial.result import Gateway, Result, Verdict, Wiring, worst


class Box(NamedTuple):
    """One build on one machine, with its worst latencies and the sum of its cycles."""

    gateway: Gateway
    scenarios: list[int]  # by their numbers in the report


def verdict_of(result: Result) -> Verdict:
    """Never better than one of its checks, and no pass if it broke off."""
    broke_off = [] if result.problem is None else [Verdict.NOT_RUN]
    return worst([result.verdict, *broke_off, *(check.verdict for check in result.checks)])


def tally(verdicts: Iterable[Verdict]) -> dict[Verdict, int]:
    found = list(verdicts)
    return {verdict: found.count(verdict) for verdict in Verdict}


def site_differs(result: Result) -> bool:
    loaded = result.gateway.site_digest
    return bool(loaded and result.site_digest) and loaded != result.site_digest


def boxes(results: Sequence[Result]) -> list[Box]:
    by_build: dict[Gateway, list[int]] = {}
    for place, result in enumerate(results, 1):
        told = result.gateway
        build = Gateway(told.is_remote, told.machine, told.version, told.code_digest)
        # A trial that never began met no gateway, which is not the same as meeting an unknown one.
        if len(result.trace.times_s) or told != Gateway(told.is_remote):
            by_build.setdefault(build, []).append(place)
    return [
        Box(_pooled(build, [results[place - 1].gateway for place in places]), places)
        for build, places in by_build.items()
    ] or [Box(Gateway(any(result.gateway.is_remote for result in results)), [])]


def _pooled(build: Gateway, runs: Sequence[Gateway]) -> Gateway:
    step_us = {
        figure: max(told_us)
        for figure in STEP_FIGURES
        if (told_us := [run.step_us[figure] for run in runs if run.step_us and figure in run.step_us])
    }
    return build._replace(
        step_us=step_us,
        cycles=_total(run.cycles for run in runs),
        late_cycles=_total(run.late_cycles for run in runs),
    )


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def devices(results: Sequence[Result], *, real: bool) -> list[str]:
    wires: Iterable[Wiring] = (wire for result in results for wire in result.wiring)
    return list(dict.fromkeys(wire.device for wire in wires if wire.is_real == real))
