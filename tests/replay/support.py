"""The real control loop, captures and journal around a plant, in virtual time and without sockets."""

import asyncio
import json
from contextlib import contextmanager
from copy import deepcopy
from types import SimpleNamespace
from unittest import mock

from edge import plane
from edge.control.switching.tables import Request, Standing
from edge.daemon import control_loop
from edge.daemon.captures import Captures
from edge.daemon.clock import Clock
from edge.daemon.recorder import Recorder
from edge.store import journal, tables
from hil.feeder import Feeder
from hil.plant import Battery, Plant, Pv
from hil.site_file import wire_up, write_site
from hil.virtual import VirtualSite
from tests.operating.support import edge
from tests.stores import open_writer
from tests.switching.yard import yard

_QUICK = {"ramp_kw_per_s": 2000, "settle_s": 0.1}
_BATTERY = {"kind": "battery", "min_kw": -100, "max_kw": 100, "capacity_kwh": 2000, **_QUICK}
_PLAIN = {
    "id": "depot",
    "grid": {"meter": "meter", "max_export_kw": 400},
    "groups": {"pair": {"members": ["east", "west"], "max_export_kw": 120}},
    "devices": {
        "meter": {"kind": "meter", "settle_s": 0.1},
        "east": _BATTERY,
        "west": dict(_BATTERY),
        "roof": {"kind": "pv", "max_kw": 50, "default_kw": "free", **_QUICK},
    },
}


def plain_site():
    """Two like batteries that may export 120 kW together."""
    return deepcopy(_PLAIN)


def plain_plant():
    units = {"east": Battery(capacity_kwh=2000), "west": Battery(capacity_kwh=2000), "roof": Pv(sun_kw=30)}
    return Plant(units, base_load_kw=30)


def yard_site(**changes):
    return yard(devices__battery__bus="far", devices__battery__ramp_kw_per_s=100, **changes)


def yard_plant(site):
    return Plant({"battery": Battery(capacity_kwh=500)}, feeder=Feeder(site["network"], site["devices"]))


class Gateway:
    def __init__(self, folder, site, plant, writer, max_bytes):
        self.folder, self.state_dir, self.plant, self._writer = folder, folder / "state", plant, writer
        self.virtual = virtual = VirtualSite(site, plant)  # its site file is gone at once
        virtual.site.state_dir, self.checker = self.state_dir, virtual.checker
        self.drivers = {
            name: SimpleNamespace(values={}, read_at_s=float("-inf"), is_asleep=False)
            for name in site["devices"]
        }
        field = SimpleNamespace(drivers=self.drivers, observes=False, write=lambda _: virtual.write())
        self.loop = control_loop.ControlLoop(virtual.site, self.checker, field, lambda: plant.now_s)
        self._max_bytes = max_bytes
        self.start_captures()

    def start_captures(self):
        """Again, it stands for a restart."""
        recorder = Recorder(self._writer, Clock(True))
        self.captures = Captures(self.virtual.site, self.checker, self.loop, recorder, self._max_bytes)
        self.captures.start()

    def order(self, p_kw, step_s=3600, limit=None, **permit_keys):
        """`p_kw` has the values of each target."""
        now_ms, signers = self.virtual.now_ms, self.virtual.signers
        values = {name: {"p_kw": series} for name, series in p_kw.items()}
        proposal = plane.propose(
            self.virtual.site.id, values, agent="a\x1b[2Jgent", step_s=step_s, now_ms=now_ms
        )
        limits = dict.fromkeys(p_kw, limit or plane.Limit(min_kw=-200, max_kw=200))
        grant = plane.approve(proposal, limits, signers.approver, valid_s=3600, now_ms=now_ms)
        self.virtual.admit(
            plane.permit(proposal, grant, signers.permit, run_s=900, now_ms=now_ms, **permit_keys)
        )

    def run(self, cycles, question=None, elapsed_s=None, **standing):
        for _ in range(cycles):
            self.plant.advance(elapsed_s or self.virtual.site.cycle_s)
            for name, device in self.plant.devices.items():
                if device.online:
                    points = self.virtual.site.devices[name].profile.points
                    self.drivers[name].values = {point: device.readings.get(point) for point in points}
                    self.drivers[name].read_at_s = self.plant.now_s
            if question:
                self.checker.switching.ask(Request(*question), Standing(**standing), self.drivers)
            self.decide()
            self.checker.switching.ask_nothing()

    def decide(self):
        self.loop.decide(self.virtual.now_ms, self.virtual.stopped)

    def flush(self):
        """Returns the captures' files."""
        with mock.patch("edge.daemon.captures._FLUSH_PATIENCE_S", 90):
            asyncio.run(self.captures.flush())
        assert self._writer.attempt(()).result(90)
        return sorted(self.state_dir.glob("captures/*.capture"))

    def records(self, kind):
        with tables.reading_store(self.state_dir) as database:
            return [record for record in journal.records(database, None) if record["kind"] == kind]

    def site_file(self, site):
        """Nothing is run from it, so its addresses are never used."""
        ports = {name: port for port, name in enumerate(site["devices"], 1)}
        write_site(
            path := self.folder / "changed.toml",
            wire_up(site, self.virtual.signers, "mqtt://127.0.0.1", ports),
        )
        return path


@contextmanager
def open_gateway(folder, site=None, plant=None, max_bytes=64_000_000):
    (folder / "state").mkdir(exist_ok=True)
    with open_writer(folder / "state") as writer:
        yield Gateway(folder, site or plain_site(), plant or plain_plant(), writer, max_bytes)


def replay(path, *options, exit_code=0):
    """Returns the report of each capture."""
    result = edge("journal", "replay", path, *options, "--json")
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout)["captures"]


def triggers_of(reports):
    return {(each["kind"], each["device"], each["rule"]) for report in reports for each in report["triggers"]}
