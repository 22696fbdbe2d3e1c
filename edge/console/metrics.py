"""A snapshot as metrics, in base units."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from edge.console.exposition import Family, Sample
from edge.console.snapshots import Snapshot

_KILO, _PER_CENT, _MILLI, _MICRO = 1e3, 1e-2, 1e-3, 1e-6
_MODES = ("STOP", "PLAN", "HOLD", "DEFAULT", "SAFE")
_QUANTILES = {"p50": "0.5", "p99": "0.99", "p99_9": "0.999", "max": "1"}
_POSITIONS = {"open": 0, "closed": 1}


def families(snapshot: Snapshot) -> Iterator[Family]:
    return chain(*(part(snapshot) for part in (_site, _cycle, _plans, _devices, _network, _link)))


def _site(snapshot: Snapshot) -> Iterator[Family]:
    build = {"site": snapshot["site"], "version": snapshot["version"]}
    yield _gauge("build_info", "Always 1", [Sample(1, build)])
    yield _gauge("uptime_seconds", "Since the daemon started", [Sample(snapshot["uptime_s"])])
    yield _gauge(
        "mode",
        "1 for the site's mode, 0 for the others",
        (Sample(mode == snapshot["mode"], {"mode": mode}) for mode in _MODES),
    )
    yield _gauge("clock_trusted", "1 while the time is trusted", [Sample(snapshot["clock_trusted"])])
    yield _gauge("store_writable", "1 while the store can be written", [Sample(not snapshot["store_error"])])
    yield _gauge("store_bytes", "What counts toward the store's cap", [Sample(snapshot["store_bytes"])])
    yield _gauge(
        "grid_power_watts",
        "At the connection point; export is positive",
        [Sample(_scaled(snapshot["grid_kw"], _KILO))],
    )
    yield _gauge("unmet_limits", "Site limits that no move can meet", [Sample(snapshot["unmet_count"])])
    yield _counter(
        "verdicts_total",
        "Verdicts that have begun",
        (Sample(n, {"rule": rule, "action": action}) for rule, action, n in snapshot["verdict_counts"]),
    )
    yield _gauge(
        "omitted_items",
        "Devices, plans or buses too many to have series of their own",
        (Sample(snapshot["omitted"][kind], {"kind": kind}) for kind in ("devices", "plans", "buses")),
    )


def _cycle(snapshot: Snapshot) -> Iterator[Family]:
    yield _counter("cycles_total", "Control cycles", [Sample(snapshot["cycles"])])
    yield _counter(
        "late_cycles_total", "Those that began over half a cycle late", [Sample(snapshot["late_cycles"])]
    )
    yield _gauge("cycle_age_seconds", "Since the last cycle", [Sample(snapshot["cycle_age_s"])])
    yield _summary("step_duration_seconds", "The checker's step", snapshot["step_us"], _MICRO)
    yield _summary("poll_duration_seconds", "The wait for readings", snapshot["poll_ms"], _MILLI)


def _plans(snapshot: Snapshot) -> Iterator[Family]:
    def times(key: str) -> Iterator[Sample]:
        for plan in snapshot["plans"]:
            yield Sample(plan[key] * _MILLI, {"proposal_digest": plan["proposal_digest"].hex()})

    yield _gauge("plans", "Plans held", [Sample(len(snapshot["plans"]) + snapshot["omitted"]["plans"])])
    yield _gauge("permit_expiry_timestamp_seconds", "When a plan's permit lapses", times("expires_at_ms"))
    yield _gauge("hold_expiry_timestamp_seconds", "When its allowance to hold ends", times("hold_until_ms"))


def _devices(snapshot: Snapshot) -> Iterator[Family]:
    def each(key: str, scale: float = 1) -> Iterator[Sample]:
        for device in snapshot["devices"]:
            yield Sample(_scaled(device.get(key), scale), {"device": device["name"]})

    counts: Counter[str] = Counter()
    for ground in snapshot["grounds"]:
        counts[ground["mode"]] += ground["count"]
    yield _gauge("devices", "Devices in each mode", (Sample(counts[mode], {"mode": mode}) for mode in _MODES))
    yield _gauge("device_up", "1 while its last answer is not stale", each("is_fresh"))
    yield _gauge("device_reading_age_seconds", "Since it last answered", each("age_s"))
    yield _gauge("device_power_watts", "Its reading; toward the grid is positive", each("p_kw", _KILO))
    yield _gauge("device_setpoint_watts", "What the checker decided", each("setpoint_kw", _KILO))
    yield _gauge("device_state_of_charge_ratio", "From 0 to 1", each("soc_pct", _PER_CENT))
    yield _counter("device_failed_requests_total", "Requests that failed", each("failed_requests"))
    yield _gauge(
        "switch_closed",
        "1 if closed, 0 if open",
        (Sample(_POSITIONS.get(row.get("position")), {"device": row["name"]}) for row in snapshot["devices"]),
    )


def _network(snapshot: Snapshot) -> Iterator[Family]:
    feeder = snapshot["feeder"] or {"buses": [], "links": []}
    yield _gauge(
        "bus_voltage_ratio",
        "Of nominal, by the checker's power flow",
        (Sample(bus["voltage_pu"], {"bus": bus["name"]}) for bus in feeder["buses"]),
    )
    yield _gauge(
        "branch_loading_ratio",
        "Of its current limit",
        (
            Sample(_scaled(link.get("loading_pct"), _PER_CENT), {"branch": link["name"]})
            for link in feeder["links"]
        ),
    )


def _link(snapshot: Snapshot) -> Iterator[Family]:
    def each(key: str) -> Iterator[Sample]:
        return (Sample(queue[key], {"queue": name}) for name, queue in snapshot["queue"].items())

    link = snapshot["link"]
    yield _gauge("link_up", "1 while the broker is connected", [Sample(link["connected"])])
    yield _counter("uplink_restarts_total", "Replacements of the uplink process", [Sample(link["restarts"])])
    yield _counter("uplink_dropped_messages_total", "Messages dropped unanswered", [Sample(link["dropped"])])
    yield _gauge("backlog_records", "Records that wait for the plane", each("waiting"))
    yield _counter("backlog_dropped_records_total", "Records dropped for lack of room", each("dropped"))
    yield _counter("backlog_thinned_records_total", "Records thinned for lack of room", each("thinned"))


def _gauge(name: str, meaning: str, samples: Iterable[Sample]) -> Family:
    return Family(f"edge_{name}", "gauge", meaning, samples)


def _counter(name: str, meaning: str, samples: Iterable[Sample]) -> Family:
    return Family(f"edge_{name}", "counter", meaning, samples)


def _summary(name: str, meaning: str, timings: Mapping[str, Any], scale: float) -> Family:
    samples = [Sample(_scaled(timings[key], scale), {"quantile": rank}) for key, rank in _QUANTILES.items()]
    samples += [Sample(timings["total"] * scale, suffix="_sum"), Sample(timings["count"], suffix="_count")]
    return Family(f"edge_{name}", "summary", meaning, samples)


def _scaled(value: float | None, scale: float) -> float | None:
    return None if value is None else value * scale
