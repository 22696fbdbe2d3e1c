"""Times `step()` inside a real daemon that is correcting the reference site, while its uplink is flooded."""

import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from edge.site.site import load_site
from hil.bench.audit import Audit
from hil.feeder import Feeder
from hil.processes import Program, RigError, wait_for
from hil.reference import STEP_COUNT, Reference
from hil.rig import Rig, open_rig

_SPARE_PLAN_S = 60
_STIR_S = 0.05
_ASK_EVERY_S = 2.0


class _Flood(Program):
    def __init__(self, rig: Rig, duration_s: float, order: bytes) -> None:
        order_path = rig.site_path.with_name("order")
        order_path.write_bytes(order)
        arguments = map(str, (rig.broker.port, duration_s, order_path))
        super().__init__(
            [sys.executable, "-P", "-m", "hil.bench.flood", *arguments], order_path.with_name("flood.log")
        )

    def start(self) -> None:
        self._launch(self.log_path.read_text, "the flood", timeout_s=30)

    def finish(self) -> dict[str, Any]:
        """Returns what it sent."""
        process = self.process
        assert process
        wait_for(lambda: process.poll() is not None, "the flood to end")
        if process.returncode:
            raise RigError(f"The flood failed: {self.last_words()}")
        return dict(json.loads(self.last_words()))


@contextmanager
def _on_cores(cores: list[int]) -> Iterator[None]:
    """What this thread starts meanwhile stays on them."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def time_in_daemon(duration_s: float) -> dict[str, Any]:
    """The figures of `edge status`, with every device behind a Modbus server on this machine.

    The daemon and its uplink share one core. The devices, the broker and the flood stand for other
    machines, and keep to the other cores if there are any.
    The figures cover all the daemon's cycles, so also the `quiet_cycles` before the flood began.
    The broker drops what a saturated uplink cannot take, so fewer are `screened` than `sent`.
    """
    reference = Reference()
    *other_cores, gateway_core = sorted(os.sched_getaffinity(0))
    with (
        _on_cores(other_cores or [gateway_core]),
        tempfile.TemporaryDirectory() as folder,
        open_rig(Path(folder), reference.site(), reference.plant()) as rig,
    ):
        site = reference.site()
        audit = Audit(load_site(rig.site_path), Feeder(site["network"], site["devices"]))
        for request_kva in reference.requests_kva(breaks_limits=True):
            audit.check_request(request_kva, breaks_limits=True)
        rig.broker.start()
        with _on_cores([gateway_core]):
            rig.daemon.start()
        order = reference.order(rig.signers, True, (duration_s + _SPARE_PLAN_S) / STEP_COUNT)
        with rig.link() as link:
            receipt = link.send_order(order)
        if receipt.reason:
            raise RigError(f"The daemon refused the reference plan: {receipt.detail}")
        flood = _Flood(rig, duration_s, order)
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
        if not (status := rig.daemon.status()):
            raise RigError(f"The daemon stopped answering: {rig.daemon.last_words()}")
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
