"""From raw readings to what can be trusted, and to the room that each site limit leaves."""

import math

from edge.control.belief import attainable, start_belief, update_belief
from edge.control.caches import LINE_BYTES, prefetch
from edge.control.condition import is_asleep, notice_condition, watch_condition, within_live_range
from edge.control.frozen import watch_stillness
from edge.control.image import Cycle, Device, Kind, Node
from edge.control.kernel import clip, kernel
from edge.control.records import Table, offset_of
from edge.control.signals import plausible, watch
from edge.control.stages import level_at_or_below
from edge.control.window import add_to_window, reset_window

_PLAUSIBLE_RATINGS = 1.5
_DEVICES_AHEAD = 3  # the processor cannot foresee a stride as long as a device
_BUSY_BYTES = offset_of(Device, "staging") + LINE_BYTES


@kernel
def observe(cycle: Cycle, devices: Table[Device], nodes: Table[Node]) -> None:
    for node in nodes:
        node.low_kw, node.high_kw = 0.0, 0.0
    low_kw = high_kw = power_kw = surprise_kw = 0.0
    one_returned = False
    for index, device in enumerate(devices):
        _fetch(devices[min(index + _DEVICES_AHEAD, len(devices) - 1)])
        least_kw, most_kw = _expected_kw(device)
        one_returned |= _observe_device(device, cycle)
        surprise_kw += device.power.value - clip(device.power.value, least_kw, most_kw)
        low_kw += device.belief.low_kw
        high_kw += device.belief.high_kw
        power_kw += device.power.value
        nodes[device.spec.node].low_kw += device.belief.under_kw
        nodes[device.spec.node].high_kw -= device.belief.over_kw
    _observe_meter(cycle, low_kw, high_kw, power_kw, one_returned)
    watch_stillness(cycle, surprise_kw)
    _set_bounds(cycle, devices, nodes)


@kernel
def _fetch(device: Device) -> None:
    for offset in range(0, _BUSY_BYTES, LINE_BYTES):
        prefetch(device, offset)


@kernel
def _expected_kw(device: Device) -> tuple[float, float]:
    """What its next reading may be through setpoints alone. Those that follow a live limit lead nothing."""
    belief, last_kw = device.belief, device.power.value
    if not device.power.fresh or (device.has_condition and within_live_range(device, last_kw) != last_kw):
        return last_kw, last_kw
    told_kw = attainable(belief, device.output.p_kw) + belief.bias_kw
    return min(belief.low_kw, told_kw), max(belief.high_kw, told_kw)


@kernel
def _observe_device(device: Device, cycle: Cycle) -> bool:
    """Returns whether its reading has just come back, or its sleep has put an end to an old one."""
    spec, reading, belief, now_s = device.spec, device.reading, device.belief, cycle.now_s
    was_fresh, range_kw = device.power.fresh, _PLAUSIBLE_RATINGS * spec.rating_kw
    notice_condition(device)
    watch(device.power, plausible(reading.p_kw, -range_kw, range_kw), reading.at_s, spec.stale_after_s, now_s)
    if math.isnan(device.output.p_kw):
        _take_over(device)
    if spec.kind == Kind.BATTERY:
        watch(device.soc, plausible(reading.soc_pct, 0.0, 100.0), reading.at_s, spec.stale_after_s, now_s)
        if not device.soc.is_new:
            device.soc.value -= device.output.p_kw * cycle.elapsed_s / spec.kws_per_pct

    if device.has_condition:
        watch_condition(device, now_s)
    if device.dead:
        if device.power.fresh:  # so it still takes our setpoints
            reset_window(belief.setpoints, device.output.p_kw, device.output.p_kw, now_s)
        device.power.value, device.power.fresh, device.power.usable = 0.0, False, False
    if not device.power.fresh:
        last_kw = device.power.value
        if is_asleep(device):
            device.power.value = 0.0
        # The meter still sees it, so whatever it does from here on shows up in the base.
        belief.low_kw = belief.high_kw = device.power.value
        belief.bias_kw = belief.over_kw = belief.under_kw = 0.0
        return device.power.value != last_kw
    if not was_fresh:
        # Until it has had time to follow us, it may be following whatever it was told before.
        power_kw, setpoint_kw = device.power.value, device.output.p_kw
        reset_window(belief.setpoints, min(power_kw, setpoint_kw), max(power_kw, setpoint_kw), now_s)
        start_belief(device, now_s)
    update_belief(device, now_s)
    return not was_fresh


@kernel
def _take_over(device: Device) -> None:
    """The first setpoint ramps from what the device is doing. For a load that would be shedding it."""
    spec = device.spec
    ramps = device.power.fresh and (spec.kind != Kind.LOAD or device.may_be_shed)
    found_kw = clip(device.power.value, spec.min_kw, spec.max_kw) if ramps else spec.safe_kw
    device.output.p_kw = level_at_or_below(device, found_kw)


@kernel
def _observe_meter(cycle: Cycle, low_kw: float, high_kw: float, power_kw: float, one_returned: bool) -> None:
    """The base is the meter less the devices, but the two are not read at the same instant.

    Their plain difference would echo each of our own moves back as a load step. So the base moves only
    as far as it must to fit the meter with some sum that the devices had within the meter's delay.
    """
    meter, reading, sums, was_fresh = cycle.meter, cycle.meter_reading, cycle.device_sums, cycle.meter.fresh
    meter_kw = plausible(reading.p_kw, -cycle.meter_range_kw, cycle.meter_range_kw)
    watch(meter, meter_kw, reading.at_s, cycle.meter_stale_after_s, cycle.now_s)
    cycle.base_is_new = one_returned or not was_fresh
    if cycle.base_is_new:
        reset_window(sums, low_kw, high_kw, cycle.now_s)
        cycle.base_kw = meter.value - power_kw
    add_to_window(sums, low_kw, high_kw, cycle.now_s)
    if meter.is_new:
        cycle.base_kw = clip(cycle.base_kw, meter.value - sums.high, meter.value - sums.low)


@kernel
def _set_bounds(cycle: Cycle, devices: Table[Device], nodes: Table[Node]) -> None:
    """On entry each node holds the margins of its own devices."""
    grid = nodes[len(nodes) - 1]
    for node in nodes[: len(nodes) - 1]:
        nodes[node.parent].low_kw += node.low_kw
        nodes[node.parent].high_kw += node.high_kw
        node.low_kw += node.min_kw
        node.high_kw += node.max_kw
    grid.low_kw = grid.low_kw + grid.min_kw - cycle.base_kw if cycle.meter.fresh else -math.inf
    grid.high_kw = grid.high_kw + grid.max_kw - cycle.base_kw if cycle.meter.fresh else math.inf
    for device in devices:
        if not device.power.fresh:
            _reserve_for_lost(device, nodes)


@kernel
def _reserve_for_lost(device: Device, nodes: Table[Node]) -> None:
    """No meter sees a group. Its lost member may hold any setpoint that it has been sent, or have tripped."""
    sent, last_kw = device.belief.setpoints, device.power.value
    sent.low, sent.high = min(sent.low, device.output.p_kw), max(sent.high, device.output.p_kw)
    # Room for a sleeping inverter's last cap would keep the group's batteries idle all night.
    most_kw = device.output.p_kw if is_asleep(device) else sent.high
    index = device.spec.node
    for _ in range(len(nodes)):
        node = nodes[index]
        if index == len(nodes) - 1 or device.dead:
            break
        node.low_kw += last_kw - min(sent.low, last_kw, 0.0)
        node.high_kw -= max(most_kw, last_kw, 0.0) - last_kw
        index = node.parent
