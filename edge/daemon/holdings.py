"""Keeps the authority, the checker and the store in step."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress

from edge.authority.authority import Authority, Ruling, expired, revoked
from edge.authority.plan import Plan
from edge.authority.revocations import Ban
from edge.control.checker import Checker
from edge.daemon.clock import Clock
from edge.daemon.energy_book import EnergyBook
from edge.daemon.recorder import Recorder, plan_fields
from edge.protocol.codec import digest
from edge.protocol.refusals import Reason, Refusal
from edge.site.site import Site
from edge.store import tables
from edge.store.writer import Writer

_DISK_PATIENCE_S = 3.0
_FORGET_EVERY_MS = 10_000
MAX_QUOTED_CHARS = 200  # a signed id or reason can run to megabytes, which would choke the status


class Holdings:
    def __init__(
        self, site: Site, checker: Checker, writer: Writer, recorder: Recorder, clock: Clock
    ) -> None:
        self.on_ended: Callable[[Plan, str], None] = lambda _plan, _cause: None
        self._authority = Authority(site)
        self._checker, self._writer, self._recorder, self._clock = checker, writer, recorder, clock
        self._changed = True
        self._energy = EnergyBook(checker, writer)
        self._forget_due_ms = 0
        self._unconfirmed: set[Ban | bytes] = set()  # bans and late orders: in force, perhaps not on disk

    @property
    def plans(self) -> list[Plan]:
        return self._authority.plans

    def restore(self, database: sqlite3.Connection) -> None:
        memory = tables.load_memory(database)
        self._energy.restore(database, self._clock.stamp_ms())
        for permit_digest, refusal in self._authority.restore(memory).items():
            self._writer.insist(tables.drop_permit(permit_digest))
            self._recorder.record(
                "ended", permit_digest=permit_digest, cause=refusal.reason, detail=refusal.detail
            )
        self._checker.resume_plans(self.plans)

    def prepare_cycle(self, now_ms: int | None) -> None:
        if now_ms is not None:
            for plan in self._authority.drop_finished(now_ms):
                self._note_ended(plan, "finished" if now_ms >= plan.proposal.payload.end_ms else "lapsed")
            if now_ms >= self._forget_due_ms:
                self._forget_due_ms = now_ms + _FORGET_EVERY_MS
                if (cutoff_ms := self._authority.forget_old_permits(now_ms)) is not None:
                    self._writer.insist(tables.forget_permits(cutoff_ms))
        if self._changed:
            self._changed = False
            self._checker.hold(self.plans)
        if now_ms is not None:
            self._energy.save_if_due(now_ms)

    def save_energy(self, now_ms: int) -> None:
        self._energy.save(now_ms)

    async def admit(self, payload: bytes) -> None:
        """Returns once the order is on disk and in force. Raises a Refusal. One order at a time."""
        subject = digest(payload)
        await self._confirm(subject)
        ruling = self._authority.judge(payload, self._clock.now_ms())
        if ruling is None:
            return
        if ruling.late:
            self._unconfirmed.add(subject)
            await self._confirm(subject, self._end_lower_permit(ruling))
            raise expired()
        plan = ruling.plan
        entry = self._recorder.entry("admission", subject=subject, **describe(plan))
        statements = tables.save_ruling(ruling)
        if not self.plans:
            statements += tables.save_ledger({}, entry.at_ms)
        # With no timeout: the answer must not be "failed" for an order that may yet reach the disk.
        if not await asyncio.wrap_future(self._writer.attempt(statements, entry)):
            raise self._store_failed()
        self._changed = True
        if not self._authority.apply(ruling):
            self._note_ended(plan, "revoked")
            raise revoked()

    def revoke(self, payload: bytes) -> Awaitable[None]:
        """Takes effect now, or raises a Refusal. The result raises one too, unless it is soon on disk."""
        revocation = self._authority.keyring.verify_revocation(payload)
        ban = Ban.of(revocation.body)
        if self._authority.has_revoked(ban):
            return self._confirm(ban)
        fields = revocation.body.model_dump(exclude={"site"}, exclude_none=True)
        fields["reason"] = revocation.body.reason[:MAX_QUOTED_CHARS]
        entry = self._recorder.entry(
            "revocation", subject=digest(payload), signers=sorted(revocation.signers), **fields
        )
        saved = self._writer.insist(tables.save_ban(ban), entry)
        self._unconfirmed.add(ban)
        for plan in self._authority.revoke(ban):
            self._note_ended(plan, "revoked")
        return self._confirm(ban, saved)

    def _end_lower_permit(self, ruling: Ruling) -> Future[bool]:
        ended = [plan for plan in self.plans if plan.digest == ruling.plan.digest]
        self._authority.apply(ruling)
        saved = self._writer.insist(tables.save_ruling(ruling))
        for plan in ended:
            self._note_ended(plan, "superseded")
        return saved

    async def _confirm(self, ending: Ban | bytes, first_try: Future[bool] | None = None) -> None:
        """A final answer stops the sender, so none is given while a restart could undo the ending."""
        if ending not in self._unconfirmed:
            return
        saved = first_try or self._writer.attempt(())  # this succeeds only behind the first try's write
        with suppress(TimeoutError):
            if await asyncio.wait_for(asyncio.wrap_future(saved), _DISK_PATIENCE_S):
                self._unconfirmed.discard(ending)
                return
        raise self._store_failed()

    def _note_ended(self, plan: Plan, cause: str) -> None:
        self._changed = True
        self._writer.insist(tables.drop_permit(plan.permit.digest))
        self._recorder.record("ended", **plan_fields(plan), cause=cause)
        self.on_ended(plan, cause)

    def _store_failed(self) -> Refusal:
        return Refusal(
            Reason.STORE_FAILED, f"The store cannot be written: {self._writer.problem or 'it hangs'}."
        )


def describe(plan: Plan) -> dict[str, object]:
    permit = plan.permit.body
    return {
        "proposal_id": plan.proposal.id[:MAX_QUOTED_CHARS],
        **plan_fields(plan),
        "grant_digest": plan.grant.digest,
        "originator": plan.proposal.originator.agent[:MAX_QUOTED_CHARS],
        "approvers": sorted(plan.grant.signers),
        "permitted_by": sorted(plan.permit.signers),
        "expires_at_ms": permit.expires_at_ms,
        "hold_until_ms": permit.hold_until_ms,
        "on_violation": permit.on_violation,
    }
