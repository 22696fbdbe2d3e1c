"""The site that these tests use: on paper for the authority alone, and live behind a broker and Modbus."""

import json
import resource
import sqlite3
import tempfile
import time
import tomllib
from contextlib import closing, contextmanager
from pathlib import Path
from uuid import uuid4

from edge.authority.authority import Authority
from edge.authority.revocations import Ban
from edge.protocol.refusals import Refusal
from edge.site.site import load_site
from hil import processes
from hil.plant import Battery, Plant
from hil.rig import open_rig
from hil.site_file import Signers, wire_up, write_site
from tests.wire.messages import ALICE, BOB, PLANE, ROOT, SITE_ID, STANDBY, Draft, revocation
from tests.wire.sender import PATIENCE_S, Sender

NOW_MS = 1_800_000_000_000
EVERYONE = (ALICE, BOB, PLANE, STANDBY, ROOT)

_PATIENT = {"timeout_s": 10, "stale_after_s": 120}  # a busy machine must not look like a lost device
_BATTERY = {"kind": "battery", "min_kw": -100, "max_kw": 100, "capacity_kwh": 10_000, **_PATIENT}
_BATTERY |= {"ramp_kw_per_s": 100_000, "safe_curve": [[0, 1.0], [0.01, 0.0]]}


def trust(*signers, **settings):
    keys = [{"id": each.id, "role": each.role, "public_key": each.public_key.hex()} for each in signers]
    return {"max_permit_s": 900, "max_hold_s": 3600, "keys": keys, **settings}


SITE = {
    "id": SITE_ID,
    "cycle_s": 0.05,
    "trust": trust(*EVERYONE),
    "grid": {"meter": "meter"},
    "devices": {
        "meter": {"kind": "meter", **_PATIENT},
        "battery": {**_BATTERY, "min_kvar": -50, "max_kvar": 50},
        "spare": _BATTERY,
    },
}


def paper_site(**settings):
    with tempfile.TemporaryDirectory() as folder:
        unused_ports = {name: port for port, name in enumerate(SITE["devices"], 1)}
        tables = wire_up(SITE | settings, Signers(), "mqtt://127.0.0.1", unused_ports)
        write_site(Path(folder, "site.toml"), tables)
        return load_site(Path(folder))


class PaperGateway:
    """The authority alone, on a clock that the test sets. It answers as `Sender` does."""

    def __init__(self, site):
        self.authority, self.now_ms = Authority(site), NOW_MS

    @property
    def permits(self):
        return [plan.permit.digest for plan in self.authority.plans]

    def order(self, payload):
        try:
            ruling = self.authority.judge(payload, self.now_ms)
        except Refusal as refusal:
            return refusal.reason.value
        refusal = ruling and self.authority.apply(ruling)
        return refusal.reason.value if refusal else "accepted"

    def revoke(self, payload):
        try:
            self.authority.revoke(Ban.of(self.authority.keyring.verify_revocation(payload).body))
        except Refusal as refusal:
            return refusal.reason.value
        return "accepted"


def wall_ms():
    return time.time_ns() // 1_000_000


def wait_for(condition, what):
    return processes.wait_for(condition, what, PATIENCE_S)


class LiveDepot:
    def __init__(self, rig, sender):
        self.rig, self.daemon, self.broker, self.sender = rig, rig.daemon, rig.broker, sender
        self.battery = rig.plant.units["battery"]

    def run(self, p_kw, changes=None, envelope_id=None):
        """Has a new plan accepted, and waits until the battery follows it."""
        draft = Draft(wall_ms(), p_kw, envelope_id).changed(changes or {})
        assert self.sender.order(draft.order()) == "accepted"
        self.settle(p_kw)
        return draft

    def settle(self, p_kw):
        """Waits for the battery to be told this, and checks that it stays so."""
        self.pass_cycles()
        wait_for(lambda: self.battery.setpoint_kw == p_kw, f"the battery to be told {p_kw} kW")
        with self.unchanged():
            assert self.battery.setpoint_kw == p_kw

    @contextmanager
    def unchanged(self):
        """No device may be written anything but the setpoint that it has."""
        units = self.rig.plant.units.values()
        before = [(unit, unit.setpoint_kw, unit.setpoint_kvar, len(unit.writes_kw)) for unit in units]
        yield
        self.pass_cycles()
        for unit, p_kw, q_kvar, write_count in before:
            assert set(list(unit.writes_kw.copy())[write_count:]) <= {p_kw}
            assert unit.setpoint_kvar == q_kvar

    def status(self):
        return wait_for(self.daemon.status, "the daemon to answer")

    def pass_cycles(self):
        enough = self.status()["cycles"] + 3
        wait_for(lambda: self.status()["cycles"] >= enough, "three cycles")

    def report_of(self, draft):
        """Acknowledges reports, as they come one at a time, until this proposal's has come."""

        def arrived():
            reports = self.sender.acknowledge("report")
            return [report for report in reports if report["proposal_digest"] == draft.digest]

        return wait_for(arrived, "its report")[-1]

    def revoke_held_plans(self):
        for plan in self.status()["plans"]:
            payload = revocation(wall_ms(), proposal_digest=bytes.fromhex(plan["proposal_digest"]))
            assert self.sender.revoke(payload) == "accepted"
        self.settle(0)

    def crash_and_restart(self, **new_settings):
        """The battery forgets its setpoint meanwhile, so what it has afterwards came from the new run."""
        self.daemon.kill()
        self.battery.setpoint_kw = 0
        wait_for(lambda: self.battery.reported_kw == 0, "the battery to come to rest")
        self.battery.writes_kw.clear()
        write_site(self.rig.site_path, tomllib.loads(self.rig.site_path.read_text()) | new_settings)
        self.daemon.start()

    def store(self):
        return closing(sqlite3.connect(self.daemon.state_dir / "store.db", PATIENCE_S, isolation_level=None))

    @contextmanager
    def store_locked(self):
        with self.store() as database:
            database.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def disk_refusing(self):
        """The kernel fails every write of the daemon's to a file."""
        pid = self.daemon.process.pid
        before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, before[1]))
        try:
            yield
        finally:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, before)

    def journal(self, kind):
        """All the records so far: the store writes in sequence, and a revocation is answered from disk."""
        assert self.sender.revoke(revocation(wall_ms(), envelope_id=str(uuid4()))) == "accepted"
        with self.store() as database:
            records = [json.loads(text) for (text,) in database.execute("SELECT record FROM journal")]
        return [record for record in records if record["kind"] == kind]


def open_depot_rig(folder, broker=None, **settings):
    plant = Plant({"battery": Battery(capacity_kwh=10_000), "spare": Battery(capacity_kwh=10_000)})
    return open_rig(folder, SITE | settings, plant, broker)


@contextmanager
def open_depot(folder, **settings):
    with open_depot_rig(folder, **settings) as rig:
        rig.broker.start()
        with closing(Sender(rig.broker.port, rig.daemon.state_dir / "gateway.pub")) as sender:
            rig.daemon.start()
            rig.daemon.wait_for_link()
            yield LiveDepot(rig, sender)
