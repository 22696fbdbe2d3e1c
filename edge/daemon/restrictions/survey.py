"""The values of the dispatch centre's points. NaN is no value."""

import math
from collections.abc import Callable

from edge.control.checker import Checker
from edge.daemon.control_loop import ControlLoop
from edge.daemon.restrictions.book import Restrictions
from edge.daemon.restrictions.gauge import Gauge
from edge.daemon.restrictions.points import MODES, NO_RESTRICTION, Coded, Flag, Measured
from edge.site.site import Site

_OF_METER = {
    Measured.GRID_KW: "p_kw",
    Measured.GRID_KVAR: "q_kvar",
    Measured.GRID_VOLTAGE_V: "voltage_v",
    Measured.GRID_FREQUENCY_HZ: "frequency_hz",
}
_OF_KIND = {Measured.PV_KW: "pv", Measured.BATTERY_KW: "battery", Measured.LOAD_KW: "load"}


class Survey:
    def __init__(
        self,
        site: Site,
        checker: Checker,
        loop: ControlLoop,
        restrictions: Restrictions,
        site_mode: Callable[[], str],
    ) -> None:
        assert site.grid is not None
        self._checker, self._loop, self._restrictions, self._site_mode = (
            checker,
            loop,
            restrictions,
            site_mode,
        )
        drivers = loop.field.drivers
        self._meter = {
            address: Gauge(drivers[site.grid.meter], point) for address, point in _OF_METER.items()
        }
        self._powers = {
            address: [Gauge(driver, "p_kw") for driver in drivers.values() if driver.device.kind == kind]
            for address, kind in _OF_KIND.items()
        }
        batteries = [driver for driver in drivers.values() if driver.device.kind == "battery"]
        total_kwh = sum(battery.device.capacity_kwh for battery in batteries)
        self._charges = [(Gauge(each, "soc_pct"), each.device.capacity_kwh / total_kwh) for each in batteries]

    def measurements(self) -> dict[int, float]:
        """A meter that the checker finds frozen or implausible gives none. Nor does a partial sum."""
        is_trusted = self._checker.tables.cycles[0].meter.usable
        values: dict[int, float] = {
            address: gauge.read() if is_trusted else math.nan for address, gauge in self._meter.items()
        }
        for address, gauges in self._powers.items():
            values[address] = sum(gauge.read() for gauge in gauges)
        charges_pct = [gauge.read() * share for gauge, share in self._charges]
        return values | {Measured.SOC_PCT: sum(charges_pct) if charges_pct else math.nan}

    def states(self) -> dict[int, float]:
        in_force, own, mode = self._restrictions.in_force, self._restrictions.of_dispatch, self._site_mode()
        sizes_kw = {
            Measured.MAX_EXPORT_KW: in_force.max_export_kw,
            Measured.MAX_IMPORT_KW: in_force.max_import_kw,
            Measured.DISPATCH_MAX_EXPORT_KW: own.max_export_kw,
            Measured.DISPATCH_MAX_IMPORT_KW: own.max_import_kw,
        }
        values: dict[int, float] = {
            **{
                address: NO_RESTRICTION if size_kw is None else size_kw
                for address, size_kw in sizes_kw.items()
            },
            Coded.MODE: MODES.index(mode),
            Flag.STOPPED: mode == "STOP",
            Flag.DISPATCH_STOP: own.stop,
            Flag.LIMIT_UNMET: bool(self._loop.unmet_limits),
        }
        if self._loop.field.observes:  # so nothing is in force
            return dict.fromkeys(values, math.nan) | {Coded.MODE: MODES.index("OBSERVING")}
        return values
