"""The `[dispatch]` and `[restrictions.<id>]` tables: who may restrict the site without a signature."""

import json
from collections.abc import Collection, Mapping
from importlib.util import find_spec
from ipaddress import IPv4Address, IPv4Network
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, PlainValidator, model_validator

from edge.site.device import Device
from edge.site.profiles.iec104 import Monitored
from edge.site.reading import check_known
from edge.site.section import LARGEST_KW, Address, Contradiction, Section, parse_address

DISPATCH = "dispatch"  # the source that is the centre; any other is an input's id
_PORT = 2404
_LIMITS = ("max_export_kw", "max_import_kw")


class Restriction(NamedTuple):
    max_export_kw: float | None = None
    max_import_kw: float | None = None
    stop: bool = False


UNRESTRICTED = Restriction()


def tightest(restrictions: Collection[Restriction]) -> Restriction:
    return Restriction(
        min((each.max_export_kw for each in restrictions if each.max_export_kw is not None), default=None),
        min((each.max_import_kw for each in restrictions if each.max_import_kw is not None), default=None),
        any(each.stop for each in restrictions),
    )


def _listen_address(text: Any) -> Address:
    try:
        address = parse_address(f"iec104://{str(text).strip().removeprefix('iec104://')}", {"iec104": _PORT})
        IPv4Address(address.host)
    except ValueError:
        mend = f'give one of this machine\'s IPv4 addresses and a port, such as "0.0.0.0:{_PORT}" for all'
        raise ValueError(f"is not an address to listen on; {mend}") from None
    return address


def _network(text: Any) -> IPv4Network:
    try:
        return IPv4Network(str(text).strip(), strict=False)
    except ValueError:
        mend = 'write it as "192.0.2.7", or as "192.0.2.0/24"'
        raise ValueError(f"is not an IPv4 address or network; {mend}") from None


class Dispatch(Section):
    listen: Annotated[Address, PlainValidator(_listen_address)] = Address("iec104", "127.0.0.1", _PORT)
    allow_from: list[Annotated[IPv4Network, PlainValidator(_network)]] = Field(
        [IPv4Network("127.0.0.0/8")], min_length=1
    )
    common_address: Annotated[int, Field(ge=1, le=0xFFFE)] = 1
    select_before_operate: bool = False

    @model_validator(mode="after")
    def _can_serve(self) -> Self:
        if not IPv4Address(self.listen.host).is_loopback and "allow_from" not in self.model_fields_set:
            complaint = "is missing, and IEC 104 lets whoever connects stop the site"
            raise Contradiction("allow_from", f"{complaint}; list the centre's addresses")
        if find_spec("c104") is None:
            complaint = "needs the IEC 104 extra, which is not installed"
            raise Contradiction("", f'{complaint}; in a clone, run: pip install ".[iec104]"')
        return self


def _limit(value: Any) -> Any:
    if value == "value" or (type(value) in (int, float) and 0 <= value <= LARGEST_KW):
        return value
    raise ValueError('is not understood; make it a number of kW from 0 up, without quotes, or "value"')


Limit = Annotated[float | Literal["value"] | None, PlainValidator(_limit)]


class RestrictionInput(Section):
    """A device's point that switches a fixed restriction on, or gives its size."""

    device: str
    point: str
    when: float | None = None  # None is anything but 0
    max_export_kw: Limit = None
    max_import_kw: Limit = None
    stop: bool = False
    scale: float = 1.0
    if_lost: Literal["restrict", "hold"] = "restrict"

    @property
    def limits_power(self) -> bool:
        return (self.max_export_kw, self.max_import_kw) != (None, None)

    @property
    def strictest(self) -> Restriction:
        return self._sized(0.0)

    @property
    def meaning(self) -> str:
        """Once this has changed, what the input last asked for no longer says what it asks for now."""
        return json.dumps({key: value for key, value in self if key != "if_lost"})

    def at(self, value: float) -> Restriction | None:
        """What the point asks for. None for a negative size, which is no more use than no reading."""
        if self._gives_size:
            size_kw = value * self.scale
            return self._sized(round(min(abs(size_kw), LARGEST_KW), 3)) if size_kw >= 0 else None
        is_on = value != 0 if self.when is None else value == self.when
        return self.strictest if is_on else UNRESTRICTED

    @property
    def _gives_size(self) -> bool:
        return "value" in (self.max_export_kw, self.max_import_kw)

    def _sized(self, size_kw: float) -> Restriction:
        export_kw = size_kw if self.max_export_kw == "value" else self.max_export_kw
        import_kw = size_kw if self.max_import_kw == "value" else self.max_import_kw
        return Restriction(export_kw, import_kw, self.stop)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if not (self.limits_power or self.stop):
            raise Contradiction("", "restricts nothing; add max_export_kw, max_import_kw or stop = true")
        if self.scale == 0:
            raise Contradiction(
                "scale", "is 0, which hides every value; give the kW in one unit of the point"
            )
        if not self._gives_size and "scale" in self.model_fields_set:
            raise Contradiction("scale", 'applies only to a limit that is "value"; remove it')
        fixed = [key for key in _LIMITS if getattr(self, key) not in (None, "value")]
        fixed += ["when"] * (self.when is not None) + ["stop"] * self.stop
        if self._gives_size and fixed:
            raise Contradiction(fixed[0], 'does not go with a limit that is "value"; give it its own table')
        return self


def check_inputs(inputs: Mapping[str, RestrictionInput], devices: Mapping[str, Device]) -> None:
    for name, each in inputs.items():
        key = f"restrictions.{name}"
        if name == DISPATCH:
            raise Contradiction(key, "is reserved for the dispatch centre; choose another id")
        check_known(f"{key}.device", each.device, devices, "a device here")
        readings = devices[each.device].profile.readings
        check_known(f"{key}.point", each.point, readings, f"a reading of devices.{each.device}")
        if each.when is None and has_two_contacts(devices[each.device], each.point):
            complaint = f"is missing, and {each.point} is 1 for off or open and 2 for on or closed"
            raise Contradiction(f"{key}.when", f"{complaint}; give the one that restricts")


def has_two_contacts(device: Device, point: str) -> bool:
    """Such a point is 0 or 3 where the contacts disagree, which is neither on nor off."""
    source = device.profile.points.get(point)
    is_double = isinstance(source, Monitored) and source.type == "double" and not source.map
    return is_double or (device.is_switchgear and point == "position")
