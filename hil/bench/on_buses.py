"""Times the real daemon on many Modbus TCP devices, beside bare pymodbus loops on the same servers."""

import os
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from edge.daemon.timings import Timings
from hil.bench.asking import status_of
from hil.bench.bare_loops import CYCLE_S, run_asyncio, run_blocking
from hil.bench.lean_devices import EXPORT_LIMIT_KW, RATING_KW, READINGS_PER_DIP, Reading
from hil.bench.sidekick import Sidekick
from hil.bench.targets import at_most
from hil.bench.usage import cpu_s, on_cores
from hil.plant import METER
from hil.processes import Broker, Daemon, RigError
from hil.site_file import Signers, wire_up, write_site

_MOST_DELAY_RATIO = 2
_SIZES = {"many": 64, "pair": 2}
_BARE_LOOPS = {"pymodbus_blocking": run_blocking, "pymodbus_asyncio": run_asyncio}
_RAMP_KW_PER_S = 0.02  # two raw steps a cycle: every cap is always on the move
_FEWEST_CYCLES = READINGS_PER_DIP + 2
_WARM_UP_S = 1.0

_Span = tuple[float, float]


def time_on_buses(duration_s: float) -> dict[str, Any]:
    """The daemon runs that long on each site. The bare loops share as long again, before and after it."""
    return {name: _time_site(count, duration_s) for name, count in _SIZES.items()}


def _time_site(count: int, duration_s: float) -> dict[str, Any]:
    duration_s = max(duration_s, _FEWEST_CYCLES * CYCLE_S)
    cores = sorted(os.sched_getaffinity(0))
    bare_cycles = max(round(duration_s / CYCLE_S / len(_BARE_LOOPS) / 2), _FEWEST_CYCLES)
    spans: dict[str, list[_Span]] = defaultdict(list)

    def run_bare_loops() -> None:
        with ThreadPoolExecutor(1, initializer=os.sched_setaffinity, initargs=(0, cores[-1:])) as thread:
            for name, run in _BARE_LOOPS.items():
                began_s = time.monotonic()
                thread.submit(run, ports, bare_cycles).result()
                spans[name].append((began_s, time.monotonic()))

    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        devices = Sidekick("lean_devices", Path(folder), count)
        cleanup.callback(devices.kill)
        with on_cores(cores[:1]):
            ports = devices.start()
        run_bare_loops()
        span, figures = _run_daemon(Path(folder), ports, cores[-1], duration_s)
        spans["daemon"].append(span)
        run_bare_loops()
        readings = [Reading(*fields) for fields in devices.finish(terminates=True)]
    seen = {
        name: [each for each in readings if any(start <= each.replied_s < end for start, end in its_spans)]
        for name, its_spans in spans.items()
    }
    delays = {name: _delays(name, its_readings) for name, its_readings in seen.items()}
    bare_us = min(delays[name]["corrected_us"]["p50"] for name in _BARE_LOOPS)
    ratio = delays["daemon"]["corrected_us"]["p50"] / bare_us
    return {
        "devices": count,
        **figures,
        "reads_per_cycle": round(sum(1 + each.reads for each in seen["daemon"]) / figures["cycles"], 1),
        "changes_per_cycle": round(sum(each.changes for each in seen["daemon"]) / figures["cycles"], 1),
        "delays": delays,
        "delay_ratio": at_most(ratio, _MOST_DELAY_RATIO),
    }


def _site(inverters: int) -> dict[str, Any]:
    inverter = {"kind": "pv", "max_kw": RATING_KW, "default_kw": "free", "ramp_kw_per_s": _RAMP_KW_PER_S}
    devices = {METER: {"kind": "meter"}} | {f"pv{number:02}": inverter for number in range(inverters)}
    return {
        "id": "bench",
        "cycle_s": CYCLE_S,
        "grid": {"meter": METER, "max_export_kw": EXPORT_LIMIT_KW * inverters},
        "devices": {name: device | {"settle_s": 0} for name, device in devices.items()},
    }


def _run_daemon(folder: Path, ports: list[int], core: int, duration_s: float) -> tuple[_Span, dict[str, Any]]:
    site, site_path, broker = _site(len(ports) - 1), folder / "site.toml", Broker(folder)
    write_site(
        site_path, wire_up(site, Signers(), broker.url, dict(zip(site["devices"], ports, strict=True)))
    )
    with ExitStack() as cleanup:
        for program in (broker, daemon := Daemon(site_path)):
            cleanup.callback(program.kill)
            program.start()
        daemon.wait_for_link()
        pids = [status_of(daemon)[key] for key in ("pid", "uplink_pid")]
        for pid in pids:
            os.sched_setaffinity(pid, [core])
        time.sleep(_WARM_UP_S)
        before, began_s, began_cpu_s = status_of(daemon), time.monotonic(), sum(map(cpu_s, pids))
        time.sleep(duration_s)
        after, ended_s, ended_cpu_s = status_of(daemon), time.monotonic(), sum(map(cpu_s, pids))
    cycles, late_cycles = (after[key] - before[key] for key in ("cycles", "late_cycles"))
    return (began_s, ended_s), {
        "cycles": cycles,
        "late_cycles": late_cycles,
        "cpu_cores": round((ended_cpu_s - began_cpu_s) / (ended_s - began_s), 3),
        "poll_ms": after["poll_ms"],
    }


def _delays(client: str, readings: list[Reading]) -> dict[str, Any]:
    """From each reply that showed too much export, to the first cap that was cut and to the last."""
    first_cut_us, corrected_us = Timings(), Timings()
    for reading in readings:
        if reading.first_cut_s and reading.corrected_s:
            first_cut_us.add(1e6 * (reading.first_cut_s - reading.replied_s))
            corrected_us.add(1e6 * (reading.corrected_s - reading.replied_s))
    if not corrected_us.count:
        raise RigError(f"The devices saw no correction from the {client.replace('_', ' ')} client.")
    return {
        "corrections": corrected_us.count,
        "first_cut_us": first_cut_us.summary(),
        "corrected_us": corrected_us.summary(),
    }
