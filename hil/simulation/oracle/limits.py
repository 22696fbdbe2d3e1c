"""No limit is broken for longer than the devices need to answer, while the gateway has a move left."""

from hil.plant import METER, Battery
from hil.simulation.oracle.bounds import Bound, bounds_of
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
        self._answer_s = (
            setting.settle_s + setting.devices[METER]["settle_s"] + _SPARE_CYCLES * setting.cycle_s
        )
        self._batteries = {
            name: unit for name, unit in world.plant.units.items() if isinstance(unit, Battery)
        }
        self._soc_met_s = dict.fromkeys(self._batteries, 0.0)

    def judge(self) -> None:
        world, now_s = self._world, self._world.loop.now_s
        for place, bound in enumerate(self._bounds):
            if (excess := bound.excess()) <= 1:
                self._met_s[place] = now_s
                world.counts["limits", "met, and near" if excess > _NEAR else "met with room"] += 1
            elif excuse := self._excuse(bound):
                self._met_s[place] = now_s
                world.counts["limits", f"excused: {excuse}"] += 1
            elif (for_s := now_s - max(self._met_s[place], world.disturbed_s)) <= self._answer_s:
                world.counts["limits", "passed, for less than the time to answer"] += 1
            else:
                units = {name: round(world.plant.units[name].p_kw, 2) for name in bound.members}
                world.fail(
                    "limits", f"For {for_s:g} s {bound.name} is passed, by {excess:.1f} tolerances: {units}."
                )
        for name, battery in self._batteries.items():
            self._judge_charge(name, battery)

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

    def _excuse(self, bound: Bound) -> str | None:
        world = self._world
        if not any(self._can_relieve(name, bound.side) for name in bound.members):
            return "no move that needs no permit is left"
        if any(
            name in bound.members or (bound.is_metered and name not in world.plant.units)
            for name in world.ailments
        ):
            return "a device or meter under the limit is faulty"
        return None

    def _can_relieve(self, name: str, side: int) -> bool:
        """A battery or PV may be moved toward zero, and a load shed if the site file allows it."""
        world, table, unit = self._world, self._world.setting.units[name], self._world.plant.units[name]
        if table["kind"] != "load":
            return side * unit.setpoint_kw > _AT_REST_KW and side * unit.p_kw > _AT_REST_KW
        may_shed = table["shed_for_site_limits"] and world.is_stopped is False and not world.is_exiting
        return may_shed and side < 0 and unit.p_kw < table["max_kw"] - _AT_REST_KW
