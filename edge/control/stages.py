"""Loads that are shed in stages. For any other device, every setpoint is a level."""

from edge.control.image import Device, Rule
from edge.control.kernel import ROUNDING_KW, clip, kernel
from edge.control.verdicts import rule_on

_FIRST_DWELL_S = 5.0
_LONGEST_DWELL_S = 1800.0
_DWELL_FACTOR = 6.0
_RELEASE_ON_TRIAL_S = 300.0


@kernel
def level_at_or_above(device: Device, setpoint_kw: float) -> float:
    count = device.spec.level_count
    for index in range(count):
        if device.levels_kw[index] >= setpoint_kw - ROUNDING_KW or index == count - 1:
            return float(device.levels_kw[index])
    return setpoint_kw


@kernel
def level_at_or_below(device: Device, setpoint_kw: float) -> float:
    for index in range(device.spec.level_count - 1, -1, -1):
        if device.levels_kw[index] <= setpoint_kw + ROUNDING_KW or index == 0:
            return float(device.levels_kw[index])
    return setpoint_kw


@kernel
def levels_in_reach(device: Device, now_s: float) -> tuple[float, float]:
    """One stage at a time, each once the ramp would have covered it."""
    last_kw = device.output.p_kw
    covered_kw = device.spec.ramp_kw_per_s * (now_s - device.changed_s)
    below_kw = level_at_or_below(device, last_kw - 2 * ROUNDING_KW)
    above_kw = level_at_or_above(device, last_kw + 2 * ROUNDING_KW)
    return (
        below_kw if last_kw - below_kw <= covered_kw else last_kw,
        above_kw if above_kw - last_kw <= covered_kw else last_kw,
    )


@kernel
def must_dwell(device: Device, now_s: float) -> bool:
    """Notes that there is room to release a curbed load, and says whether it has not yet lasted."""
    staging = device.staging
    staging.has_room = True
    dwell_s, lasted_s = max(staging.dwell_s, _FIRST_DWELL_S), now_s - staging.room_since_s
    must = staging.curbed and lasted_s < dwell_s
    if must and device.output.verdict.rule == Rule.NONE:
        rule_on(device.output.verdict, Rule.STAGE_DWELL, dwell_s, lasted_s)
    return must


@kernel
def note_stage(device: Device, level_kw: float, now_s: float) -> None:
    """Ends a cycle. A release that had to be taken back makes the next one wait longer."""
    staging, last_kw = device.staging, device.output.p_kw
    if staging.forced and level_kw > last_kw:
        taken_back = now_s - staging.released_s < _RELEASE_ON_TRIAL_S
        longer_s = clip(_DWELL_FACTOR * staging.dwell_s, _DWELL_FACTOR * _FIRST_DWELL_S, _LONGEST_DWELL_S)
        staging.dwell_s = longer_s if taken_back else 0.0
    if staging.curbed and level_kw < last_kw:
        staging.released_s = now_s
    if not staging.has_room or level_kw != last_kw:
        staging.room_since_s = now_s
    below_demand = level_kw > level_at_or_above(
        device, clip(device.demand.p_kw, device.demand.low_kw, device.demand.high_kw)
    )
    staging.curbed = staging.forced or (staging.curbed and below_demand)
    staging.forced = staging.has_room = False
