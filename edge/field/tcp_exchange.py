"""A request and its reply in Modbus TCP framing, where a transaction number ties the two together."""

import struct
import time

from edge.field.pdu import is_reply_to
from edge.field.wire import Wire

_HEADER = struct.Struct(">HHHB")  # transaction, protocol, length from the unit on, unit
_LENGTHS = range(2, 255)
_LAST_TRANSACTION = 0xFFFF


class TcpExchange:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._transaction = 0
        self._is_numbered = False  # some gateways leave the number at 0

    async def ask(self, unit: int, request: bytes, timeout_s: float) -> bytes:
        """Raises TimeoutError, or ConnectionError."""
        wire = self._wire
        await wire.keep_gap(timeout_s)
        wire.received.clear()  # what came before the request does not answer it
        self._transaction = self._transaction % _LAST_TRANSACTION + 1
        wire.send(_HEADER.pack(self._transaction, 0, len(request) + 1, unit) + request)
        deadline_s = time.monotonic() + timeout_s
        while await wire.receive(deadline_s):
            while frame := self._take_frame():
                transaction, replying_unit, reply = frame
                if transaction == self._transaction or not (transaction or self._is_numbered):
                    # Unit 0 stands for whichever is at that host.
                    if unit not in (replying_unit, 0) or not is_reply_to(request, reply):
                        raise ConnectionError("what came was no reply to it")
                    self._is_numbered = transaction != 0
                    return reply
        if wire.received or not self._is_numbered:
            wire.close()  # the rest of the reply, or all of it, would pass for the next one
        raise TimeoutError

    def _take_frame(self) -> tuple[int, int, bytes] | None:
        received = self._wire.received
        if len(received) < _HEADER.size:
            return None
        transaction, protocol, length, unit = _HEADER.unpack_from(received)
        if protocol or length not in _LENGTHS:
            raise ConnectionError("what came was not Modbus TCP")
        if len(received) < (end := _HEADER.size - 1 + length):
            return None
        reply = bytes(received[_HEADER.size : end])
        del received[:end]
        return transaction, unit, reply
