"""No limit is broken for longer than the devices need to answer, while the gateway has a move left."""

import math
from collections import deque

from hil.plant import METER, Battery
from hil.simulation.oracle.bounds import Bound, bounds_of
from hil.simulation.sites import rating_kw
from hil.simulation.world import World

_SPARE_CYCLES = 3
_AT_REST_KW = 0.05
_NEAR = -5  # tolerances
SOC_PCT = (10, 90)
_SOC_TOLERANCE_PCT = 0.5


class Limits:
    def __init__(self, world: World) -> None:
        self._world, setting = world, world.setting
        self._bounds = bounds_of(setting)
        self._met_s = [0.0] * len(self._bounds)
        self._answer_s: float = (
            setting.settle_s + setting.devices[METER]["settle_s"] + _SPARE_CYCLES * setting.cycle_s
        )
        # The least times on and off rank above a site limit.
        self._answer_s += max(
            each.get("min_on_s", 0) + each.get("min_off_s", 0) for each in setting.units.values()
        )
        curve_s = max(rating_kw(unit) / unit["ramp_kw_per_s"] for unit in setting.units.values())
        self._finding_out_s: float = setting.stale_s + curve_s
        self._batteries = {
            name: unit for name, unit in world.plant.units.items() if isinstance(unit, Battery)
        }
        self._setpoints_kw = [0.0] * len(setting.units)
        self._moved_s = self._followed_s = 0.0
        self._was_masked = False
        cycles = math.ceil(self._answer_s / setting.cycle_s)
        self._lately_kw = {name: deque([0.0], cycles) for name in setting.units}
        self._soc_met_s = dict.fromkeys(self._batteries, 0.0)

    def see_start(self) -> None:
        """Of a device that has not answered since, the gateway knows only the rating."""
        for name, table in self._world.setting.units.items():
            if self._is_lost(name):
                self._lately_kw[name] = deque(
                    [table["min_kw"], table["max_kw"]], self._lately_kw[name].maxlen
                )

    def judge(self) -> None:
        world, now_s = self._world, self._world.loop.now_s
        self._follow_moves()
        for place, bound in enumerate(self._bounds):
            if (excess := bound.excess()) <= 1:
                self._met_s[place] = now_s
                world.counts[
                    "limits", f"{bound.kind}: met, and near" if excess > _NEAR else "met with room"
                ] += 1
            elif excuse := self._excuse(place):
                self._met_s[place] = now_s
                world.counts["limits", f"excused: {excuse}"] += 1
            elif (for_s := now_s - max(self._met_s[place], world.disturbed_s)) <= self._patience_s():
                world.counts["limits", f"{bound.kind}: passed, for less than the time to answer"] += 1
            elif self._was_masked and for_s <= self._patience_s() + self._answer_s:
                world.counts["limits", "excused: a move in flight hid part of a load step"] += 1
            elif self._has_idle_stage(bound) and for_s <= self._patience_s() + 1.25 * self._answer_s:
                world.counts["limits", "excused: an idle staged load was tried first"] += 1
            else:
                units = {name: round(world.plant.units[name].p_kw, 2) for name in bound.members}
                world.fail(
                    "limits", f"For {for_s:g} s {bound.name} is passed, by {excess:.1f} tolerances: {units}."
                )
        for name, battery in self._batteries.items():
            self._judge_charge(name, battery)

    def _has_idle_stage(self, bound: Bound) -> bool:
        """A released stage is taken to draw in full, until it has had its time to."""
        tables, units = self._world.setting.units, self._world.plant.units
        return bound.side > 0 and any(
            "stages_kw" in tables[name] and units[name].p_kw > units[name].setpoint_kw + _AT_REST_KW
            for name in bound.members
        )

    def _follow_moves(self) -> None:
        world = self._world
        if world.disturbed_s > self._followed_s:
            self._was_masked = world.disturbed_s < self._moved_s + self._answer_s
        for name, unit in world.plant.units.items():
            if not self._is_lost(name):
                self._lately_kw[name].append(unit.setpoint_kw)
        setpoints_kw = [unit.setpoint_kw for unit in world.plant.units.values()]
        if math.dist(setpoints_kw, self._setpoints_kw) > _AT_REST_KW:
            self._moved_s = world.loop.now_s
        self._setpoints_kw, self._followed_s = setpoints_kw, world.loop.now_s

    def _judge_charge(self, name: str, battery: Battery) -> None:
        world, now_s = self._world, self._world.loop.now_s
        if SOC_PCT[0] + 1 < battery.soc_pct < SOC_PCT[1] - 1:
            self._soc_met_s[name] = now_s
            return
        world.counts["limits", "batteries at an end of their charge"] += 1
        is_past = battery.soc_pct < SOC_PCT[0] - _SOC_TOLERANCE_PCT and battery.setpoint_kw > _AT_REST_KW
        is_past |= battery.soc_pct > SOC_PCT[1] + _SOC_TOLERANCE_PCT and battery.setpoint_kw < -_AT_REST_KW
        if not is_past or not battery.online or battery.reply_s:
            self._soc_met_s[name] = now_s
        elif now_s > max(self._soc_met_s[name], world.disturbed_s) + self._answer_s:
            world.fail(
                "limits", f"{name} is set to {battery.setpoint_kw:g} kW at {battery.soc_pct:.1f} % of charge."
            )

    def _excuse(self, place: int) -> str | None:
        world, bound = self._world, self._bounds[place]
        movable = {name for name in bound.members if self._can_relieve(name, bound.side)}
        if not movable:
            return "no move that needs no permit is left"
        for higher in self._bounds[:place]:
            if higher.side != bound.side and higher.excess() > _NEAR:
                movable -= set(higher.members)
        if not movable:
            return "a limit of higher rank is in the way"
        for higher in self._bounds[:place]:
            if higher.side != bound.side and self._may_be_passed_unseen(higher):
                movable -= set(higher.members)
        if not movable:
            return "a group of higher rank keeps room for a member that is lost"
        if bound.is_metered and world.ailments.get(METER) == "frozen":
            return "a frozen meter is not noticed while the devices stand still"
        return None

    def _may_be_passed_unseen(self, bound: Bound) -> bool:
        """No meter sees a group, so a member that is lost may hold any setpoint that it lately had."""
        world, side = self._world, bound.side
        lost = set(filter(self._is_lost, bound.members))
        worst_kw = sum(
            max(0.0, *(side * each for each in self._lately_kw[name]))
            if name in lost
            else side * world.plant.units[name].p_kw
            for name in bound.members
        )
        return bound.kind == "group" and bool(lost) and worst_kw > bound.limit_kw + _NEAR * bound.tolerance_kw

    def _is_lost(self, name: str) -> bool:
        unit = self._world.plant.units[name]
        return not unit.online or unit.reply_s > self._world.setting.units[name]["timeout_s"]

    def _can_relieve(self, name: str, side: int) -> bool:
        """A battery or PV may be moved toward zero, and a load shed if the site file allows it."""
        world, table, unit = self._world, self._world.setting.units[name], self._world.plant.units[name]
        if name in world.ailments:
            return False
        if table["kind"] != "load":
            return side * unit.setpoint_kw > _AT_REST_KW and side * unit.p_kw > _AT_REST_KW
        is_blind = any(each not in world.plant.units for each in world.ailments)
        may_shed = (
            table["shed_for_site_limits"] and world.is_stopped is False and not (world.is_exiting or is_blind)
        )
        return bool(may_shed and side < 0 and unit.p_kw < table["max_kw"] - _AT_REST_KW)

    def _patience_s(self) -> float:
        """A faulty device must first be found out, and the safe curve may have to run."""
        world = self._world
        was_ailing = world.ailments or world.loop.now_s < world.ailing_until_s + self._finding_out_s
        return self._answer_s + (self._finding_out_s if was_ailing else 0)
