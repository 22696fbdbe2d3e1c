"""One cycle in plain words: what the checker was told, what it weighed, and what it decided."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from edge.authority.plan import Plan
from edge.control import image
from edge.control.checker import Measurement
from edge.control.outcome import Outcome
from edge.control.switching.image import Position
from edge.control.switching.tables import Question
from edge.protocol.messages import GRID
from edge.replay.differences import answer_words, finding_words, mode_words, setpoint_words
from edge.replay.player import Played, Player
from edge.site.device import Device

Section = dict[str, str]

_EPOCH = datetime.fromtimestamp(0, UTC)
_POSITIONS = {float(position): position.name.lower() for position in Position}
_MAX_QUOTED_CHARS = 200


def explain(player: Player, played: Played, setpoint_label: str) -> dict[str, Section]:
    """By heading, then by label. `played` is the last cycle that the player has run."""
    cycle, tables = played.cycle, player.checker.tables
    sections = {"site": dict(_site(played))}
    rows = dict(zip(tables.device_names, tables.devices, strict=True))
    for name, device in player.site.devices.items():
        section = {"readings": _readings(device, played.measurements[name], cycle.now_s)}
        if outcome := played.replayed.outcomes.get(name):
            section |= _grounds(name, outcome, rows[name], cycle.now_ms or 0)
            section |= _verdicts(outcome, rows[name].demand)
            section[setpoint_label] = setpoint_words(outcome)
        sections[f"{device.kind.replace('_', ' ')} {name}"] = section
    if cycle.question:
        answer = answer_words(played.replayed.refused)
        sections["switching"] = dict(_question(cycle.question, cycle.now_s)) | {"answer": answer}
    return sections


def time_words(time_ms: int | None) -> str:
    if time_ms is None:
        return "the clock was not trusted"
    try:
        return f"{_EPOCH + timedelta(milliseconds=time_ms):%Y-%m-%d %H:%M:%S.%f}"[:-3] + " UTC"
    except OverflowError:
        return f"{time_ms} ms after 1970"


def _site(played: Played) -> Iterator[tuple[str, str]]:
    cycle = played.cycle
    yield "time", time_words(cycle.now_ms)
    if cycle.stopped:
        yield "stop", "the site is stopped, or the daemon is exiting"
    for way, limit_kw in zip(("export", "import"), cycle.restriction_kw, strict=True):
        if limit_kw is not None:
            yield f"{way} restriction", f"{limit_kw:g} kW"
    yield "unmet limits", "; ".join(unmet.detail for unmet in played.replayed.unmet) or "none"


def _readings(device: Device, measurement: Measurement, now_s: float) -> str:
    if measurement.at_s == -math.inf:
        return "none yet"
    values = [
        f"{point} {_reading(point, value)}"
        for point, value in measurement._asdict().items()
        if point in device.profile.readings
    ]
    age_s = now_s - measurement.at_s
    notes = ["asleep"] * bool(measurement.asleep) + ["which is stale"] * (age_s > device.stale_after_s)
    return ", ".join([*values, f"{age_s:.3f} s old", *notes])


def _reading(point: str, value: float) -> str:
    if math.isnan(value):
        return "none"
    return _POSITIONS.get(value, f"{value:g}") if point == "position" else f"{value:g}"


def _grounds(name: str, outcome: Outcome, row: image.Device, now_ms: int) -> Iterator[tuple[str, str]]:
    yield "mode", mode_words(outcome)
    if (plan := outcome.plan) is None:
        yield "request", f"{row.demand.p_kw:g} kW, on the safe curve to {row.curve.end_kw:g} kW"
        return
    permit, proposal = plan.permit, plan.proposal
    origin = f"{proposal.id[:_MAX_QUOTED_CHARS]} from {proposal.originator.agent[:_MAX_QUOTED_CHARS]}"
    yield "plan", f"{origin}, approved by {', '.join(sorted(plan.grant.signers))}"
    terms = f"until {time_words(permit.body.expires_at_ms)}, on_violation {permit.body.on_violation}"
    yield "permit", f"{permit.digest.hex()[:12]} from {', '.join(sorted(permit.signers))}, {terms}"
    if (strategy := proposal.payload.strategy_at(now_ms)) and name in strategy.targets:
        yield "request", f"{row.demand.p_kw:g} kW, from the advice for {strategy.name}"
    elif row.demand.pooled or not (own := _values(plan, name, now_ms)):
        yield "request", f"its share of the grid series: {_values(plan, GRID, now_ms)}"
    else:
        yield "request", own


def _values(plan: Plan, target: str, now_ms: int) -> str:
    payload = plan.proposal.payload
    values = plan.schedule.values[(now_ms - payload.start_ms) // payload.step_ms]
    return ", ".join(
        f"{series.quantity} {value:g}"
        for series, value in zip(payload.series, values, strict=True)
        if series.target == target and not math.isnan(value)
    )


def _verdicts(outcome: Outcome, demand: image.Demand) -> Iterator[tuple[str, str]]:
    bounds = [f"the device {_range(demand.hard_low_kw, demand.hard_high_kw)} kW"]
    if outcome.plan and demand.commands_p:
        bounds.append(f"the permit {_range(demand.low_kw, demand.high_kw)} kW")
    if outcome.plan and demand.commands_q:
        bounds.append(f"reactive power {_range(demand.low_kvar, demand.high_kvar)} kvar")
    bounds.append(f"this cycle's ramp {_range(demand.ramp_low_kw, demand.ramp_high_kw)} kW")
    yield "bounds", "; ".join(bounds)
    if outcome.fallback:
        yield "plan passed over", finding_words(outcome.fallback)
    yield "verdict", finding_words(outcome.verdict) if outcome.verdict else "no rule is broken"
    if not outcome.following:
        yield "note", "it is not following its setpoint"


def _range(low: float, high: float) -> str:
    return f"{low + 0.0:g} to {high + 0.0:g}"


def _question(question: Question, now_s: float) -> Iterator[tuple[str, str]]:
    request, standing = question.request, question.standing
    cuts_off = f", which de-energises {', '.join(request.de_energises)}" if request.de_energises else ""
    yield "question", f"may {request.target} {'close' if request.closes else 'open'}{cuts_off}?"
    if assumed := question.assumed_closed:
        positions = (f"{name} {'closed' if closed else 'open'}" for name, closed in assumed.items())
        yield "rehearsal", f"as if with {', '.join(positions)}; no command follows from it"
    facts = [
        f"operations today: {standing.operations_today}",
        f"left under the permit: {request.operations_left}",
    ]
    if math.isfinite(standing.changed_s):
        facts.append(f"it last moved {now_s - standing.changed_s:.1f} s ago")
    yield "standing", "; ".join(["it is tagged out"] * standing.tagged + facts)
