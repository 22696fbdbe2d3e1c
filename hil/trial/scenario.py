"""A scenario file: a site, a plant, a timeline and expectations, checked against each other."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainValidator, ValidationInfo

from edge.protocol.messages import GRID
from edge.site.reading import BadFile, check_known, parse_toml, read_text, suggestion, validate
from edge.site.section import Contradiction, Section, folder_of
from edge.site.site import site_file
from hil.trial import events
from hil.trial.conditions import (
    KEYS_OF_KIND,
    NETWORK_KEYS,
    PlantTable,
    Playback,
    SiteConditions,
    Value,
    given,
)
from hil.trial.expectations import Expectation
from hil.trial.moments import END, START, Moment, MomentS
from hil.trial.rig_file import Bench
from hil.trial.trial_site import TrialSite

_LONGEST_S = 86_400
_NEEDS_A_DAEMON = ("kill", "terminate", "stop", "release")


def _table_or_path(value: Any, info: ValidationInfo) -> dict[str, Any] | Path:
    if isinstance(value, dict):
        return value
    if isinstance(value, str) and "\0" not in value:
        return site_file(folder_of(info) / value)
    raise ValueError("is not understood; make it a [site] table, or the path of a site file in quotes")


class _File(Section):
    title: Annotated[str, Field(min_length=1)]
    about: str = ""
    site: Annotated[dict[str, Any] | Path, PlainValidator(_table_or_path)]
    end_s: MomentS
    plant: PlantTable = Field(default_factory=PlantTable)
    timeline: Annotated[list[dict[str, Any]], Field(max_length=1000)] = Field(default_factory=list)
    expect: Annotated[list[Expectation], Field(min_length=1, max_length=1000)]


class Scenario:
    def __init__(self, path: Path, bench: Bench) -> None:
        """Raises BadFile."""
        self.path, self.name, self.text = path, path.stem, read_text(path, "TOML")
        file = validate(_File, parse_toml(path), path)
        self.title, self.about, self.end = file.title, file.about.strip(), file.end_s
        self.plant, self.expectations = file.plant, file.expect
        if isinstance(file.site, Path):
            self.rigged = TrialSite(parse_toml(file.site), file.site, "", bench)
        else:
            self.rigged = TrialSite(file.site, path, "site", bench)
        self.site, self.site_path = self.rigged.site, file.site if isinstance(file.site, Path) else path
        self.timeline: list[events.Event] = []
        self.times_s = {START: 0.0}  # of the named events, if none took any time
        self._named: dict[str, events.Event] = {}
        self._standing: set[str] = set()
        self._last_s, self._is_daemon_up = 0.0, True
        for index, table in enumerate(file.timeline):
            with self.blaming(f"timeline[{index}]"):
                self._add(self._parse(table, f"timeline[{index}]"))
        self._check_the_rest()

    @property
    def duration_s(self) -> float:
        return self.times_s[END]

    @contextmanager
    def blaming(self, under: str) -> Iterator[None]:
        """Turns a Contradiction, about a key below that one, into a BadFile."""
        try:
            yield
        except Contradiction as error:
            key = ".".join(filter(None, (under, error.key)))
            raise BadFile(f"{self.path}: {key} {error}.") from error

    def _parse(self, table: dict[str, Any], under: str) -> events.Event:
        if "do" not in table:
            raise Contradiction("do", f"is missing; {suggestion('', events.SHAPES)}")
        check_known("do", str(table["do"]), events.SHAPES, "an event")
        return validate(events.SHAPES[table["do"]], table, self.path, under)

    def _add(self, event: events.Event) -> None:
        at_s = self._time_of("at_s", event.at_s) if event.at_s else self._last_s
        if at_s < self._last_s:
            mend = "list the events in the order of their times"
            raise Contradiction(
                "at_s", f"is {at_s:g} s, before the event above it ({self._last_s:g} s); {mend}"
            )
        self._check_daemon(event)
        self._check_fault(event)
        self._check_references(event)
        if event.name in (*self.times_s, END):
            raise Contradiction("name", "is taken; choose another")
        if event.name:
            self.times_s[event.name], self._named[event.name] = at_s, event
        self._last_s = at_s
        self.timeline.append(event)

    def _time_of(self, key: str, moment: Moment) -> float:
        check_known(key, moment.event, self.times_s, "the name of an event before it")
        return moment.time_s(self.times_s)

    def _check_daemon(self, event: events.Event) -> None:
        if event.do == "start" and self._is_daemon_up:
            raise Contradiction("do", "starts a daemon that is running; the rig gives the first start itself")
        if event.do in _NEEDS_A_DAEMON and not self._is_daemon_up:
            raise Contradiction("do", "needs a daemon that is running; put a start before it")
        if event.do in ("start", "kill", "terminate"):
            self._is_daemon_up = event.do == "start"

    def _check_fault(self, event: events.Event) -> None:
        for fault, undoing in events.UNDONE_BY.items():
            if fault != "set" and event.do in (fault, undoing):
                if event.do == fault and fault in self._standing:
                    raise Contradiction("do", f"repeats a fault that stands; put a {undoing} before it")
                if event.do == undoing and fault not in self._standing:
                    raise Contradiction("do", f"has nothing to undo; put a {fault} before it")
                self._standing ^= {fault}

    def _check_references(self, event: events.Event) -> None:
        site = self.site
        if isinstance(event, events.AtPlant) and event.device is not None:
            if isinstance(event, events.PowerCycle):
                check_known("device", event.device, site.controlled, "a battery, PV or load of the site")
            check_known("device", event.device, site.devices, "a device of the site")
        if isinstance(event, events.Set):
            self._check_conditions(event.device, given(event))
        if isinstance(event, events.Send):
            check_known("message", event.message, self._names_of(events.Message), "a message before it")
        if isinstance(event, events.Renew | events.Revoke) and event.order is not None:
            check_known("order", event.order, self._names_of(events.Order), "an order before it")
        # An order that is to be refused may name anything.
        if isinstance(event, events.Permitting) and event.answer == events.ACCEPTED:
            for target in event.limits:
                check_known("limits", target, [GRID, *site.devices], "grid, or a device of the site")
        if isinstance(event, events.Order) and event.answer == events.ACCEPTED:
            for target in event.values:
                check_known("values", target, [GRID, *site.controlled], "grid, a battery, PV or a load")
            for index, step in enumerate(event.steps):
                check_known(f"steps[{index}].target", step.target, site.switchgear, "switchgear of the site")

    def _names_of(self, shape: type[events.Event]) -> list[str]:
        return [name for name, event in self._named.items() if isinstance(event, shape)]

    def _check_conditions(self, device: str | None, values: Mapping[str, Value]) -> None:
        for key, value in values.items():
            if isinstance(value, Playback) and value.length_s <= 0:
                raise Contradiction(f"{key}.from_s", "is past the end of its series; lower it")
            if device is None and key not in SiteConditions.model_fields:
                raise Contradiction(key, "is a key of a device; add device, to say which")
            if device is None and key in NETWORK_KEYS and not self.site.network:
                raise Contradiction(key, "needs a site with a network; remove it")
            if device is not None and key not in KEYS_OF_KIND[self.site.devices[device].kind]:
                raise Contradiction(key, f"does not apply to {self.site.devices[device].a_kind}; remove it")

    def _check_the_rest(self) -> None:
        used = {getattr(event, key, None) for event in self.timeline for key in ("message", "order")}
        for index, event in enumerate(self.timeline):
            if isinstance(event, events.Message) and event.withhold and event.name not in used:
                with self.blaming(f"timeline[{index}]"):
                    raise Contradiction("withhold", "keeps a message that nothing sends; add a send")
        with self.blaming(""):
            end_s = self.times_s[END] = self._time_of("end_s", self.end)
            if not self._last_s < end_s <= _LONGEST_S:
                mend = f"make it later than the last event, at {self._last_s:g} s, and at most {_LONGEST_S}"
                raise Contradiction("end_s", f"is {end_s:g} s; {mend}")
        with self.blaming("plant"):
            self._check_conditions(None, given(self.plant))
            for name in self.plant.devices:
                check_known("devices", name, self.site.devices, "a device of the site")
        for name, table in self.plant.devices.items():
            with self.blaming(f"plant.devices.{name}"):
                self._check_conditions(name, given(table))
        for index, expectation in enumerate(self.expectations):
            with self.blaming(f"expect[{index}]"):
                self._check_window(expectation)

    def _check_window(self, expectation: Expectation) -> None:
        from_s, to_s = self._time_of("from_s", expectation.from_s), self._time_of("to_s", expectation.to_s)
        if max(from_s, to_s) > self.duration_s and not math.isclose(max(from_s, to_s), self.duration_s):
            key = "to_s" if to_s > from_s else "from_s"
            raise Contradiction(key, f"is after end_s ({self.duration_s:g} s); make the trial longer")
        # Between two events there is also whatever time they take.
        if from_s >= to_s and not (from_s == to_s and expectation.from_s.event != expectation.to_s.event):
            raise Contradiction("from_s", f"is {from_s:g} s, not before to_s ({to_s:g} s); make it earlier")
