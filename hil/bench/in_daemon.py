"""Times `step()` inside a real daemon that is correcting the reference site, while its uplink is flooded."""

import random
import tempfile
import time
from pathlib import Path
from typing import Any

from edge.site.site import load_site
from hil.bench.asking import put_in_force, status_of
from hil.bench.audit import Audit
from hil.bench.sidekick import Sidekick
from hil.bench.usage import on_cores, split_cores
from hil.feeder import Feeder
from hil.processes import RigError
from hil.reference import STEP_COUNT, Reference
from hil.rig import Rig, open_rig

_SPARE_PLAN_S = 60
_STIR_S = 0.05
_ASK_EVERY_S = 2.0


def time_in_daemon(duration_s: float) -> dict[str, Any]:
    """The figures of `edge status`, with every device behind a Modbus server on this machine.

    The daemon and its uplink share one core. The devices, the broker and the flood stand for other
    machines, and keep to the other cores if there are any.
    The figures cover all the daemon's cycles, so also the `quiet_cycles` before the flood began.
    The broker drops what a saturated uplink cannot take, so fewer are `screened` than `sent`.
    """
    reference = Reference()
    gateway_cores, other_cores = split_cores()
    with (
        on_cores(other_cores),
        tempfile.TemporaryDirectory() as folder,
        open_rig(Path(folder), reference.site(), reference.plant()) as rig,
    ):
        site = reference.site()
        audit = Audit(load_site(rig.site_path), Feeder(site["network"], site["devices"], is_bare=True))
        for request_kva in reference.requests_kva(breaks_limits=True):
            audit.check_request(request_kva, breaks_limits=True)
        rig.broker.start()
        with on_cores(gateway_cores):
            rig.daemon.start()
        order = reference.order(rig.signers, True, (duration_s + _SPARE_PLAN_S) / STEP_COUNT)
        with rig.link() as link:
            put_in_force(link, order)
        (order_path := Path(folder, "order")).write_bytes(order)
        flood = Sidekick("flood", Path(folder), rig.broker.port, duration_s, order_path)
        try:
            flood.start()
            before = rig.daemon.status()
            status = _watch(rig, reference, duration_s)
            sent = flood.finish()
        finally:
            flood.kill()
    screened = status["link"]["dropped"] - before["link"]["dropped"]
    if screened <= 0:
        raise RigError("The flood did not reach the daemon's uplink.")
    return {key: status[key] for key in ("step_us", "poll_ms", "cycles", "late_cycles")} | {
        "broker": rig.broker.name,
        "quiet_cycles": before["cycles"],
        "flood": sent | {"screened": screened, "uplink_restarts": status["link"]["restarts"]},
    }


def _watch(rig: Rig, reference: Reference, duration_s: float) -> dict[str, Any]:
    """Keeps the loads moving, and sees that the daemon keeps correcting. Returns its last status."""
    draw, ends_s = random.Random(0), time.monotonic() + duration_s
    while True:
        ask_at_s = min(time.monotonic() + _ASK_EVERY_S, ends_s)
        while time.monotonic() < ask_at_s:
            reference.stir(rig.plant, draw)
            time.sleep(_STIR_S)
        status = status_of(rig.daemon)
        _check_correcting(status["devices"])
        if ask_at_s >= ends_s:
            return status


def _check_correcting(devices: dict[str, Any]) -> None:
    for name, device in devices.items():
        if device["mode"] != "PLAN":
            cause = "the machine may be too busy to serve the devices"
            raise RigError(f"In the daemon, {name} went from its plan to {device['mode']}; {cause}.")
    if not any("verdict" in device for device in devices.values()):
        raise RigError("The daemon had nothing to correct.")
