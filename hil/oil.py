"""The top oil and the hot spot of a transformer, by the differential equations of IEC 60076-7."""

import math

from hil.elements import Table

_KEYS = ("oil_exponent", "winding_exponent", "k11", "k21", "k22", "oil_time_s", "winding_time_s")
_BY_COOLING = {
    "distribution": (0.8, 1.6, 1, 1, 2, 10_800, 240),
    "ONAN": (0.8, 1.3, 0.5, 2, 2, 12_600, 600),
    "ONAF": (0.8, 1.3, 0.5, 2, 2, 9000, 420),
}


class Oil:
    """`heat` is a site file's heat table. `top_c` may be set, and the hot spot moves with it."""

    def __init__(self, heat: Table, rated_a: float) -> None:
        self.top_c = 0.0
        self._heat: Table = {**dict(zip(_KEYS, _BY_COOLING[heat["cooling"]], strict=True)), **heat}
        self._rated_a = rated_a
        # The winding heats at once, and the oil's flow picks up later: so the gradient overshoots.
        self._winding_k = self._carried_off_k = 0.0

    @property
    def hot_spot_c(self) -> float:
        return self.top_c + self._winding_k - self._carried_off_k

    def warm(self, step_s: float, current_a: float, ambient_c: float) -> None:
        """Exact for a step of any length at one current. An endless one gives the steady state."""
        if math.isnan(current_a):
            return
        heat, load_pu = self._heat, current_a / self._rated_a
        losses_pu = (1 + heat["loss_ratio"] * load_pu**2) / (1 + heat["loss_ratio"])
        steady_c = ambient_c + heat["top_oil_rise_k"] * losses_pu ** heat["oil_exponent"]
        gradient_k = heat["hot_spot_gradient_k"] * load_pu ** heat["winding_exponent"]
        k21, k22, oil_s = heat["k21"], heat["k22"], heat["oil_time_s"]
        self.top_c = _lag(self.top_c, steady_c, step_s / (heat["k11"] * oil_s))
        self._winding_k = _lag(self._winding_k, k21 * gradient_k, step_s / (k22 * heat["winding_time_s"]))
        self._carried_off_k = _lag(self._carried_off_k, (k21 - 1) * gradient_k, step_s * k22 / oil_s)


def _lag(value: float, goal: float, time_constants: float) -> float:
    return goal + (value - goal) * math.exp(-time_constants)
