"""The keys of switches and door locks, and the `[bays.<id>]` tables."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from edge.site.link import Link
from edge.site.section import BusName, BusPair, Contradiction, Section

MAX_CONDITIONS = 16
JOINING_KINDS = ("breaker", "disconnector")
SWITCHGEAR_KINDS = (*JOINING_KINDS, "earthing_switch", "door_lock")

Position = Literal["open", "closed"]


class Condition(Section):
    """What the site itself demands before an operation, beside the interlocks."""

    to: Position | None = None  # None is either way
    device: str
    position: Position | None = None
    point: str | None = None
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _one_demand(self) -> Self:
        if self.position is None and self.point is None:
            raise Contradiction("position", "is missing; add it, or a point with min or max")
        for key in ("point", "min", "max") if self.position else ():
            if getattr(self, key) is not None:
                raise Contradiction(key, "does not go with position; give it a condition of its own")
        if self.point is not None and self.min is None and self.max is None:
            raise Contradiction("point", "has no bound to meet; add min or max")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise Contradiction("min", f"is above max ({self.max:g}); lower it")
        return self


class SwitchKeys(Link):
    """Once the site is loaded, a breaker or disconnector has `buses`, and all switchgear `normally`."""

    buses: BusPair | None = None
    switch: Annotated[int, Field(ge=0)] | None = None
    normally: Position | None = None
    travel_s: Annotated[float, Field(gt=0, le=600)] = 10.0
    needs: list[Condition] = Field([], max_length=MAX_CONDITIONS)
    voltage_meter: str | None = None

    @property
    def is_switchgear(self) -> bool:
        return self.kind in SWITCHGEAR_KINDS

    def _complete_switchgear(self) -> None:
        if "position" not in self.profile.points:
            raise self._lack("points.position")
        if self.kind in JOINING_KINDS and self.buses is None and self.switch is None:
            mend = "add the two that it joins, or name a switch of the network's file with switch"
            raise Contradiction("buses", f"is missing; {mend}")
        if self.buses is not None and self.switch is not None:
            raise Contradiction("buses", "is also given by switch; remove one of them")
        if self.switch is None and self.normally is None:
            self.normally = "open" if self.kind == "earthing_switch" else "closed"


class Bay(Section):
    buses: Annotated[list[BusName], Field(min_length=1)]
    door: str | None = None
    entry_not_covered: bool = False

    @model_validator(mode="after")
    def _covered_or_declared(self) -> Self:
        if self.door is None and not self.entry_not_covered:
            raise Contradiction("door", "is missing; name its door_lock, or add entry_not_covered = true")
        if self.door is not None and self.entry_not_covered:
            raise Contradiction("entry_not_covered", "is true, but the bay has a door; remove one of them")
        return self
