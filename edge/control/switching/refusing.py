"""Writing a refusal. Every check returns whether the operation may still go ahead."""

import math

from edge.control.kernel import kernel
from edge.control.switching.image import Gauge, Interlock, Switchgear


@kernel
def refuse(gear: Switchgear, interlock: Interlock, element: int) -> bool:
    operation = gear.operations[0]
    operation.interlock, operation.element = interlock, element
    return False


@kernel
def refuse_value(gear: Switchgear, interlock: Interlock, element: int, limit: float, value: float) -> bool:
    operation = gear.operations[0]
    operation.limit, operation.value = limit, value
    return refuse(gear, interlock, element)


@kernel
def fresh_value(gauge: Gauge, now_s: float) -> float:
    return gauge.value if now_s <= gauge.fresh_until_s else math.nan
