"""Learning how each device answers its setpoints.

A reading is judged against every setpoint of the last `settle_s`, and a belief moves only as far as the
reading forces it to. So a device that is merely late teaches nothing, and the loop does not swing.
"""

import math

from edge.control.image import Belief, Device, Kind
from edge.control.kernel import clip, kernel
from edge.control.window import add_to_window

_PROBE_OF_POWER = 0.01
# A battery that misses by less than this has a gain error to make up for, not a limit of its own.
_BATTERY_SLACK_OF_POWER = 0.15
_ASTRAY_OF_RATING = 0.1
_NOISE_OF_RATING = 0.005
_GROWTH_FACTOR = 4.0
_FORGETS_AFTER_S = 120.0  # while a device is held below its reach, what it once lacked is old news


@kernel
def _within(belief: Belief, setpoint_kw: float, reach_kw: float) -> float:
    return belief.side * min(belief.side * setpoint_kw, reach_kw)


@kernel
def attainable(belief: Belief, setpoint_kw: float) -> float:
    """The part of a setpoint that the device can act on."""
    return _within(belief, setpoint_kw, belief.reach_kw)


@kernel
def counted(belief: Belief, setpoint_kw: float) -> float:
    """What a setpoint counts for against a limit: a little more than the device was last able to give."""
    return _within(belief, setpoint_kw, belief.reach_kw + belief.probe_kw)


@kernel
def _slack_kw(device: Device, given_kw: float) -> float:
    """By how much a device may miss its setpoint and still be following it."""
    share = _BATTERY_SLACK_OF_POWER if device.spec.kind == Kind.BATTERY else _PROBE_OF_POWER
    return share * abs(given_kw) + device.spec.least_slack_kw


@kernel
def start_belief(device: Device, now_s: float) -> None:
    """PV and loads start out able to do what they are doing, and batteries able to do anything."""
    belief, power_kw = device.belief, device.power.value
    belief.side = -1.0 if device.spec.kind == Kind.LOAD else 1.0
    belief.reach_kw = 2 * device.spec.rating_kw
    if device.spec.kind != Kind.BATTERY:
        belief.reach_kw = max(belief.side * power_kw, 0.0) + _slack_kw(device, power_kw)
    belief.bias_kw, belief.trial_kw = 0.0, belief.reach_kw
    belief.growth_kw = _slack_kw(device, power_kw)
    belief.grows_at_s = now_s + belief.setpoints.span_s
    belief.unseen_low_kw = belief.unseen_high_kw = device.output.p_kw
    belief.seen_low_kw = belief.seen_high_kw = power_kw


@kernel
def update_belief(device: Device, now_s: float) -> None:
    belief, power_kw, setpoint_kw = device.belief, device.power.value, device.output.p_kw
    add_to_window(belief.setpoints, setpoint_kw, setpoint_kw, now_s)
    if device.power.is_new:
        _learn(device, now_s)

    # Some devices report later than they act, so a setpoint that has not shown yet may be in force.
    belief.unseen_low_kw = clip(belief.unseen_low_kw, belief.setpoints.low, setpoint_kw)
    belief.unseen_high_kw = clip(belief.unseen_high_kw, setpoint_kw, belief.setpoints.high)
    belief.low_kw = min(power_kw, attainable(belief, belief.unseen_low_kw) + belief.bias_kw)
    belief.high_kw = max(power_kw, attainable(belief, belief.unseen_high_kw) + belief.bias_kw)
    _forget_what_has_shown(device)

    unused_probe_kw = belief.side * belief.probe_kw if belief.short else 0.0
    belief.over_kw = max(belief.bias_kw, 0.0) + max(-unused_probe_kw, 0.0)
    belief.under_kw = max(-belief.bias_kw, 0.0) + max(unused_probe_kw, 0.0)
    astray = abs(belief.bias_kw) > _ASTRAY_OF_RATING * device.spec.rating_kw
    device.output.following = not (astray or (belief.short and device.spec.kind == Kind.BATTERY))


@kernel
def _forget_what_has_shown(device: Device) -> None:
    """Or each setpoint of a retreat would be doubted in turn, as the one before it grew too old."""
    belief, power_kw = device.belief, device.power.value
    noise_kw = _NOISE_OF_RATING * device.spec.rating_kw
    way_kw = attainable(belief, device.output.p_kw) + belief.bias_kw - power_kw
    belief.seen_low_kw = power_kw if way_kw < -noise_kw else min(belief.seen_low_kw, power_kw)
    belief.seen_high_kw = power_kw if way_kw > noise_kw else max(belief.seen_high_kw, power_kw)
    if belief.seen_low_kw <= belief.low_kw + noise_kw:
        belief.unseen_low_kw = math.inf
    if belief.seen_high_kw >= belief.high_kw - noise_kw:
        belief.unseen_high_kw = -math.inf


@kernel
def _learn(device: Device, now_s: float) -> None:
    belief, power_kw, rating_kw = device.belief, device.power.value, device.spec.rating_kw
    low_kw, high_kw = belief.setpoints.low, belief.setpoints.high
    slack = _slack_kw(device, power_kw)
    belief.probe_kw = _PROBE_OF_POWER * abs(power_kw) + device.spec.least_probe_kw

    least_asked_kw = clip(0.0, low_kw, high_kw)
    side = 1.0 if least_asked_kw > 0 else -1.0
    shown_reach_kw = max(side * power_kw + slack, 0.0)
    belief.short = shown_reach_kw < abs(least_asked_kw)
    if belief.short:
        belief.side, belief.reach_kw, belief.trial_kw = side, shown_reach_kw, shown_reach_kw
        belief.bias_kw = power_kw - side * shown_reach_kw
        belief.growth_kw = 2 * belief.probe_kw
        belief.grows_at_s = now_s + belief.setpoints.span_s
        return

    belief.reach_kw = max(belief.reach_kw, belief.side * power_kw + slack)
    was_tried = belief.side * least_asked_kw >= belief.trial_kw
    if now_s >= belief.grows_at_s + (0.0 if was_tried else _FORGETS_AFTER_S):
        # It has kept up with its last trial, so more may be had. Ever longer strides find out how
        # much, and a wrong guess costs no more than the last right one gained.
        belief.reach_kw = min(belief.reach_kw + belief.growth_kw, 2 * rating_kw)
        belief.trial_kw = belief.reach_kw
        belief.growth_kw = min(_GROWTH_FACTOR * belief.growth_kw, rating_kw)
        belief.grows_at_s = now_s + belief.setpoints.span_s
    if device.spec.level_count:
        belief.reach_kw = 2 * rating_kw  # a stage cannot be tried a little at a time
    least_bias_kw = power_kw - attainable(belief, high_kw)
    belief.bias_kw = clip(belief.bias_kw, least_bias_kw, power_kw - attainable(belief, low_kw))
