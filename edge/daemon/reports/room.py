"""How far the site could move its power from where it is, if a plan asked."""

import math
from collections.abc import Mapping
from typing import Any

from edge.control.image import Cause, Kind
from edge.control.kernel import NONE
from edge.control.site_tables import SiteTables

_FREE_TO_MOVE = (Cause.NONE, Cause.NO_PLAN)


def room_to_move(tables: SiteTables, powers_kw: Mapping[str, float]) -> dict[str, float]:
    """Within ratings, live limits, state of charge, groups and the connection point, as of the last step.

    The network's own limits, and timers, may allow less.
    """
    nodes = tables.nodes[["parent", "min_kw", "max_kw"]].tolist()
    sums = [[0.0, 0.0, 0.0] for _ in nodes]  # present, up and down
    for name, device in zip(tables.device_names, _figures(tables), strict=True):
        node, present_kw = device[0], powers_kw[name]
        if not math.isnan(present_kw):
            for index, figure_kw in enumerate((present_kw, *_of_device(present_kw, *device[1:]))):
                sums[node][index] += figure_kw
    for name, (parent, min_kw, max_kw), figures in zip(tables.node_names, nodes, sums, strict=True):
        present_kw = powers_kw.get(name, math.nan) if parent == NONE else figures[0]
        for index, (limit_kw, side) in enumerate(((max_kw, 1), (min_kw, -1)), 1):
            if math.isfinite(limit_kw):
                left_kw = 0.0 if math.isnan(present_kw) else side * (limit_kw - present_kw)
                figures[index] = min(figures[index], max(left_kw, 0.0))
        if parent != NONE:
            sums[parent] = [outer + inner for outer, inner in zip(sums[parent], figures, strict=True)]
    return {"up_kw": round(sums[-1][1], 3), "down_kw": round(sums[-1][2], 3)}


def _figures(tables: SiteTables) -> list[tuple[Any, ...]]:
    spec, demand, reading = (tables.devices[part] for part in ("spec", "demand", "reading"))
    columns = [spec["node"], spec["kind"], tables.devices["output"]["cause"]]
    columns += [demand["hard_low_kw"], demand["hard_high_kw"], reading["available_kw"]]
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _of_device(
    present_kw: float, kind: int, cause: int, low_kw: float, high_kw: float, available_kw: float
) -> tuple[float, float]:
    """Up and down. PV or a load that does not say what it could do is not counted on for more."""
    if cause not in _FREE_TO_MOVE:
        return 0.0, 0.0
    if kind == Kind.PV:
        high_kw = present_kw if math.isnan(available_kw) else min(high_kw, abs(available_kw))
    if kind == Kind.LOAD:
        low_kw = present_kw if math.isnan(available_kw) else max(low_kw, -abs(available_kw))
    return max(high_kw - present_kw, 0.0), max(present_kw - low_kw, 0.0)
