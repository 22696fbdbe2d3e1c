"""Asks a Modbus unit in three ways: SunSpec, function 43, and the shipped profiles' identity registers."""

from collections.abc import AsyncIterator, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field

from edge.commissioning.scan.findings import Block, Found, ScanFailed
from edge.field.gauges import Gauges
from edge.field.identity import confirm
from edge.field.modbus import DeviceError, ModbusLink, NoAnswer
from edge.field.station import Station
from edge.field.sunspec.survey import Survey, survey
from edge.field.wire import CannotOpen
from edge.site.bus import BusAddress
from edge.site.profiles.catalogue import shipped
from edge.site.profiles.modbus import FIRMWARE, ModbusProfile
from edge.site.profiles.profile import Kind, matches_any
from edge.site.reading import listed
from edge.site.toml_text import inline

# Some devices meet a register that they lack with silence, so there is more than one.
_KNOCKS = (("holding", range(40_000, 40_002)), ("input", range(2)), ("holding", range(1)))
_NEEDED_VALUE = {"battery": "soc_pct", "meter": "p_kw"}  # PV has none at night


@dataclass(slots=True)
class _Remembering(Station):
    """It asks nothing twice: profiles share registers, and each silence takes a timeout."""

    replies: dict[tuple[str, range], list[int] | DeviceError] = field(default_factory=dict)

    async def read(self, table: str, addresses: range) -> list[int]:
        if (table, addresses) not in self.replies:
            try:
                self.replies[table, addresses] = await Station.read(self, table, addresses)
            except DeviceError as error:
                self.replies[table, addresses] = error
        if isinstance(reply := self.replies[table, addresses], DeviceError):
            raise reply
        return reply


@dataclass
class _Match:
    name: str
    profile: ModbusProfile
    is_named: bool  # by text; a number may fit by chance


def _vendor_profiles() -> dict[str, ModbusProfile]:
    return {name: each for name, each in shipped().items() if isinstance(each, ModbusProfile) and each.maker}


def usual_units() -> list[int]:
    return sorted({each.defaults.unit for each in _vendor_profiles().values() if each.defaults.unit})


async def scan_modbus(url: BusAddress, units: Iterable[int], timeout_s: float) -> AsyncIterator[Found | str]:
    """For each unit, what was found or why nothing was. Raises ScanFailed."""
    gap_s = max(each.defaults.min_gap_s or 0 for each in shipped().values())
    with closing(ModbusLink(url, gap_s)) as link:
        for unit in units:
            station = _Remembering(link, unit, timeout_s)
            yield await _silence_of(station) or await _identify(url, station)


async def _silence_of(station: Station) -> str | None:
    errors = []
    for table, addresses in _KNOCKS:
        try:
            await station.read(table, addresses)
        except NoAnswer as error:
            if isinstance(error.__cause__, CannotOpen):
                raise ScanFailed(str(error)) from error
            errors.append(str(error))
            continue
        except DeviceError:
            pass  # a refusal is an answer
        return None
    return errors[0]


async def _identify(url: BusAddress, station: Station) -> Found:
    found, sunspec = Found(station.unit), None
    try:
        sunspec = await survey(station)
    except DeviceError as error:
        found.notes.append(f"It could not be searched for SunSpec: {error}.")
    if sunspec:
        found.maker, found.model, found.firmware = sunspec.maker, sunspec.model, sunspec.firmware
    else:
        with suppress(DeviceError):
            told = await station.link.identify(station.unit, station.timeout_s)
            found.maker, found.model, found.firmware = told["maker"], told["model"], told["firmware"]
    profiles = _vendor_profiles().items()
    matches = [match for name, each in profiles if (match := await _match(station, found, name, each))]
    if any(match.is_named for match in matches) or (sunspec and sunspec.kinds):
        matches = [match for match in matches if match.is_named]

    if len({match.profile.maker for match in matches}) > 1:
        found.notes.append(f"Its registers fit profiles of several makers: {_names(matches)}.")
    else:
        await _offer_profiles(url, station, found, matches)
    if sunspec:
        _offer_sunspec(url, found, sunspec)
    found.is_identified = bool(found.blocks)
    if not found.blocks:
        silent = sorted({each.maker for _, each in profiles if not each.identity})
        found.notes += [
            "Could not tell which profile is its own. These makers have shipped profiles",
            f"with no register to be known by: {listed(silent)}.",
            "Choose one by the nameplate from `edge profiles`, or make one with `edge profiles import`.",
            "Then complete this block:",
            "[devices.meter]",
            'kind = "meter"',
            'profile = ""',
            f"url = {inline(str(url))}",
            f"unit = {found.unit}",
        ]
    return found


async def _match(station: Station, found: Found, name: str, profile: ModbusProfile) -> _Match | None:
    is_its_maker = profile.maker.casefold() in found.maker.casefold()
    is_named = is_its_maker and matches_any(found.model, profile.models)
    expected = [point for point in profile.identity.values() if point.expect]
    has_text = any(point.type == "text" for point in expected)
    if not (is_named or has_text or (expected and (is_its_maker or not found.maker))):
        return None
    try:
        return _Match(
            name, await confirm(station, profile) if profile.identity else profile, is_named or has_text
        )
    except DeviceError:
        return None


async def _offer_profiles(url: BusAddress, station: Station, found: Found, matches: list[_Match]) -> None:
    """One unit may be several devices: a hybrid inverter is PV, a battery and a meter, if they are fitted."""
    by_kind: dict[Kind, list[_Match]] = {}
    for match in matches:
        if lack := await _lack_of(station, match.profile):
            found.notes.append(f"{match.name} fits its identity, but {lack}.")
        else:
            by_kind.setdefault(match.profile.kinds[0], []).append(match)
    for kind, (match, *others) in by_kind.items():
        if others:
            found.notes.append(f"For a {kind}, choose by the nameplate: {_names([match, *others])}.")
            continue
        proof = "the name that it gives" if match.is_named else "a number alone, so check the nameplate"
        found.notes.append(f"It fits {match.name} ({match.profile.name}) by {proof}.")
        needs_version = match.profile.revisions and FIRMWARE not in match.profile.points
        told = {"firmware": found.firmware} if needs_version else {}
        found.blocks.append(Block.of(kind, match.name, url, found.unit, told))
    if found.blocks:
        found.notes.append("What to set on the device is in `edge profiles show NAME`.")


async def _lack_of(station: Station, profile: ModbusProfile) -> str | None:
    gauges = Gauges(profile)
    try:
        await gauges.read(station)
    except NoAnswer as error:
        return str(error)
    if gauges.errors:
        return gauges.errors[0]
    needed = _NEEDED_VALUE.get(profile.kinds[0])
    return f"{needed} has no value" if needed and gauges.values[needed] is None else None


def _offer_sunspec(url: BusAddress, found: Found, sunspec: Survey) -> None:
    """A maker's own profile goes first: it is shipped where SunSpec falls short."""
    taken = {block.keys["kind"] for block in found.blocks}
    found.notes += [
        f"It speaks SunSpec, with the models {listed(list(map(str, sunspec.models)))}.",
        *sunspec.notes,
    ]
    inverters = [kind for kind in sunspec.kinds if kind != "meter"]
    for kind in (*inverters[:1], *(kind for kind in sunspec.kinds if kind == "meter")):
        if kind not in taken:
            found.blocks.append(Block.of(kind, "sunspec", url, found.unit, sunspec.ratings[kind]))


def _names(matches: list[_Match]) -> str:
    return listed([match.name for match in matches])
