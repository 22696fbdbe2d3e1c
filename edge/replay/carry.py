"""Carries a checker's state over to the checker of a changed site file, by name.

No list says which fields are state. Whatever differs from a checker that was only just made is state, and
the rest comes from the changed file.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.control.checker import Checker
from edge.control.kernel import NONE
from edge.replay import state
from edge.replay.spans import Span, matching_rows

_CURVE = ("curve_times_s", "curve_shares", "spec.curve_length")
# They number the rows of another table, or hold only for one layout of the network.
_POSITIONAL = {"next_mover", "moved_by", "pushed_by", "rise.tightest", "fall.tightest", "dead"}
_TRACED_FROM = ("buses", "switches", "branches", "levers", "heats")


def carry_over(running: Checker, unused: Checker, changed: Checker) -> None:
    """`running` and `unused` are of one site. All three are under the same restriction."""
    now, at_first, new = map(state.site_spans, (running, unused, changed))
    is_reshaped = _row_names(at_first) != _row_names(new)
    needs_trace = is_reshaped or any(
        at_first[name].read() != new[name].read() for name in _TRACED_FROM if name in new
    )
    for name in now.keys() & new.keys():
        _carry(now[name], at_first[name], new[name], _POSITIONAL if is_reshaped else set())
    if changed.network and needs_trace:
        changed.network.net.traced = False


def forget_places(changed: Checker, recorded: Checker) -> None:
    """The reason that a plan was dropped for may name a group, a bus or a branch by its old number."""
    if _places(changed) != _places(recorded):
        changed.plan_tables.terms["dropped_for"]["node"][:] = NONE


def _places(checker: Checker) -> object:
    network = checker.network
    return checker.tables.node_names, network and (network.bus_names, network.branch_names)


def _row_names(spans: dict[str, Span]) -> dict[str, object]:
    return {name: span.layout.names for name, span in spans.items()}


def _carry(now: Span, at_first: Span, new: Span, left_out: set[str]) -> None:
    data, new_data = now.read(), bytearray(new.read())
    rows, new_rows = matching_rows(now.layout.keys(data), new.layout.keys(new.read()))
    if not len(rows):
        return
    columns, first_columns = now.layout.columns(data), now.layout.columns(at_first.read())
    moved = {name: _differs(column, first_columns[name])[rows] for name, column in columns.items()}
    if _CURVE[0] in moved:
        is_replaced = np.logical_or.reduce([moved[name] for name in _CURVE])
        for name in _CURVE:
            moved[name] = is_replaced
    for name, column in new.layout.columns(new_data).items():
        if name not in left_out:
            column[new_rows[moved[name]]] = columns[name][rows[moved[name]]]
    new.write(new_data)


def _differs(one: NDArray[Any], other: NDArray[Any]) -> NDArray[Any]:
    """By row, and bit for bit, so that NaN is like itself."""
    one, other = (each.copy().reshape(len(each), -1).view(np.uint8) for each in (one, other))
    return np.asarray((one != other).any(axis=1))
