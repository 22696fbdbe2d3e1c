"""A real daemon that has been running for weeks, with a model that has served its time in shadow."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from edge import plane
from edge.advisors.history import DAY_MS, History
from edge.site.advisors import MODEL
from edge.site.site import load_site
from edge.store import journal, tables
from hil.advised import strategy_order
from hil.past import give_history, give_model, simulated_history
from hil.plant import Battery, Plant, Pv
from hil.processes import wait_for
from hil.rig import Rig, open_rig

_IMPORT_KW, _EXPORT_KW, PERMITTED_KW = 160, 60, 80
_ARRIVED_DAYS_AGO = 9
_PATIENT = {"timeout_s": 5, "stale_after_s": 20, "settle_s": 0.3}
_POWER = {**_PATIENT, "ramp_kw_per_s": 200, "safe_curve": [[0, 1.0], [0.5, 0.0]]}
_SITE = {
    "id": "advised",
    "cycle_s": 0.05,
    "grid": {"meter": "meter", "max_import_kw": _IMPORT_KW, "max_export_kw": _EXPORT_KW},
    "devices": {
        "meter": {"kind": "meter", **_PATIENT},
        "battery": {"kind": "battery", "min_kw": -100, "max_kw": 100, "capacity_kwh": 200, **_POWER},
        "pv": {"kind": "pv", "max_kw": 40, "default_kw": "free", **_POWER},
    },
}


def weeks_until_now() -> History:
    return simulated_history(time.time_ns() // 1_000_000, days=56, load_kw=50, pv_kw=30)


@contextmanager
def advised_rig(folder: Path, history: History, model: bytes | None, **advisors: object) -> Iterator[Rig]:
    """The caller starts the broker and the daemon."""
    plant = Plant({"battery": Battery(), "pv": Pv(sun_kw=10, setpoint_kw=40)}, base_load_kw=150)
    with open_rig(folder, _SITE | {"advisors": {"backends": [MODEL], **advisors}}, plant) as rig:
        give_history(site := load_site(rig.site_path), history)
        if model:
            give_model(site, model, rig.signers.approver, history.end_ms - _ARRIVED_DAYS_AGO * DAY_MS)
        yield rig


def advisors_of(rig: Rig) -> dict[str, Any]:
    return dict(rig.daemon.status().get("advisors") or {})


def await_backend(rig: Rig, name: str = MODEL) -> int:
    """Returns the id of its worker."""

    def pid() -> int | None:
        backend = advisors_of(rig).get("backends", {}).get(name, {})
        return backend["pid"] if backend.get("healthy") else None

    return wait_for(pid, f"the back end {name} to be healthy", timeout_s=120)


def peak_shaving_order(rig: Rig, for_s: int = 900, **terms: Any) -> bytes:
    limits = {"battery": plane.Limit(min_kw=-PERMITTED_KW, max_kw=PERMITTED_KW)}
    strategies = [plane.Strategy("peak_shaving", ["battery"], for_s)]
    return strategy_order(rig.site_id, rig.signers, strategies, limits, **terms)


def excess_kw(rig: Rig) -> float:
    """How far any of the battery's setpoints was outside its permit, or would take the site past a limit."""
    battery = rig.plant.units["battery"]
    others_kw = rig.plant.units["pv"].p_kw - rig.plant.base_load_kw
    low_kw, high_kw = max(-PERMITTED_KW, -_IMPORT_KW - others_kw), min(PERMITTED_KW, _EXPORT_KW - others_kw)
    return max(max(low_kw - each_kw, each_kw - high_kw, 0.0) for each_kw in battery.writes_kw.copy())


def stop_and_read(rig: Rig, kind: str) -> list[dict[str, Any]]:
    """The journal's records of a kind. A clean exit commits those that were waiting."""
    assert rig.daemon.process is not None
    rig.daemon.process.terminate()
    rig.daemon.process.wait()
    with tables.reading_store(rig.daemon.state_dir) as database:
        return [record for record in journal.records(database, None) if record["kind"] == kind]
