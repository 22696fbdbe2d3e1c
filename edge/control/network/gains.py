"""Each lever's effect on the limits that are in play, four limits at a time.

By reciprocity, one sweep from a limit's place gives the effect on it of power at every junction.
"""

import math

from edge.control.kernel import NONE, inlined_kernel, kernel
from edge.control.lanes import Lanes, lanes, larger
from edge.control.network.image import BASE_KVA, BLOCK_ROWS, Limit, Net, Row
from edge.control.network.sweep import draw, inverse, scaled, squared, sweep, times
from edge.control.network.trial import current_excess_pu, end_current_pu

_LEAST_GAIN = 1e-4
_SWEEPS = 2  # the second adds how the other powers' currents answer to the voltage
_SWEEPS_IN_A_LOOP = 4


@inlined_kernel
def block_count(net: Net) -> int:
    return (net.row_count + BLOCK_ROWS - 1) // BLOCK_ROWS


@inlined_kernel
def rows_of(net: Net, block: int) -> range:
    return range(BLOCK_ROWS * block, min(BLOCK_ROWS * (block + 1), net.row_count))


@inlined_kernel
def gain(net: Net, row: int, lever: int) -> float:
    value: float = net.blocks[row >> 2].gains[lever].rows[row & 3]
    return value


@kernel
def zeros() -> Lanes:
    return lanes(0.0, 0.0, 0.0, 0.0)


@kernel
def size_of(values: Lanes) -> Lanes:
    return larger(values, 0.0 - values)


@kernel
def worse_end_is_far(net: Net, index: int) -> bool:
    return current_excess_pu(net, index, True) >= current_excess_pu(net, index, False)


@kernel
def find_gains(net: Net, block: int) -> None:
    """In the trial."""
    _find_effects(net, block)
    gains, largest = net.blocks[block].gains, zeros()
    for index, lever in enumerate(net.levers[: net.lever_count]):
        values = zeros()
        if lever.junction != NONE:
            effects, inverse_pu = net.effects[lever.junction], net.stations[lever.junction].inverse_pu
            of_active, of_reactive = times(-inverse_pu.conjugate(), effects.volts_re, effects.volts_im)
            values = of_reactive if lever.reactive else of_active
        gains[index].rows, largest = values, larger(largest, size_of(values))
    per_largest, size = 1.0 / larger(largest, 1e-30), zeros()
    for index, lever in enumerate(net.levers[: net.lever_count]):
        values = gains[index].rows * per_largest
        values = larger(values - _LEAST_GAIN, 0.0) - larger(-_LEAST_GAIN - values, 0.0)
        gains[index].rows, size = values, size + lever.weight * size_of(values)
    for index in rows_of(net, block):
        net.rows[index].scale, net.rows[index].reach = largest[index & 3] / BASE_KVA, size[index & 3]
    net.blocks[block].up_to_date = True


@kernel
def _find_effects(net: Net, block: int) -> None:
    junctions, table = net.junctions[: net.topology.junction_count], net.effects[:]
    for effects in table[: len(junctions) + 1]:
        effects.volts_re = effects.volts_im = effects.amps_re = effects.amps_im = 0.0
    for done in range(_SWEEPS if net.topology.cut_end == NONE else _SWEEPS_IN_A_LOOP):
        for index in range(len(junctions) if done else 0):
            effects, phasors = table[index], net.trial.junctions[index]
            inverse_pu = net.stations[index].inverse_pu = inverse(
                complex(phasors.volts_re[1], phasors.volts_im[1])
            )
            answer = complex(phasors.p_pu[1], phasors.q_pu[1]) * inverse_pu * inverse_pu
            effects.amps_re, effects.amps_im = times(
                junctions[index].shunt_pu, effects.volts_re, effects.volts_im
            )
            re, im = times(answer, effects.volts_re, 0.0 - effects.volts_im)
            draw(effects, 1.0, re, im)
        for index in rows_of(net, block):
            lane = index & 3
            _excite(
                net,
                net.rows[index],
                lanes(1.0 * (lane == 0), 1.0 * (lane == 1), 1.0 * (lane == 2), 1.0 * (lane == 3)),
            )
        sweep(net.topology, junctions, table)


@inlined_kernel
def _excite(net: Net, row: Row, lane: Lanes) -> None:
    """A voltage is felt by a current drawn there, and a current by a voltage in its branch."""
    junction, effects = net.junctions[row.junction], net.effects[row.junction]
    if row.limit != Limit.CURRENT:
        phasors, side = net.trial.junctions[row.junction], 1.0 if row.limit == Limit.HIGH_VOLTAGE else -1.0
        drawn_pu = _along(complex(phasors.volts_re[1], phasors.volts_im[1]), side)
    else:
        far = worse_end_is_far(net, row.junction)
        re, im = end_current_pu(net, net.trial, row.junction, far)
        size = net.stations[row.junction].per_rating * (1.0 if far else junction.gain)
        drawn_pu = -_along(complex(_furthest(re), _furthest(im)), size) * inverse(junction.series_pu)
        draw(net.effects[junction.parent], -junction.gain, drawn_pu.real * lane, drawn_pu.imag * lane)
    draw(effects, 1.0, drawn_pu.real * lane, drawn_pu.imag * lane)


@kernel
def _furthest(values: Lanes) -> float:
    value: float = values[0] if abs(values[0]) > abs(values[1]) else values[1]
    return value


@kernel
def _along(phasor: complex, size: float) -> complex:
    """Multiplied by a small change in the phasor, its real part is the change in size."""
    return scaled(phasor.conjugate(), size / math.sqrt(squared(phasor))) if phasor != 0 else complex(size, 0)
