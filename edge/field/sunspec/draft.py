"""A register map under way."""

from glob import escape
from typing import Any

from edge.field.sunspec.equipment import Source
from edge.field.sunspec.models import Model
from edge.site.profiles.points import MAX_READ_WORDS, Formula, Point

KILO = 0.001
SETTINGS_EVERY_S = 1.0  # what a write depends on
DETAILS_EVERY_S = 10.0  # what only people look at


class Draft:
    def __init__(self) -> None:
        self.points: dict[str, Point | Formula] = {}
        self.live_checks: list[str] = []  # identity points to be read in every cycle

    def read(self, source: Source, as_name: str | None = None, **keys: Any) -> str | None:
        """Adds a point and its scale factor. Returns its name, or None if no one request can hold both."""
        model, point = source.model, source.model.point(source.name)
        if point is None or not model.was_read(point):
            return None
        if point.scale_factor:
            factor = model.points.get(point.scale_factor)
            if factor is None or not model.was_read(factor) or not _fit_one_request(point, factor):
                return None
            self.read_factor(model, point.scale_factor, keys.get("every_s", 0.0))
        if as_name or "scale" in keys:
            keys["unit"] = None  # the name tells it, or the definition's no longer holds
        self.points[name := as_name or model.key(source.name)] = point.model_copy(update=keys)
        return name

    def read_factor(self, model: Model, key: str, every_s: float) -> None:
        if isinstance(known := self.points.get(key), Point):
            every_s = min(every_s, known.every_s)
        self.points[key] = model.points[key].model_copy(update={"every_s": every_s})

    def work_out(self, name: str, **keys: Any) -> str:
        self.points[name] = Formula(**keys)
        return name

    def expect_in_place(self, model: Model, is_live: bool = False) -> None:
        """An update or a setting can move the models, with no outage to tell of it."""
        name = self.read(Source(model, "ID"), expect=[model.id], every_s=SETTINGS_EVERY_S)
        if name and is_live:
            self.read(Source(model, "L"))  # or the id would be a request of its own
            self.live_checks.append(name)

    def expect_same_text(self, source: Source, as_name: str) -> None:
        self.read(source, as_name, expect=[escape(source.model.text(source.name))])


def _fit_one_request(*points: Point) -> bool:
    start, stop = min(point.address for point in points), max(point.addresses.stop for point in points)
    return stop - start <= MAX_READ_WORDS
