"""Messages to and from MessagePack, with bounded work on a stranger's bytes."""

from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

import msgpack
from pydantic import ValidationError

from edge.protocol.messages import (
    MAX_MESSAGE_BYTES,
    MAX_SERIES_VALUES,
    MAX_SIGNATURES,
    MAX_STEPS,
    MAX_STRATEGIES,
    Message,
    Order,
    Proposal,
    Signed,
)
from edge.protocol.refusals import Reason, Refusal

M = TypeVar("M", bound=Message)
_Item = TypeVar("_Item")


class _Bounds(NamedTuple):
    """A byte on the wire can stand for a whole object in memory, so a limit on bytes is not enough."""

    containers: int
    entries_each: int


_WRAPPER_BOUNDS = _Bounds(containers=256, entries_each=64)  # for what is read before any signature
_BODY_BOUNDS = _Bounds(containers=20_000, entries_each=MAX_SERIES_VALUES)
_MOST: dict[object, str] = {
    "sigs": f"{MAX_SIGNATURES} signatures",
    "steps": f"{MAX_STEPS} steps",
    "strategies": f"{MAX_STRATEGIES} strategies",
}


def digest(data: bytes) -> bytes:
    return sha256(data).digest()


def pack(value: object) -> bytes:
    return bytes(msgpack.packb(value))


def encode(message: Message) -> bytes:
    return pack(message.model_dump(exclude_none=True))


def decode(shape: type[M], data: bytes) -> M:
    """Raises a Refusal for anything but one whole message of this shape."""
    name = shape.__name__.lower()
    if len(data) > MAX_MESSAGE_BYTES:
        raise Refusal(Reason.TOO_LARGE, f"The {name} has {len(data)} bytes; the limit is 4 MiB.")
    value = _unpack(name, data, _WRAPPER_BOUNDS if shape in (Order, Signed) else _BODY_BOUNDS)
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        raise _refusal_for(name, error) from error


def site_named_by(proposal: bytes) -> str | None:
    """Skips over the rest, so it is cheap even for bytes that nobody has signed."""
    unpacker = msgpack.Unpacker(max_array_len=0, max_map_len=0)
    unpacker.feed(proposal)
    with suppress(ValueError, OverflowError, msgpack.OutOfData):
        for _ in range(min(unpacker.read_map_header(), len(Proposal.model_fields))):
            if unpacker.unpack() == "site":
                return site if isinstance(site := unpacker.unpack(), str) else None
            unpacker.skip()
    return None


def _unpack(name: str, data: bytes, bounds: _Bounds) -> object:
    containers = _Containers(bounds.containers)
    try:
        return msgpack.unpackb(
            data,
            list_hook=containers.array,
            object_pairs_hook=containers.map,
            max_array_len=bounds.entries_each,
            max_map_len=bounds.entries_each,
        )
    except (ValueError, TypeError, OverflowError) as error:
        # Only its text tells msgpack's refusal of a length from its other faults.
        if "exceeds max_" in str(error) and len(data) > bounds.entries_each:
            detail = f"An array or map in the {name} has over {bounds.entries_each} entries."
            raise Refusal(Reason.TOO_LARGE, detail) from error
        raise Refusal(Reason.MALFORMED, f"The {name} is not one whole MessagePack value.") from error


class _Containers:
    """Sees each array and map as it is unpacked."""

    def __init__(self, max_count: int) -> None:
        self._count, self._max_count = 0, max_count

    def array(self, items: list[_Item]) -> list[_Item]:
        self._count += 1
        if self._count > self._max_count:
            raise Refusal(Reason.TOO_LARGE, f"The message has over {self._max_count} arrays and maps.")
        return items

    def map(self, pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key, value in self.array(pairs):
            if not isinstance(key, str):
                raise Refusal(Reason.MALFORMED, "A map has a key that is not a string.")
            if key in entries:
                raise Refusal(Reason.MALFORMED, f"The key {key!r} is repeated.")
            entries[key] = value
        return entries


def _refusal_for(name: str, error: ValidationError) -> Refusal:
    """An unknown key comes first: it marks a later version, which may explain the other faults."""
    faults = error.errors(include_url=False, include_input=False)
    fault = next((fault for fault in faults if fault["type"] == "extra_forbidden"), faults[0])
    place = ".".join(map(str, (name, *fault["loc"])))
    if fault["type"] == "extra_forbidden":
        return Refusal(Reason.UNSUPPORTED, f"This gateway does not know the key {place!r}.")
    if fault["type"] == "too_long" and fault["loc"][-1] in _MOST:
        return Refusal(Reason.TOO_LARGE, f"{place} has over {_MOST[fault['loc'][-1]]}.")
    return Refusal(Reason.MALFORMED, f"{place!r}: {fault['msg'].removeprefix('Value error, ')}.")
