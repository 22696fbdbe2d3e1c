"""Draws proposals, and signs the grants and permits for them."""

from collections import Counter
from collections.abc import Sequence
from itertools import count
from typing import Any

from nacl.signing import SigningKey

from hil.plant import Load, Pv, Unit
from hil.simulation.messages import GRID, TIMESCALES, Fields, Grant, Limits, Permit, Proposal, Step, sign
from hil.simulation.oracle.outlook import unplanned_kw
from hil.simulation.oracle.topology import Topology
from hil.simulation.sites import rating_kw
from hil.simulation.world import World

_POLICIES = ("correct", "correct", "reject", "escalate", "fallback")
_OVERREACH = 1.2  # grants and values may pass a rating
_OUTAGE = (("breaker", "open"), ("isolator", "open"), ("earth", "closed"), ("door", "open"))
_OTHER_END = {"open": "closed", "closed": "open"}


class Drafts:
    def __init__(self, world: World) -> None:
        self._world, self._setting, self._dice = world, world.setting, world.dice("drafts")
        self._beat_ms = round(1000 * world.setting.beat_s)
        self._numbers = count(1)
        self._step_ids: list[str] = []

    def proposal(self, timescale: str, beats: float, envelope: Grant | None = None) -> Proposal:
        dice, units, now_ms = self._dice, self._setting.units, self._world.now_ms
        step_beats = dice.choice([15, 60, 200, 400])
        places = range(max(round(beats / step_beats), 1))
        ranges = envelope.limits if envelope else self._widest()
        series: dict[tuple[str, str], list[float | None]] = {}

        def add(target: str, quantity: str, unit: str) -> None:
            low, high = ranges[target][f"min_{unit}"], ranges[target][f"max_{unit}"]
            share = 0.3 if envelope and envelope.total_kw else 1
            rest = unplanned_kw(units[target]) if target in units and unit == "kw" else 0
            values = [round(rest + share * (dice.uniform(low, high) - rest), 2) for _ in places]
            series[target, quantity] = [
                None if dice.random() < 0.1 else min(max(each, low), high) for each in values
            ]

        is_for_grid = dice.random() < 0.25
        if is_for_grid:
            add(GRID, dice.choice(["p_kw", "p_kw", "min_kw", "max_kw"]), "kw")
        for name in dice.sample(list(units), dice.randint(not is_for_grid, len(units) - is_for_grid)):
            add(name, "p_kw", "kw")
            if "max_kvar" in units[name] and dice.random() < 0.5:
                add(name, "q_kvar", "kvar")
        start_ms = now_ms + dice.choice([0, 0, -10, 20]) * self._beat_ms
        name, envelope_id = f"plan-{next(self._numbers)}", envelope.envelope_id if envelope else None
        return Proposal(
            name, now_ms, timescale, start_ms, step_beats * self._beat_ms, series, (), envelope_id
        )

    def modest_permit(self, beats: int) -> Permit:
        """For a plan that outranks those before it, and that few limits would touch."""
        now_ms, span_ms, plant = self._world.now_ms, beats * self._beat_ms, self._world.plant
        values_kw = {}
        for name, unit in self._setting.units.items():
            move_kw = self._dice.uniform(0.02, 0.1) * rating_kw(unit)
            values_kw[name] = unplanned_kw(unit) + (-move_kw if unplanned_kw(unit) > 0 else move_kw)
        limits = {name: {"min_kw": value_kw, "max_kw": value_kw} for name, value_kw in values_kw.items()}
        widest = self._widest()
        grid_kw = plant.grid_kw + sum(
            _taken_kw(unit, values_kw[name]) - unit.p_kw for name, unit in plant.units.items()
        )
        if self._dice.random() < 0.35 and abs(grid_kw) < widest[GRID]["max_kw"]:
            reach_kw = 0.3 * rating_kw(self._setting.units["battery1"])
            limits |= {GRID: widest[GRID], "battery1": {"min_kw": -reach_kw, "max_kw": reach_kw}}
            values_kw[GRID] = grid_kw
            del values_kw["battery1"]
        series = {(name, "p_kw"): [value_kw] for name, value_kw in values_kw.items()}
        proposal = Proposal(f"plan-{next(self._numbers)}", now_ms, "REALTIME", now_ms, span_ms, series)
        until_ms, key = now_ms + span_ms, self._setting.keys["plane"]
        return Permit(proposal, self.approval(proposal), now_ms, until_ms, until_ms, limits, "correct", key)

    def sequence(self) -> Proposal:
        """Out for maintenance, or back. Some have a step missing, misplaced or misdescribed, or old ids."""
        dice, now_ms, topology = self._dice, self._world.now_ms, Topology(self._setting.tables)
        closed = {name for name, switch in self._world.plant.switchgear.items() if switch.closed}
        moves = list(_OUTAGE) if dice.random() < (0.9 if "breaker" in closed else 0.2) else []
        moves = moves or [(name, _OTHER_END[to]) for name, to in reversed(_OUTAGE)]
        moves = [(name, to) for name, to in moves if (name in closed) != (to == "closed")] or moves
        mistake = dice.choice(["", "", "", "", "skip", "skip", "shuffle", "buses", "ids", "ids"])
        if mistake == "skip":
            moves = moves[dice.randrange(len(moves)) :]
        if mistake == "shuffle":
            dice.shuffle(moves)
        steps, until_ms = [], now_ms + 80 * self._beat_ms
        for name, to in moves:
            after = closed | {name} if to == "closed" else closed - {name}
            buses = sorted(topology.de_energised(closed, after) ^ ({"far"} if mistake == "buses" else set()))
            steps.append(
                Step(f"step-{next(self._numbers)}", now_ms + 3 * self._beat_ms, until_ms, name, to, buses)
            )
            closed = after
        if mistake == "ids" and self._step_ids:
            steps[0] = steps[0]._replace(id=dice.choice(self._step_ids))
        self._step_ids.append(steps[0].id)
        return Proposal(f"sequence-{next(self._numbers)}", now_ms, "REALTIME", now_ms, 1, {}, steps)

    def approval(self, proposal: Proposal, approvers: Sequence[str] = ("ann", "bo"), **changes: Any) -> Grant:
        limits: Limits = self._widest() | {
            name: {"operations": number}
            for name, number in Counter(step.target for step in proposal.steps).items()
        }
        limits = changes.pop("limits", limits)
        fields = {
            "proposal_digest": proposal.digest,
            "scope": {"effect_type": "CONTROL_PLAN", "limits": limits},
            "evidence_versions": {"policy_pack": 1, "ledger_version": 1, "data_snapshot_refs": []},
        }
        to_ms = max(proposal.end_ms, self._world.now_ms) + 3000 * self._beat_ms
        return Grant(self._signed("approval", fields | changes, to_ms, approvers), limits, to_ms)

    def envelope(self, beats: float) -> Grant:
        dice, limits, name = self._dice, self._widest(), f"envelope-{next(self._numbers)}"
        sum_kw = sum(map(rating_kw, self._setting.units.values()))
        total_kw, deviation_kw = (
            dice.choice([None, None, 0.4 * sum_kw]),
            dice.choice([None, None, 0.3 * sum_kw]),
        )
        fields = {
            "id": name,
            "scope": {"proposal_type": "CONTROL_PLAN", "timescales": TIMESCALES},
            "bounds": limits,
            "total_kw": total_kw,
            "level": dice.randint(1, 2),
            "escalation": deviation_kw and {"deviation_kw": deviation_kw, "count": 2},
        }
        to_ms = self._world.now_ms + round(beats * self._beat_ms)
        return Grant(
            self._signed("envelope", fields, to_ms, ("ann", "bo")),
            limits,
            to_ms,
            name,
            total_kw,
            deviation_kw,
        )

    def permit(self, proposal: Proposal, grant: Grant, key: SigningKey | None = None) -> Permit:
        """Its limits hug the plan's values, or cut into them."""
        dice, now_ms = self._dice, self._world.now_ms
        limits: dict[str, dict[str, float]] = {}
        for (target, quantity), values in proposal.series.items():
            unit, given = quantity.split("_")[1], [each for each in values if each is not None] or [0.0]
            bounds = grant.limits[target][f"min_{unit}"], grant.limits[target][f"max_{unit}"]
            low, high = (min(max(each, bounds[0]), bounds[1]) for each in (min(given), max(given)))
            cut = dice.choice([0, 0, 0, 0.2]) * (high - low)
            limits.setdefault(target, {}).update({f"min_{unit}": low + cut, f"max_{unit}": high - cut})
        for name, unit_table in self._setting.units.items():
            if GRID in limits and name not in limits and dice.random() < 0.8:
                limits[name] = {"min_kw": unit_table["min_kw"], "max_kw": unit_table["max_kw"]}
            if (
                name in limits
                and unit_table["kind"] == "battery"
                and not grant.envelope_id
                and dice.random() < 0.15
            ):
                limits[name]["energy_kwh"] = rating_kw(unit_table) * 20 * self._setting.beat_s / 3600
        limits |= {step.target: dict(grant.limits[step.target]) for step in proposal.steps}
        expires_ms = min(
            now_ms + dice.choice([20, 100] if proposal.steps else [40, 300, 600]) * self._beat_ms, grant.to_ms
        )
        hold_ms = min(expires_ms + dice.choice([0, 50, 1000]) * self._beat_ms, grant.to_ms)
        key = key or self._setting.keys["plane"]
        return Permit(proposal, grant, now_ms, expires_ms, hold_ms, limits, dice.choice(_POLICIES), key)

    def _signed(self, name: str, fields: Fields, to_ms: int, approvers: Sequence[str]) -> Fields:
        now_ms = self._world.now_ms
        dated = {"issued_at_ms": now_ms, "validity": {"from_ms": now_ms, "to_ms": to_ms}}
        return sign(name, dated | fields, *(self._setting.keys[each] for each in approvers))

    def _widest(self) -> dict[str, dict[str, float]]:
        limits = {}
        for name, unit in self._setting.units.items():
            reach = _OVERREACH if unit["kind"] == "battery" else 1
            limits[name] = {key: reach * unit[key] for key in ("min_kw", "max_kw")}
            limits[name] |= {key: unit[key] for key in ("min_kvar", "max_kvar") if key in unit}
        half_kw = sum(map(rating_kw, self._setting.units.values())) / 2
        return limits | {GRID: {"min_kw": -half_kw, "max_kw": half_kw}}


def _taken_kw(unit: Unit, setpoint_kw: float) -> float:
    if isinstance(unit, Load):
        return max(setpoint_kw, -unit.demand_kw)
    return min(setpoint_kw, unit.sun_kw) if isinstance(unit, Pv) else setpoint_kw
