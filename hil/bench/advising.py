"""Times a real daemon's cycles while a model advises it, and while one goes wrong in each way.

The daemon and all its processes share one core. The devices and the broker keep to the others.
"""

import os
import signal
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from edge.advisors.history import DAY_MS, History
from edge.advisors.models.runtime import Session
from edge.advisors.models.tensors import inputs_from
from edge.daemon.timings import Timings
from edge.training.fitting import train
from hil.advised_rig import (
    advised_rig,
    advisors_of,
    await_backend,
    excess_kw,
    peak_shaving_order,
    stop_and_read,
    weeks_until_now,
)
from hil.bench.asking import put_in_force, status_of
from hil.bench.usage import on_cores, split_cores
from hil.made_models import FAULTS, last_week_model, with_surge
from hil.rig import Rig

_LOOK_EVERY_S = 2.0
_BARE_RUNS = 500
_UNSEEN_DAYS = 10  # on which the daemon scores it


def time_advising(duration_s: float) -> dict[str, Any]:
    history = weeks_until_now()
    model = train(history.before(history.end_ms - _UNSEEN_DAYS * DAY_MS))
    cases = {
        "idle": _run(duration_s, history, model, every_s=900),
        "advising": _run(duration_s, history, model),
        # With the longest deadline, the one that hangs computes for half a minute on end.
        **{
            fault: _run(duration_s, with_surge(history), last_week_model(fault), deadline_s=10)
            for fault in FAULTS
        },
        "crash": _run(duration_s, history, model, crashes=True),
    }
    return {"cases": cases, "bare_inference_ms": _bare_inference_ms(model, history)}


def _run(
    duration_s: float, history: History, model: bytes, crashes: bool = False, **advisors: object
) -> dict[str, Any]:
    gateway_cores, other_cores = split_cores()
    with (
        on_cores(other_cores),
        tempfile.TemporaryDirectory() as folder,
        advised_rig(Path(folder), history, model, **{"every_s": 1} | advisors) as rig,
    ):
        rig.broker.start()
        with on_cores(gateway_cores):
            rig.daemon.start()
        await_backend(rig)
        with rig.link() as link:
            put_in_force(link, peak_shaving_order(rig))
        ends_s = time.monotonic() + duration_s
        while time.monotonic() < ends_s:
            time.sleep(_LOOK_EVERY_S)
            if crashes:
                _crash_the_model(rig)
        status = status_of(rig.daemon)
        records, latencies_ms = stop_and_read(rig, "advice"), Timings()
        for record in records:
            if record["backend"] == "model" and "output" in record:
                latencies_ms.add(record["latency_ms"])
        return {key: status[key] for key in ("step_us", "cycles", "late_cycles")} | {
            "excess_kw": excess_kw(rig),
            "pieces": Counter(f"{record['backend']} {record['verdict']}" for record in records),
            "model_advice_ms": latencies_ms.summary(),
        }


def _crash_the_model(rig: Rig) -> None:
    if worker_pid := advisors_of(rig).get("backends", {}).get("model", {}).get("pid"):
        with suppress(ProcessLookupError):
            os.kill(worker_pid, signal.SIGSEGV)


def _bare_inference_ms(model: bytes, history: History) -> dict[str, float | None]:
    session, timings = Session(model), Timings()
    inputs = inputs_from(history, session.inputs)
    for _ in range(_BARE_RUNS):
        started_s = time.perf_counter()
        session.run(inputs)
        timings.add(1000 * (time.perf_counter() - started_s))
    return timings.summary()
