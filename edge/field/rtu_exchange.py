"""A request and its reply in RTU framing, where nothing in a frame says which request it answers."""

import time
from collections import defaultdict
from dataclasses import dataclass, field

from pymodbus.framer import FramerRTU

from edge.field.pdu import FIELDS, READ_FUNCTIONS, REGISTER_READS, WRITES, is_reply_to, reply_head, reply_size
from edge.field.unanswered import Unanswered
from edge.field.wire import Wire

_CRC_BYTES = 2
_MAX_FRAME_BYTES = 256


@dataclass
class _Unit:
    unanswered: Unanswered = field(default_factory=Unanswered)
    last_read: bytes = FIELDS.pack(READ_FUNCTIONS["holding"], 0, 1)
    failed_probes: int = 0
    was_probed_last: bool = False

    def probe(self, request: bytes) -> bytes:
        """A read whose reply cannot pass for the request's. Data or a refusal, either will do.

        It is of the other table, or else of another size: some units ignore a function that they lack.
        """
        function, address, count = FIELDS.unpack(request if request[0] in REGISTER_READS else self.last_read)
        if self.failed_probes % 2 == 0:
            return FIELDS.pack(sum(REGISTER_READS) - function, address, min(count, 2))
        return FIELDS.pack(function, address, 1 if count == 2 else 2)


class RtuExchange:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._units: dict[int, _Unit] = defaultdict(_Unit)

    async def ask(self, unit: int, request: bytes, timeout_s: float) -> bytes:
        """Raises TimeoutError, or ConnectionError."""
        state = self._units[unit]
        unanswered = state.unanswered
        await self._clear_line(timeout_s)
        unanswered.forget_old(time.monotonic())
        # A unit that cannot be heard may still hear, so probes hold back every other write at most.
        if unanswered.has_lookalike(request) and not (request[0] in WRITES and state.was_probed_last):
            await self._probe(unit, request, timeout_s)
            await self._clear_line(timeout_s)
        state.was_probed_last = False
        deadline_s = self._send(unit, request, timeout_s)
        while True:
            reply, is_accounted_for = await self._next_reply(unit, request, deadline_s)
            if not unanswered:
                break
            if not is_accounted_for and is_reply_to(request, reply):
                return reply  # of the wrong size or echo, as the caller will find; the request stays open
        if watch_s := unanswered.watch_s(reply):
            await self._rule_out_second_reply(unit, request, min(time.monotonic() + watch_s, deadline_s))
        if reply[0] in REGISTER_READS:
            state.last_read = request
        return reply

    async def _probe(self, unit: int, request: bytes, timeout_s: float) -> None:
        """Returns once no open request can be mistaken for this one."""
        state = self._units[unit]
        probe, state.was_probed_last = state.probe(request), True
        deadline_s = self._send(unit, probe, timeout_s)
        try:
            while True:
                reply, _ = await self._next_reply(unit, probe, deadline_s)
                is_late = reply.startswith(reply_head(request))  # then the probe's reply is still to come
                if not is_late and not state.unanswered.has_lookalike(request):
                    return
        finally:
            state.failed_probes += bool(state.unanswered)

    async def _rule_out_second_reply(self, unit: int, request: bytes, deadline_s: float) -> None:
        try:
            while not is_reply_to(request, (await self._next_reply(unit, request, deadline_s))[0]):
                pass
        except TimeoutError:
            return
        raise TimeoutError("two replies came, and one is to an earlier request")

    async def _clear_line(self, timeout_s: float) -> None:
        await self._wire.keep_gap(timeout_s)
        while frame := _take_frame(self._wire.received):
            self._note(*frame)
        self._wire.received.clear()

    def _send(self, unit: int, request: bytes, timeout_s: float) -> float:
        """Returns the deadline for the reply."""
        frame, now_s = bytes([unit]) + request, time.monotonic()
        frame += _crc(frame)
        self._units[unit].unanswered.note_request(request, now_s, timeout_s)
        self._wire.send(frame)
        return now_s + len(frame) * self._wire.character_s + timeout_s

    async def _next_reply(self, unit: int, request: bytes, deadline_s: float) -> tuple[bytes, bool]:
        """The unit's next frame, and whether any request accounts for it."""
        wire, expected = self._wire, bytes([unit]) + reply_head(request)
        while True:
            while frame := _take_frame(wire.received, expected):
                is_accounted_for = self._note(*frame)
                if frame[0] == unit:
                    return frame[1], is_accounted_for
            # On a slow line, a long reply that began in time may end later.
            allowance_s = _MAX_FRAME_BYTES * wire.character_s if expected in wire.received else 0
            if not await wire.receive(deadline_s + allowance_s):
                if wire.received:
                    raise TimeoutError("what came made no frame, so check the baud, parity and wiring")
                raise TimeoutError

    def _note(self, unit: int, reply: bytes) -> bool:
        return self._units[unit].unanswered.note_reply(reply, time.monotonic())


def _crc(data: bytes) -> bytes:
    return FramerRTU.compute_CRC(data).to_bytes(_CRC_BYTES)


def _take_frame(received: bytearray, expected: bytes | None = None) -> tuple[int, bytes] | None:
    """The unit and reply of the first sound frame. Noise before it goes with it.

    Frames are found by size and CRC, as adapters and networks do not keep the silences between them.
    """
    data = bytes(received)
    for start in range(len(data)):
        size = reply_size(data[start + 1 : start + _MAX_FRAME_BYTES])
        if size and (end := start + 1 + size) + _CRC_BYTES <= len(data):
            if data.startswith(_crc(data[start:end]), end):
                del received[: end + _CRC_BYTES]
                return data[start], data[start + 1 : end]
        elif expected and data.startswith(expected, start):
            break  # the reply is still arriving, and its data could look like a frame
    del received[:-_MAX_FRAME_BYTES]
    return None
