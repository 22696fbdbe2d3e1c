"""Messages to and from MessagePack, with bounded work on a stranger's bytes."""

from hashlib import sha256
from typing import Any, TypeVar

import msgpack
from pydantic import ValidationError

from edge.protocol.messages import MAX_MESSAGE_BYTES, MAX_SERIES_VALUES, MAX_SIGNATURES, Message
from edge.protocol.refusals import Reason, Refusal

_MAX_CONTAINERS = 20_000  # a byte on the wire can stand for a whole map in memory

M = TypeVar("M", bound=Message)
_Item = TypeVar("_Item")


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
    containers = _Containers()
    try:
        value = msgpack.unpackb(data, list_hook=containers.array, object_pairs_hook=containers.map)
    except (ValueError, TypeError, OverflowError) as error:
        raise Refusal(Reason.MALFORMED, f"The {name} is not one whole MessagePack value.") from error
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        raise _refusal_for(name, error) from error


class _Containers:
    """Sees each array and map as it is unpacked."""

    def __init__(self) -> None:
        self._count = 0

    def array(self, items: list[_Item]) -> list[_Item]:
        self._count += 1
        if len(items) > MAX_SERIES_VALUES:
            raise Refusal(Reason.TOO_LARGE, f"An array or map has over {MAX_SERIES_VALUES} entries.")
        if self._count > _MAX_CONTAINERS:
            raise Refusal(Reason.TOO_LARGE, f"The message has over {_MAX_CONTAINERS} arrays and maps.")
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
    fault = error.errors(include_url=False, include_input=False)[0]
    place = ".".join(map(str, (name, *fault["loc"])))
    if fault["type"] == "extra_forbidden":
        return Refusal(Reason.UNSUPPORTED, f"This gateway does not know the key {place!r}.")
    if fault["type"] == "too_long" and fault["loc"][-1] == "sigs":
        return Refusal(Reason.TOO_LARGE, f"{place} has over {MAX_SIGNATURES} signatures.")
    return Refusal(Reason.MALFORMED, f"{place!r}: {fault['msg'].removeprefix('Value error, ')}.")
