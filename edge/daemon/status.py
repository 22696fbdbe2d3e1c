"""The devices' part of the status."""

import time

from edge.control.image import Mode
from edge.control.outcome import Outcome
from edge.daemon.control_loop import ControlLoop
from edge.daemon.recorder import mode_fields
from edge.daemon.switch_book import position_of
from edge.field.driver import Driver
from edge.site.device import Device


def site_mode(loop: ControlLoop, stopped: bool) -> str:
    modes = [outcome.mode for outcome in loop.outcomes.values() if outcome.mode is not Mode.STOP]
    return (Mode.STOP if stopped else min(modes, default=Mode.SAFE)).name


def switch_status(device: Device, driver: Driver, operations_today: int) -> dict[str, object]:
    position = position_of(driver) if time.monotonic() <= driver.read_at_s + device.stale_after_s else None
    name = "unknown" if position is None else position.name.lower()
    return driver.status() | {"kind": device.kind, "position": name, "operations_today": operations_today}


def device_status(driver: Driver, outcome: Outcome | None) -> dict[str, object]:
    status = driver.status()
    if outcome:
        status |= mode_fields(outcome)
        status |= {"setpoint_kw": round(outcome.p_kw, 3), "setpoint_kvar": round(outcome.q_kvar, 3)}
        status["following"] = outcome.following
        for key, finding in (("verdict", outcome.verdict), ("fallback", outcome.fallback)):
            if finding:
                status[key] = finding.as_fields()
    return status
