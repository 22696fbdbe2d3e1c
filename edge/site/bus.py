"""Where a device is reached: a host and port, or a serial port and its line settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Protocol
from urllib.parse import parse_qsl, quote, unquote

from pydantic import PlainValidator

from edge.site.section import Address, Contradiction, parse_address

_PORTS = {"modbus-tcp": 502, "modbus-rtu-tcp": None, "iec104": 2404}
_SERIAL_SCHEME = "modbus-rtu"
_SERIAL_FORM = '"modbus-rtu:///dev/ttyUSB0?baud=9600&parity=N&stop_bits=1"'
_BAUDS = range(300, 1_000_001)
_PARITIES = {"n": "N", "none": "N", "e": "E", "even": "E", "o": "O", "odd": "O"}


class SerialAddress(NamedTuple):
    """A character has eight data bits, as RTU prescribes."""

    path: str
    baud: int = 9600
    parity: str = "N"
    stop_bits: int = 1

    @property
    def scheme(self) -> str:
        return _SERIAL_SCHEME

    @property
    def character_s(self) -> float:
        return (1 + 8 + (self.parity != "N") + self.stop_bits) / self.baud

    def __str__(self) -> str:
        settings = f"baud={self.baud}&parity={self.parity}&stop_bits={self.stop_bits}"
        return f"{self.scheme}://{quote(self.path, safe='/:+,=@')}?{settings}"


BusAddress = Address | SerialAddress


def parse_device_url(text: Any) -> BusAddress:
    """Raises ValueError with the rest of a sentence about the url, which ends in the mend."""
    if str(text).strip().lower().startswith(f"{_SERIAL_SCHEME}:"):
        return _parse_serial(str(text).strip())
    return parse_address(text, _PORTS, _SERIAL_FORM)


DeviceAddress = Annotated[BusAddress, PlainValidator(parse_device_url)]


def _parse_serial(text: str) -> SerialAddress:
    place, _, query = text.partition(":")[2].partition("?")
    path = unquote(place.removeprefix("//"))
    if not path.startswith("/") or not path.isprintable():
        mend = f'write it as {_SERIAL_FORM}, with three slashes, or as "modbus-rtu-tcp://HOST:PORT"'
        raise ValueError(f"does not name a serial port by its whole path; {mend}")
    settings: dict[str, Any] = {}
    for key, value in parse_qsl(query.lower(), keep_blank_values=True):
        if key in settings:
            raise ValueError(f"gives {key} twice; remove one")
        settings[key] = _line_setting(key, value.strip())
    return SerialAddress(path, **settings)


def _line_setting(key: str, value: str) -> int | str:
    if key == "baud":
        if value.isdecimal() and len(value) < 10 and int(value) in _BAUDS:
            return int(value)
        mend = f"make it a whole number from {_BAUDS[0]} to {_BAUDS[-1]}, such as 9600"
    elif key == "parity":
        if value in _PARITIES:
            return _PARITIES[value]
        mend = "make it N, E or O"
    elif key == "stop_bits":
        if value in ("1", "2"):
            return int(value)
        mend = "make it 1 or 2"
    else:
        raise ValueError(f"has the unknown setting {key!r}; use baud, parity and stop_bits")
    raise ValueError(f"has {key} {value!r}; {mend}")


def unit_fault(address: BusAddress, unit: int) -> str | None:
    """The rest of a sentence about a unit id that cannot be used at this address."""
    if unit == 0 and address.scheme.startswith(_SERIAL_SCHEME):
        return "is 0, which on a serial line addresses every device at once; give the device's own unit id"
    if unit == 0 and address.scheme == "iec104":
        return "is 0, which is no common address; give the station's own, from 1 to 65534"
    return None


class _OnBus(Protocol):
    @property
    def url(self) -> BusAddress: ...

    @property
    def unit(self) -> int: ...


def check_buses(devices: Mapping[str, _OnBus]) -> None:
    """Devices share a connection when their urls are equal, so one bus must have one url."""
    first_on: dict[object, str] = {}
    for name, device in devices.items():
        url = device.url
        if fault := unit_fault(url, device.unit):
            raise Contradiction(f"devices.{name}.unit", fault)
        is_serial = isinstance(url, SerialAddress)
        place = _real_path(url.path) if isinstance(url, SerialAddress) else (url.host, url.port)
        other = first_on.setdefault(place, name)
        if url != (other_url := devices[other].url):
            what = "serial port" if is_serial else "host and port"
            complaint = f"names the {what} of devices.{other} {_difference(url, other_url)}"
            raise Contradiction(
                f"devices.{name}.url", f'{complaint}; give both one url, such as "{other_url}"'
            )


def _real_path(path: str) -> Path:
    try:
        return Path(path).resolve()
    except RuntimeError:  # a loop of links, which opening the port will report
        return Path(path)


def _difference(one: BusAddress, other: BusAddress) -> str:
    if isinstance(one, SerialAddress) and isinstance(other, SerialAddress):
        return "with other line settings" if one.path == other.path else "by another path"
    return "with another protocol"
