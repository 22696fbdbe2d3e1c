"""A Modbus device's register map, and the checks that span its tables."""

import re
from collections.abc import Collection, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from edge.site.profiles.controls import (
    OF_SETPOINT,
    Control,
    Controls,
    Heartbeat,
    Reversion,
    Target,
    Write,
    Writes,
    numbered,
)
from edge.site.profiles.points import (
    BIT_TABLES,
    MAX_READ_WORDS,
    AnyPoint,
    Formula,
    Order,
    Point,
    Register,
    Table,
)
from edge.site.profiles.profile import Fallback, Profile, Quantity, does_not_fit
from edge.site.reading import check_known
from edge.site.section import Contradiction, Section

FIRMWARE = "firmware"  # the point that chooses the revision

_IDENTITY_EVERY_S = 60.0
_MAX_POINTS = 2000
_UNKNOWN_STEP_OF_RATING = 0.01
# The checker takes these to be as fresh as the device's last reply.
_LIVE_POINTS = {"p_kw", "q_kvar", "soc_pct", "available", "voltage_v", "current_a", "frequency_hz"}
_LIVE_POINTS |= {"position", "local"}
MEANINGFUL_POINTS = _LIVE_POINTS | {"max_charge_kw", "max_discharge_kw", "available_kw"}
MEANINGFUL_POINTS |= {"ambient_c", "top_oil_c", FIRMWARE}
_KEYS_OF_WRITES = ("enable", "release", "heartbeat")
_RESTORABLE = ("reversion.arm", "enable", "controls")
_MAY_CARRY = {
    "controls": (*OF_SETPOINT, "by_sign", "timeout_s", "safe_kw"),
    "reversion": ("timeout_s", "safe_kw"),
    "heartbeat": ("timeout_s", "counter"),
}


def version_key(firmware: str) -> tuple[int, ...]:
    """Its runs of digits, so that 2.10 follows 2.9."""
    return tuple(int(digits) for digits in re.findall(r"[0-9]{1,20}", firmware))


class Revision(Section):
    """What differs from this firmware version on."""

    from_firmware: str
    points: dict[str, AnyPoint] = Field(default_factory=dict)
    controls: Controls = Field(default_factory=Controls)


class ModbusProfile(Profile):
    """Once it is loaded, every address is as on the wire."""

    address_base: Literal[0, 1] = 0
    table: Table = "holding"
    word_order: Order = "big"
    write_function: Literal[6, 16] = 6
    max_read_words: Annotated[int, Field(ge=1, le=MAX_READ_WORDS)] = MAX_READ_WORDS
    max_gap_words: Annotated[int, Field(ge=0, le=MAX_READ_WORDS)] | None = None

    points: Annotated[dict[str, AnyPoint], Field(max_length=_MAX_POINTS)]
    controls: Controls = Field(default_factory=Controls)
    enable: Writes
    release: Writes
    heartbeat: Heartbeat | None = None
    reversion: Reversion | None = None
    revisions: list[Revision] = Field([], max_length=16)

    @property
    def registers(self) -> dict[str, Point]:
        return {name: point for name, point in self.points.items() if isinstance(point, Point)}

    @property
    def formulas(self) -> dict[str, Formula]:
        """Each comes after those that it uses."""
        order = TopologicalSorter({name: point.inputs for name, point in self.points.items()}).static_order()
        return {name: point for name in order if isinstance(point := self.points[name], Formula)}

    @property
    def identity(self) -> dict[str, Point]:
        """The points that tell whether this map is the device's."""
        return {name: point for name, point in self.registers.items() if point.expect or name == FIRMWARE}

    @property
    def fallback(self) -> Fallback:
        if self.reversion is None:
            return Fallback.KEEPS_SETPOINT
        return Fallback.SAFE_KW if self.carries("safe_kw") else Fallback.OWN_MODE

    def carries(self, what: str) -> bool:
        return any(isinstance(write, Write) and write.carries == what for _, write in self._targets())

    def for_firmware(self, firmware: str) -> Self:
        points, controls = dict(self.points), dict(self.controls)
        for revision in self.revisions:
            if version_key(revision.from_firmware) <= version_key(firmware):
                points |= revision.points
                controls |= {name: control for name, control in revision.controls if control}
        changes = {"points": points, "controls": Controls.model_construct(**controls), "revisions": []}
        return self.model_copy(update=changes)

    def resolution_kw(self, rating_kw: float) -> float:
        carriers = self.controls.p_kw.carriers if self.controls.p_kw else []
        written_kw = sum(_step_kw(write, rating_kw) for write in carriers)
        return written_kw + self._read_step_kw("p_kw", rating_kw)

    def _read_step_kw(self, name: str, rating_kw: float) -> float:
        point = self.points[name]
        if isinstance(point, Point):
            return _step_kw(point, rating_kw)
        terms = [] if point.multiply else [self.points[term] for term in (*point.add, *point.subtract)]
        return abs(point.scale) * sum(_step_kw(term, 0) for term in terms if isinstance(term, Point))

    def check_range(self, quantity: Quantity, key: str, value: float) -> None:
        for controls in (self.controls, *(revision.controls for revision in self.revisions)):
            control: Control | None = getattr(controls, quantity)
            for write in control.carriers if control else ():
                if write.holds(value):
                    continue
                if write.carries == "setpoint" and write.holds(-value) and _has_direction(control):
                    mend = f'if it takes only the size, add carries = "magnitude" to [controls.{quantity}]'
                    raise Contradiction(key, f"has a sign that the profile's {write.type} lacks; {mend}")
                raise does_not_fit(quantity, key, write.type)

    def check_fallback(self, safe_kw: float, revert_after_s: float | None) -> None:
        """Raises Contradiction if a register would clip either, so that the device fell back otherwise."""
        for revision in self.revisions:
            self.for_firmware(revision.from_firmware).check_fallback(safe_kw, revert_after_s)
        for key, write in self._targets():
            if not isinstance(write, Write):
                continue
            if write.carries == "safe_kw" and not write.holds(safe_kw):
                misfit = "safe_kw"
            elif write.carries == "timeout_s" and revert_after_s and not write.holds_time(revert_after_s):
                misfit = "revert_after_s"
            else:
                continue
            mend = "correct it, or that register's type or scale"
            raise Contradiction(misfit, f"does not fit the {write.type} of the profile's {key}; {mend}")

    def written_places(self, quantities: Collection[Quantity]) -> Iterator[str]:
        for key, target in self._targets():
            table, _, rest = key.partition(".")
            if (rest.partition(".")[0] if table == "controls" else "p_kw") in quantities:
                yield from target.places

    def _targets(self) -> Iterator[tuple[str, Target]]:
        yield from ((f"controls.{key}", target) for key, target in self.controls.targets())
        yield from numbered("enable", self.enable)
        yield from numbered("release", self.release)
        if self.heartbeat:
            yield "heartbeat", self.heartbeat
        if self.reversion:
            yield from numbered("reversion.arm", self.reversion.arm)
            yield from numbered("reversion.disarm", self.reversion.disarm)

    @model_validator(mode="before")
    @classmethod
    def _nothing_strayed(cls, table: Any) -> Any:
        """TOML gives a key to the last heading above it, which people forget."""
        for key in _stray_keys(table) if isinstance(table, dict) else ():
            raise Contradiction(key, "belongs to the whole profile; move it above the first [heading]")
        return table

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._place("", self.points, self._targets())
        self._check_references()
        self._check_firmware()
        after: tuple[int, ...] = ()
        for index, revision in enumerate(self.revisions):
            key = f"revisions[{index}]"
            if version_key(revision.from_firmware) <= after:
                mend = "give a version with digits, and list the oldest first"
                raise Contradiction(f"{key}.from_firmware", f"is not after the one before; {mend}")
            after = version_key(revision.from_firmware)
            self._check_revision(key, revision)
        return self

    def _check_firmware(self) -> None:
        """A number is compared as the register has it: scaled, 2.10 would be 2.1, and come before 2.9."""
        point = self.points.get(FIRMWARE)
        if point is None or not self.revisions or getattr(point, "type", None) == "text":
            return
        if isinstance(point, Formula) or point.is_float or point.model_fields_set & {"scale", "scale_factor"}:
            mend = "read it as text, or as a whole number with no scale"
            raise Contradiction(f"points.{FIRMWARE}", f"cannot choose a revision; {mend}")
        for index, revision in enumerate(self.revisions):
            if not re.fullmatch("[0-9]+", revision.from_firmware):
                complaint = f"is not a whole number, as points.{FIRMWARE} is"
                mend = 'give the register\'s value in decimal, such as "210"'
                raise Contradiction(f"revisions[{index}].from_firmware", f"{complaint}; {mend}")

    def _check_revision(self, key: str, revision: Revision) -> None:
        for name, point in revision.points.items():
            if name in self.identity or (isinstance(point, Point) and (point.expect or name == FIRMWARE)):
                complaint = "tells which device this is, so it is read before a revision is chosen"
                raise Contradiction(f"{key}.points.{name}", f"{complaint}; keep it out of the revisions")
        targets = ((f"controls.{name}", target) for name, target in revision.controls.targets())
        self._place(f"{key}.", revision.points, targets)
        try:
            self.for_firmware(revision.from_firmware)._check_references()
        except Contradiction as error:
            raise Contradiction(f"{key}.{error.key}", str(error)) from None

    def _place(self, prefix: str, points: dict[str, AnyPoint], targets: Iterator[tuple[str, Target]]) -> None:
        """Hands the profile's own keys down to its registers."""
        for name, point in points.items():
            if isinstance(point, Point):
                if "table" not in point.model_fields_set:
                    point.table = self.table
                if point.expect or point.type == "text" or name == FIRMWARE:
                    point.every_s = point.every_s or _IDENTITY_EVERY_S
                self._place_register(f"{prefix}points.{name}", point)
        for key, target in targets:
            if self.write_function == 16 and target.table == "holding":
                target.function = target.function or 16
            self._place_register(prefix + key, target)

    def _place_register(self, key: str, register: Register) -> None:
        if register.address < self.address_base:
            raise Contradiction(f"{key}.address", "is 0, but address_base counts from 1; correct either")
        if (register.type == "bit") != (register.table in BIT_TABLES):
            mend = 'a coil or a discrete input is a "bit", and a bit of a register takes a mask'
            raise Contradiction(f"{key}.type", f"does not suit the {register.table} table; {mend}")
        register.address -= self.address_base
        if "word_order" not in register.model_fields_set:
            register.word_order = self.word_order

    def _check_references(self) -> None:
        numbers = [name for name, point in self.points.items() if getattr(point, "type", None) != "text"]
        for name, point in self.points.items():
            # Either would leave a limit or a fault bit unheeded, with nothing to show it.
            if name != name.lower() and name.lower() in MEANINGFUL_POINTS:
                raise Contradiction(
                    f"points.{name}", f"would be ignored by the gateway; write {name.lower()}"
                )
            if name in MEANINGFUL_POINTS and name != FIRMWARE and name not in numbers:
                raise Contradiction(
                    f"points.{name}", "is text, but the gateway needs a number; correct its type"
                )
            for used in point.inputs:
                check_known(f"points.{name}", used, numbers, "a point that holds a number")
        try:
            _ = self.formulas
        except CycleError as error:
            circle = error.args[1]
            raise Contradiction(
                f"points.{circle[0]}", "is worked out from itself; break the circle"
            ) from None
        for name, point in self.registers.items():
            self._check_span(f"points.{name}", point)
        for name in sorted(self._used_by(_LIVE_POINTS) & self.registers.keys()):
            if self.registers[name].every_s:
                mend = "make it a number, without every_s or expect"
                raise Contradiction(f"points.{name}", f"must be read in every cycle; {mend}")
        for key, target in self._targets():
            if isinstance(target, Write):
                self._check_write(key, target, numbers)
                if self.heartbeat and target.carries in OF_SETPOINT and self.heartbeat.overlaps(target):
                    raise Contradiction("heartbeat.address", f"overlaps {key}; give each its own register")

    def _used_by(self, names: Collection[str]) -> set[str]:
        used = set(names)
        for name, formula in reversed(self.formulas.items()):
            if name in used:
                used.update(formula.inputs)
        return used

    def span_of(self, point: Point) -> range:
        """What one request must hold, so that a value and its scale factor never come from two."""
        parts = [point, *(self.points[name] for name in point.inputs)]
        spans = [part.addresses for part in parts if isinstance(part, Point)]
        return range(min(span.start for span in spans), max(span.stop for span in spans))

    def _check_span(self, key: str, point: Point) -> None:
        if point.scale_factor:
            factor = self.points[point.scale_factor]
            if not isinstance(factor, Point) or factor.table != point.table or factor.scale_factor:
                mend = "name a plain register of the same table"
                raise Contradiction(f"{key}.scale_factor", f"cannot be read in the same request; {mend}")
        if (count := len(self.span_of(point))) > self.max_read_words:
            complaint = f"needs a read of {count} registers, and max_read_words is {self.max_read_words}"
            raise Contradiction(key, f"{complaint}; correct an address, or raise the limit")

    def _check_write(self, key: str, write: Write, numbers: Collection[str]) -> None:
        table = re.split(r"[.\[]", key)[0]
        for used in write.inputs:
            check_known(key, used, numbers, "a point that holds a number")
        source = "by_sign" if write.by_sign else write.carries
        if source and source not in _MAY_CARRY.get(table, ()):
            raise Contradiction(key, f"cannot carry {source} there; give it a value")
        if source == "timeout_s":
            self._check_timer(key, write)
        if write.restore and not (key.startswith(_RESTORABLE) and write.read_back):
            complaint = "is only for a register of arm, enable or a control that can be read back"
            raise Contradiction(f"{key}.restore", f"{complaint}; remove it, and write a value in release")

    def _check_timer(self, key: str, write: Write) -> None:
        if self.reversion is None:
            raise Contradiction(key, "carries timeout_s, which nothing gives; add it under [reversion]")
        if not write.holds_time(timeout_s := self.reversion.timeout_s):
            mend = "correct timeout_s, or make scale the seconds in one raw unit"
            raise Contradiction(key, f"cannot hold the timeout of {timeout_s:g} s; {mend}")


def _stray_keys(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """Among points, the same names are free for what is read."""
    for key, value in table.items():
        is_write = not isinstance(value, dict) or value.keys() & {"value", "carries"}
        if prefix and key in _KEYS_OF_WRITES and (is_write or not prefix.endswith("points.")):
            yield prefix + key
        elif isinstance(value, dict):
            yield from _stray_keys(value, f"{prefix}{key}.")
        elif key == "revisions" and isinstance(value, list):
            for index, revision in enumerate(value):
                yield from _stray_keys({f"{key}[{index}]": revision}, prefix)


def _has_direction(control: Control | None) -> bool:
    return control is not None and any(write.by_sign for write in control.sequence)


def _step_kw(register: Register, rating_kw: float) -> float:
    if register.is_float:
        return 0.0
    if register.scale_factor:
        return _UNKNOWN_STEP_OF_RATING * rating_kw
    is_percent = isinstance(register, Write) and register.percent_of
    return abs(register.scale) * (rating_kw / 100 if is_percent else 1)
