"""Which devices are moved, how far and which way, and which meters should see it. No I/O."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from edge.site.device import Device
from edge.site.radial import reach
from edge.site.site import Site

_LEAST_ROOM_OF_MOVE = 0.25
_BINDS_ABOVE_CAP = 0.9
_SMALLEST_PROBE = 1e-3  # of the move: watts taken for kilowatts then give the move itself


class Course(NamedTuple):
    """The setpoint goes to and fro, from `base_kw` to at most `swing_kw` beyond it."""

    base_kw: float
    swing_kw: float
    first_kw: float  # the first swing, which grows for as long as the answer stays small
    approach_kw: tuple[float, ...] = ()  # caps on the way to `base_kw`, none of which should curtail it


@dataclass(frozen=True)
class Moves:
    """The test that the user agrees to."""

    sizes_kw: dict[str, float]
    wait_s: float | None  # None leaves it to each device's settle_s

    @staticmethod
    def can_test(device: Device) -> bool:
        """A stage is an interruption, and no small move."""
        return device.takes_setpoint and not device.stages_kw

    @classmethod
    def of(cls, site: Site, names: Collection[str], move_pct: float, wait_s: float | None) -> "Moves":
        chosen = {name: device for name, device in site.devices.items() if name in names}
        in_turn = sorted(chosen, key=lambda name: chosen[name].kind)
        return cls({name: chosen[name].rating_kw * move_pct / 100 for name in in_turn}, wait_s)

    def at_rest(self, site: Site) -> Site:
        """The site with no defaults, so that a device is at its safe value unless it is being moved.

        A battery never gets far from there, so its safe curve is cut to what its ramp needs for the move.
        """
        devices = dict(site.devices)
        for name, device in site.controlled.items():
            devices[name] = device = device.model_copy(update={"default_kw": None})
            if device.kind == "battery" and name in self.sizes_kw:
                end_s = min(self.sizes_kw[name] / device.ramp_kw_per_s, device.safe_curve[-1][0])
                device.safe_curve = [(0.0, 1.0), (end_s, 0.0)]
        return site.model_copy(update={"devices": devices})


def pacing_s(device: Device) -> float:
    """How long the checker may keep it from its next setpoint."""
    return device.min_interval_s + max(device.min_on_s, device.min_off_s)


def courses(device: Device, size_kw: float, reading_kw: float, soc_pct: float | None) -> list[Course]:
    """To be tried in turn. Empty if the device has no room."""
    safe_kw, least_kw = device.safe_kw, _LEAST_ROOM_OF_MOVE * size_kw
    up_kw, down_kw = min(size_kw, device.max_kw - safe_kw), -min(size_kw, safe_kw - device.min_kw)
    if device.kind == "battery":
        is_low = soc_pct is not None and soc_pct < (device.min_soc_pct + device.max_soc_pct) / 2
        swings_kw = (down_kw, up_kw) if is_low else (up_kw, down_kw)
        return [_probing(device, swing_kw) for swing_kw in swings_kw if abs(swing_kw) >= least_kw]
    if device.kind == "pv" and up_kw >= least_kw and abs(reading_kw) >= _BINDS_ABOVE_CAP * safe_kw:
        return [_probing(device, up_kw)]

    # Its safe value curtails nothing, and a cap shows only where it binds. So a third of the move makes sure.
    side, floor_kw = (1, 0.0) if device.kind == "pv" else (-1, -device.max_kw)
    given_kw = min(abs(reading_kw), abs(safe_kw))
    third_kw = min(size_kw, given_kw - floor_kw) / 3
    if 3 * third_kw < least_kw:
        return []
    swing_kw, slack_kw = -side * 2 * third_kw, abs(safe_kw) - given_kw
    steps = math.ceil(slack_kw / (size_kw * 2 / 3))
    approach_kw = tuple(safe_kw - side * slack_kw * step / steps for step in range(1, steps + 1))
    return [Course(side * (given_kw - third_kw), swing_kw, swing_kw, approach_kw)]


def _probing(device: Device, swing_kw: float) -> Course:
    flash = getattr(device.profile.controls.p_kw, "flash", None)
    deadband_kw = device.rating_kw * flash.deadband_pct / 100 if flash else 0.0
    share = max(_SMALLEST_PROBE, max(2 * device.resolution_kw, 1.25 * deadband_kw) / abs(swing_kw))
    return Course(device.safe_kw, swing_kw, min(share, 1) * swing_kw)


def meters_over(site: Site, name: str) -> list[str]:
    """The grid meter, and those whose branch the device's power takes with the switches as normal."""
    meters = [site.grid.meter] if site.grid else []
    if site.network is None:
        return meters
    network, bus = site.network.model, site.devices[name].bus
    sources = [source.bus for source in network.sources]
    closed = [switch for switch in network.switches if switch.closed]

    def is_fed_without(branch: str | None) -> bool:
        return bus in reach(sources, [*closed, *(each for each in network.branches if each.name != branch)])

    feeders = {
        meter: each.branch for meter, each in site.devices.items() if each.branch and meter not in meters
    }
    if not is_fed_without(None):
        return meters
    return meters + [meter for meter, branch in feeders.items() if not is_fed_without(branch)]
