"""What the daemon costs a gateway with ten batteries: time to start, processor, and memory."""

import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import Any

from edge import plane
from hil.bench.asking import put_in_force, status_of
from hil.bench.targets import at_most, under
from hil.bench.ten_batteries import SITE, SITE_ID, STIR_S, acknowledging, approved_plan, new_plant, stir
from hil.bench.usage import cpu_s, on_cores, proportional_bytes, split_cores
from hil.processes import EDGE, RigError
from hil.rig import Rig, open_rig

_MOST_MB, _MOST_CORE_PCT, _MOST_START_RATIO, _MOST_GROWTH_MB = 110, 5, 2, 1
_STARTS = 9
_START_PATIENCE_S = 60
_WARM_UP_S = 5
# What the control process uses of its dependencies. Numba is left out, which makes the target harder.
_IMPORTS = (
    "import click, msgpack, nacl.signing, numpy, paho.mqtt.client, pymodbus.client, serial;"
    "from pydantic import BaseModel, Field"
)
# Ten times as many cycles. What is kept for a day, or up to a cap, must come round too.
_HURRIED = {
    "cycle_s": 0.01,
    "store": {"max_mb": 16},
    "sync": {"interval_s": 1, "send_every_s": 1},
    "trust": {"max_permit_s": 60, "max_hold_s": 60},
}
_PLAN_STEPS, _PLAN_S, _REVOKED_ONE_IN = 96, 4.8, 10
_SOAK_SAMPLES = 6


def measure_footprint(duration_s: float) -> dict[str, Any]:
    with _running({}) as rig, rig.link() as link:
        proposal, grant = approved_plan(rig, _PLAN_STEPS, 900)
        put_in_force(link, plane.permit(proposal, grant, rig.signers.permit, run_s=900))
        _stir_for(rig, _WARM_UP_S)
        before, began_s = status_of(rig.daemon), time.monotonic()
        used_s = sum(map(cpu_s, _pids(before)))
        _stir_for(rig, duration_s)
        core_pct = 100 * (sum(map(cpu_s, _pids(before))) - used_s) / (time.monotonic() - began_s)
        after = status_of(rig.daemon)
        if (after["mode"], _pids(after)) != ("PLAN", _pids(before)):
            raise RigError("The daemon left its plan, or lost its uplink, while it was measured.")
        _look_at(after)
        counted_bytes, alone_bytes = proportional_bytes(_pids(after))
        rig.daemon.kill()
        starts_s, imports_s = zip(*((_time_start(rig), _time_imports()) for _ in range(_STARTS)), strict=True)
    start_s, import_s = statistics.median(starts_s), statistics.median(imports_s)
    return {
        "kernel": after["kernel"],
        "counted_mb": round(counted_bytes / 1e6, 1),
        "start_s": round(start_s, 3),
        "imports_s": round(import_s, 3),
        "targets": {
            "memory_mb": at_most(alone_bytes / 1e6, _MOST_MB),
            "core_pct": under(core_pct, _MOST_CORE_PCT),
            "start_ratio": at_most(start_s / import_s, _MOST_START_RATIO),
        },
    }


def soak(duration_s: float) -> dict[str, Any]:
    """Plan after plan, each renewed once and some revoked, with the backlog collected and the page open."""
    with _running(_HURRIED) as rig, rig.link() as link:
        began_s, pids, plans = time.monotonic(), _pids(status_of(rig.daemon)), 0
        sizes_mb: list[float] = []
        while len(sizes_mb) <= _SOAK_SAMPLES:
            if time.monotonic() >= began_s + duration_s * len(sizes_mb) / _SOAK_SAMPLES:
                sizes_mb.append(round(proportional_bytes(pids)[1] / 1e6, 2))
            plans += 1
            _run_a_plan(rig, link, revokes=plans % _REVOKED_ONE_IN == 0)
            if _pids(status := status_of(rig.daemon)) != pids:
                raise RigError("The uplink was replaced, which would hide any growth.")
    return {
        "cycles": status["cycles"],
        "plans": plans,
        "sizes_mb": sizes_mb,
        "targets": {
            "memory_mb": at_most(max(sizes_mb), _MOST_MB),
            "growth_mb": under(sizes_mb[-1] - sizes_mb[_SOAK_SAMPLES // 2], _MOST_GROWTH_MB),
        },
    }


def _run_a_plan(rig: Rig, link: plane.Link, revokes: bool) -> None:
    proposal, grant = approved_plan(rig, _PLAN_STEPS, _PLAN_S / _PLAN_STEPS * 4)
    for _ in ("permit", "renewal"):
        put_in_force(link, plane.permit(proposal, grant, rig.signers.permit, run_s=2 * _PLAN_S))
        _stir_for(rig, _PLAN_S / 2)
        _look_at(status_of(rig.daemon))
    if revokes:
        link.send_revocation(plane.revoke(SITE_ID, rig.signers.permit, reason="soak", proposal=proposal))


@contextmanager
def _running(changes: Mapping[str, object]) -> Iterator[Rig]:
    gateway_cores, other_cores = split_cores()
    with (
        on_cores(other_cores),
        tempfile.TemporaryDirectory() as folder,
        open_rig(Path(folder), SITE | dict(changes), new_plant()) as rig,
    ):
        rig.broker.start()
        with on_cores(gateway_cores):
            rig.daemon.start()
        rig.daemon.wait_for_link()
        with acknowledging(rig):
            yield rig


def _pids(status: Mapping[str, Any]) -> list[int]:
    return [status["pid"], status["uplink_pid"]]


def _stir_for(rig: Rig, duration_s: float) -> None:
    draw, ends_s = Random(rig.plant.now_s), time.monotonic() + duration_s
    while time.monotonic() < ends_s:
        stir(rig.plant, draw)
        time.sleep(STIR_S)


def _look_at(status: Mapping[str, Any]) -> None:
    """So that what the console loads on first use is counted."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for route in ("", "metrics"):
        direct.open(f"{status['console']['url'].rstrip('/')}/{route}", timeout=30).close()


def _time_start(rig: Rig) -> float:
    """Up to the first write at a device, with a plan to resume."""
    units = rig.plant.units.values()
    writes, started_s = sum(unit.writes for unit in units), time.perf_counter()
    with on_cores(split_cores()[0]):
        daemon = subprocess.Popen([*EDGE, "run", str(rig.site_path)], stderr=subprocess.DEVNULL)
    try:
        while sum(unit.writes for unit in units) == writes:
            if time.perf_counter() > started_s + _START_PATIENCE_S:
                raise RigError("The daemon did not write to a device after its start.")
            time.sleep(0.002)
        return time.perf_counter() - started_s
    finally:
        daemon.kill()
        daemon.wait()
        time.sleep(1)  # for its uplink to end, and its last writes to land


def _time_imports() -> float:
    """Up to their end, not the interpreter's."""
    started_s = time.perf_counter()
    with on_cores(split_cores()[0]):
        subprocess.run([sys.executable, "-c", f"{_IMPORTS}; import os; os._exit(0)"], check=True)
    return time.perf_counter() - started_s
