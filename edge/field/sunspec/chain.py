"""Finding a device's models, and reading them."""

from collections.abc import AsyncIterator, Container

from edge.field.blocks import Blocks, Span
from edge.field.identity import WrongDevice
from edge.field.modbus import DeviceError, Refused
from edge.field.station import Station
from edge.field.sunspec.models import HEADER_WORDS, Model
from edge.site.profiles.points import MAX_READ_WORDS

BASES = (40_000, 0, 50_000)
MAX_MODELS = 100

_MARKER = [0x5375, 0x6E53]  # "SunS"
_END_IDS = (0xFFFF, 0)  # the standard's, and what a device without one usually reads as
_ADDRESS_COUNT = 0x10000
_NO_SUCH_REGISTER = (2, 3)  # Modbus exceptions
_BUSY = (5, 6)


class NotSunSpec(WrongDevice):
    """It answers, but has the marker at none of the base addresses."""


async def read_chain(station: Station, wanted: Container[int]) -> AsyncIterator[Model]:
    """Every model, but only those whose ids are `wanted` with their points. Raises DeviceError."""
    base = await _find_base(station)
    address = base + len(_MARKER)
    for _ in range(MAX_MODELS):
        header = await _read_header(station, address, base)
        if header is None or header[0] in _END_IDS:
            return
        model = Model(header[0], address, header[1])
        if (address := model.stop) > _ADDRESS_COUNT:
            return
        if model.id in wanted:
            await _read_points(station, model)
        yield model
        if address + HEADER_WORDS > _ADDRESS_COUNT:
            return


async def _find_base(station: Station) -> int:
    for base in BASES:
        try:
            if await _read_pair(station, base) == _MARKER:
                return base
        except Refused as refusal:
            if refusal.code in _BUSY:
                raise
    mend = "check its unit, and that SunSpec is switched on in the device"
    raise NotSunSpec(f"it has no SunSpec marker at any of the registers {', '.join(map(str, BASES))}; {mend}")


async def _read_header(station: Station, address: int, base: int) -> list[int] | None:
    """None past the last model. One lost reply must not pass for that: it would hide the models after it."""
    for _ in range(2):
        try:
            return await _read_pair(station, address)
        except DeviceError as error:
            if _is_missing(error):
                break
            if isinstance(error, Refused) and error.code in _BUSY:
                raise
            await _read_pair(station, base)  # raises if it is the device that has gone
    return None


async def _read_pair(station: Station, address: int) -> list[int]:
    return await station.read("holding", range(address, address + 2))


def _is_missing(error: DeviceError) -> bool:
    return isinstance(error, Refused) and error.code in _NO_SUCH_REGISTER


async def _read_points(station: Station, model: Model) -> None:
    """One that the device refuses to read gets no words. A second pass reads the groups that are counted."""
    asked: set[str] = set()
    while True:
        model.lay_out()
        spans = [
            Span("holding", point.addresses, key) for key, point in model.points.items() if key not in asked
        ]
        if not spans:
            return
        asked.update(model.points)
        blocks = Blocks(spans, MAX_READ_WORDS, max_gap_words=0)
        await blocks.read(station)
        for block in blocks.blocks:
            if block.error and not _is_missing(block.error):
                raise block.error
            model.words.update(zip(block.addresses, block.words or (), strict=False))
