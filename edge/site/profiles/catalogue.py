"""Finds and loads profiles: a user's files, and those that are shipped."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator, ValidationInfo

from edge.site.profiles.iec104 import Iec104Profile
from edge.site.profiles.modbus import ModbusProfile
from edge.site.profiles.profile import Profile
from edge.site.profiles.sunspec import SunSpecProfile
from edge.site.reading import one_of, parse_toml, suggestion, validate
from edge.site.section import folder_of
from edge.site.sources import look_up

_SHAPES: dict[str, type[Profile]] = {"sunspec": SunSpecProfile, "iec104": Iec104Profile}


def load_profile(path: Path) -> Profile:
    """Raises BadFile."""
    table = parse_toml(path)
    return validate(_SHAPES.get(str(table.get("protocol")), ModbusProfile), table, path)


@cache
def shipped_paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("firmware_profiles"))).glob("*.toml"))}


@cache
def shipped() -> Mapping[str, Profile]:
    return {name: load_profile(path) for name, path in shipped_paths().items()}


def find_profile(reference: str, folder: Path) -> Path:
    """A file comes before a shipped name. Raises ValueError, with the rest of a sentence."""
    path = folder / reference
    if path.is_file():
        return path
    if reference in shipped_paths():
        return shipped_paths()[reference]
    if Path(reference).suffix or "/" in reference:
        raise ValueError(f"names {path}, which does not exist; put the file there or correct the path")
    raise ValueError(f"is neither a file nor a shipped profile; {suggestion(reference, shipped_paths())}")


def _by_maker_and_model(maker: str, model: str, kind: object) -> Path:
    """Raises ValueError, with the rest of a sentence."""
    makers = {profile.maker.casefold(): profile.maker for profile in shipped().values() if profile.maker}
    if (known_maker := makers.get(maker.strip().casefold())) is None:
        raise ValueError(f"names a maker that has no shipped profile; {suggestion(maker, makers.values())}")
    covering = {name: profile for name, profile in shipped().items() if profile.covers(maker, model)}
    if not covering:
        mend = "`edge profiles` lists the models that have"
        raise ValueError(f"names a model of {known_maker} that has no shipped profile; {mend}")
    fitting = [name for name, profile in covering.items() if not profile.kinds or kind in profile.kinds]
    if not fitting:
        kinds = sorted({own for profile in covering.values() for own in profile.kinds})
        raise ValueError(f"names a model with no shipped profile for this kind; make kind {one_of(kinds)}")
    if len(fitting) > 1:
        raise ValueError(f"fits several shipped profiles; name {one_of(fitting)}")
    return shipped_paths()[fitting[0]]


def _load(reference: Any, info: ValidationInfo) -> Profile:
    kind, folder = info.data.get("kind"), folder_of(info)
    subject = f"profile {reference!r} for {kind}"
    return load_profile(Path(look_up(subject, lambda: str(locate(reference, kind, folder).absolute()))))


def locate(reference: Any, kind: object, folder: Path) -> Path:
    """For a device's `profile` in any form. Raises ValueError, with the rest of a sentence."""
    match reference:
        case str():
            return find_profile(reference, folder)
        case {"maker": str(maker), "model": str(model), **rest} if not rest:
            return _by_maker_and_model(maker, model, kind)
        case {"firmware": _}:
            raise ValueError("holds firmware, which is a key of the device; move it out of the braces")
    raise ValueError('is not a path or a name; write one in quotes, or { maker = "...", model = "..." }')


NamedProfile = Annotated[Profile, PlainValidator(_load)]
