"""A plane and one gateway in virtual time. The gateway admits with the real code, and is else scripted."""

import json
import zlib
from datetime import UTC, datetime
from hashlib import sha256

import msgpack
from nacl.signing import SigningKey
from sqlalchemy import select

from edge import plane
from edge.authority.authority import Authority
from edge.authority.revocations import Ban
from edge.plane import Key, Limit
from edge.plane.chain import release, vetting
from edge.plane.serving.sending import take_for_sending
from edge.plane.serving.switchboard import Heard
from edge.plane.serving.worker import hear
from edge.plane.states import IN_VETTING
from edge.plane.status import Escalation, Status
from edge.plane.storage.cases import case_at
from edge.plane.storage.schema import messages, proposals
from edge.protocol.codec import decode, encode
from edge.protocol.messages import Halt, Order, Permit, Receipt
from edge.protocol.refusals import Refusal
from edge.protocol.signing import sign
from edge.protocol.upkeep import ExecutionReport, JournalBatch, TelemetryBatch
from edge.site.site import load_site
from hil.site_file import Signers, wire_up, write_site

SHAPES = {
    each.NAME: each
    for each in (Status, Receipt, Halt, Escalation, ExecutionReport, JournalBatch, TelemetryBatch)
}
JOURNAL = bytes(range(16))
APPROVERS = ("dispatcher", "engineer", "planner")
SITE = {
    "id": "depot",
    "grid": {"meter": "meter", "max_export_kw": 12_000, "max_import_kw": 20_000},
    "devices": {
        "meter": {"kind": "meter"},
        "big": {"kind": "battery", "min_kw": -10_000, "max_kw": 10_000, "capacity_kwh": 40_000},
        "small": {"kind": "battery", "min_kw": -5000, "max_kw": 5000, "capacity_kwh": 10_000}
        | {"min_kvar": -3000, "max_kvar": 3000, "max_kva": 5000},
        "pv": {"kind": "pv", "max_kw": 4000, "default_kw": "free"},
    },
}
SETTINGS = {
    "originators": {
        "planner": {"may_switch": True},
        "agent": {"sites": ["depot"], "tools": ["optimiser"]},
        "stranger": {"sites": ["elsewhere"]},
    }
}


def at(clock):
    """A time of the tests' one day, such as "08:30"."""
    return round(1000 * datetime.fromisoformat(f"2027-01-05T{clock}").replace(tzinfo=UTC).timestamp())


def plan(start="09:31", step_s=900, **values):
    """A keyword is a target, or `target__quantity`."""
    series = [
        {"target": name.partition("__")[0], "quantity": name.partition("__")[2] or "p_kw", "values": each}
        for name, each in values.items()
    ]
    return {"start_ms": at(start), "step_ms": 1000 * step_s, "series": series}


class Depot:
    def __init__(self, folder, database="plane.db", site=SITE, trust=None, **settings):
        self.folder, self.now_ms, self.listened_s = folder, at("08:00"), 1e9
        self.permit_key, self.keys = Key(), {name: Key() for name in APPROVERS}
        listed = [
            {"id": name, "role": "approver", "public_key": key.public_hex} for name, key in self.keys.items()
        ]
        listed.append({"id": "plane", "role": "permit", "public_key": self.permit_key.public_hex})
        self.site = site | {"trust": {"keys": listed, **(trust or {})}}
        self.write_site()
        self.settings = SETTINGS | {"database": database} | settings
        self.reopen()
        self.gateway = Gateway(self)
        self.add_site()
        self.gateway.tell_status()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.plane.close()

    def write_site(self, **changes):
        ports = {name: port for port, name in enumerate(self.site["devices"], 1)}
        write_site(
            self.folder / "site.toml", wire_up(self.site | changes, Signers(), "mqtt://127.0.0.1", ports)
        )

    def add_site(self):
        return self.plane.add_site(self.folder / "site.toml", bytes(self.gateway.key.verify_key).hex())

    def reopen(self, **changes):
        if hasattr(self, "plane"):
            self.plane.close()
        write_site(self.folder / "plane.toml", self.settings | changes)
        self.plane = plane.Plane(self.folder, clock_ms=lambda: self.now_ms)
        self.books = self.plane._books

    def call(self, output, tool="optimiser"):
        return self.plane.record_call(
            tool, "1", agent="planner", inputs={}, output={"site": "depot", "plan": output}
        )

    def propose(self, output=None, agent="planner", **terms):
        call = self.call(output or plan(big=[8000, 8000]))
        self.id = self.plane.propose("depot", call.id, agent=agent, **terms).id
        return self.dossier

    def approve(self, name="dispatcher"):
        return self.plane.approve(self.plane.approval_request(self.id).sign(self.keys[name]))

    def envelope(self, name="daily", signers=("dispatcher",), limits=None, **terms):
        terms = {"timescales": ["INTRADAY"], "valid_s": 86_400, "now_ms": self.now_ms} | terms
        limits = limits or {"big": Limit(min_kw=-9000, max_kw=9000)}
        grant = plane.grant_envelope("depot", name, limits, *(self.keys[each] for each in signers), **terms)
        return self.plane.add_envelope(grant)

    def running(self, output=None):
        """An approved plan of 09:31, a minute after it has begun."""
        if self.propose(output).state == "PENDING_HUMAN":
            self.approve()
        self.jump_to("09:30")
        self.run_to("09:32")
        assert self.state == "EXECUTING"

    @property
    def dossier(self):
        return self.plane.dossier(self.id)

    @property
    def state(self):
        return self.dossier.state

    @property
    def states(self):
        return " ".join(each.state for each in self.dossier.history)

    def grounds(self, state):
        return [each.grounds for each in self.dossier.history if each.state == state][-1]

    @property
    def notices(self):
        return [(each.kind, each.cause) for each in self.plane.notices()]

    def jump_to(self, clock):
        elapsed_s, self.now_ms = (at(clock) - self.now_ms) / 1000, at(clock)
        self.gateway.live(elapsed_s)
        self.work()

    def run_to(self, clock, step_s=20):
        while self.now_ms < at(clock):
            elapsed_ms = min(1000 * step_s, at(clock) - self.now_ms)
            self.now_ms += elapsed_ms
            self.gateway.live(elapsed_ms / 1000)
            self.work()

    def work(self):
        """What a worker does, until nothing is due."""
        for _ in range(30):
            if not self.attend() + self.send():
                return
        raise AssertionError("The plane does not come to rest.")

    def attend(self):
        due = self._due(proposals, proposals.c.due_at_ms)
        for row in due:
            if row.state in IN_VETTING:
                vetting.vet(self.books, row.site, row.id)
            else:
                with self.books.desk(row.site) as desk:
                    release.attend(case_at(desk, row.id), self.listened_s)
        return len(due)

    def send(self):
        if not (ids := [row.id for row in self._due(messages, messages.c.send_at_ms)]):
            return 0
        with self.books.database.writing() as db:
            publications = take_for_sending(db, ids, self.permit_key, self.now_ms)
        for topic, payload in publications:
            self.gateway.receive(topic, payload)
        return len(ids)

    def _due(self, table, column):
        with self.books.database.reading() as db:
            return db.execute(select(table).where(column <= self.now_ms)).all()


class Gateway:
    def __init__(self, depot):
        self._depot, self.key, self.seq, self._reports = depot, SigningKey.generate(), 0, 0
        self.site = load_site(depot.folder)
        self.authority = Authority(self.site)
        self.devices = {name: {"mode": "DEFAULT", "p_kw": 0.0} for name in self.site.controlled}
        for name, device in self.site.controlled.items():
            self.devices[name] |= {"soc": 50.0} if device.kind == "battery" else {}
        self.extras = {"grid_kw": 0.0, "base_kw": 0.0}
        self.hears = self.is_heard = self.follows = True
        self.skew_ms, self.offered, self.answers, self.unheard = 0, [], [], []

    @property
    def now_ms(self):
        return self._depot.now_ms + self.skew_ms

    @property
    def held(self):
        """The plans that may command something."""
        return [each.digest.hex() for each in self.authority.plans if each.permit.body.effect_limits]

    @property
    def permits(self):
        orders = (decode(Order, payload) for topic, payload in self.offered if topic.endswith("/order"))
        return list({each.permit.body: decode(Permit, each.permit.body) for each in orders}.values())

    def change(self, status):
        for key, value in status.items():
            if key in self.devices:
                self.devices[key] |= value
            else:
                self.extras[key] = value
        self.tell_status()

    def link(self, is_up):
        self.hears = self.is_heard = is_up

    def live(self, elapsed_s):
        for held in self.authority.plans[: self.follows]:
            for name, status in self.devices.items():
                if (
                    "soc" in status
                    and (p_kw := held.schedule.value_at(name, "p_kw", self.now_ms - 1)) == p_kw
                ):
                    status["soc"] -= p_kw * elapsed_s / 36 / self.site.devices[name].capacity_kwh
        for ended in self.authority.drop_finished(self.now_ms):
            self.report(
                ended, None if ended.permit.body.hold_until_ms >= ended.proposal.payload.end_ms else "lapsed"
            )
        self.tell_status()
        self.deliver_kept()

    def deliver_kept(self):
        while self.unheard and self.is_heard:
            self.deliver(self.unheard[0])
            self.unheard.pop(0)

    def receive(self, topic, payload):
        self.offered.append((topic, payload))
        if not self.hears:
            return
        before, refusal = self.authority.plans, None
        try:
            if topic == "edge/v1/depot/down/revocation":
                self.authority.revoke(Ban.of(self.authority.keyring.verify_revocation(payload).body))
            elif ruling := self.authority.judge(payload, self.now_ms):
                refusal = self.authority.apply(ruling)
        except Refusal as error:
            refusal = error
        for ended in before:
            if ended.digest not in {each.digest for each in self.authority.plans}:
                self.report(ended, "superseded" if refusal else "revoked")
        self.answer(payload, refusal and refusal.reason.value, refusal and refusal.detail)

    def answer(self, payload, reason, detail="So it says."):
        self.answers.append(reason or "accepted")
        result = (
            {"result": "refused", "reason": reason, "detail": detail} if reason else {"result": "accepted"}
        )
        self.tell("receipt", subject=sha256(payload).digest(), **result)

    def report(self, held, cause, **more):
        """It is kept until it has been heard."""
        self._reports += 1
        fields = {"outcome": "ROLLED_BACK" if cause else "COMPLETED", "cause": cause, "review": False} | more
        digests = {"proposal_digest": held.digest, "permit_digest": held.permit.digest}
        self.unheard.append(self.sign("report", journal=JOURNAL, number=self._reports, **digests, **fields))

    def tell_status(self):
        permits = [each.permit.digest for each in self.authority.plans]
        return self.tell("status", mode="SAFE", devices=self.devices, permits=permits, **self.extras)

    def tell(self, name, **fields):
        heard = self.sign(name, **fields)
        if self.is_heard:
            self.deliver(heard)
        return heard

    def sign(self, name, **fields):
        self.seq += 1
        body = msgpack.packb({"site": "depot", "run": 1, "seq": self.seq, "at_ms": self.now_ms} | fields)
        return Heard(decode(SHAPES[name], body), body, encode(sign(name, body, self.key)))

    def deliver(self, heard):
        with self._depot.books.desk("depot") as desk:
            hear(desk, heard)

    def tell_journal(self, records, first, last, journal=JOURNAL, head=None):
        """`records` are the whole journal, from 1. The chain is worked out here, from the protocol's page."""
        lines = [
            json.dumps({"seq": seq, "at_ms": at("08:00") + seq} | each).encode()
            for seq, each in enumerate(records, 1)
        ]
        hashes = [bytes(32)]
        for line in lines:
            hashes.append(sha256(hashes[-1] + line).digest())
        point = {"site": "depot", "journal": journal, "last_seq": last, "head": head or hashes[last]}
        checkpoint = encode(sign("checkpoint", msgpack.packb(point), self.key))
        packed = zlib.compress(b"\n".join(lines[first - 1 : last]))
        return self.tell(
            "journal", journal=journal, previous=hashes[first - 1], records=packed, checkpoint=checkpoint
        )
