"""When nothing hinders a device for long enough, it does what its plan asks, or with no plan, its default."""

from hil.plant import METER, Battery
from hil.simulation.messages import GRID
from hil.simulation.oracle.bounds import bounds_of
from hil.simulation.oracle.clock import Doubt
from hil.simulation.oracle.limits import SOC_PCT
from hil.simulation.oracle.outlook import Duty, Outlook, Span, unplanned_kw
from hil.simulation.oracle.setpoints import way_back_s
from hil.simulation.sites import rating_kw
from hil.simulation.world import World

_TOLERANCE = 0.01  # of a rating
_MARGIN = 0.05  # of the ratings under a limit
_CREEP_SETTLES = 20  # rises and falls that wait for each other go 5 % at a time
_MAY_BIND = "a site limit may bind"


class Recovery:
    def __init__(self, world: World, doubt: Doubt) -> None:
        self._world, self._doubt, setting = world, doubt, world.setting
        self._units, self._bounds = setting.units, bounds_of(setting)
        waits_s = 2 * setting.stale_s + (_CREEP_SETTLES if self._bounds else 2) * setting.settle_s
        self._patience_s = {
            name: way_back_s(unit, setting.cycle_s) + waits_s for name, unit in self._units.items()
        }
        self._aims: dict[str, tuple[float, float] | str] = {}  # kW and kvar, or an excuse
        self._tracked: tuple[float, dict[str, Span]] | None = None  # a `grid` value, and its batteries
        self._since_s = dict.fromkeys([*self._units, GRID], 0.0)
        self._dropped: dict[str, Duty] = {}
        self._basis: object = None
        self._frozen_at_kw: float | None = None

    def judge(self, outlook: Outlook) -> None:
        world, now_s = self._world, self._world.loop.now_s
        if self._basis != (basis := (outlook, world.disturbed_s)):
            self._basis = basis
            self._take_aims(outlook)
        self._follow_meter()
        hindrance = self._hindrance()
        for name, aim in self._aims.items():
            excuse = hindrance or (aim if isinstance(aim, str) else self._lack_of_charge(name, aim[0]))
            duty = outlook.prospects[name].duty
            if excuse and duty and duty.permit.on_violation == "fallback":
                self._dropped[name] = duty
            elif duty and duty == self._dropped.get(name):
                excuse = "`fallback` may have dropped the plan for this step"
            if excuse or isinstance(aim, str):
                self._since_s[name] = now_s
                world.counts["recovery", f"excused: {excuse}"] += 1
            elif now_s <= self._since_s[name] + self._patience_s[name]:
                world.counts["recovery", "devices on their way"] += 1
            else:
                self._judge_device(name, *aim, duty)
        if self._tracked and not hindrance:
            self._judge_tracking(*self._tracked)
        else:
            self._since_s[GRID] = now_s

    def _judge_device(self, name: str, p_kw: float, q_kvar: float, duty: Duty | None) -> None:
        world, unit = self._world, self._world.plant.units[name]
        when = " once all faults are over" if world.loop.now_s > world.setting.length_s else ""
        world.counts["recovery", f"devices on their {'plan' if duty else 'default'}{when}"] += 1
        if max(abs(unit.setpoint_kw - p_kw), abs(unit.setpoint_kvar - q_kvar)) > _TOLERANCE * rating_kw(
            self._units[name]
        ):
            asker = f"the {duty.permit}" if duty else "the site file"
            has = f"{name} is set to {unit.setpoint_kw:g} kW and {unit.setpoint_kvar:g} kvar"
            world.fail("recovery", f"{has}, but {asker} asks for {p_kw:g} and {q_kvar:g}.")

    def _judge_tracking(self, target_kw: float, batteries: dict[str, Span]) -> None:
        world, now_s = self._world, self._world.loop.now_s
        needed_kw = target_kw - world.plant.grid_kw + sum(world.plant.units[name].p_kw for name in batteries)
        reach = Span(*map(sum, zip(*batteries.values(), strict=True)))
        is_drained = any(
            self._lack_of_charge(name, edge_kw) for name in batteries for edge_kw in batteries[name]
        )
        if is_drained or not reach.low < needed_kw < reach.high:
            self._since_s[GRID] = now_s
        elif now_s > max(self._since_s[GRID], world.disturbed_s) + max(self._patience_s.values()):
            world.counts["recovery", "cycles on a `grid` series"] += 1
            if abs(world.plant.grid_kw - target_kw) > 0.1 + _TOLERANCE * sum(
                map(rating_kw, self._units.values())
            ):
                world.fail(
                    "recovery",
                    f"The grid is at {world.plant.grid_kw:g} kW, and the plan asks for {target_kw:g}.",
                )

    def _follow_meter(self) -> None:
        meter = self._world.plant.meters[METER]
        if meter.frozen or self._frozen_at_kw is not None:
            shown_kw = round(meter.readings["p_kw"], 3)
            self._frozen_at_kw = shown_kw if meter.frozen or shown_kw == self._frozen_at_kw else None

    def _hindrance(self) -> str | None:
        world = self._world
        if world.is_stopped is not False or world.is_exiting:
            return "the site is stopped"
        if world.ailments:
            return "a device or meter is faulty"
        if self._frozen_at_kw is not None:
            return "a meter that was frozen has yet to change its value"
        if self._doubt.may_be_untrusted:
            return "the clock may be untrusted"
        if world.plant.frequency_hz != 50:
            return "the frequency is out of its band"
        return None

    def _lack_of_charge(self, name: str, p_kw: float) -> str | None:
        battery, table = self._world.plant.units[name], self._units[name]
        if not isinstance(battery, Battery) or not p_kw:
            return None
        cycle_s = self._world.setting.cycle_s
        ahead_s = max(
            3 * (table["settle_s"] + table["stale_after_s"] + 2 * cycle_s), way_back_s(table, cycle_s)
        )
        left_pct = battery.soc_pct - SOC_PCT[0] if p_kw > 0 else SOC_PCT[1] - battery.soc_pct
        return (
            "the state of charge tapers the power"
            if left_pct * 36 * battery.capacity_kwh < 1.2 * abs(p_kw) * ahead_s
            else None
        )

    def _take_aims(self, outlook: Outlook) -> None:
        world = self._world
        aims = {name: self._aim(name, outlook) for name in self._units}
        reaches = {
            name: outlook.prospects[name].kw if isinstance(aim, str) else Span(aim[0], aim[0])
            for name, aim in aims.items()
        }
        bound = {
            name
            for each in self._bounds
            if self._may_bind(each.side, each.members, each.limit_kw, each.is_metered, reaches)
            for name in each.members
        }
        for name in bound:
            aims[name] = aims[name] if isinstance(aims[name], str) else _MAY_BIND
        tracked = None if bound else self._tracking(outlook)
        for name, aim in aims.items():
            if aim != self._aims.get(name):
                self._since_s[name] = self._since_s[GRID] = world.loop.now_s
        if tracked != self._tracked:
            self._since_s[GRID] = world.loop.now_s
        self._aims, self._tracked = aims, tracked

    def restart_timers(self) -> None:
        self._since_s = dict.fromkeys(self._since_s, self._world.loop.now_s)

    def _aim(self, name: str, outlook: Outlook) -> tuple[float, float] | str:
        prospect, table = outlook.prospects[name], self._units[name]
        if prospect.is_in_doubt:
            return "which plan governs is in doubt"
        if table.get("bus") == "far":
            return "its bus can be switched off"
        if (duty := prospect.duty) is None:
            return unplanned_kw(table), 0.0
        limits = duty.permit.limits[name]
        if "energy_kwh" in limits or duty.permit.grant.total_kw:
            return "an energy cap or an envelope's total may bind"
        if duty.p_kw is None or "stages_kw" in table:
            return "it serves `grid`, or moves in stages"
        p_kw = Span(table["min_kw"], table["max_kw"]).nearest(
            Span(limits["min_kw"], limits["max_kw"]).nearest(duty.p_kw)
        )
        q_kvar = (
            0.0 if duty.q_kvar is None else Span(limits["min_kvar"], limits["max_kvar"]).nearest(duty.q_kvar)
        )
        if (p_kw, q_kvar) != (duty.p_kw, duty.q_kvar or 0.0) and duty.permit.on_violation != "correct":
            return "the request is a violation that is not to be corrected"
        return p_kw, q_kvar

    def _may_bind(
        self, side: int, members: list[str], limit_kw: float, is_metered: bool, reaches: dict[str, Span]
    ) -> bool:
        """With PV and loads at their caps, or at nothing."""
        plant, worst_kw = self._world.plant, 0.0
        for name in members:
            edge_kw = max(side * each for each in reaches[name])
            is_firm = self._units[name]["kind"] == "battery" and reaches[name].low == reaches[name].high == 0
            worst_kw += (edge_kw if is_firm else max(edge_kw, 0)) + _MARGIN * rating_kw(self._units[name])
        if is_metered and plant.feeder:
            worst_kw += (
                (side < 0)
                * 1.2
                * plant.feeder.load_scale
                * -sum(each.real for each in plant.feeder.powers_kva.values())
            )
        elif is_metered:
            worst_kw -= side * plant.base_load_kw
        return worst_kw > limit_kw

    def _tracking(self, outlook: Outlook) -> tuple[float, dict[str, Span]] | None:
        """Batteries move first, so a value that they can reach by themselves must be met."""
        serving = {
            name: duty
            for name, each in outlook.prospects.items()
            if (duty := each.duty)
            and duty.p_kw is None
            and duty.q_kvar is None
            and self._units[name]["kind"] == "battery"
        }
        if (
            not serving
            or outlook.grid_plans > 1
            or any(each.is_in_doubt for each in outlook.prospects.values())
        ):
            return None
        permit, step, *_ = next(iter(serving.values()))
        values, limits = permit.proposal.series.get((GRID, "p_kw")), permit.limits
        is_capped = permit.grant.total_kw or any("energy_kwh" in each for each in limits.values())
        is_fed = all(self._units[name].get("bus") != "far" for name in serving)
        if not values or (target_kw := values[step]) is None or is_capped or not is_fed:
            return None
        if not limits[GRID]["min_kw"] <= target_kw <= limits[GRID]["max_kw"]:
            return None
        spans = {
            name: Span(
                *(
                    Span(self._units[name]["min_kw"], self._units[name]["max_kw"]).nearest(limits[name][key])
                    for key in ("min_kw", "max_kw")
                )
            )
            for name in serving
        }
        return target_kw, spans
