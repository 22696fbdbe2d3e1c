"""daqp on a cycle's nearest-point problem, with the broken voltage limits as straight lines."""

from collections.abc import Mapping
from typing import Any

import daqp
import numpy as np

from edge.site.site import Site
from hil.bench.audit import Audit
from hil.bench.stopwatch import Stopwatch
from hil.feeder import Feeder
from hil.processes import RigError

_NUDGE_KVA = 1.0


class LinearisedPeer:
    """Its variables are each device's kW, then the kvar of those that have any. It reads no kernel table."""

    def __init__(self, site: Site, feeder: Feeder, audit: Audit) -> None:
        assert site.network
        devices, terminals = (
            site.controlled,
            {gear.buses[1] for gear in site.switchgear.values() if gear.buses},
        )
        reactive = {name: device for name, device in devices.items() if device.max_kvar}
        self._variables = [(name, 1 + 0j) for name in devices] + [(name, 1j) for name in reactive]
        self._weights = np.array([devices[name].rating_kw for name, _ in self._variables])
        self._low, self._high, self._strides = np.array(
            [
                (device.min_kw, device.max_kw, device.ramp_kw_per_s * site.cycle_s)
                for device in devices.values()
            ]
            + [(device.min_kvar, device.max_kvar, np.inf) for device in reactive.values()]
        ).T
        self._group_rows = np.pad(audit.members, ((0, 0), (0, len(reactive))))
        self._buses = [bus for bus in site.network.buses if bus not in terminals]  # no row twice
        self._max_pu, self._feeder, self._audit = site.network.max_voltage_pu, feeder, audit
        self._slopes: dict[int, Any] = {}

    def compare(
        self,
        stopwatch: Stopwatch,
        step: int,
        request_kva: Mapping[str, complex],
        last_kva: Mapping[str, complex],
    ) -> Any:
        """Returns daqp's answer. Only the solving is timed, not the making of the rows."""
        asked, last, voltages_pu = (
            self._vector(request_kva),
            self._vector(last_kva),
            self._voltages_pu(request_kva),
        )
        if step not in self._slopes:  # the loads wander too little to change them
            nudged = (
                {**request_kva, name: request_kva[name] + _NUDGE_KVA * unit} for name, unit in self._variables
            )
            self._slopes[step] = (
                np.array([self._voltages_pu(kva) - voltages_pu for kva in nudged]).T / _NUDGE_KVA
            )
        broken = voltages_pu > self._max_pu
        slopes = self._slopes[step][broken]
        sizes = np.linalg.norm(slopes, axis=1)  # in pu a kW, the rows would pass for zero
        rows, room = slopes / sizes[:, None], (self._max_pu - voltages_pu[broken]) / sizes
        upper = [np.minimum(self._high, last + self._strides), self._audit.max_export_kw, rows @ asked + room]
        lower = [np.maximum(self._low, last - self._strides), -self._audit.max_import_kw, room - np.inf]
        answer, _, flag, _ = stopwatch.time(
            "daqp_us",
            daqp.solve,
            np.diag(1 / self._weights),
            -asked / self._weights,
            np.vstack([self._group_rows, rows]),
            np.concatenate(upper),
            np.concatenate(lower),
        )
        if flag < 0 and stopwatch.counting:
            raise RigError(f"daqp found no answer (flag {flag}), so its time would mean nothing.")
        return answer

    def _vector(self, powers_kva: Mapping[str, complex]) -> Any:
        return np.array([(powers_kva[name] / unit).real for name, unit in self._variables])

    def _voltages_pu(self, powers_kva: Mapping[str, complex]) -> Any:
        voltages_pu = self._feeder.solve(powers_kva).voltages_pu
        return np.array([voltages_pu[bus] for bus in self._buses])
