"""A model's life on a gateway: receiving, shadow, active, previous. Each change is on disk, then told."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from edge.advisors.models.shelf import HELD, Entry, Shelf, State
from edge.protocol.models import version_of

Tell = Callable[[Mapping[str, object]], None]


def fields_of(entry: Entry) -> dict[str, object]:
    errors_kw = {name: {"model": own, "rules": rules} for name, (own, rules) in entry.scores.items()}
    if_any = {"detail": entry.detail, "errors_kw": errors_kw, "arrived_at_ms": entry.arrived_at_ms}
    return {
        "version": version_of(entry.digest),
        "digest": entry.digest,
        "state": entry.state.value,
        **({"serves": list(entry.serves)} if entry.state is State.ACTIVE else {}),
        **{key: value for key, value in if_any.items() if value},
    }


class Library:
    def __init__(self, database: sqlite3.Connection, tell: Tell) -> None:
        self.shelf = Shelf(database)
        self._database, self._tell = database, tell
        self._untold: list[dict[str, object]] = []

    @contextmanager
    def change(self) -> Iterator[None]:
        self._untold = []
        with self._database:
            yield
        for fields in self._untold:
            self._tell(fields)

    def move(self, entry: Entry, state: State, detail: str = "", **evidence: object) -> None:
        """Within a `change`. It makes room in its new state, and the previous model takes an empty seat."""
        left = entry.state
        holder = self.shelf.in_state(state) if state in HELD else None
        if holder and holder.digest != entry.digest:
            self.move(
                holder,
                State.PREVIOUS if state is State.ACTIVE else State.REPLACED,
                f"By {version_of(entry.digest)}.",
            )
        entry.state, entry.detail = state, detail
        self.shelf.save(entry)
        self._untold.append(fields_of(entry) | evidence)
        if left is State.ACTIVE and state not in HELD and (previous := self.shelf.in_state(State.PREVIOUS)):
            self.move(previous, State.ACTIVE, f"In place of {version_of(entry.digest)}.")
