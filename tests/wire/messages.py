"""A central plane's messages, written from the protocol alone. It must import nothing from the product."""

from copy import deepcopy
from dataclasses import dataclass
from hashlib import sha256
from uuid import uuid4

import msgpack
from nacl.signing import SigningKey, VerifyKey

SITE_ID = "depot"
HOUR_MS = 3_600_000
ABSENT = ...  # as a change, removes the key


def digest(data):
    return sha256(data).digest()


def statement(type_, body):
    return b" ".join([b"DSSEv1", b"%d" % len(type_.encode()), type_.encode(), b"%d" % len(body), body])


@dataclass(frozen=True)
class Signer:
    id: str
    role: str
    forged: bool = False  # names the key, but does not hold it

    @property
    def public_key(self):
        return bytes(SigningKey(digest(self.id.encode())).verify_key)

    def entry(self, type_, body):
        key = SigningKey(digest(b"forger" if self.forged else self.id.encode()))
        return {"key": self.public_key, "sig": key.sign(statement(type_, body)).signature}


ALICE, BOB = Signer("alice", "approver"), Signer("bob", "approver")
PLANE, STANDBY = Signer("plane", "permit"), Signer("standby", "permit")
ROOT = Signer("root", "root")
STRANGER = Signer("stranger", "permit")
FALSE_ALICE, FALSE_PLANE = Signer("alice", "approver", True), Signer("plane", "permit", True)


def signed(name, body, signers):
    type_ = f"edge.v1.{name}"
    return {"type": type_, "body": body, "sigs": [signer.entry(type_, body) for signer in signers]}


def opened(name, payload, public_key):
    """The body of what a gateway sent. Raises unless it is signed by that key, for this place and site."""
    message = msgpack.unpackb(payload)
    (entry,) = message["sigs"]
    VerifyKey(public_key).verify(statement(message["type"], message["body"]), entry["sig"])
    body = msgpack.unpackb(message["body"])
    assert (message["type"], entry["key"], body["site"]) == (f"edge.v1.{name}", public_key, SITE_ID)
    return body


def revocation(now_ms, signer=PLANE, **fields):
    body = {"site": SITE_ID, "issued_at_ms": now_ms, "reason": "a test", **fields}
    return msgpack.packb(signed("revocation", msgpack.packb(body), [signer]))


def upkeep(name, signers, **fields):
    return msgpack.packb(signed(name, msgpack.packb({"site": SITE_ID, **fields}), signers))


def key_set(now_ms, version, members, signers=(ROOT,), **fields):
    keys = [{"id": each.id, "role": each.role, "public_key": each.public_key} for each in members]
    return upkeep(
        "keys", signers, issued_at_ms=now_ms, version=version, keys=keys, **{"root_threshold": 1, **fields}
    )


def series(target, values, quantity="p_kw"):
    return {"target": target, "quantity": quantity, "values": values, "source": 0}


@dataclass(frozen=True)
class After:
    """A time in a change, counted from when the draft was made."""

    ms: int


class Draft:
    """A good order for the battery. Changes are made before the digests and signatures are worked out."""

    def __init__(self, now_ms, p_kw=30, envelope_id=None):
        self.now_ms = now_ms
        limits = {"battery": {"min_kw": -80, "max_kw": 80}}
        proposal = {
            "id": str(uuid4()),
            "site": SITE_ID,
            "created_at_ms": now_ms,
            "type": "CONTROL_PLAN",
            "timescale": "INTRADAY",
            "originator": {"agent": "optimiser", "trigger": "SCHEDULED", "task_id": "t1"},
            "payload": {"start_ms": now_ms, "step_ms": HOUR_MS, "series": [series("battery", [p_kw, p_kw])]},
            "lineage": {
                "tool_calls": [{"tool": "solve", "version": "1", "inputs_ref": "in", "outputs_ref": "out"}],
                "data_refs": [],
                "ledger_version": "1",
            },
        }
        validity = {"from_ms": now_ms - 3 * HOUR_MS, "to_ms": now_ms + 3 * HOUR_MS}
        grant = {"site": SITE_ID, "issued_at_ms": now_ms, "validity": validity}
        if envelope_id is None:
            grant["scope"] = {"effect_type": "CONTROL_PLAN", "limits": limits}
            grant["evidence_versions"] = {"policy_pack": "1", "ledger_version": "1", "data_snapshot_refs": []}
        else:
            proposal["envelope_ref"] = envelope_id
            grant["scope"] = {"proposal_type": "CONTROL_PLAN", "timescales": ["INTRADAY", "REALTIME"]}
            grant |= {"id": envelope_id, "bounds": limits, "level": 1}
        permit = {
            "site": SITE_ID,
            "issued_at_ms": now_ms,
            "expires_at_ms": now_ms + 600_000,
            "hold_until_ms": now_ms + 1_200_000,
            "effect_limits": deepcopy(limits),
            "on_violation": "correct",
        }
        self._grant_name = "approval" if envelope_id is None else "envelope"
        self.parts = {"proposal": proposal, "grant": grant, "permit": permit, "order": {}}
        self.parts |= {"approvers": [ALICE], "permitters": [PLANE]}

    def changed(self, changes):
        """A copy, with values set by paths such as `proposal.payload.series.0.source`."""
        draft = deepcopy(self)
        for path, value in changes.items():
            *route, last = (int(key) if key.isdigit() else key for key in path.split("."))
            place = draft.parts
            for key in route:
                place = place[key]
            if value is ABSENT:
                del place[last]
            else:
                place[last] = self.now_ms + value.ms if isinstance(value, After) else deepcopy(value)
        return draft

    def reissued(self, after_ms, max_kw=80):
        """The same proposal under another permit. `max_kw` lets the battery show which permit is in force."""
        return self.changed(
            {"permit.issued_at_ms": After(after_ms), "permit.effect_limits.battery.max_kw": max_kw}
        )

    @property
    def digest(self):
        return digest(msgpack.packb(self.parts["proposal"]))

    @property
    def permit_digest(self):
        return digest(self._permit_body())

    def order(self, without=()):
        order = {
            "proposal": msgpack.packb(self.parts["proposal"]),
            "grant": signed(self._grant_name, self._grant_body(), self.parts["approvers"]),
            "permit": signed("permit", self._permit_body(), self.parts["permitters"]),
            **self.parts["order"],
        }
        return msgpack.packb({key: part for key, part in order.items() if key not in without})

    def renewal(self):
        return self.order(without=("proposal", "grant"))

    def revocation(self, signer=PLANE):
        return revocation(self.now_ms, signer, proposal_digest=self.digest)

    def _grant_body(self):
        link = {"proposal_digest": self.digest} if self._grant_name == "approval" else {}
        return msgpack.packb(link | self.parts["grant"])

    def _permit_body(self):
        links = {"proposal_digest": self.digest, "grant_digest": digest(self._grant_body())}
        return msgpack.packb(links | self.parts["permit"])
