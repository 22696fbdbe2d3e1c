"""Where a checker keeps what one step leaves to the next.

The switchgear's tables are not among them: a question fills in all that its answer depends on.
"""

from typing import Any

from edge.control.checker import Checker
from edge.control.network.image import SPARE_JUNCTIONS
from edge.replay.spans import Span


def site_spans(checker: Checker) -> dict[str, Span]:
    tables = checker.tables
    reactive = [tables.device_names[index] for index in tables.reactive_devices]
    variables = [*tables.device_names, *(f"{name}/q" for name in reactive)]
    spans = {
        "cycle": Span(tables.cycles),
        "devices": Span(tables.devices, tables.device_names),
        "nodes": Span(tables.nodes, tables.node_names),
        "variables": Span(tables.variables, variables),
    }
    if checker.network is None:
        return spans

    # The record has room for the largest network, so only the rows in use are taken.
    nets: Any = checker.network.nets
    named = checker.network.row_names() | {"levers": variables, "sent_kvar": reactive}
    spans |= {name: Span(nets[name][0][: len(rows)], rows) for name, rows in named.items()}
    junction_count = len(named["buses"]) + SPARE_JUNCTIONS
    spans |= {name: Span(nets[name][0][:junction_count]) for name in ("junctions", "stations", "effects")}
    for name in ("present", "trial"):
        spans[name] = Span(nets, first=f"{name}.converged", last=f"{name}.collapse_side")
        spans[f"{name}.junctions"] = Span(nets[name]["junctions"][0][:junction_count])
    spans["net"] = Span(nets, last="factors")
    spans["blocks"] = Span(nets["blocks"][0], last="curvature")
    for index, gains in enumerate(nets["blocks"]["gains"][0]):
        spans[f"gains.{index}"] = Span(gains[: len(variables)], variables)
    return spans


def plan_spans(checker: Checker) -> dict[str, Span]:
    """They last until the next `hold`."""
    held, names = checker.plan_tables, checker.tables.device_names
    return {
        "plans": Span(held.plans, first="row", last="band_high_kw"),
        "terms": Span(held.terms, names),
        "days": Span(held.days, names),
    }


def output_span(checker: Checker) -> Span:
    return Span(checker.tables.devices, checker.tables.device_names, "output")


def curve_spans(checker: Checker) -> dict[str, Span]:
    """Python may rewrite these between two steps. A step never does."""
    devices, names = checker.tables.devices, checker.tables.device_names
    return {
        "curve_points": Span(devices, names, "curve_times_s", "curve_shares"),
        "curve_length": Span(devices, names, "spec.curve_length"),
    }


def memory_spans(checker: Checker) -> dict[str, Span]:
    """Python may rewrite these between two steps, and so may a step."""
    devices, names = checker.tables.devices, checker.tables.device_names
    spans = {
        "operations": Span(devices, names, "restraint.operations", "restraint.day_until_ms"),
        "unbooked": Span(devices, names, "unbooked_s"),
    }
    if checker.network and (heats := checker.network.row_names()["heats"]):
        spans["temperatures"] = Span(
            checker.network.net.heats[: len(heats)], heats, "top_oil_c", "history_unknown"
        )
    return spans
