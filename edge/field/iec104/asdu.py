"""Application data units, with 104's field sizes: two bytes of cause, two of station, three of address."""

import struct
from collections.abc import Iterator
from datetime import UTC, datetime
from enum import IntEnum
from typing import NamedTuple

from edge.site.profiles.iec104 import NORMALIZED_STEP, Control, ObjectType, Pulse, Setpoint, Switch

EVERY_STATION = 0xFFFF
END_OF_INITIALIZATION = 70
INTERROGATION = 100
MONITORING_TYPES = range(1, 45)

_HEADER = struct.Struct("<BBBxH")  # type, count, cause, originator, common address
_ADDRESS_BYTES = 3
_IS_SEQUENCE, _IS_TEST, _IS_NEGATIVE, _SELECT = 0x80, 0x80, 0x40, 0x80
_WHOLE_STATION = 20

_QUALITY_BITS = {0x80: "invalid", 0x40: "not topical", 0x20: "substituted", 0x10: "blocked", 0x01: "overflow"}
_STATE_BITS = {"single": 0x01, "double": 0x03}
_NUMBER_FORMATS = {"step": "<B", "bits": "<I", "normalized": "<h", "scaled": "<h", "float": "<f"}
# For each, the type ids with no time tag, with one of three bytes, and with one of seven.
_MONITORED: dict[ObjectType, tuple[int, int, int]] = {
    "single": (1, 2, 30),
    "double": (3, 4, 31),
    "step": (5, 6, 32),
    "bits": (7, 8, 33),
    "normalized": (9, 10, 34),
    "scaled": (11, 12, 35),
    "float": (13, 14, 36),
}
_COMMAND_IDS = {"single": 45, "double": 46, "normalized": 48, "scaled": 49, "float": 50}
_TO_TIME_TAGGED_ID = 13
_PULSES: dict[Pulse, int] = {"default": 0, "short": 1, "long": 2, "persistent": 3}


class Cause(IntEnum):
    ACTIVATION = 6
    CONFIRMATION = 7
    DEACTIVATION = 8
    DEACTIVATION_CONFIRMATION = 9
    TERMINATION = 10
    INTERROGATED = 20
    UNKNOWN_TYPE = 44
    UNKNOWN_CAUSE = 45
    UNKNOWN_COMMON_ADDRESS = 46
    UNKNOWN_OBJECT_ADDRESS = 47


class Malformed(Exception):
    pass


class Report(NamedTuple):
    """One information object, as the station gave it."""

    address: int
    type: ObjectType
    raw: float
    flaws: tuple[str, ...]  # its quality bits that are set


class _Layout(NamedTuple):
    type: ObjectType
    size: int
    has_quality: bool = True


def _element_size(type_: ObjectType) -> int:
    return 1 if type_ in _STATE_BITS else struct.calcsize(_NUMBER_FORMATS[type_]) + 1


_LAYOUTS = {
    type_id: _Layout(type_, _element_size(type_) + tag_size)
    for type_, type_ids in _MONITORED.items()
    for type_id, tag_size in zip(type_ids, (0, 3, 7), strict=True)
} | {21: _Layout("normalized", 2, has_quality=False)}


class Asdu(NamedTuple):
    type_id: int
    cause: int
    common_address: int
    objects: bytes
    object_count: int = 1
    is_sequence: bool = False  # only its first object has an address, and the rest count up from it
    is_negative: bool = False
    is_test: bool = False

    @property
    def address(self) -> int:
        return int.from_bytes(self.objects[:_ADDRESS_BYTES], "little")

    @property
    def is_readable(self) -> bool:
        return self.type_id in _LAYOUTS

    def reports(self) -> Iterator[Report]:
        """For one that `is_readable`. Raises Malformed before the first."""
        layout, objects = _LAYOUTS[self.type_id], self.objects
        stride = layout.size + (0 if self.is_sequence else _ADDRESS_BYTES)
        if len(objects) != self.object_count * stride + (_ADDRESS_BYTES if self.is_sequence else 0):
            raise Malformed(
                f"data of type {self.type_id} that does not hold the {self.object_count} objects it counts"
            )
        for index in range(self.object_count):
            start = _ADDRESS_BYTES + index * stride
            own_address = int.from_bytes(objects[start - _ADDRESS_BYTES : start], "little")
            address = self.address + index if self.is_sequence else own_address
            yield _report(address, layout, objects[start : start + layout.size])


def _report(address: int, layout: _Layout, element: bytes) -> Report:
    if state_bits := _STATE_BITS.get(layout.type):
        raw, quality = element[0] & state_bits, element[0] & 0xF0
    else:
        number_format = _NUMBER_FORMATS[layout.type]
        (raw,) = struct.unpack_from(number_format, element)
        quality = element[struct.calcsize(number_format)] if layout.has_quality else 0
    flaws = tuple(name for bit, name in _QUALITY_BITS.items() if quality & bit)
    if layout.type == "step":  # seven bits with a sign, under one that is set while it moves
        return Report(address, "step", (raw & 0x3F) - (raw & 0x40), flaws + ("moving",) * (raw >> 7))
    return Report(address, layout.type, raw * NORMALIZED_STEP if layout.type == "normalized" else raw, flaws)


def parse(data: bytes) -> Asdu:
    """Raises Malformed."""
    if len(data) < _HEADER.size:
        raise Malformed("data that is shorter than its header")
    type_id, count, cause, common_address = _HEADER.unpack_from(data)
    flags = bool(count & _IS_SEQUENCE), bool(cause & _IS_NEGATIVE), bool(cause & _IS_TEST)
    return Asdu(type_id, cause & 0x3F, common_address, data[_HEADER.size :], count & 0x7F, *flags)


def pack(request: Asdu) -> bytes:
    return _HEADER.pack(request.type_id, 1, request.cause, request.common_address) + request.objects


def interrogation(common_address: int) -> Asdu:
    return Asdu(INTERROGATION, Cause.ACTIVATION, common_address, bytes([0, 0, 0, _WHOLE_STATION]))


def switch_element(control: Switch, closes: bool) -> bytes:
    is_on = closes != control.inverted
    return bytes([_PULSES[control.pulse] << 2 | is_on + (control.type == "double")])


def setpoint_element(words: list[int]) -> bytes:
    """The words come with the highest first."""
    return struct.pack(f"<{len(words)}Hx", *reversed(words))


def command(common_address: int, control: Switch | Setpoint, element: bytes, selects: bool) -> Asdu:
    marked = element[:-1] + bytes([element[-1] | _SELECT * selects])
    objects = control.address.to_bytes(_ADDRESS_BYTES, "little") + marked + _time_tag(control)
    type_id = _COMMAND_IDS[control.type] + _TO_TIME_TAGGED_ID * control.time_tag
    return Asdu(type_id, Cause.ACTIVATION, common_address, objects)


def mirrors(reply: Asdu, request: Asdu) -> bool:
    """A station may put its own time on the reply."""
    end = -7 if request.type_id - _TO_TIME_TAGGED_ID in _COMMAND_IDS.values() else None
    return reply.objects[:end] == request.objects[:end]


def _time_tag(control: Control) -> bytes:
    if not control.time_tag:
        return b""
    now = datetime.now(UTC)
    ms = now.second * 1000 + now.microsecond // 1000
    return struct.pack("<H5B", ms, now.minute, now.hour, now.day, now.month, now.year % 100)
