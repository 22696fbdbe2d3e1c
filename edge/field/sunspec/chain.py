"""Finding a device's models, and reading them."""

from edge.field.blocks import Blocks, Span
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


async def walk(station: Station) -> list[Model] | None:
    """The models' headers, or None if no base address has the marker. Raises DeviceError."""
    for base in BASES:
        try:
            marker = await _read_pair(station, base)
        except Refused as refusal:
            if refusal.code in _BUSY:
                raise
        else:
            if marker == _MARKER:
                return await _follow(station, base)
    return None


async def _follow(station: Station, base: int) -> list[Model]:
    models: list[Model] = []
    address = base + len(_MARKER)
    while len(models) < MAX_MODELS and address + HEADER_WORDS <= _ADDRESS_COUNT:
        header = await _read_header(station, address, base)
        if header is None or header[0] in _END_IDS:
            break
        model = Model(header[0], address, header[1])
        if (address := model.stop) <= _ADDRESS_COUNT:
            models.append(model)
    return models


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


async def read_model(station: Station, model: Model) -> None:
    """Gives it its points and words. One that the device refuses to read has no words. Raises DeviceError."""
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
