"""A battery's true throughput stays within its permit's cap, across renewals and restarts."""

from collections import defaultdict

from hil.simulation.messages import Proposal
from hil.simulation.oracle.outlook import Outlook, unplanned_kw
from hil.simulation.sites import rating_kw
from hil.simulation.world import World

_CRASHES_SHARE = 0.05  # each may give a hundredth of the cap back
_SPARE_CYCLES = 3


class Energy:
    """It books only what nothing but the capped plan can explain, so its count is never too high."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._batteries = {
            name: unit for name, unit in world.setting.units.items() if unit["kind"] == "battery"
        }
        self._spent_kwh: dict[tuple[Proposal, str], float] = defaultdict(float)
        self._last_kw = dict.fromkeys(self._batteries, 0.0)
        self._judged_s = 0.0

    def see_leap(self) -> None:
        """A wrong future clears the counts of the proposals whose end it has passed."""
        self._world.counts["limits", "excused: a leap of the clock cleared an energy count"] += len(
            self._spent_kwh
        )
        self._spent_kwh.clear()

    def judge(self, outlook: Outlook) -> None:
        world, cycle_s = self._world, self._world.setting.cycle_s
        elapsed_s, self._judged_s = min(world.loop.now_s - self._judged_s, cycle_s), world.loop.now_s
        for name, table in self._batteries.items():
            permits, unit = outlook.prospects[name].permits, world.plant.units[name]
            is_held_out = abs(unit.setpoint_kw) >= max(self._last_kw[name], abs(unplanned_kw(table)) + 0.01)
            self._last_kw[name] = abs(unit.setpoint_kw)
            if len(permits) != 1 or (cap_kwh := permits[0].limits[name].get("energy_kwh")) is None:
                continue
            if is_held_out and not world.ailments and world.plant.frequency_hz == 50:
                account = permits[0].proposal, name
                self._spent_kwh[account] += abs(unit.p_kw) * elapsed_s / 3600
                world.counts["limits", "cycles under an energy cap"] += 1
                slack_kwh = _CRASHES_SHARE * cap_kwh + rating_kw(table) * _SPARE_CYCLES * cycle_s / 3600
                if (spent_kwh := self._spent_kwh[account]) > cap_kwh + slack_kwh:
                    world.fail(
                        "limits",
                        f"{name} has moved {spent_kwh:.3g} kWh; the {permits[0]} allows {cap_kwh:.3g}.",
                    )
