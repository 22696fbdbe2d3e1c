"""plane.toml."""

import logging
import time
import tomllib
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from edge.protocol.messages import MAX_SIGNATURES, Policy, ProposalType
from edge.protocol.upkeep import LATEST_TIME_MS
from edge.site.connection import Mqtt
from edge.site.reading import BadFile, read_toml, validate
from edge.site.section import Contradiction, Location, Positive, Section, folder_of

_DAY_S = 86_400
_SAVED_AFTER_S = 0.5
_DRIVERS = {"postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg"}

log = logging.getLogger("edge.plane")


def _database_url(text: Any, info: ValidationInfo) -> URL:
    """The complaints quote nothing, since a URL may hold a password."""
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise ValueError("is neither a file nor a URL; write one in quotes")
    if ":" not in text and not text.startswith("~"):
        return URL.create("sqlite", database=str(folder_of(info) / text))
    try:
        url = make_url(text.strip())
        return url.set(drivername=_DRIVERS[url.get_backend_name()])
    except (ArgumentError, KeyError, ValueError):
        mend = 'give the name of an SQLite file, or "postgresql://USER@HOST/NAME"'
        raise ValueError(f"is not a database that this version can use; {mend}") from None


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        raise ValueError('is not a time zone; write one such as "Europe/Berlin" or "UTC"') from None
    return name


class Permits(Section):
    run_s: Annotated[float, Field(ge=1, le=_DAY_S)] = 300.0
    hold_s: Annotated[float, Field(ge=0, le=1e8)] = 3600.0
    lead_s: Annotated[float, Field(ge=0, le=_DAY_S)] = 60.0
    on_violation: Policy = "correct"


class Approvals(Section):
    needed: Annotated[int, Field(ge=1, le=MAX_SIGNATURES)] = 1
    deadline_s: Annotated[Positive, Field(le=1e8)] = 1800.0
    escalate_to: str = "the duty manager"


class Freshness(Section):
    silence_s: Annotated[float, Field(ge=15, le=_DAY_S)] = 30.0  # a gateway reports every 10 s
    soc_pct: Annotated[float, Field(ge=1, le=100)] = 10.0
    base_kw: Positive | None = None


class Originator(Section):
    """None allows any."""

    types: list[ProposalType] = Field(default=["CONTROL_PLAN"])
    sites: list[str] | None = None
    tools: list[str] | None = None
    may_switch: bool = False
    calls_per_minute: Annotated[int, Field(ge=1)] = 60
    proposals_per_hour: Annotated[int, Field(ge=0)] = 60

    def reaches(self, site: str) -> bool:
        return self.sites is None or site in self.sites


class Settings(Section):
    database: Annotated[Any, BeforeValidator(_database_url), Field(default="plane.db", validate_default=True)]
    permit_key: Annotated[Location, Field(default="permit.key", validate_default=True)]
    zone: Annotated[str, AfterValidator(_known_zone)] | None = None
    mqtt: Mqtt | None = None
    permits: Permits = Field(default_factory=Permits)
    approvals: Approvals = Field(default_factory=Approvals)
    freshness: Freshness = Field(default_factory=Freshness)
    originators: dict[str, Originator] = Field(default_factory=dict)

    def local(self, time_ms: int) -> datetime:
        return datetime.fromtimestamp(time_ms / 1000, ZoneInfo(self.zone) if self.zone else UTC)

    def when(self, time_ms: int) -> str:
        """For a person. A rejected plan's times may be anything."""
        if time_ms >= LATEST_TIME_MS:
            return "after 9998"
        return f"{self.local(time_ms):%Y-%m-%d %H:%M:%S %Z}"

    @model_validator(mode="after")
    def _names_are_usable(self) -> Self:
        for name in self.originators:
            if not is_name(name):
                raise Contradiction(f"originators.{name}", f"is not a usable name; use {NAME_RULE}")
        return self


NAME_RULE = "1 to 200 printable characters"


def is_name(text: str) -> bool:
    return 0 < len(text) <= 200 and text.isprintable()


def check_name(text: str, what: str) -> None:
    if not is_name(text):
        raise ValueError(f"{what} must be {NAME_RULE}.")


def settings_file(path: Path) -> Path:
    return path / "plane.toml" if path.is_dir() else path


def check_settings(text: str, path: Path) -> None:
    """Before it is written there. Raises BadFile."""
    validate(Settings, tomllib.loads(text), path)


def load_settings(path: Path) -> Settings:
    """Raises BadFile. A folder stands for the plane.toml in it."""
    return read_toml(Settings, settings_file(path))


class LiveSettings:
    """Follows the file, or a worker would reject the plans of an originator who was added after its start."""

    def __init__(self, path: Path) -> None:
        self._path = settings_file(path).absolute()
        self._read_as_of_s = self._changed_s()
        self._settings = load_settings(path)

    def current(self) -> Settings:
        # A file that is being saved may be empty for a moment, which would take away everyone's rights.
        if (changed_s := self._changed_s()) != self._read_as_of_s and abs(
            time.time() - changed_s
        ) >= _SAVED_AFTER_S:
            self._read_as_of_s = changed_s
            try:
                if not (changed := load_settings(self._path)).originators:
                    raise BadFile(f"{self._path}: lists no originator, and may have been cut short.")
                self._settings = changed
            except BadFile as error:
                log.warning("%s The settings from before stay in force.", error)
        return self._settings

    def _changed_s(self) -> float:
        try:
            return self._path.stat().st_mtime
        except OSError:
            return 0.0
