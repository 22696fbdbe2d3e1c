"""Makes the snapshots that the console serves. Each list is cut to a length, so that they stay cheap."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgpack

from edge.console.snapshots import EVERY_S, MAX_CHARTS
from edge.daemon import status
from edge.daemon.holdings import describe
from edge.daemon.parts import Parts
from edge.daemon.recorder import MAX_QUOTED_CHARS
from edge.daemon.timings import Timings
from edge.daemon.watch.devices import device_rows, grounds
from edge.daemon.watch.feeder import Feeder
from edge.daemon.watch.trend import Trend
from edge.daemon.watch.verdicts import Verdicts, finding_fields
from edge.protocol.messages import GRID

MAX_PLANS = 16
_MAX_UNMET_LIMITS = 8
_MAX_EXPLANATION_CHARS = 1000

log = logging.getLogger(__name__)


class Lookout:
    def __init__(self, parts: Parts, state: Callable[[], Mapping[str, object]]) -> None:
        site, self._monotonic_s = parts.site, parts.clock.monotonic_s
        self._parts, self._state = parts, state
        self._trend, self._verdicts = Trend(site, parts.checker), Verdicts()
        self._feeder = Feeder(site, site.network.model) if site.network else None
        self._started_s = self._cycled_s = self._monotonic_s()
        self._answered_s, self._has_failed = -math.inf, False
        parts.recorder.on_finding = self._verdicts.note
        parts.uplink.on_look = self.answer

    def follow(self) -> None:
        """After each cycle's bookkeeping."""
        parts, now_s = self._parts, self._monotonic_s()
        self._cycled_s = now_s
        if self._trend.is_due(now_s):
            plans = parts.holdings.plans
            self._trend.add(parts.powers_kw, parts.loop.outcomes, plans, now_s, parts.clock.now_ms())

    def answer(self, charts: Sequence[str]) -> bytes | None:
        """It does not rely on the uplink to ask seldom, and a fault in it does not end control."""
        if (now_s := self._monotonic_s()) < self._answered_s + EVERY_S / 2:
            return None
        self._answered_s = now_s
        try:
            return bytes(msgpack.packb(self._snapshot(charts[:MAX_CHARTS], now_s), unicode_errors="replace"))
        except Exception:
            if not self._has_failed:
                log.exception("No snapshot could be made for the console. Further failures are not logged.")
            self._has_failed = True
            return None

    def _snapshot(self, charts: Sequence[str], now_s: float) -> dict[str, object]:
        parts, trend = self._parts, self._trend
        site, loop, plans, now_ms = parts.site, parts.loop, parts.holdings.plans, parts.clock.now_ms()
        devices = device_rows(parts, now_s)
        followers = Counter(each.plan.digest for each in loop.outcomes.values() if each.plan)
        return {
            **self._state(),
            "site": site.id,
            "version": parts.build["version"],
            "now_ms": parts.clock.stamp_ms(),
            "clock_trusted": now_ms is not None,
            "uptime_s": now_s - self._started_s,
            "grounds": grounds(loop.outcomes.values()),
            "plans": self._plans(followers),
            "advice": self._advice(followers, now_ms),
            "has_grid": site.grid is not None,
            "grid_kw": parts.powers_kw.get(GRID),
            "targets": trend.targets,
            "charts": {name: trend.chart(name, plans, now_s, now_ms) for name in charts},
            "devices": devices,
            "feeder": self._feeder_view(now_s),
            "verdicts": self._verdicts.recent(loop.outcomes, loop.unmet_limits, now_s),
            "verdict_counts": self._verdicts.counts(),
            "unmet_limits": [finding_fields(finding) for finding in loop.unmet_limits[:_MAX_UNMET_LIMITS]],
            "unmet_count": len(loop.unmet_limits),
            "link": status.link_status(parts),
            "queue": parts.forwarder.status(),
            "store_error": status.store_error(parts),
            "store_bytes": parts.disk.writer.used_bytes,
            "cycle_s": site.cycle_s,
            "cycle_age_s": now_s - self._cycled_s,
            "cycles": loop.step_us.count,
            "late_cycles": loop.late_cycles,
            "step_us": _timings(loop.step_us),
            "poll_ms": _timings(loop.poll_ms),
            "omitted": {
                "devices": len(site.devices) - len(devices),
                "plans": len(plans[MAX_PLANS:]),
                "charts": trend.omitted,
                "buses": self._feeder.omitted if self._feeder else 0,
            },
        }

    def _plans(self, followers: Counter[bytes]) -> list[dict[str, object]]:
        return [
            {
                **describe(plan),
                "envelope_id": plan.envelope and plan.envelope.id[:MAX_QUOTED_CHARS],
                "approved_until_ms": plan.grant.body.validity.to_ms,
                "followers": followers[plan.digest],
            }
            for plan in self._parts.holdings.plans[:MAX_PLANS]
        ]

    def _advice(self, followers: Counter[bytes], now_ms: int | None) -> list[dict[str, object]]:
        if self._parts.advisors is None or now_ms is None:
            return []
        standing: Sequence[Mapping[str, Any]] = self._parts.advisors.counsel.status(now_ms)
        pieces = [piece for piece in standing if piece["proposal_digest"] in followers]
        return [
            {key: piece[key] for key in ("strategy", "backend", "until_ms")}
            | {"explanation": piece["output"]["explanation"][:_MAX_EXPLANATION_CHARS]}
            for piece in pieces[:MAX_PLANS]
        ]

    def _feeder_view(self, now_s: float) -> dict[str, object] | None:
        if self._feeder is None or (flow := self._parts.checker.network_status()) is None:
            return None
        devices, drivers = self._parts.site.devices, self._parts.loop.field.drivers
        return self._feeder.view(flow, lambda name: status.position_name(devices[name], drivers[name], now_s))


def _timings(timings: Timings) -> dict[str, float | None]:
    return timings.summary() | {"count": timings.count, "total": timings.total}
