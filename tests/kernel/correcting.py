"""One cycle of a second, from the demands to the setpoints."""

import math

from edge.control.correction import correct, reactive_kvar
from edge.control.headroom import hand_out_headroom, take_setpoint
from edge.control.image import Cycle, Device, Node
from edge.control.kernel import NONE
from edge.control.nearest import Variable
from tests.kernel.rows import row, ruling, table, unit

NOW_S = 1000
_STALE = {"rise__taken_kw": 999, "fall__wanted_kw": 999}  # from the last cycle


def moving(from_kw, to_kw, **fields):
    """A device that has settled at its setpoint, and is asked for another."""
    return unit(**settled(from_kw) | {"demand__p_kw": to_kw} | fields)


def settled(p_kw):
    return dict.fromkeys(("output__p_kw", "power__value", "belief__low_kw", "belief__high_kw"), p_kw)


def limits(low_kw=-math.inf, high_kw=math.inf, **fields):
    return {"min_kw": low_kw, "low_kw": low_kw, "max_kw": high_kw, "high_kw": high_kw, **fields}


class Corrected:
    """Each node holds all the devices, and is the outermost, unless it says otherwise."""

    def __init__(self, units, *nodes, **cycle):
        self.devices = table(Device, *units)
        self.nodes = table(
            Node, *({"end": len(units), "parent": NONE, **_STALE} | each for each in nodes or [limits()])
        )
        self.variables = table(Variable, *({"weight": each["spec__rating_kw"]} for each in units))
        times = {"now_s": NOW_S, "unlocked_s": NOW_S, "elapsed_s": 1, "period_s": 1, "longest_settling_s": 2}
        self.cycle = row(Cycle, any_staged=True, any_nimble=True, **times | cycle)
        correct(self.cycle, self.devices, self.nodes, self.variables)
        hand_out_headroom(self.cycle, self.devices, self.nodes, self.variables, None)
        pairs = list(zip(self.devices, self.variables, strict=True))
        self.setpoints_kw = [take_setpoint(self.cycle, *pair) for pair in pairs]
        self.setpoints_kvar = list(map(reactive_kvar, self.variables, self.setpoints_kw))
        self.verdicts = [ruling(device.output.verdict) for device in self.devices]
