"""When each switch last moved, and how often today, whoever moved it."""

import math
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass

from edge.control.switching.image import Position
from edge.daemon.clock import Clock
from edge.daemon.recorder import DAY_MS, Recorder
from edge.field.driver import Driver
from edge.site.site import Site
from edge.store import switching
from edge.store.database import Statement
from edge.store.switching import History
from edge.store.writer import Writer

_POSITIONS: dict[float | None, Position] = {position.value: position for position in Position}


def position_of(driver: Driver) -> Position | None:
    return _POSITIONS.get(driver.values["position"])


@dataclass
class _Switch:
    closed: bool | None = None  # where it last stood
    changed_s: float = -math.inf
    day: int = 0
    operations: int = 0
    reported: Position | None = None
    is_commanded: bool = False  # its next move has been counted

    def turn_to(self, now_ms: int | None) -> None:
        """A clock that has gone back gives no fresh count."""
        if now_ms is not None:
            today = now_ms // DAY_MS
            self.day, self.operations = today, 0 if today > self.day else self.operations


class SwitchBook:
    def __init__(
        self, site: Site, drivers: Mapping[str, Driver], writer: Writer, recorder: Recorder, clock: Clock
    ) -> None:
        self._monotonic_s = clock.monotonic_s
        self._site, self._drivers, self._writer, self._recorder = site, drivers, writer, recorder
        self._switches = {name: _Switch() for name in site.switchgear}
        self._unsaved: dict[str, None] = {}  # a set would be saved in another sequence in each process
        self._now_ms: int | None = None
        self.moves = 0

    def restore(self, database: sqlite3.Connection, now_ms: int | None) -> None:
        """If the time since a move cannot be told, it has only just been made."""
        for name, (closed, changed_at_ms, day, operations) in switching.load_histories(database).items():
            if name in self._switches:
                rested_s = 0.0 if now_ms is None or changed_at_ms is None else (now_ms - changed_at_ms) / 1000
                changed_s = -math.inf if changed_at_ms == 0 else self._monotonic_s() - max(rested_s, 0)
                self._switches[name] = _Switch(closed, changed_s, day, operations)

    def observe(self, now_ms: int | None) -> None:
        self._now_ms = now_ms
        for name, switch in self._switches.items():
            if (position := position_of(self._drivers[name])) is not None and position != switch.reported:
                self._note_position(name, switch, position)
        while self._unsaved and not self._writer.is_behind:
            name, _ = self._unsaved.popitem()
            switch = self._switches[name]
            history = History(
                switch.closed, self._on_the_wall(switch.changed_s), switch.day, switch.operations
            )
            self._writer.insist(switching.save_history(name, history))

    @property
    def closed(self) -> dict[str, bool]:
        return {name: switch.closed for name, switch in self._switches.items() if switch.closed is not None}

    def changed_s(self, name: str) -> float:
        return self._switches[name].changed_s

    def operations_today(self, name: str) -> int:
        self._switches[name].turn_to(self._now_ms)
        return self._switches[name].operations

    def as_if_operated(self, name: str) -> list[Statement]:
        """To go to disk ahead of a command, so that a crash cannot lose it from the count."""
        count, at_rest_s = (
            self.operations_today(name) + 1,
            self._monotonic_s() + self._site.devices[name].travel_s,
        )
        history = History(None, self._on_the_wall(at_rest_s), self._switches[name].day, count)
        return switching.save_history(name, history)

    def note_command(self, name: str) -> None:
        """It counts whether or not the switch then moves."""
        switch = self._switches[name]
        switch.operations = self.operations_today(name) + 1
        switch.changed_s, switch.is_commanded = self._monotonic_s(), True

    def note_settled(self, name: str) -> None:
        self._switches[name].is_commanded = False
        self._unsaved[name] = None

    def _note_position(self, name: str, switch: _Switch, position: Position) -> None:
        closed = {Position.OPEN: False, Position.CLOSED: True}.get(position, switch.closed)
        if switch.reported is not None or closed != switch.closed:
            fields = {"device": name, "position": position.name.lower(), "commanded": switch.is_commanded}
            self._recorder.record_thinned(("position", name), "position", **fields)
        if closed != switch.closed:
            self._unsaved[name] = None
            if switch.closed is not None:
                switch.operations = self.operations_today(name) + (not switch.is_commanded)
                switch.changed_s = self._monotonic_s()
        switch.closed, switch.reported = closed, position
        self.moves += 1

    def _on_the_wall(self, at_s: float) -> int | None:
        """0 stands for never."""
        if at_s == -math.inf:
            return 0
        return self._now_ms and self._now_ms + round((at_s - self._monotonic_s()) * 1000)
