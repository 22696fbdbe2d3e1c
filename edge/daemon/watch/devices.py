"""The devices as the page lists them."""

from collections import Counter
from collections.abc import Iterable

from edge.control.image import Cause
from edge.control.outcome import Outcome
from edge.daemon.parts import Parts
from edge.daemon.recorder import MAX_QUOTED_CHARS
from edge.daemon.status import position_name
from edge.daemon.watch.verdicts import finding_fields
from edge.field.driver import Driver

MAX_ROWS = 256
_UNREMARKABLE = (Cause.NONE, Cause.NO_PLAN, Cause.STOPPED)


def device_rows(parts: Parts, now_s: float) -> list[dict[str, object]]:
    """In the site file's order. Where there are too many, those in trouble go first."""
    drivers, outcomes, tags = parts.loop.field.drivers, parts.loop.outcomes, parts.tags.hung
    names = list(parts.site.devices)
    if len(names) > MAX_ROWS:
        names.sort(key=lambda name: not _is_in_trouble(drivers[name], outcomes.get(name)))
    readings, socs_pct = parts.samples.by_series(), parts.socs_pct
    rows = []
    for name in names[:MAX_ROWS]:
        driver, device = drivers[name], parts.site.devices[name]
        error, age_s = driver.read_error or driver.write_error, now_s - driver.read_at_s
        row: dict[str, object] = {
            "name": name,
            "kind": device.kind,
            "age_s": age_s,
            "is_fresh": age_s <= device.stale_after_s,
            "error": error and error[:MAX_QUOTED_CHARS],
            "failed_requests": driver.failed_requests,
        }
        if (name, "p_kw") in readings:
            row["p_kw"] = readings[name, "p_kw"]
        if device.kind == "battery":
            row["soc_pct"] = socs_pct.get(name)
        if outcome := outcomes.get(name):
            row |= _decision(outcome)
        if device.is_switchgear:
            row["position"] = position_name(device, driver, now_s)
            row["tag"] = tags[name].reason[:MAX_QUOTED_CHARS] if name in tags else None
        rows.append(row)
    return rows


def grounds(outcomes: Iterable[Outcome]) -> list[dict[str, object]]:
    """How many devices are in each mode, for each cause."""
    counts = Counter((outcome.mode, outcome.cause) for outcome in outcomes)
    return [
        {"mode": mode.name, "cause": cause.name.lower(), "count": count}
        for (mode, cause), count in sorted(counts.items())
    ]


def _decision(outcome: Outcome) -> dict[str, object]:
    finding = outcome.verdict or outcome.fallback
    return {
        "mode": outcome.mode.name,
        "cause": outcome.cause.name.lower(),
        "setpoint_kw": outcome.p_kw,
        "following": outcome.following,
        "verdict": finding and finding_fields(finding),
    }


def _is_in_trouble(driver: Driver, outcome: Outcome | None) -> bool:
    if driver.read_error or driver.write_error:
        return True
    return outcome is not None and (not outcome.following or outcome.cause not in _UNREMARKABLE)
