"""The real admission code, with no devices, disk or control loop. It is given the time, and does no I/O."""

import json
import random
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import uuid4

from edge.authority.authority import Authority
from edge.authority.plan import Plan
from edge.authority.revocations import Ban
from edge.protocol.chain import GENESIS, Checkpoint, link, seal
from edge.protocol.codec import digest, encode, pack
from edge.protocol.refusals import Reason, Refusal
from edge.protocol.signing import sign
from edge.protocol.upkeep import Ack
from edge.site.keyfile import read_key
from edge.site.site import load_site
from hil.fleet.sites import BATTERY, key_file
from hil.fleet.stream import Stream
from hil.fleet.testimony import Holding, Testimony

_STATUS_EVERY_MS = 10_000
_RECORDS_A_BATCH = 500


class LightGateway:
    def __init__(self, site_file: Path, publish: Callable[[str, bytes], object], now_ms: int) -> None:
        """`publish` takes the last part of a topic, and a payload."""
        site = load_site(site_file)
        self.site_id, self.testimony = site.id, Testimony()
        self._authority, self._key, self._publish = Authority(site), read_key(key_file(site_file)), publish
        self._now_ms, self._seq = now_ms, 0
        self._journal_id, self._hashes = uuid4().bytes, [GENESIS]
        self._ended: list[tuple[Plan, str]] = []
        self._journal, self._reports = (
            Stream(self._send_batch, _RECORDS_A_BATCH),
            Stream(self._send_report, 1),
        )
        self._asked_at_ms = 0
        self._told_permits: list[bytes] | None = None
        self._status_at_ms = now_ms + random.randrange(_STATUS_EVERY_MS)  # a fleet does not start in step
        self._record("start", site_digest=digest(site_file.read_bytes()).hex())

    @property
    def holds_a_plan(self) -> bool:
        return bool(self._authority.plans)

    @property
    def waiting(self) -> int:
        return self._journal.waiting + self._reports.waiting

    def take(self, name: str, payload: bytes, now_ms: int) -> None:
        self._advance(now_ms)
        if name == Ack.NAME:
            self._take_ack(self._authority.keyring.verify_upkeep(Ack, payload).body)
        else:
            try:
                (self._take_order if name == "order" else self._take_revocation)(payload)
                self._send("receipt", subject=digest(payload), result="accepted")
            except Refusal as refusal:
                said = {"reason": refusal.reason.value, "detail": refusal.detail}
                self._record("refusal", **said)
                self._send("receipt", subject=digest(payload), result="refused", **said)
        self.tend(now_ms)

    def tend(self, now_ms: int) -> None:
        """Sends what is due."""
        self._advance(now_ms)
        permits = [plan.permit.digest for plan in self._authority.plans]
        if (is_due := now_ms >= self._status_at_ms) or permits != self._told_permits:
            self._send_status(permits)
            self._status_at_ms += _STATUS_EVERY_MS * is_due
        self._journal.tend(now_ms)
        self._reports.tend(now_ms)

    def _advance(self, now_ms: int) -> None:
        for plan in self._authority.plans:
            if (lapsed_ms := now_ms - max(plan.permit.body.expires_at_ms, self._now_ms)) > 0:
                self.testimony.holdings[plan.digest.hex()].lapsed_ms += lapsed_ms
        self._now_ms = now_ms

    def _take_order(self, payload: bytes) -> None:
        if (ruling := self._authority.judge(payload, self._now_ms)) is None:
            return
        plan, holdings = ruling.plan, self.testimony.holdings
        was_held = any(held.digest == plan.digest for held in self._authority.plans)
        if refusal := self._authority.apply(ruling):
            if was_held:
                self._end(plan, refusal.reason)
            raise refusal
        if plan.digest.hex() in holdings:
            holdings[plan.digest.hex()].renewals += 1
        else:
            holdings[plan.digest.hex()] = Holding(self._now_ms)
        self._record("order", proposal_digest=plan.digest.hex(), permit_digest=plan.permit.digest.hex())

    def _take_revocation(self, payload: bytes) -> None:
        revocation = self._authority.keyring.verify_revocation(payload).body
        for plan, refusal in self._authority.revoke(Ban.of(revocation)):
            self._record("revocation", subject=digest(payload).hex(), reason=revocation.reason)
            self._end(plan, refusal.reason)

    def _take_ack(self, ack: Ack) -> None:
        for stream in (self._journal, self._reports):
            if ack.subject:
                stream.acknowledge(ack.subject)
            elif ack.issued_at_ms > self._asked_at_ms:
                stream.hurry()
        if not ack.subject:
            self._asked_at_ms = max(self._asked_at_ms, ack.issued_at_ms)

    def _end(self, plan: Plan, reason: Reason) -> None:
        holding = self.testimony.holdings[plan.digest.hex()]
        holding.ended_at_ms, holding.cause = self._now_ms, reason.value
        self._record("plan_ended", proposal_digest=plan.digest.hex(), cause=reason.value)
        self._ended.append((plan, reason.value))
        self.testimony.reported.append(plan.digest.hex())
        self._reports.grow()

    def _record(self, kind: str, **fields: str) -> None:
        line = json.dumps({"seq": len(self._hashes), "at_ms": self._now_ms, "kind": kind, **fields}).encode()
        self.testimony.journal.append(line)
        self._hashes.append(link(self._hashes[-1], line))
        self._journal.grow()

    def _send_status(self, permits: list[bytes]) -> None:
        mode, self._told_permits = "PLAN" if permits else "SAFE", permits
        devices = {BATTERY: {"mode": mode, "p_kw": 0.0, "soc": 50}}
        self._send("status", mode=mode, devices=devices, permits=permits, waiting=self.waiting)

    def _send_batch(self, after: int, count: int) -> bytes:
        last = after + count
        head = Checkpoint(site=self.site_id, journal=self._journal_id, last_seq=last, head=self._hashes[last])
        return self._send(
            "journal",
            journal=self._journal_id,
            previous=self._hashes[after],
            records=zlib.compress(b"\n".join(self.testimony.journal[after:last])),
            checkpoint=seal(head, self._key),
        )

    def _send_report(self, after: int, _count: int) -> bytes:
        plan, cause = self._ended[after]
        return self._send(
            "report",
            journal=self._journal_id,
            number=after + 1,
            proposal_digest=plan.digest,
            permit_digest=plan.permit.digest,
            outcome="ROLLED_BACK",
            cause=cause,
        )

    def _send(self, name: str, **fields: Any) -> bytes:
        self._seq += 1
        body = pack({"site": self.site_id, "run": 1, "seq": self._seq, "at_ms": self._now_ms, **fields})
        payload = encode(sign(name, body, self._key))
        self._publish(name, payload)
        return payload
