"""Judges by the plant's own flow, not by the gateway's word, that a case is what it is called."""

from collections.abc import Mapping

import numpy as np

from edge.site.site import Site
from hil.feeder import Feeder, Flow
from hil.processes import RigError

VOLTAGE_TOLERANCE_PU = 1e-3  # the loads wander by 2 % unannounced, which is worth as much at the far end
_ROUNDING_KW = 1e-3


class Audit:
    def __init__(self, site: Site, feeder: Feeder) -> None:
        assert site.network
        self._names, self._feeder, self._network = list(site.controlled), feeder, site.network
        self.members = np.array(
            [np.isin(self._names, site.devices_in(group)) for group in site.groups], float
        )
        limits_kw = [(group.max_import_kw, group.max_export_kw) for group in site.groups.values()]
        self.max_import_kw, self.max_export_kw = np.array(limits_kw, float).T

    def check_request(self, request_kva: Mapping[str, complex], breaks_limits: bool) -> None:
        """Raises RigError, unless it breaks both a group limit and a voltage limit, or neither, as told."""
        excesses = {
            "group": self._excess_kw(request_kva),
            "voltage": self.excess_pu(self._feeder.solve(request_kva)),
        }
        for limit, excess in excesses.items():
            if not (excess > 0 if breaks_limits else excess <= 0):
                what = f"breaks {'no' if breaks_limits else 'a'} {limit} limit"
                raise RigError(f"A request {what}, so it is not the case that is being timed.")

    def check_written(self, written_kva: Mapping[str, complex]) -> None:
        if not (excess_kw := self._excess_kw(written_kva)) <= _ROUNDING_KW:
            raise RigError(f"What was written passes a group limit by {excess_kw:.3f} kW.")

    def excess_pu(self, flow: Flow) -> float:
        """How far the worst bus is past a voltage limit. Below 0, it is the room that is left."""
        voltages_pu = flow.voltages_pu.values()
        over_pu = max(voltages_pu) - self._network.max_voltage_pu
        return max(over_pu, self._network.min_voltage_pu - min(voltages_pu))

    def _excess_kw(self, powers_kva: Mapping[str, complex]) -> float:
        # Row by row, as a matrix product would wake threads that then spin beside what is being timed.
        sums_kw = np.vecdot(self.members, [powers_kva[name].real for name in self._names])
        return float(np.max([sums_kw - self.max_export_kw, -sums_kw - self.max_import_kw]))
