"""What is written to a Modbus device."""

from collections.abc import Iterator
from itertools import combinations
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from edge.site.profiles.points import Register
from edge.site.section import Contradiction, Section

RATING = "rating"  # for percent_of: the site file's, in place of a point
OF_SETPOINT = ("setpoint", "positive_part", "negative_part", "magnitude")
RevertAfterS = Annotated[float, Field(ge=1, le=86_400)]

_MAX_WRITES = 16


class Target(Register):
    """A register that is written."""

    table: Literal["holding", "coil"] = "holding"
    function: Literal[6, 16] | None = None
    unit_id: Annotated[int, Field(ge=1, le=255)] | None = None

    @property
    def function_code(self) -> int:
        return 5 if self.table == "coil" else self.function or (6 if self.word_count == 1 else 16)

    @property
    def places(self) -> list[str]:
        return [self.place_of(address) for address in self.addresses]

    def place_of(self, address: int) -> str:
        what = "coil" if self.table == "coil" else "register"
        return f"{what} {address} on unit {self.unit_id}" if self.unit_id else f"{what} {address}"

    @model_validator(mode="after")
    def _function_fits(self) -> Self:
        if self.function and (self.table == "coil" or (self.function == 6 and self.word_count > 1)):
            raise Contradiction("function", f"cannot write a {self.type}; remove it")
        return self


class BySign(Section):
    positive: int
    negative: int
    zero: int


class Write(Target):
    """One request. It sends a raw `value`, a raw value `by_sign` of the setpoint, or what it `carries`."""

    value: float | None = None
    by_sign: BySign | None = None
    carries: (
        Literal["setpoint", "positive_part", "negative_part", "magnitude", "safe_kw", "timeout_s", "counter"]
        | None
    ) = None
    percent_of: str | None = None
    read_back: bool = True
    restore: bool = False

    @property
    def follows_setpoint(self) -> bool:
        return self.carries in OF_SETPOINT or self.by_sign is not None

    @property
    def inputs(self) -> list[str]:
        return [name for name in (self.scale_factor, self.percent_of) if name and name != RATING]

    def part_of(self, setpoint: float) -> float:
        match self.carries:
            case "positive_part":
                return max(setpoint, 0.0)
            case "negative_part":
                return min(setpoint, 0.0)
            case "magnitude":
                return abs(setpoint)
        return setpoint

    def holds(self, value: float) -> bool:
        """Where the device gives the scale, only the sign can be judged ahead."""
        low, high = self.raw_range
        raw = self.part_of(value) / self.scale
        return raw >= 0 or low < 0 if self.percent_of or self.scale_factor else low - 0.5 < raw < high + 0.5

    def holds_time(self, time_s: float) -> bool:
        """Clipped to its register, a time could become 0, which turns most timers off."""
        return 1 <= time_s / self.scale <= self.raw_range[1]

    def overlaps(self, other: Target) -> bool:
        return not set(self.places).isdisjoint(other.places)

    def _fill_source(self) -> None:
        raise Contradiction("value", "is missing; add it, by_sign or carries, to say what is written")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sources = [key for key in ("value", "by_sign", "carries") if getattr(self, key) is not None]
        if len(sources) > 1:
            raise Contradiction(sources[1], f"does not go with {sources[0]}; give it a write of its own")
        if not sources:
            self._fill_source()
        if self.carries in (None, "counter"):
            for key in sorted(self.model_fields_set & {"scale", "scale_factor", "percent_of"}):
                raise Contradiction(key, "does not apply, as a raw value is written; remove it")
        if self.carries == "timeout_s":
            for key in sorted(self.model_fields_set & {"scale_factor", "percent_of"}):
                raise Contradiction(key, "does not apply to a time; remove it")
        if self.value is not None:
            self.check_raw("value", self.value)
        for sign, raw in self.by_sign or ():
            self.check_raw(f"by_sign.{sign}", raw)
        return self


Writes = Annotated[list[Write], Field(default_factory=list, max_length=_MAX_WRITES)]


class Flash(Section):
    writes_per_day: Annotated[int, Field(ge=1, le=100_000)]
    deadband_pct: Annotated[float, Field(ge=0, le=50)] = 2.0


class Control(Write):
    """A setpoint's register, and the writes that go with it each time."""

    before: Writes
    after: Writes
    refresh_s: Annotated[float, Field(ge=0.1, le=3600)] = 1.0
    flash: Flash | None = None

    @property
    def sequence(self) -> list[Write]:
        return [*self.before, self, *self.after]

    @property
    def carriers(self) -> list[Write]:
        """None for a control that only switches on and off."""
        return [write for write in self.sequence if write.carries in OF_SETPOINT]

    def _fill_source(self) -> None:
        self.carries = "setpoint"

    @model_validator(mode="after")
    def _sets_something(self) -> Self:
        if not self.follows_setpoint:
            raise Contradiction("", "does not write the setpoint; move this write to before or after")
        has_size = any(write.carries == "magnitude" for write in self.sequence)
        signs = [write.by_sign for write in self.sequence if write.by_sign]
        if has_size and not any(sign.positive != sign.negative for sign in signs):
            mend = "add a write with by_sign, whose positive and negative differ"
            raise Contradiction("", f"writes a magnitude with no direction; {mend}")
        for first, second in combinations([write for write in self.sequence if write.follows_setpoint], 2):
            if first.overlaps(second):
                raise Contradiction(
                    "", "writes two parts of the setpoint to one register; correct an address"
                )
        if self.flash and "refresh_s" in self.model_fields_set:
            raise Contradiction("refresh_s", "would wear out the flash; remove it")
        return self


class PositionControl(Target):
    """The raw value to write for each position."""

    open: int
    closed: int

    @model_validator(mode="after")
    def _commands_fit(self) -> Self:
        if self.scale != 1 or self.scale_factor:
            raise Contradiction("scale", "does not apply, as open and closed are raw values; remove it")
        self.check_raw("open", self.open)
        self.check_raw("closed", self.closed)
        if self.open == self.closed:
            raise Contradiction("closed", "is the same value as open; give each its own")
        return self


class Controls(Section):
    p_kw: Control | None = None
    q_kvar: Control | None = None
    position: PositionControl | None = None

    @model_validator(mode="after")
    def _apart(self) -> Self:
        if self.p_kw and self.q_kvar and self.p_kw.overlaps(self.q_kvar):
            raise Contradiction("q_kvar.address", "overlaps the registers of p_kw; give each its own")
        return self

    def targets(self) -> Iterator[tuple[str, Target]]:
        """By their keys."""
        for name, control in self:
            if control:
                yield name, control
            for part in ("before", "after") if isinstance(control, Control) else ():
                yield from numbered(f"{name}.{part}", getattr(control, part))


class Heartbeat(Write):
    every_s: Annotated[float, Field(ge=0.1, le=3600)]
    wraps_at: Annotated[int, Field(ge=2)] | None = None

    @model_validator(mode="after")
    def _count_fits(self) -> Self:
        if self.wraps_at and self.wraps_at - 1 > self.raw_range[1]:  # it would stand still at the top
            raise Contradiction("wraps_at", f"is more than a {self.type} counts to; lower it")
        return self


class Reversion(Section):
    """The device's own timer, which lets go of the setpoint when the gateway falls silent."""

    timeout_s: RevertAfterS
    arm: Writes
    disarm: Writes


def numbered(key: str, writes: list[Write]) -> Iterator[tuple[str, Write]]:
    return ((f"{key}[{index}]", write) for index, write in enumerate(writes))
