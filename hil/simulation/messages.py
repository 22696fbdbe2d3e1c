"""What the simulated plane sends, and what it means by it. Built from the protocol's text alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

import msgpack
from nacl.signing import SigningKey, VerifyKey

SITE_ID = "simulated"
GRID = "grid"
TIMESCALES = ("REALTIME", "INTRADAY", "DAY_AHEAD", "MONTHLY", "ANNUAL")
SKEW_MS = 30_000
TRY_AGAIN = {"unknown_proposal", "unknown_key", "not_yet_valid", "clock_untrusted", "store_failed", "busy"}

Fields = dict[str, Any]
Limits = Mapping[str, Mapping[str, float]]


def digest(data: bytes) -> bytes:
    return sha256(data).digest()


def pack(fields: Mapping[str, Any]) -> bytes:
    return bytes(msgpack.packb(fields))


def _statement(type_: str, body: bytes) -> bytes:
    return f"DSSEv1 {len(type_)} {type_} {len(body)} ".encode() + body


def sign(name: str, fields: Mapping[str, Any], *keys: SigningKey) -> Fields:
    type_, body = f"edge.v1.{name}", pack({"site": SITE_ID, **fields})
    sigs = [
        {"key": bytes(key.verify_key), "sig": key.sign(_statement(type_, body)).signature} for key in keys
    ]
    return {"type": type_, "body": body, "sigs": sigs}


def opened(payload: bytes, key: VerifyKey | None = None) -> Fields:
    """The body of a `Signed`. With a key, it raises BadSignatureError unless that signed it."""
    signed = msgpack.unpackb(payload)
    if key:
        key.verify(_statement(signed["type"], signed["body"]), signed["sigs"][0]["sig"])
    return dict(msgpack.unpackb(signed["body"]))


class Step(NamedTuple):
    id: str
    at_ms: int
    until_ms: int
    target: str
    to: str
    de_energises: Sequence[str]


@dataclass(eq=False)
class Proposal:
    id: str
    created_at_ms: int
    timescale: str
    start_ms: int
    step_ms: int
    series: Mapping[tuple[str, str], Sequence[float | None]]  # by target and quantity
    steps: Sequence[Step] = ()
    envelope_id: str | None = None
    agent: str = "optimiser"

    def __post_init__(self) -> None:
        series = [
            {"target": target, "quantity": quantity, "values": values, "source": 0}
            for (target, quantity), values in self.series.items()
        ]
        steps = [step._asdict() | {"source": 0} for step in self.steps] or None
        call = {"tool": "dice", "version": 1, "inputs_ref": "", "outputs_ref": ""}
        self.encoded = pack(
            {
                "id": self.id,
                "site": SITE_ID,
                "created_at_ms": self.created_at_ms,
                "type": "CONTROL_PLAN",
                "timescale": self.timescale,
                "originator": {"agent": self.agent, "trigger": "SCHEDULED", "task_id": self.id},
                "payload": {
                    "start_ms": self.start_ms,
                    "step_ms": self.step_ms,
                    "series": series,
                    "steps": steps,
                },
                "lineage": {"tool_calls": [call], "data_refs": [], "ledger_version": 1},
                "envelope_ref": self.envelope_id,
            }
        )
        self.digest = digest(self.encoded)
        self.precedence = -TIMESCALES.index(self.timescale), self.created_at_ms, self.digest
        self.step_count = max(map(len, self.series.values()), default=0)
        series_end_ms = self.start_ms + self.step_count * self.step_ms
        self.end_ms = max([series_end_ms, *(step.until_ms for step in self.steps)])


@dataclass(eq=False)
class Grant:
    signed: Fields
    limits: Limits
    to_ms: int
    envelope_id: str | None = None
    total_kw: float | None = None
    deviation_kw: float | None = None


@dataclass(eq=False)
class Permit:
    """One with a `flaw` must be refused, whatever else it says."""

    proposal: Proposal
    grant: Grant
    issued_at_ms: int
    expires_at_ms: int
    hold_until_ms: int
    limits: Limits
    on_violation: str
    key: SigningKey
    flaw: str | None = None

    def __post_init__(self) -> None:
        fields = {
            "proposal_digest": self.proposal.digest,
            "grant_digest": digest(self.grant.signed["body"]),
            "issued_at_ms": self.issued_at_ms,
            "expires_at_ms": self.expires_at_ms,
            "hold_until_ms": self.hold_until_ms,
            "effect_limits": self.limits,
            "on_violation": self.on_violation,
        }
        self.signed = sign("permit", fields, self.key)
        self.digest = digest(self.signed["body"])
        self.rank = self.issued_at_ms, self.digest

    def __str__(self) -> str:
        return f"permit {self.digest.hex()[:6]} for {self.proposal.id}" + (
            f" ({self.flaw})" if self.flaw else ""
        )

    def order(self, in_full: bool = True) -> "Message":
        parts = {"proposal": self.proposal.encoded, "grant": self.grant.signed} if in_full else {}
        return Message("order", pack({**parts, "permit": self.signed}), self)


@dataclass(eq=False)
class Revocation:
    """Of the proposal, else of the envelope, else of all."""

    issued_at_ms: int
    proposal: Proposal | None = None
    envelope_id: str | None = None
    flaw: str | None = None

    def __str__(self) -> str:
        what = self.proposal.id if self.proposal else self.envelope_id or "all"
        return f"revocation of {what}" + (f" ({self.flaw})" if self.flaw else "")

    @property
    def fields(self) -> Fields:
        named = {"proposal_digest": self.proposal and self.proposal.digest, "envelope_id": self.envelope_id}
        target: Fields = {key: value for key, value in named.items() if value}
        return {"issued_at_ms": self.issued_at_ms, "reason": "by lot", **(target or {"all": True})}

    def covers(self, proposal: Proposal) -> bool:
        if self.proposal:
            return proposal is self.proposal
        if self.envelope_id:
            return proposal.envelope_id == self.envelope_id
        return proposal.created_at_ms <= self.issued_at_ms + SKEW_MS


@dataclass(eq=False)
class TimeReset:
    issued_at_ms: int

    def __str__(self) -> str:
        return "time reset"


class Message(NamedTuple):
    name: str
    payload: bytes
    meaning: Permit | Revocation | TimeReset | None = None
