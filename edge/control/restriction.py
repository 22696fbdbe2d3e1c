"""An operator's limits at the connection point, laid over the site's own."""

import math

from edge.control.image import Kind
from edge.control.kernel import clip
from edge.control.site_tables import SiteTables


class Restriction:
    def __init__(self, tables: SiteTables) -> None:
        self._cycle, self._grid, self._specs = tables.cycles[0], tables.nodes[-1], tables.devices["spec"]
        self.sizes_kw: tuple[float | None, float | None] = None, None
        self._site_limits_kw = {"export": float(self._grid.max_kw), "import": float(self._grid.min_kw)}
        self._site_needs_meter = bool(self._cycle.needs_meter)
        self._is_pv = self._specs["kind"] == Kind.PV
        self._pv_safe_kw = self._specs["safe_kw"][self._is_pv]

    def change_to(self, max_export_kw: float | None, max_import_kw: float | None) -> None:
        sizes_kw = max_export_kw, max_import_kw
        if sizes_kw == self.sizes_kw:
            return
        export_kw, import_kw = (math.inf if size_kw is None else size_kw for size_kw in sizes_kw)
        if not (export_kw >= 0 and import_kw >= 0):
            raise ValueError(f"A restriction is 0 kW or more, but {sizes_kw} was given.")
        self.sizes_kw = sizes_kw
        self._grid.max_kw = min(self._site_limits_kw["export"], export_kw)
        self._grid.min_kw = max(self._site_limits_kw["import"], 0.0 - import_kw)
        self._cycle.needs_meter = self._site_needs_meter or sizes_kw != (None, None)
        self._fit_safe_values(export_kw)

    def has_set(self, way: str, limit_kw: float) -> bool:
        """Whether a limit on "export" or "import" at the connection point is the operator's."""
        return limit_kw != self._site_limits_kw[way]

    def _fit_safe_values(self, export_kw: float) -> None:
        """They suit the site's own limits, so a stop or a lost meter could raise PV past the restriction.

        Only PV gives way. No limit counts on the sun, but one may count on a battery's safe value.
        """
        safe_kw = self._specs["safe_kw"]
        if total_kw := self._pv_safe_kw.sum():
            room_kw = export_kw - safe_kw[self._specs["kind"] == Kind.BATTERY].sum()
            safe_kw[self._is_pv] = clip(room_kw / total_kw, 0.0, 1.0) * self._pv_safe_kw
