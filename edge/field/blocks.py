"""Reading many points in few requests.

Points that touch share a request from the start. No manual says reliably which gaps between them a device
will read across, so each reading tries one more gap, and what the device refuses is remembered.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile

from edge.field.modbus import DeviceError, NoAnswer, Refused
from edge.field.station import Station

_OF_THE_ADDRESSES = (2, 3)  # Modbus exceptions; the others say nothing against the request


@dataclass(frozen=True)
class Span:
    """What one point needs from one request."""

    table: str
    addresses: range
    name: str


@dataclass(eq=False)
class Block:
    """One request, and its latest reply."""

    spans: list[Span]
    words: list[int] | None = None
    error: DeviceError | None = None

    def __post_init__(self) -> None:
        self.table = self.spans[0].table
        stop = max(span.addresses.stop for span in self.spans)
        self.addresses = range(self.spans[0].addresses.start, stop)


class Blocks:
    def __init__(self, spans: Iterable[Span], max_read_words: int, max_gap_words: int) -> None:
        self.blocks: list[Block] = []
        self._max_read_words, self._max_gap_words = max_read_words, max_gap_words
        self._holes: set[Span] = set()  # the first span after each
        self._is_settled = False
        for span in sorted(spans, key=lambda span: (span.table, span.addresses.start, -span.addresses.stop)):
            block = Block([span])
            if self.blocks and (joined := self._join(self.blocks[-1], block, max_gap_words=0)):
                self.blocks[-1] = joined
            else:
                self.blocks.append(block)

    async def read(self, station: Station) -> None:
        """Leaves each block its words or its error. Raises NoAnswer."""
        trial = None if self._is_settled else self._next_trial()
        at = 0
        while at < len(self.blocks):
            if trial and trial.spans[0] is self.blocks[at].spans[0]:
                at += await self._try(station, trial, at)
            else:
                at += await self._read_or_split(station, at)

    def _join(self, first: Block, second: Block, max_gap_words: int) -> Block | None:
        """The first, with as many of the second's points as one request holds."""
        if first.table != second.table or second.addresses.start - first.addresses.stop > max_gap_words:
            return None
        stop = first.addresses.start + self._max_read_words
        fitting = list(takewhile(lambda span: span.addresses.stop <= stop, second.spans))
        return Block(first.spans + fitting) if fitting else None

    def _next_trial(self) -> Block | None:
        """Only neighbours that were both read last time: a refusal is then the gap's."""
        self._is_settled = True
        for first, second in zip(self.blocks, self.blocks[1:], strict=False):
            if second.spans[0] not in self._holes and (
                joined := self._join(first, second, self._max_gap_words)
            ):
                self._is_settled = False
                if first.words is not None and second.words is not None:
                    return joined
        return None

    async def _try(self, station: Station, trial: Block, at: int) -> int:
        """Returns how many blocks from `at` on it has read."""
        first, second = self.blocks[at : at + 2]
        try:
            await _read(station, trial)
        except NoAnswer:
            self._max_gap_words = -1  # some devices meet a gap with silence, which is too dear to try again
            raise
        if trial.error is None:
            left_over = second.spans[len(trial.spans) - len(first.spans) :]
            self.blocks[at : at + 2] = [trial, Block(left_over)] if left_over else [trial]
            return 1
        await _read(station, first)
        await _read(station, second)
        if first.error is None and second.error is None:
            self._holes.add(second.spans[0])
        return 2

    async def _read_or_split(self, station: Station, at: int) -> int:
        """One register that the device lacks must not cost its neighbours their values."""
        block = self.blocks[at]
        await _read(station, block)
        if (
            isinstance(block.error, Refused)
            and block.error.code in _OF_THE_ADDRESSES
            and len(block.spans) > 1
        ):
            middle = len(block.spans) // 2
            self.blocks[at : at + 1] = Block(block.spans[:middle]), Block(block.spans[middle:])
            self._is_settled = False
            return 0
        return 1


async def _read(station: Station, block: Block) -> None:
    block.words = block.error = None
    try:
        block.words = await station.read(block.table, block.addresses)
    except NoAnswer:
        raise
    except DeviceError as error:
        block.error = error
