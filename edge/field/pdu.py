"""Modbus requests and replies without their framing: a function code, then its data."""

import struct

READ_FUNCTIONS = {"coil": 1, "discrete": 2, "holding": 3, "input": 4}
BIT_READS, REGISTER_READS = (1, 2), (3, 4)
WRITE_COIL, WRITE_REGISTER, WRITE_REGISTERS = WRITES = (5, 6, 16)
IDENTIFY = 43
EXCEPTION_FLAG = 0x80

_COIL_ON = 0xFF00
_IDENTITY, _BASIC_OBJECTS = bytes([IDENTIFY, 14]), 1
_IDENTITY_HEAD_BYTES = 7
_ECHO_BYTES = 5

FIELDS = struct.Struct(">BHH")  # function, address, and a count or a value


def write_request(function: int, address: int, words: list[int]) -> bytes:
    if function == WRITE_REGISTERS:
        return struct.pack(f">BHHB{len(words)}H", function, address, len(words), 2 * len(words), *words)
    (word,) = words
    return FIELDS.pack(function, address, {WRITE_COIL: word and _COIL_ON, WRITE_REGISTER: word}[function])


def identity_request(first_object: int) -> bytes:
    return _IDENTITY + bytes([_BASIC_OBJECTS, first_object])


def reply_head(request: bytes) -> bytes:
    """How a good reply begins. That is all it says about the request that it answers."""
    if request[0] == IDENTIFY:
        return _IDENTITY
    if request[0] in WRITES:
        return request[:_ECHO_BYTES]
    function, _, count = FIELDS.unpack(request)
    return bytes([function, (count + 7) // 8 if function in BIT_READS else 2 * count])


def reply_size(data: bytes | bytearray) -> int | None:
    """The size of the reply that `data` begins with. None if it is none, or too short to tell."""
    if len(data) < 2:
        return None
    if data[0] & EXCEPTION_FLAG:
        return 2
    if data[0] in BIT_READS or data[0] in REGISTER_READS:
        return 2 + data[1]
    if data[0] in WRITES:
        return _ECHO_BYTES
    if not data.startswith(_IDENTITY) or len(data) < _IDENTITY_HEAD_BYTES:
        return None
    size = _IDENTITY_HEAD_BYTES
    for _ in range(data[size - 1]):
        if len(data) < size + 2:
            return None
        size += 2 + data[size + 1]
    return size


def is_reply_to(request: bytes, reply: bytes) -> bool:
    """Whether it is whole and of the same function. Its content may still be wrong."""
    return len(reply) == reply_size(reply) and reply[0] & ~EXCEPTION_FLAG == request[0]


def identity_objects(reply: bytes) -> tuple[dict[int, bytes], int | None]:
    """The objects by id, and the id to go on from if they did not all fit."""
    more_follow, next_object, count = reply[_IDENTITY_HEAD_BYTES - 3 : _IDENTITY_HEAD_BYTES]
    objects, rest = {}, reply[_IDENTITY_HEAD_BYTES:]
    for _ in range(count):
        objects[rest[0]], rest = rest[2 : 2 + rest[1]], rest[2 + rest[1] :]
    return objects, next_object if more_follow else None
