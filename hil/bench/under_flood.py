"""Floods a real daemon with forgeries, and meanwhile starts and revokes one true plan after another."""

import statistics
import time
from collections import Counter
from contextlib import ExitStack
from typing import Any

from edge.protocol.codec import decode
from edge.protocol.messages import Receipt, Signed
from edge.protocol.refusals import Reason
from hil.bench.asking import listening, status_of
from hil.bench.sidekick import Sidekick
from hil.bench.targets import at_least, at_most, under
from hil.bench.trials import CYCLE_S, LOST_AFTER_S, SITE_ID, Trials, open_trials
from hil.bench.usage import cpu_s, resident_bytes
from hil.processes import RigError

_LEAST_FORGERIES_PER_S = 2000
_MOST_DELAY_MS = 1000
_MOST_GROWTH_MB = 1  # over the second half. In a minute, a leak of 9 bytes a message would pass it
_BATTERIES = 10
_SHORTEST_RUN_S = 2.0
_AFTERMATH_S = 2.0  # of a revocation: its capture and its report
_COUNT_LAG_S = 0.7  # the uplink tells its count twice a second


def time_under_flood(duration_s: float) -> dict[str, Any]:
    duration_s, reasons = max(duration_s, _SHORTEST_RUN_S), Counter[str | None]()

    def hear(name: str, payload: bytes) -> None:
        if name == Receipt.NAME:
            reasons[decode(Receipt, decode(Signed, payload).body).reason] += 1

    with open_trials(_BATTERIES) as trials, ExitStack() as cleanup:
        cleanup.enter_context(listening(trials.broker, SITE_ID, hear))
        key_hex = trials.signers.permit.public_hex
        forger = Sidekick("forger", trials.folder, trials.broker.port, duration_s, SITE_ID, key_hex)
        cleanup.callback(forger.kill)
        before = status_of(trials.daemon)
        pids = {"control": before["pid"], "uplink": before["uplink_pid"]}
        forger.start()
        try:
            delays_s, processes = _watch(duration_s, trials, pids)
        except FileNotFoundError as error:
            raise RigError(f"A process ended under the flood: {trials.daemon.last_words()}") from error
        sent = forger.finish()
        after = _settled_status(trials)
    answered = reasons[Reason.BAD_SIGNATURE]
    reached = after["link"]["dropped"] - before["link"]["dropped"] + answered
    worst_s = max(LOST_AFTER_S if each is None else each for each in delays_s)
    landed_s = [each for each in delays_s if each is not None]
    return {
        "devices": _BATTERIES,
        "cycles": after["cycles"] - before["cycles"] - len(landed_s),  # each revocation adds a step
        "forgeries": sent | {"reached": reached, "answered": answered},
        "revocations": {
            "sent": len(delays_s),
            "lost": len(delays_s) - len(landed_s),
            "p50_ms": round(1000 * statistics.median(landed_s), 2) if landed_s else None,
        },
        "processes": processes,
        "targets": {
            "reached_per_s": at_least(sent["sent_per_s"] * reached / sent["sent"], _LEAST_FORGERIES_PER_S),
            "late_cycles": at_most(after["late_cycles"] - before["late_cycles"], 0),
            "growth_mb": under(max(each["growth_mb"] for each in processes.values()), _MOST_GROWTH_MB),
            "revocation_ms": at_most(1000 * worst_s, _MOST_DELAY_MS),
        },
    }


def _settled_status(trials: Trials) -> dict[str, Any]:
    """Once the uplink has counted all that the broker had for it."""
    last = status_of(trials.daemon)
    while True:
        time.sleep(_COUNT_LAG_S)
        if (status := status_of(trials.daemon))["link"] == last["link"]:
            return status
        last = status


def _watch(
    duration_s: float, trials: Trials, pids: dict[str, int]
) -> tuple[list[float | None], dict[str, Any]]:
    """Returns each delay to the last battery's write, or None if lost, and what each process used.

    True plans fill caches and leave bans, so the second half has none, and shows the flood's own growth.
    """
    began_s, began_cpu_s = time.monotonic(), {name: cpu_s(pid) for name, pid in pids.items()}
    sizes_mb = {name: [resident_bytes(pid) / 1e6] for name, pid in pids.items()}
    delays_s: list[float | None] = []
    for quarter in range(1, 5):
        while time.monotonic() < began_s + duration_s * quarter / 4:
            if delays_s and time.monotonic() > began_s + duration_s / 2 - _AFTERMATH_S:
                time.sleep(CYCLE_S)
            else:
                written_s = trials.of_daemon()
                delays_s.append(max(written_s) if written_s else None)
        for name, pid in pids.items():
            sizes_mb[name].append(resident_bytes(pid) / 1e6)
    elapsed_s = time.monotonic() - began_s
    return delays_s, {
        name: {
            "cpu_cores": round((cpu_s(pid) - began_cpu_s[name]) / elapsed_s, 3),
            "resident_mb": [round(size_mb, 2) for size_mb in sizes_mb[name]],
            "growth_mb": round(max(sizes_mb[name][2:]) - sizes_mb[name][2], 2),
        }
        for name, pid in pids.items()
    }
