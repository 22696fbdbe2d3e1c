"""The least authority that a plan needs."""

from collections import Counter
from collections.abc import Mapping, Sequence

from edge.dry_run.strategies import advised_batteries
from edge.protocol.messages import GRID, Limit, Payload
from edge.site.section import LARGEST_KW
from edge.site.site import Grid, Site


def serving_grid(payload: Payload, site: Site, using: Sequence[str] | None) -> list[str]:
    """Only batteries serve a `grid` series unasked: PV and loads would be curtailed for it."""
    if not any(series.target == GRID for series in payload.series):
        return []
    batteries = [name for name, device in site.controlled.items() if device.kind == "battery"]
    return batteries if using is None else list(using)


def limits_for(payload: Payload, site: Site, using: Sequence[str] | None) -> dict[str, Limit]:
    """A range takes in the device's place of rest. A permit outranks a ramp, and would else force a jump."""
    powers: dict[tuple[str, str], list[float]] = {}
    for series in payload.series:
        unit = "kvar" if series.quantity == "q_kvar" else "kw"
        if values := [value for value in series.values if value is not None]:
            powers.setdefault((series.target, unit), []).extend(values)
    for name in (*serving_grid(payload, site, using), *advised_batteries(payload)):
        powers.setdefault((name, "kw"), []).extend((site.devices[name].min_kw, site.devices[name].max_kw))
    if payload.strategies and site.grid and (GRID, "kw") in powers:
        # This range bounds the advice's band too, which would else be dragged to the series' values.
        powers[GRID, "kw"] += _range_kw(site.grid)

    bounds: dict[str, dict[str, float]] = {}
    for (target, unit), values in powers.items():
        if device := site.controlled.get(target):
            values += [0.0] if unit == "kvar" else [device.unplanned_kw, device.safe_kw]
        bounds.setdefault(target, {}).update({f"min_{unit}": min(values), f"max_{unit}": max(values)})
    operations = Counter(step.target for step in payload.steps or ())
    limits = {target: Limit.model_validate(keys) for target, keys in bounds.items()}
    return limits | {target: Limit(operations=count) for target, count in operations.items()}


def _range_kw(grid: Grid) -> tuple[float, float]:
    import_kw, export_kw = (
        LARGEST_KW if kw is None else kw for kw in (grid.max_import_kw, grid.max_export_kw)
    )
    return 0.0 - import_kw, export_kw


def cut_to(limits: Mapping[str, Limit], granted: Mapping[str, Limit]) -> dict[str, Limit]:
    """What the grant leaves out stays as it is, for the gateway's own check of scope to name."""
    return {target: _cut(limit, granted.get(target, Limit())) for target, limit in limits.items()}


def _cut(limit: Limit, granted: Limit) -> Limit:
    changes: dict[str, float] = {}
    for unit in ("kw", "kvar"):
        asked, allowed = getattr(limit, f"range_{unit}"), getattr(granted, f"range_{unit}")
        if asked and allowed:
            low, high = (min(max(end, allowed[0]), allowed[1]) for end in asked)
            changes |= {f"min_{unit}": low, f"max_{unit}": high}
    return limit.model_copy(update=changes)
