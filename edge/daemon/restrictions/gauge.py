"""One point of a device, as far as it can be relied on."""

import math
import time
from collections.abc import Container

from edge.field.driver import Driver


class Gauge:
    """It rides through lost replies on the last value that it saw, until that is stale."""

    def __init__(self, driver: Driver, point: str, unusable: Container[float] = ()) -> None:
        self._driver, self._point, self._unusable = driver, point, unusable
        self._value, self._at_s = math.nan, -math.inf

    def read(self) -> float:
        """NaN is no value."""
        driver = self._driver
        value = 0.0 if driver.is_asleep and self._point == "p_kw" else driver.values.get(self._point)
        if value is not None and value not in self._unusable:
            self._value, self._at_s = value, driver.read_at_s
        return self._value if time.monotonic() <= self._at_s + driver.device.stale_after_s else math.nan
