"""A site file as the kernel's tables."""

import math

import numpy as np

from edge.control import image
from edge.control.kernel import NONE
from edge.control.nearest import Variable
from edge.control.records import fill, new_table
from edge.protocol.messages import GRID
from edge.site.device import Device
from edge.site.site import PowerLimits, Site

_PLAUSIBLE_SITE_SIZES = 10.0
POLL_CYCLES = 2  # one for a setpoint to go out, one for its effect to be read
# Power that tapers with the energy left, but acts late, overshoots unless the taper is e times the delay.
_LOOK_AHEAD_DELAYS = 3.0
_NIMBLE_FACTOR = 3.0
_LEAST_ON_OF_RATING = 0.05
# Slack and probe, as shares of the rating. A battery's probe must clear the dead band around zero.
_BATTERY_MARGINS = (0.02, 0.05)
_CAP_MARGINS = (0.0025, 0.0025)
# What the devices may move with nothing to show on the grid meter.
_LEEWAY_OF_SMALLEST_RATING = 0.1
_LEEWAY_REGISTER_STEPS = 2.0
# A meter that reports only changes has a deadband to suit the whole site, however small one device is.
_DEADBAND_OF_ALL_RATINGS = 0.02
_MOST_DEADBAND_OF_BATTERY = 0.5  # or the smallest could run to its rating unnoticed


class SiteTables:
    def __init__(self, site: Site) -> None:
        self.device_names: list[str] = []
        self.node_names: list[str] = []
        self.cycles = new_table(image.Cycle, 1)
        self.devices = new_table(image.Device, len(site.controlled))
        self.nodes = new_table(image.Node, len(site.groups) + 1)

        nested = {member for group in site.groups.values() for member in group.members}
        outermost = [name for name in (*site.groups, *site.controlled) if name not in nested]
        self._add_node(site, GRID, site.grid or PowerLimits(), outermost)
        specs = self.devices["spec"]
        # On a network, reactive power is a variable of its own.
        self.reactive_devices = np.flatnonzero(specs["max_kva"] < math.inf).tolist() if site.network else []
        self.variables = new_table(Variable, len(specs) + len(self.reactive_devices))
        self.variables["weight"][:] = [*specs["rating_kw"], *specs["rating_kw"][self.reactive_devices]]
        self.variables["straight_until"][:] = math.inf
        self.counted_restraints = {
            name: device.restraint
            for name, device in zip(self.device_names, self.devices, strict=True)
            if site.devices[name].max_operations_per_day
        }
        spans_s = self.devices["belief"]["setpoints"]["span_s"]
        longest_s = self.cycles[0].longest_settling_s = spans_s.max(initial=0)
        specs["nimble"][:] = _NIMBLE_FACTOR * spans_s <= longest_s
        fill(self.cycles[0], any_nimble=specs["nimble"].any(), any_staged=specs["level_count"].any())
        _fill_cycle(self.cycles[0], site)
        _fill_stillness(self.cycles[0], site)

    def take_curves(self, site: Site) -> None:
        """After the site's safe curves have been replaced."""
        for name, row in zip(self.device_names, self.devices, strict=True):
            _fill_curve(row, site.devices[name])

    def end_days_by(self, latest_ms: int) -> None:
        """After a reset of the clock: a day that ends in the wrong future would never give a new count."""
        for restraint in self.counted_restraints.values():
            restraint.day_until_ms = min(restraint.day_until_ms, latest_ms)

    def _add_node(self, site: Site, name: str, limits: PowerLimits, members: list[str]) -> int:
        first = len(self.device_names)
        inner = [
            self._add_node(site, member, site.groups[member], site.groups[member].members)
            for member in members
            if member in site.groups
        ]
        index = len(self.node_names)
        self.node_names.append(name)
        for child in inner:
            self.nodes[child].parent = index
        for member in members:
            if member not in site.groups:
                _fill_device(self.devices[len(self.device_names)], site.devices[member], index, site.cycle_s)
                _fill_restraint(self.devices[len(self.device_names)].restraint, site.devices[member], site)
                self.device_names.append(member)
        fill(
            self.nodes[index],
            first=first,
            end=len(self.device_names),
            parent=NONE,
            min_kw=-math.inf if limits.max_import_kw is None else -limits.max_import_kw,
            max_kw=math.inf if limits.max_export_kw is None else limits.max_export_kw,
        )
        return index


def _fill_cycle(cycle: image.Cycle, site: Site) -> None:
    fill(cycle, period_s=site.cycle_s, previous_s=math.nan, max_moving=site.max_moving or 0)
    cycle.any_timed = any(
        device.min_interval_s or device.min_on_s or device.min_off_s or device.max_operations_per_day
        for device in site.controlled.values()
    )
    if site.frequency:
        fill(cycle, nominal_hz=site.frequency.nominal_hz, deadband_hz=site.frequency.deadband_hz)
    cycle.frequency.at_s = cycle.frequency.usable_from_s = -math.inf
    cycle.meter.at_s = cycle.meter_reading.at_s = cycle.meter.usable_from_s = -math.inf
    cycle.device_sums.span_s = POLL_CYCLES * site.cycle_s
    if site.grid is None:
        return
    meter, limits_kw = site.devices[site.grid.meter], (site.grid.max_export_kw, site.grid.max_import_kw)
    cycle.device_sums.span_s += meter.settle_s
    cycle.meter_stale_after_s = meter.stale_after_s
    cycle.needs_meter = limits_kw != (None, None) or site.network is not None
    # Only an import limit says how much the loads that the gateway does not know might draw.
    size_kw = sum(filter(None, limits_kw)) + sum(device.rating_kw for device in site.controlled.values())
    cycle.meter_range_kw = 1e7 if site.grid.max_import_kw is None else _PLAUSIBLE_SITE_SIZES * size_kw


def _fill_stillness(cycle: image.Cycle, site: Site) -> None:
    devices = site.controlled.values()
    meters = [site.devices[site.grid.meter]] if site.grid else []
    smallest_kw = min((device.rating_kw for device in devices), default=0)
    step_kw = max((device.resolution_kw for device in (*devices, *meters)), default=0)
    battery_kw = min((device.rating_kw for device in devices if device.kind == "battery"), default=math.inf)
    all_kw = sum(device.rating_kw for device in devices)
    deadband_kw = min(_DEADBAND_OF_ALL_RATINGS * all_kw, _MOST_DEADBAND_OF_BATTERY * battery_kw)
    fill(
        cycle.stillness,
        leeway_kw=max(
            _LEEWAY_OF_SMALLEST_RATING * smallest_kw, _LEEWAY_REGISTER_STEPS * step_kw, deadband_kw
        ),
        patience_s=max(cycle.longest_settling_s + cycle.device_sums.span_s, cycle.meter_stale_after_s),
        late_for_s=cycle.longest_settling_s + max((device.stale_after_s for device in devices), default=0),
        value_kw=math.nan,
    )


def _fill_restraint(row: image.Restraint, device: Device, site: Site) -> None:
    off_kw, span_kw = device.max_kw if device.kind == "load" else 0.0, device.max_kw - device.min_kw
    droop_hz = (
        device.droop_pct / 100 * site.frequency.nominal_hz
        if device.droop_pct and site.frequency
        else math.inf
    )
    fill(
        row,
        off_kw=off_kw,
        least_on_kw=off_kw - device.levels_kw[-2]
        if device.levels_kw
        else _LEAST_ON_OF_RATING * device.rating_kw,
        min_interval_s=device.min_interval_s,
        min_on_s=device.min_on_s,
        min_off_s=device.min_off_s,
        max_operations=device.max_operations_per_day or math.inf,
        longest_turn_s=span_kw / device.ramp_kw_per_s + device.settle_s,
        droop_kw_per_hz=device.rating_kw / droop_hz,
        on_side=math.nan,
    )


def _fill_curve(row: image.Device, device: Device) -> None:
    row.spec.curve_length = len(device.safe_curve)
    for point, (time_s, share) in enumerate(device.safe_curve):
        row.curve_times_s[point], row.curve_shares[point] = time_s, share


def _fill_device(row: image.Device, device: Device, node: int, cycle_s: float) -> None:
    slack_share, probe_share = _BATTERY_MARGINS if device.kind == "battery" else _CAP_MARGINS
    largest_kvar = max(-device.min_kvar, device.max_kvar)
    delay_s = device.settle_s + device.stale_after_s + POLL_CYCLES * cycle_s
    look_ahead_s = max(_LOOK_AHEAD_DELAYS * delay_s, device.rating_kw / device.ramp_kw_per_s)
    kws_per_pct = device.capacity_kwh * 3600 / 100
    fill(
        row.spec,
        kind=image.Kind[device.kind.upper()],
        node=node,
        min_kw=device.min_kw,
        max_kw=device.max_kw,
        rating_kw=device.rating_kw,
        least_slack_kw=max(slack_share * device.rating_kw, device.resolution_kw),
        least_probe_kw=max(probe_share * device.rating_kw, device.resolution_kw),
        min_kvar=device.min_kvar,
        max_kvar=device.max_kvar,
        max_kva=(device.max_kva or max(device.rating_kw, largest_kvar)) if largest_kvar else math.inf,
        ramp_kw_per_s=device.ramp_kw_per_s,
        stale_after_s=device.stale_after_s,
        free_kw=device.free_kw,
        safe_kw=device.safe_kw,
        unplanned_kw=device.unplanned_kw,
        min_soc_pct=device.min_soc_pct,
        max_soc_pct=device.max_soc_pct,
        kws_per_pct=kws_per_pct,
        kw_per_pct=kws_per_pct / look_ahead_s,
        level_count=len(device.levels_kw),
        has_default=device.default_kw is not None,
        sheddable=device.shed_for_site_limits,
    )
    row.levels_kw[: len(device.levels_kw)] = device.levels_kw
    _fill_curve(row, device)
    for signal in (row.power, row.soc, row.condition.signal):
        signal.at_s = signal.usable_from_s = -math.inf
    fill(row.condition, low_kw=-math.inf, high_kw=math.inf, available_from_s=-math.inf)
    # A device that has never answered may be doing anything.
    span_s = device.settle_s + POLL_CYCLES * cycle_s
    fill(row.belief.setpoints, span_s=span_s, low=device.min_kw, high=device.max_kw)
    fill(row.output, p_kw=math.nan, plan=NONE, mode=image.Mode.SAFE, following=True)
    row.reading.at_s = row.changed_s = row.staging.released_s = -math.inf
    row.aim_kw = math.nan
    row.may_be_shed = device.shed_for_site_limits or device.unplanned_kw != device.free_kw
