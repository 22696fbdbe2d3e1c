"""The time between a switch's move and the readings that show it.

What a switch wakes or cuts off is known only by its typical power, so the step in the model is a guess.
A limit that the guess breaks is relieved at once, but room that it makes waits for the grid meter.
"""

import math

from edge.control.kernel import kernel
from edge.control.network.image import Gauge, Net, Quantity
from edge.control.network.sweep import scaled
from edge.control.window import reset_window, shift_window


@kernel
def shows_switches(gauge: Gauge) -> bool:
    """Whether its reading is surely from after the last move."""
    return gauge.signal.at_s >= gauge.shows_switches_s


@kernel
def has_reactive_gauge(net: Net) -> bool:
    """The first two gauges are the grid meter's; the second may be absent."""
    return net.gauge_count > 1 and net.gauges[1].quantity == Quantity.REACTIVE


@kernel
def doubt_the_step(net: Net, typical_before_pu: complex, size_before_pu: float, now_s: float) -> None:
    """Once the new topology is laid out."""
    active, reactive, has_reactive = net.gauges[0], net.gauges[1], has_reactive_gauge(net)
    if shows_switches(active):
        net.doubt_low_pu = net.doubt_high_pu = 0j
    for gauge in net.gauges[: net.gauge_count]:
        _set_aside(gauge, now_s)
        # A quicker meter would take up the guess's error first, and it would then count twice.
        gauge.shows_switches_s = now_s + max(gauge.settle_s, active.settle_s)

    # Buses that are cut off take their share of the unexplained with them. Those that wake bring none.
    share = 1 - net.size_pu / size_before_pu if net.size_pu < size_before_pu else 0.0
    gone_pu = complex(active.offset, reactive.offset if has_reactive else active.offset * net.kvar_per_kw)
    gone_pu = scaled(gone_pu, share)
    lower_offset(active, gone_pu.real)
    if has_reactive:
        lower_offset(reactive, gone_pu.imag)

    back_pu = typical_before_pu - net.typical_pu + gone_pu
    low_pu, high_pu = net.doubt_low_pu + back_pu, net.doubt_high_pu + back_pu
    net.doubt_low_pu = complex(min(low_pu.real, 0.0), min(low_pu.imag, 0.0))
    net.doubt_high_pu = complex(max(high_pu.real, 0.0), max(high_pu.imag, 0.0))


@kernel
def _set_aside(gauge: Gauge, now_s: float) -> None:
    """Left in the window, the old topology's states would explain away a reading of the new one."""
    if shows_switches(gauge) or not gauge.tied:
        gauge.earlier_low, gauge.earlier_high = math.inf, -math.inf
    if gauge.tied:
        gauge.earlier_low = min(gauge.earlier_low, gauge.modelled.low)
        gauge.earlier_high = max(gauge.earlier_high, gauge.modelled.high)
    reset_window(gauge.modelled, math.inf, -math.inf, now_s)


@kernel
def lower_offset(gauge: Gauge, by_pu: float) -> None:
    """The states that it remembers still stand for the same readings."""
    gauge.offset -= by_pu
    shift_window(gauge.modelled, by_pu)
    gauge.earlier_low, gauge.earlier_high = gauge.earlier_low + by_pu, gauge.earlier_high + by_pu
