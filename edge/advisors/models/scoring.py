"""Scores models on days that came after they arrived, and so cannot have been in their training.

A forecast depends only on the history before it. So one that is made afterwards is the one that would have
been made at the time, and a restart loses nothing.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from edge.advisors.forecast import day_after, errors_kw, seasonal
from edge.advisors.history import DAY_MS, History
from edge.advisors.models.examining import Interrupted, examine
from edge.advisors.models.library import Library
from edge.advisors.models.shelf import Entry, State
from edge.advisors.models.tensors import BadModel

EVERY_MS = DAY_MS // 4
_LOOK_BACK_DAYS = 56
_ACTIVE_DAYS = 14
_DECIMALS = 6
_PUT_OFF = "Its scoring was put off."


def score_models(library: Library, history: History, shadow_days: int) -> None:
    shelf = library.shelf
    if active := shelf.in_state(State.ACTIVE):
        with _put_off_if_interrupted(library, active):
            _score_active(library, active, history, max(shadow_days, _ACTIVE_DAYS))
    if shadow := shelf.in_state(State.SHADOW):
        with _put_off_if_interrupted(library, shadow):
            _score_shadow(library, shadow, active, history, shadow_days)


@contextmanager
def _put_off_if_interrupted(library: Library, entry: Entry) -> Iterator[None]:
    """Nothing is decided then. One that always hangs so stays in shadow."""
    if entry.detail.startswith(_PUT_OFF):
        entry.detail = ""
    try:
        yield
    except Interrupted as fault:
        with library.change():
            library.move(entry, entry.state, f"{_PUT_OFF} {fault}")


def _score_active(library: Library, entry: Entry, history: History, days: int) -> None:
    """It keeps a quantity only for as long as it beats the rules on it."""
    if not (origins_ms := _origins_ms(history, entry.arrived_at_ms, days)):
        return
    served, detail = entry.serves, ""
    try:
        entry.scores = _scores(library, entry, history, origins_ms)
    except BadModel as fault:
        entry.scores, detail = {}, str(fault)
    with library.change():
        if entry.serves == served:
            library.shelf.save(entry)
        else:
            library.move(entry, State.ACTIVE, detail)


def _score_shadow(library: Library, entry: Entry, active: Entry | None, history: History, days: int) -> None:
    if not (origins_ms := _origins_ms(history, entry.arrived_at_ms, days)):
        return
    try:
        entry.scores = _scores(library, entry, history, origins_ms)
    except BadModel as fault:
        with library.change():
            library.move(entry, State.REJECTED, str(fault))
        return
    if len(origins_ms) < _origin_count(days):
        with library.change():
            library.shelf.save(entry)
        return
    gain_kw, present_gain_kw = _gain_kw(entry.scores), _present_gain_kw(library, active, history, origins_ms)
    present = "the present model" if present_gain_kw else "the rules"
    by_kw = gain_kw - present_gain_kw
    with library.change():
        if by_kw > 0:
            library.move(entry, State.ACTIVE, f"Its error is {by_kw:.3g} kW below that of {present}.")
        else:
            library.move(entry, State.REJECTED, f"It does not score better than {present}.")


def _present_gain_kw(
    library: Library, active: Entry | None, history: History, origins_ms: Sequence[int]
) -> float:
    try:
        return _gain_kw(_scores(library, active, history, origins_ms)) if active else 0.0
    except BadModel:
        return 0.0


def _gain_kw(scores: dict[str, list[float]]) -> float:
    """Over the rules, which would keep any quantity on which it loses."""
    return sum(max(rules_kw - own_kw, 0.0) for own_kw, rules_kw in scores.values())


def _scores(
    library: Library, entry: Entry, history: History, origins_ms: Sequence[int]
) -> dict[str, list[float]]:
    own_kw = examine(library.shelf.file(entry.digest), "errors_kw", history, origins_ms)
    return {
        quantity: [round(own_kw[quantity], _DECIMALS), round(rules_kw, _DECIMALS)]
        for quantity, rules_kw in errors_kw(seasonal, history, origins_ms).items()
        if quantity in own_kw
    }


def _origin_count(days: int) -> int:
    """Of the days ahead that fit into so many days."""
    return (days - 1) * DAY_MS // EVERY_MS + 1


def _origins_ms(history: History, since_ms: int, days: int) -> list[int]:
    """The latest ones whose day ahead is over, and known."""
    last_ms = (history.end_ms - DAY_MS) // EVERY_MS * EVERY_MS
    first_ms = max(since_ms, history.end_ms - _LOOK_BACK_DAYS * DAY_MS)
    known = [at_ms for at_ms in range(last_ms, first_ms - 1, -EVERY_MS) if day_after(history, at_ms)]
    return known[: _origin_count(days)]
