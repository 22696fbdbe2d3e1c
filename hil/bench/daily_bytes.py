"""Counts what a ten-device site writes to disk and sends while it tracks a noisy load, scaled to a day."""

import os
import random
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from edge import plane
from edge.store import journal, tables
from hil.bench.asking import listening, put_in_force, status_of
from hil.bench.bare_logger import BareLogger, checkpoint
from hil.bench.counting_proxy import CountingProxy
from hil.bench.targets import under
from hil.bench.ten_batteries import (
    BATTERIES,
    SITE,
    SITE_ID,
    STIR_S,
    acknowledging,
    approved_plan,
    new_plant,
    stir,
)
from hil.bench.usage import written_bytes
from hil.processes import Broker, RigError
from hil.rig import Rig, open_rig

_MOST_DISK_MB, _MOST_SENT_MB = 100, 10
_DAY_S = 86_400
_WARM_UP_SHARE = 2 / 3
_RENEW_EVERY_S, _STEP_S = 300, 900


def count_daily_bytes(duration_s: float) -> dict[str, Any]:
    """The daemon's allowances start full, so the first two thirds of the run are its warm-up."""
    plant = new_plant()
    with ExitStack() as cleanup:
        # /tmp is often in memory, where the kernel counts no writes. That suits the log.
        folder, log_folder = (
            Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=parent)))
            for parent in (os.environ.get("TMPDIR", "/var/tmp"), "/dev/shm")
        )
        broker = Broker(folder)
        cleanup.callback(broker.kill)
        broker.start()
        proxy = cleanup.enter_context(closing(CountingProxy(broker.port)))
        rig = cleanup.enter_context(open_rig(folder, SITE | {"mqtt": {"url": proxy.url}}, plant, broker))
        rig.daemon.log_path = log_folder / "daemon.log"
        payload_bytes: Counter[str] = Counter()
        cleanup.enter_context(
            listening(broker, SITE_ID, lambda name, payload: payload_bytes.update({name: len(payload)}))
        )
        rig.daemon.start()
        rig.daemon.wait_for_link()
        cleanup.enter_context(acknowledging(rig))
        logger = cleanup.enter_context(closing(BareLogger(folder / "peer.db", [*BATTERIES, "grid"])))
        run = _Run(rig, cleanup.enter_context(rig.link()), proxy, logger, payload_bytes)
        began = run.totals()
        run.track(_WARM_UP_SHARE * duration_s)
        warm = run.totals()
        run.track((1 - _WARM_UP_SHARE) * duration_s)
        ended = run.totals()
    if not ended["peer_disk_bytes"]:
        raise RigError(f"The kernel counts no writes to {folder.parent}; set TMPDIR to a folder on a disk.")
    return _result(began, warm, ended)


class _Run:
    def __init__(
        self,
        rig: Rig,
        link: plane.Link,
        proxy: CountingProxy,
        logger: BareLogger,
        payload_bytes: Counter[str],
    ) -> None:
        self._rig, self._link, self._proxy, self._logger = rig, link, proxy, logger
        self._payload_bytes = payload_bytes
        self._counts: Counter[str] = Counter()
        self._draw = random.Random(0)
        self._pids = [status_of(rig.daemon)[key] for key in ("pid", "uplink_pid")]
        self._proposal, self._grant = approved_plan(rig, _DAY_S // _STEP_S, _STEP_S)
        self._renew_at_s = time.monotonic()

    def track(self, duration_s: float) -> None:
        plant, ends_s = self._rig.plant, time.monotonic() + duration_s
        while (now_s := time.monotonic()) < ends_s:
            if now_s >= self._renew_at_s:
                self._renew()
            stir(plant, self._draw)
            self._logger.log_if_due([*(unit.p_kw for unit in plant.units.values()), plant.grid_kw])
            for unit in plant.units.values():
                while unit.writes_kw:
                    unit.writes_kw.popleft()
                    self._counts["setpoints"] += 1
            time.sleep(STIR_S)
        for name, device in status_of(self._rig.daemon)["devices"].items():
            if device["mode"] != "PLAN":
                raise RigError(f"While its bytes were counted, {name} went to {device['mode']}.")

    def totals(self) -> Counter[str]:
        """SQLite checkpoints too seldom for a short run to see, so one is made here, and counted."""
        daemon, counts = self._rig.daemon, self._counts
        status = status_of(daemon)
        if status["link"]["restarts"]:
            raise RigError("The uplink was replaced, and its count of bytes was lost with it.")
        counts["checkpoint_bytes"] += checkpoint(daemon.state_dir / tables.FILE_NAME)
        self._logger.written_bytes += checkpoint(self._logger.path)
        sent = self._proxy.sent()
        return counts + Counter(
            elapsed_ms=round(1000 * time.monotonic()),
            cycles=status["cycles"],
            corrections=_count_corrections(daemon.state_dir),
            captures=status["captures"]["saved"],
            disk_bytes=sum(map(written_bytes, self._pids)) + counts["checkpoint_bytes"],
            peer_disk_bytes=self._logger.written_bytes,
            log_bytes=daemon.log_path.stat().st_size,
            sent_bytes=sent.stream_bytes,
            sent_with_headers_bytes=sent.wire_bytes,
            **{f"up/{name}": size_bytes for name, size_bytes in dict(self._payload_bytes).items()},
        )

    def _renew(self) -> None:
        """The first renewal comes early, so that none falls on the edge of a span of whole periods."""
        self._renew_at_s += _RENEW_EVERY_S if self._counts["permits"] else _RENEW_EVERY_S / 2
        self._counts["permits"] += 1
        order = plane.permit(self._proposal, self._grant, self._rig.signers.permit, run_s=3 * _RENEW_EVERY_S)
        put_in_force(self._link, order)


def _count_corrections(state_dir: Path) -> int:
    """The writes that a verdict shaped, as far as the journal has summed them up."""
    with tables.reading_store(state_dir) as database:
        summaries = (each for each in journal.records(database, None) if each["kind"] == "writes")
        return sum(count for each in summaries for count in each["rules"].values())


def _rates(span: Counter[str]) -> dict[str, Any]:
    duration_s = span["elapsed_ms"] / 1000

    def mb_a_day(key: str) -> float:
        return round(span[key] / duration_s * _DAY_S / 1e6, 2)

    kinds = ("disk", "checkpoint", "peer_disk", "log", "sent", "sent_with_headers")
    return {
        "duration_s": round(duration_s, 1),
        **{key: span[key] for key in ("cycles", "permits", "corrections", "captures")},
        "setpoints_per_cycle": round(span["setpoints"] / max(span["cycles"], 1), 2),
        "mb_a_day": {kind: mb_a_day(f"{kind}_bytes") for kind in kinds},
        "topics_mb_a_day": {
            key[len("up/") :]: mb_a_day(key) for key in sorted(span) if key.startswith("up/")
        },
    }


def _result(began: Counter[str], warm: Counter[str], ended: Counter[str]) -> dict[str, Any]:
    whole, steady = ended - began, ended - warm

    # A span with no renewal in it, or no interval's end, would flatter the daemon.
    is_long_enough = steady["elapsed_ms"] >= 1000 * _RENEW_EVERY_S
    basis = steady if is_long_enough else whole

    def first_day_mb(key: str) -> float:
        """All since the daemon started, and the rest of the day at that span's rate."""
        return (ended[key] + basis[key] * (1000 * _DAY_S - whole["elapsed_ms"]) / basis["elapsed_ms"]) / 1e6

    return {
        "devices": len(BATTERIES),
        "whole_run": _rates(whole),
        "after_warm_up": _rates(steady),
        "scaled_from": "after_warm_up" if is_long_enough else "whole_run",
        "targets": {
            "disk_mb": under(first_day_mb("disk_bytes"), _MOST_DISK_MB),
            "sent_mb": under(first_day_mb("sent_bytes"), _MOST_SENT_MB),
            "sent_with_headers_mb": under(first_day_mb("sent_with_headers_bytes"), _MOST_SENT_MB),
        },
    }
