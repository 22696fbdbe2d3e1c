"""The yard behind Modbus and Mosquitto, run by the real daemon."""

import sqlite3
from collections import Counter
from contextlib import closing, contextmanager
from typing import NamedTuple

from edge import plane
from hil.feeder import Feeder
from hil.plant import Battery, Plant
from hil.rig import open_rig
from tests.operating.support import edge_json, wait_for
from tests.switching.yard import RING, yard
from tests.wire.messages import digest
from tests.wire.sender import Sender

FEEDER = ["y", "z", "far"]
OPEN_FEEDER, CLOSE_FEEDER = plane.Step("breaker", "open", FEEDER), plane.Step("breaker", "closed")
_TRANSFORMER = {"rating_kva": 250, "impedance_pct": 4, "load_loss_kw": 3}
_HEAT = {"cooling": "distribution", "top_oil_rise_k": 55, "hot_spot_gradient_k": 23, "loss_ratio": 7}
_SPURS = {
    "brief": {"travel_s": 0.2},  # for tests that wait its travel time out
    "resting": {"min_off_s": 3600},
    "pausing": {"min_interval_s": 0.5},
    "rationed": {"max_operations_per_day": 1},
}


def live_site():
    """The yard behind a transformer. Each spur is a breaker from A to a bus of its own."""
    site = yard(**RING, cycle_s=0.03, restart_hold_s=120)
    network = site["network"]
    network["buses"]["mv"], network["sources"]["utility"]["bus"] = {"kv": 20}, "mv"
    network["transformers"] = {"t1": {"buses": ["mv", "in"], **_TRANSFORMER}}
    network["heat"] = {"t1": _HEAT}
    network["buses"]["w"] = {"kv": 0.4}
    network["lines"]["weak"] = network["lines"]["ring"] | {"buses": ["B", "w"], "max_current_a": 35}
    network["ties"].append("weak tie")
    site["devices"]["weak tie"] = {
        "kind": "breaker",
        "buses": ["w", "far"],
        "normally": "open",
        "travel_s": 0.2,
    }
    for name, keys in _SPURS.items():
        site["network"]["buses"][f"{name} bus"] = {"kv": 0.4}
        site["devices"][name] = {"kind": "breaker", "buses": ["A", f"{name} bus"], **keys}
    for device in site["devices"].values():
        device |= {"timeout_s": 10, "stale_after_s": 60}  # a busy machine must not look like a lost device
        if device["kind"] not in ("meter", "battery"):
            device.setdefault("travel_s", 60)
    return site


def new_plant():
    site = live_site()
    return Plant({"battery": Battery(capacity_kwh=500)}, feeder=Feeder(site["network"], site["devices"]))


def open_spur(name, **keys):
    return plane.Step(name, "open", [f"{name} bus"], **keys)


class Sent(NamedTuple):
    proposal: bytes
    grant: bytes
    order: bytes

    @property
    def digest(self):
        return digest(self.proposal)


class LiveYard:
    def __init__(self, rig, sender):
        self.rig, self.daemon, self.sender, self.gear = rig, rig.daemon, sender, rig.plant.switchgear
        self._normal = {name: switch.closed for name, switch in self.gear.items()}

    def draft(self, *steps, start_ms=None, **permit_keys):
        signers, counts = self.rig.signers, Counter(step.target for step in steps)
        proposal = plane.propose(self.rig.site_id, steps=steps, agent="planner", start_ms=start_ms)
        limits = {name: plane.Limit(operations=count) for name, count in counts.items()}
        grant = plane.approve(proposal, limits, signers.approver, valid_s=3600)
        order = plane.permit(proposal, grant, signers.permit, **{"run_s": 900, **permit_keys})
        return Sent(proposal, grant, order)

    def send(self, *steps, **keys):
        sent = self.draft(*steps, **keys)
        assert self.sender.order(sent.order) == "accepted"
        return sent

    def renew(self, sent, **keys):
        order = plane.permit(sent.proposal, sent.grant, self.rig.signers.permit, run_s=900, **keys)
        assert self.sender.order(order) == "accepted"

    def revoke(self, sent):
        revocation = plane.revoke("depot", self.rig.signers.permit, reason="a test", proposal=sent.proposal)
        assert self.sender.revoke(revocation) == "accepted"

    def status(self):
        return wait_for(self.daemon.status, "the daemon to answer")

    def progress(self, sent):
        listed = (each for each in self.status()["sequences"] if each["proposal_digest"] == sent.digest.hex())
        return next(listed, {})

    def wait_until(self, sent, **fields):
        wait_for(lambda: fields.items() <= self.progress(sent).items(), f"the sequence to show {fields}")

    def ending(self, sent):
        wait_for(lambda: self.progress(sent).get("state") in ("done", "halted"), "the sequence to end")
        return self.progress(sent)

    def assert_done(self, sent):
        assert (ending := self.ending(sent))["state"] == "done", ending

    def assert_halted(self, sent, **fields):
        """In the status, and in a signed message. Returns that message."""
        assert {"state": "halted", **fields}.items() <= (ending := self.ending(sent)).items(), ending
        halts = wait_for(
            lambda: [halt for halt in self.sender.bodies("halt") if halt["proposal_digest"] == sent.digest],
            "the report of the halt",
        )
        assert fields.items() <= halts[0].items()
        return halts[0]

    @property
    def commands(self):
        return {name: list(switch.commands) for name, switch in self.gear.items() if switch.commands}

    def hold_mid_travel(self, name, *steps):
        """Sends the steps, and returns while the first is on its way. Clear `jams` to let it arrive."""
        self.gear[name].jams = True
        sent = self.send(*steps)
        wait_for(lambda: self.gear[name].commands, "the command")
        return sent

    def pass_cycles(self, count=5):
        enough = self.status()["cycles"] + count
        wait_for(lambda: self.status()["cycles"] >= enough, "some cycles")

    def journal(self, *kinds):
        """All the records so far: the store writes in sequence, and a revocation is answered from disk."""
        self.revoke(self.draft(OPEN_FEEDER))
        records = edge_json("journal", "show", self.rig.site_path)
        return [record for record in records if record["kind"] in kinds]

    @contextmanager
    def store_locked(self):
        with closing(sqlite3.connect(self.daemon.state_dir / "store.db", 60, isolation_level=None)) as store:
            store.execute("BEGIN IMMEDIATE")
            yield

    def start(self):
        self.daemon.start()
        self.daemon.wait_for_link()

    def put_back(self):
        """By hand, to the normal positions."""
        for switch in self.gear.values():
            switch.stuck = switch.jams = switch.faulty = switch.local = False
        wait_for(lambda: all(switch.position for switch in self.gear.values()), "every switch to arrive")
        for name, switch in self.gear.items():
            switch.closed = self._normal[name]
            switch.commands.clear()
        self.wait_for_positions()

    def wait_for_positions(self):
        truth = {name: switch.readings for name, switch in self.gear.items()}
        wait_for(
            lambda: {name: each["reading"] for name, each in self.status()["switchgear"].items()} == truth,
            "the daemon to see the switchgear",
        )


@contextmanager
def open_yard(folder):
    with open_rig(folder, live_site(), new_plant()) as rig:
        rig.broker.start()
        with closing(Sender(rig.broker.port, rig.daemon.state_dir / "gateway.pub")) as sender:
            live = LiveYard(rig, sender)
            live.start()
            yield live
