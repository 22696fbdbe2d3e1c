"""No plan setpoint without valid authority, and nothing revoked ever runs.

A setpoint that no permit covers must be on its way back: never further out, and home in a ramp's time.
With no permit left, it must also set out at once.
"""

from dataclasses import dataclass

from hil.simulation.messages import Fields
from hil.simulation.oracle.bounds import Bound, bounds_of
from hil.simulation.oracle.outlook import Outlook, Prospect, Span, unplanned_kw
from hil.simulation.sites import rating_kw
from hil.simulation.world import World

_REGISTER_KW = 0.002
_ROOM_SHARE = 0.05  # of a rating, for the margins that the gateway keeps
_SWING = 2  # a battery may have its whole range to cross
_SPARE_CYCLES = 3
_SETTING_OUT_CYCLES = 2.5  # a curve's first cycle is at its start; the half is for a late cycle


@dataclass
class _Track:
    """Of one quantity of one device."""

    name: str
    unit: str
    way_back_s: float
    last: float | None = None  # None if the gateway may not know it
    grounds: object = None  # a curve begins anew when they change
    outside_since_s: float = 0.0
    still_since_s: float | None = None  # None once it has set out
    seen: float = 0.0  # the last, also across a start
    was_hastened: bool = False  # its last move may have been to relieve a limit


def way_back_s(unit: Fields, cycle_s: float) -> float:
    timers_s = unit.get("min_on_s", 0) + unit.get("min_off_s", 0)
    return float(_SWING * rating_kw(unit) / unit["ramp_kw_per_s"] + _SPARE_CYCLES * cycle_s + timers_s)


class Setpoints:
    def __init__(self, world: World) -> None:
        self._world, setting = world, world.setting
        self._switching_until_s = 0.0
        self._bounds = bounds_of(setting)
        self._tracks = {
            name: [_Track(name, each, way_back_s(unit, setting.cycle_s)) for each in ("kW", "kvar")]
            for name, unit in setting.units.items()
        }

    def see_start(self) -> None:
        """It ramps from the reading, and its curves begin anew."""
        for tracks in self._tracks.values():
            for track in tracks:
                track.last = track.grounds = None

    def see_operation(self, name: str) -> None:
        if (switch := self._world.setting.devices[name])["kind"] in ("breaker", "disconnector"):
            self._switching_until_s = (
                self._world.loop.now_s + switch["travel_s"] + self._world.setting.cycle_s
            )

    def judge(self, outlook: Outlook) -> None:
        world = self._world
        for name, (active, reactive) in self._tracks.items():
            unit, prospect, table = (
                world.plant.units[name],
                outlook.prospects[name],
                world.setting.units[name],
            )
            if not unit.online or unit.reply_s:
                world.counts["authority", "excused: a dead or slow device has an older setpoint"] += 1
                active.last = active.grounds = reactive.last = reactive.grounds = None
                continue
            if not table["min_kw"] - _REGISTER_KW <= unit.setpoint_kw <= table["max_kw"] + _REGISTER_KW:
                world.fail("limits", f"{name} was set to {unit.setpoint_kw:g} kW, beyond its rating.")
            world.counts[
                "authority", "setpoints under a permit" if prospect.permits else "setpoints under none"
            ] += 1
            world.counts["revoked", "setpoints that a revoked plan would have set"] += prospect.is_revoked
            self._follow(active, unit.setpoint_kw, prospect.kw, prospect)
            self._follow(reactive, unit.setpoint_kvar, prospect.kvar, prospect)

    def _follow(self, track: _Track, value: float, allowed: Span, prospect: Prospect) -> None:
        world, now_s, last = self._world, self._world.loop.now_s, track.last
        if track.unit == "kW" and value != track.seen:
            side = 1 if track.seen > 0 else -1
            track.was_hastened = abs(value) < abs(track.seen) and self._may_press(track.name, side)
        track.last = track.seen = value
        is_inside = allowed.low - _REGISTER_KW <= value <= allowed.high + _REGISTER_KW
        track.was_hastened &= not prospect.duty  # a curve starts from where the plan leaves it
        grounds = allowed, bool(prospect.permits)
        if is_inside or grounds != track.grounds:
            track.grounds, track.outside_since_s, track.still_since_s = grounds, now_s, now_s
        if is_inside:
            return
        check = "revoked" if prospect.is_revoked else "authority"
        said = (
            f"{track.name} is set to {value:g} {track.unit}, and may have {allowed.low:g} to {allowed.high:g}"
        )
        if last is not None and abs(value - allowed.widened(last, last).nearest(value)) > _REGISTER_KW:
            world.fail(check, f"{said}. It was at {last:g}.")
        if excuse := self._wait():
            world.counts[check, f"excused: {excuse}"] += 1
            track.outside_since_s = now_s
            track.still_since_s = None if track.still_since_s is None else now_s
        elif now_s > track.outside_since_s + track.way_back_s:
            world.fail(check, f"{said}. It has had {now_s - track.outside_since_s:g} s to get there.")
        else:
            world.counts[check, "setpoints on their way back"] += 1
        if prospect.permits or track.still_since_s is None:
            return
        if last is not None and value != last:
            world.counts[check, "setpoints that set out in time"] += 1
            track.still_since_s = None
        elif excuse := self._reason_to_stay(track, 1 if value < allowed.low else -1):
            world.counts[check, f"excused from setting out: {excuse}"] += 1
            track.still_since_s = now_s
        elif (for_s := now_s - track.still_since_s) > self._setting_out_s(track):
            world.fail(check, f"{said}. It has not moved in {for_s:g} s with no permit.")

    def _setting_out_s(self, track: _Track) -> float:
        setting = self._world.setting
        unit = setting.units[track.name]
        timers_s = unit.get("min_on_s", 0) + unit.get("min_off_s", 0) if track.unit == "kW" else 0
        return _SETTING_OUT_CYCLES * setting.cycle_s + timers_s

    def _reason_to_stay(self, track: _Track, side: int) -> str | None:
        if "stages_kw" in self._world.setting.units[track.name]:
            return "a stage waits for its ramp"
        if track.was_hastened:
            return "a limit may have taken it ahead of its curve"
        if track.unit == "kW":
            lacks_room = self._may_press(track.name, side)
        else:
            on_network = (each for each in self._bounds if each.kind in ("current", "voltage"))
            lacks_room = any(map(self._may_lack_room, on_network))
        return "a limit may lack room" if lacks_room else None

    def _may_press(self, name: str, side: int) -> bool:
        return any(
            self._may_lack_room(each) for each in self._bounds if each.side == side and name in each.members
        )

    def _may_lack_room(self, bound: Bound) -> bool:
        """If each member were at the worst of its power, its setpoint and its rest."""
        world, plant = self._world, self._world.plant
        if world.ailments:  # room is then kept for what cannot be seen
            return True
        worst_kw = 0.0
        if bound.is_metered:
            worst_kw = bound.side * (plant.grid_kw - sum(unit.p_kw for unit in plant.units.values()))
        for name in bound.members:
            unit, table = plant.units[name], world.setting.units[name]
            worst_kw += max(bound.side * each for each in (unit.p_kw, unit.setpoint_kw, unplanned_kw(table)))
            worst_kw += _ROOM_SHARE * rating_kw(table)
        return worst_kw > bound.limit_kw

    def _wait(self) -> str | None:
        plant = self._world.plant
        if plant.frequency_hz != 50:
            return "a frequency excursion keeps a device where it is"
        if self._world.loop.now_s < self._switching_until_s:
            return "setpoints stay while a switch moves"
        return None
