"""Takes a plan through its time, looking at each of its steps and at intervals in between."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, get_args

from edge.authority.plan import Plan
from edge.control.outcome import Outcome
from edge.dry_run.changes import Change, Changes, beyond_advice, corrections, side_effects, unmet_limits
from edge.dry_run.extremes import ExtremeAdvisor, Way
from edge.dry_run.ideal_site import Assumptions, IdealSite
from edge.dry_run.plan_file import span_ms
from edge.dry_run.sequence import StepResult, SwitchSequence
from edge.dry_run.strategies import advised_batteries, is_exposed_to_advice
from edge.site.site import Site

_STRIDE_S = 60.0
_STRIDES_IN_LOOK_AHEAD = 15
_MAX_STRIDES = 20_000
_WARM_UP_S = 86_400.0
_WARM_UP_STRIDES = 288
_WAITS = ("MIN_INTERVAL", "MIN_ON_TIME", "MIN_OFF_TIME", "STAGE_DWELL")


class Result(NamedTuple):
    corrections: list[Change]
    side_effects: list[Change]
    unmet_limits: list[Change]
    steps: list[StepResult]
    start_socs_pct: dict[str, float]
    end_socs_pct: dict[str, float]  # but for batteries that are advised
    assumed_met: list[str]
    stride_s: float
    socs_pct_by_ms: dict[int, dict[str, float]]
    at_risk: Sequence[Change] = ()  # the corrections that advice could bring about

    @property
    def has_faults(self) -> bool:
        return bool(self.corrections or self.unmet_limits) or _halts(self.steps)

    @property
    def passes(self) -> bool:
        return not (self.has_faults or self.at_risk)


def dry_run(site: Site, plan: Plan, assumptions: Assumptions, from_ms: int = 0) -> Result:
    """Leaves out what lies before `from_ms`. Raises NoSolution, or NotRadial for the assumed positions."""
    result = _run(IdealSite(site, assumptions), plan, from_ms)
    for way in get_args(Way) if is_exposed_to_advice(plan.proposal.payload) else ():
        result = _with_risks(result, _run(IdealSite(site, assumptions), plan, from_ms, way), way)
    return result


def _with_risks(result: Result, extreme: Result, way: Way) -> Result:
    """Only for what the plan itself asks. That a limit may cut the advice is no fault of the plan's."""
    known, cause = [*result.corrections, *result.at_risk], f"if advice {way} all that it may"
    risks = [
        replace(change, detail=f"{change.detail}, {cause}")
        for change in extreme.corrections
        if not any(other.covers(change) for other in known)
    ]
    steps = result.steps
    if _halts(extreme.steps) and not _halts(steps):
        steps = [step._replace(detail=step.detail and f"{step.detail}, {cause}") for step in extreme.steps]
    at_risk = sorted([*result.at_risk, *risks], key=lambda change: change.from_ms)
    return result._replace(steps=steps, at_risk=at_risk)


def _halts(steps: Iterable[StepResult]) -> bool:
    return any(step.result != "done" for step in steps)


def _run(ideal: IdealSite, plan: Plan, from_ms: int, way: Way | None = None) -> Result:
    """With no advice, unless `way` says to which extreme it goes."""
    payload, advisor = plan.proposal.payload, way and ExtremeAdvisor(ideal, plan, way)
    now_ms, end_ms = span_ms(payload)
    now_ms = max(now_ms, from_ms)
    stride_s, start_socs_pct = _stride_s(ideal.site, end_ms - now_ms), dict(ideal.socs_pct)
    socs_pct_by_ms = {now_ms: start_socs_pct}
    _warm_up(ideal, now_ms)
    ideal.checker.hold([plan])

    sequence, corrected, affected, unmet = SwitchSequence(ideal, plan), Changes(), Changes(), Changes()
    columns: list[tuple[str, str]] = [(series.target, series.quantity) for series in payload.series]
    turns_ms = now_ms
    while now_ms < end_ms:
        if advisor:
            advisor.attend(now_ms)
        ideal.settle(now_ms, at_rest=now_ms < turns_ms)
        sequence.run_due(now_ms)
        outcomes, asked = ideal.checker.outcomes(), {}
        step = (now_ms - payload.start_ms) // payload.step_ms
        turns_ms = payload.start_ms if step < 0 else payload.start_ms + (step + 1) * payload.step_ms
        if 0 <= step < payload.step_count:
            values = zip(columns, plan.schedule.values[step].tolist(), strict=True)
            asked = {column: value for column, value in values if not math.isnan(value)}
        elif step >= payload.step_count:
            turns_ms = end_ms
        for changes, found in (
            (corrected, corrections(ideal, plan, asked, outcomes)),
            (corrected, beyond_advice(ideal, plan, now_ms)),
            (affected, side_effects(ideal, plan, asked, outcomes)),
            (unmet, unmet_limits(ideal)),
        ):
            for change in found:
                changes.add(change, min(max(step, -1), payload.step_count), now_ms)

        span_s = min(stride_s, ideal.until_a_battery_stops_s(), _shortest_wait_s(outcomes.values()))
        next_ms = int(min(now_ms + max(math.ceil(1000 * span_s), 1), turns_ms, sequence.due_ms, end_ms))
        ideal.pass_time((next_ms - now_ms) / 1000)
        if next_ms == turns_ms:
            ideal.cycle(next_ms - 1)  # books the energy to the step that spent it
        now_ms, socs_pct_by_ms[next_ms] = next_ms, dict(ideal.socs_pct)

    folded = corrected.folded(), affected.folded(), unmet.folded()
    advised = advised_batteries(payload)
    end_socs_pct = {name: soc_pct for name, soc_pct in ideal.socs_pct.items() if name not in advised}
    socs_pct, assumed_met = (start_socs_pct, end_socs_pct), sorted(sequence.assumed_met)
    return Result(*folded, sequence.results, *socs_pct, assumed_met, stride_s, socs_pct_by_ms)


def _stride_s(site: Site, span_ms: int) -> float:
    heats = site.network.model.heat.values() if site.network else ()
    stride_s = min([_STRIDE_S, *(heat.look_ahead_s / _STRIDES_IN_LOOK_AHEAD for heat in heats)])
    return max(stride_s, span_ms / 1000 / _MAX_STRIDES)


def _warm_up(ideal: IdealSite, start_ms: int) -> None:
    """A day without a plan, for the temperatures and timers to start from. It charges no battery."""
    strides = _WARM_UP_STRIDES if ideal.site.network and ideal.site.network.heat else 1
    for left in range(strides, 0, -1):
        ideal.settle(max(start_ms - round(1000 * _WARM_UP_S * left / strides), 0), at_rest=left < strides)
        ideal.pass_time(_WARM_UP_S / strides, charges=False)
    ideal.cycle(start_ms)


def _shortest_wait_s(outcomes: Iterable[Outcome]) -> float:
    verdicts = (outcome.verdict for outcome in outcomes if outcome.verdict)
    waits_s = (verdict.limit - verdict.value for verdict in verdicts if verdict.rule.name in _WAITS)
    return min((wait_s for wait_s in waits_s if wait_s > 0), default=math.inf)
