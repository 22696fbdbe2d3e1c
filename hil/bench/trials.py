"""A real daemon on lean batteries: starts a plan, revokes it, and reads the devices' stopwatch."""

import json
import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from edge import plane
from edge.protocol import topics
from hil.bench import bare_mqtt
from hil.bench.asking import put_in_force
from hil.bench.bare_relay import PLAN_W, RELAY_ID
from hil.bench.sidekick import Sidekick
from hil.bench.usage import on_cores, split_cores
from hil.plant import METER
from hil.processes import Broker, Daemon, RigError, wait_for
from hil.site_file import Signers, wire_up, write_site

SITE_ID, CYCLE_S = "bench", 0.1
LOST_AFTER_S = 5.0
_IDLE_S = 0.3
_HANDS_OFF_S = 0.05  # reading the stopwatch would take a core from the trial
_PLAN_S = 60
# The first point of this curve is the safe value, so a device can tell that write from the plan's.
# The ramp lets it through whole, however soon after a cycle it comes.
_BATTERY = {"kind": "battery", "min_kw": -100, "max_kw": 100, "capacity_kwh": 400}
_BATTERY |= {"ramp_kw_per_s": 1e6, "safe_curve": [[0, 0.0]]}


@contextmanager
def open_trials(batteries: int) -> Iterator["Trials"]:
    """The daemon, its uplink and the relay share one core. All else has the others."""
    gateway_cores, other_cores = split_cores()
    with on_cores(other_cores), tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        yield Trials(Path(folder), batteries, cleanup, gateway_cores)


class Trials:
    def __init__(self, folder: Path, batteries: int, cleanup: ExitStack, gateway_cores: list[int]) -> None:
        self.folder, self.signers, self.broker = folder, Signers(), Broker(folder)
        self._names = [f"battery{number}" for number in range(batteries)]
        self._draw = random.Random()
        self._setpoints: dict[int, tuple[int, float]] = {}  # each device's watts, and since when

        devices = Sidekick("lean_batteries", folder, batteries)
        for program in (devices, self.broker):
            cleanup.callback(program.kill)
        *ports, relay_port = devices.start()
        self._stopwatch = cleanup.enter_context(devices.log_path.open())
        self._stopwatch.readline()
        self._unread = ""
        self.broker.start()

        site = {
            "id": SITE_ID,
            "cycle_s": CYCLE_S,
            "grid": {"meter": METER, "max_export_kw": 100 * batteries},
            "devices": {METER: {"kind": "meter"}} | dict.fromkeys(self._names, _BATTERY),
        }
        by_name = dict(zip([METER, *self._names], ports, strict=True))
        write_site(folder / "site.toml", wire_up(site, self.signers, self.broker.url, by_name))
        self.daemon = Daemon(folder / "site.toml")
        relay = Sidekick("bare_relay", folder, self.broker.port, relay_port)
        with on_cores(gateway_cores):
            for client in (self.daemon, relay):
                cleanup.callback(client.kill)
                client.start()
        self.daemon.wait_for_link()
        gateway_key = (self.daemon.state_dir / "gateway.pub").read_text()
        self._link = cleanup.enter_context(plane.Link(self.broker.url, SITE_ID, gateway_key))
        self._publisher = bare_mqtt.connect(self.broker.port)
        cleanup.callback(self._publisher.disconnect)

    def of_daemon(self) -> list[float] | None:
        """The seconds from publishing to each battery's write, or None if the revocation was lost."""
        proposal = plane.propose(
            SITE_ID, {name: {"p_kw": [PLAN_W / 1000]} for name in self._names}, agent="bench", step_s=_PLAN_S
        )
        limits = dict.fromkeys(self._names, plane.Limit(min_kw=0, max_kw=100))
        grant = plane.approve(proposal, limits, self.signers.approver, valid_s=_PLAN_S)
        put_in_force(self._link, plane.permit(proposal, grant, self.signers.permit, run_s=_PLAN_S))
        revocation = plane.revoke(SITE_ID, self.signers.permit, reason="bench", proposal=proposal)
        return self._revoke(SITE_ID, revocation, range(1, 1 + len(self._names)))

    def of_relay(self) -> list[float] | None:
        self._publisher.publish(topics.down(RELAY_ID, "order"), b"", qos=1)
        revocation = plane.revoke(RELAY_ID, self.signers.permit, reason="bench", proposal=b"")
        return self._revoke(RELAY_ID, revocation, [1 + len(self._names)])

    def _revoke(self, site_id: str, revocation: bytes, devices: Sequence[int]) -> list[float] | None:
        wait_for(lambda: self._times_of_s(PLAN_W, devices), "the devices to get the plan's setpoint")
        for _ in range(2):  # the broker's answers to the last trial, and to the relay's order
            bare_mqtt.pump(self._publisher, timeout_s=0)
        topic = topics.down(site_id, "revocation")
        time.sleep(_IDLE_S + self._draw.uniform(0, CYCLE_S))
        published_s = time.monotonic()
        self._publisher.publish(topic, revocation, qos=1)
        time.sleep(_HANDS_OFF_S)
        try:
            written_s = wait_for(lambda: self._times_of_s(0, devices), "the safe value", LOST_AFTER_S)
        except RigError:
            return None
        if min(written_s) < published_s:
            raise RigError("A plan ended before it was revoked; the machine may be too busy.")
        return [each_s - published_s for each_s in written_s]

    def _times_of_s(self, setpoint_w: int, devices: Sequence[int]) -> list[float] | None:
        """When each got this setpoint, if all have it."""
        *lines, self._unread = (self._unread + self._stopwatch.read()).split("\n")
        for device, watts, at_s in map(json.loads, lines):
            self._setpoints[device] = watts, at_s
        held = [self._setpoints.get(device, (0, 0.0)) for device in devices]
        return [at_s for _, at_s in held] if all(watts == setpoint_w for watts, _ in held) else None
