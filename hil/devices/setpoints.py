"""The registers of one control, and the setpoint that they spell together."""

from statistics import fmean

from hil.devices.equipment import Equipment
from hil.devices.gauges import Gauges, finest_exponent
from hil.devices.registers import Memory, Register

_PARTS = ("setpoint", "magnitude", "positive_part", "negative_part")


class Scales:
    """What one raw unit of a write is worth. The points that this rests on are held still."""

    def __init__(self, equipment: Equipment, gauges: Gauges, writes: list[Register]) -> None:
        self._rating_kw, self._gauges = equipment.rating_kw, gauges
        for write in writes:
            if (whole := write.keys.get("percent_of", "rating")) != "rating":
                gauges.constants[whole] = self._rating_kw
            if factor := write.keys.get("scale_factor"):
                exponents = [finest_exponent(write, 100 if "percent_of" in write.keys else self._rating_kw)]
                exponents += [
                    finest_exponent(point, max(2 * self._rating_kw, 100))
                    for point in gauges.registers.values()
                    if point.keys.get("scale_factor") == factor
                ]
                gauges.constants[factor] = max(*exponents, gauges.constants.get(factor, exponents[0]))

    def of(self, write: Register) -> float:
        worth = write.scale
        if factor := write.keys.get("scale_factor"):
            worth *= 10.0 ** self._gauges.values()[factor]
        if whole := write.keys.get("percent_of"):
            worth *= (self._rating_kw if whole == "rating" else self._gauges.values()[whole]) / 100
        return worth


class Setpoint:
    def __init__(self, writes: list[Register], scales: Scales, memory: Memory, switched_kw: float) -> None:
        """`switched_kw` is what a control with no size switches on."""
        self._scales, self._memory, self._switched_kw = scales, memory, switched_kw
        self.directions = [write for write in writes if "by_sign" in write.keys]
        self._carriers = [write for write in writes if write.keys.get("carries") in _PARTS]
        self.cells = {cell for write in (*self.directions, *self._carriers) for cell in write.cells}

    def read(self) -> float | None:
        """None while a direction register holds none of its codes."""
        signs = {"positive", "negative", "zero"}
        for write in self.directions:
            signs &= {sign for sign, raw in write.keys["by_sign"].items() if write.holds(self._memory, raw)}
        if not signs:
            return None
        if not self._carriers:
            return 0.0 if "zero" in signs else self._switched_kw
        size = self._part("magnitude")
        value = self._part("setpoint")
        if "positive" in signs:
            value += self._part("positive_part") + size
        if "negative" in signs:
            value += self._part("negative_part") - size
        return 0.0 if signs == {"zero"} else value

    def _part(self, part: str) -> float:
        """Several registers that carry the same are phases, of which each makes its share."""
        writes = [write for write in self._carriers if write.keys["carries"] == part]
        return (
            fmean(write.raw_in(self._memory) * self._scales.of(write) for write in writes) if writes else 0.0
        )

    def show(self, value: float) -> None:
        parts = dict(zip(_PARTS, (value, abs(value), max(value, 0.0), min(value, 0.0)), strict=True))
        for write in self._carriers:
            worth = self._scales.of(write)
            write.store(self._memory, parts[write.keys["carries"]] / worth if abs(worth) > 0 else 0)
        sign = "positive" if value > 0 else "negative" if value < 0 else "zero"
        for write in self.directions:
            write.store(self._memory, write.keys["by_sign"][sign])
