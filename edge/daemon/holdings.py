"""Keeps the authority, the checker and the store in step."""

import asyncio
import sqlite3
from concurrent.futures import Future

from edge.authority.authority import Authority, Ruling, expired, revoked
from edge.authority.plan import Plan
from edge.authority.revocations import Ban
from edge.control.checker import Checker
from edge.control.plan_tables import Account, Usage
from edge.daemon.clock import Clock
from edge.daemon.recorder import Recorder, plan_fields
from edge.protocol.codec import digest
from edge.protocol.refusals import Reason, Refusal
from edge.site.site import Site
from edge.store import tables
from edge.store.writer import Writer

_DISK_PATIENCE_S = 3.0
_SAVE_ENERGY_MS = 10_000


class Holdings:
    def __init__(
        self, site: Site, checker: Checker, writer: Writer, recorder: Recorder, clock: Clock
    ) -> None:
        self._authority = Authority(site)
        self._checker, self._writer, self._recorder, self._clock = checker, writer, recorder, clock
        self._changed = True
        self._saved_ledger: dict[Account, Usage] = {}
        self._save_due_ms = 0

    @property
    def plans(self) -> list[Plan]:
        return self._authority.plans

    def restore(self, database: sqlite3.Connection) -> None:
        memory = tables.load_memory(database)
        self._saved_ledger, saved_at_ms = tables.load_ledger(database)
        unbooked_ms = 0 if saved_at_ms is None else max(self._clock.stamp_ms() - saved_at_ms, 0)
        self._checker.resume_energy(self._saved_ledger, unbooked_ms / 1000)
        for permit_digest, refusal in self._authority.restore(memory).items():
            self._writer.insist(tables.drop_permit(permit_digest))
            self._recorder.record(
                "ended", permit_digest=permit_digest, cause=refusal.reason, detail=refusal.detail
            )

    def prepare_cycle(self, now_ms: int | None) -> None:
        if now_ms is not None:
            for plan in self._authority.drop_finished(now_ms):
                self._note_ended(plan, "finished" if now_ms >= plan.proposal.payload.end_ms else "lapsed")
            if now_ms >= self._save_due_ms:
                self._save_due_ms = now_ms + _SAVE_ENERGY_MS
                self.save_energy(now_ms)
                if (cutoff_ms := self._authority.forget_old_permits(now_ms)) is not None:
                    self._writer.insist(tables.forget_permits(cutoff_ms))
        if self._changed:
            self._changed = False
            self._checker.hold(self.plans)

    def save_energy(self, now_ms: int) -> None:
        ledger = self._checker.ledger(now_ms)
        changed = {
            account: usage for account, usage in ledger.items() if self._saved_ledger.get(account) != usage
        }
        # A plan that has used nothing yet is saved too: the time of the save marks where booking resumes.
        if (changed or self.plans) and not self._writer.is_behind:
            self._writer.insist(tables.save_ledger(changed, now_ms))
            self._saved_ledger = ledger

    async def admit(self, payload: bytes) -> None:
        """Returns once the order is on disk and in force. Raises a Refusal. One order at a time."""
        ruling = self._authority.judge(payload, self._clock.now_ms())
        if ruling is None:
            return
        if ruling.late:
            await self._end_lower_permit(ruling)
        plan = ruling.plan
        entry = self._recorder.entry("admission", subject=digest(payload), **describe(plan))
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

    def revoke(self, payload: bytes) -> Future[bool]:
        """Takes effect now. Pass the result to `confirm`. Raises a Refusal."""
        revocation = self._authority.keyring.verify_revocation(payload)
        ban = Ban.of(revocation.body)
        if self._authority.has_revoked(ban):
            return self._writer.attempt(())  # this succeeds only behind the first one's write
        fields = revocation.body.model_dump(exclude={"site"}, exclude_none=True)
        entry = self._recorder.entry(
            "revocation", subject=digest(payload), signers=sorted(revocation.signers), **fields
        )
        saved = self._writer.insist(tables.save_ban(ban), entry)
        for plan in self._authority.revoke(ban):
            self._note_ended(plan, "revoked")
        return saved

    async def confirm(self, saved: Future[bool]) -> None:
        """Raises a Refusal unless the write is on disk soon."""
        try:
            if await asyncio.wait_for(asyncio.wrap_future(saved), _DISK_PATIENCE_S):
                return
        except TimeoutError:
            pass
        raise self._store_failed()

    async def _end_lower_permit(self, ruling: Ruling) -> None:
        ended = [plan for plan in self.plans if plan.digest == ruling.plan.digest]
        self._authority.apply(ruling)
        saved = self._writer.insist(tables.save_ruling(ruling))
        for plan in ended:
            self._note_ended(plan, "superseded")
        await self.confirm(saved)
        raise expired()

    def _note_ended(self, plan: Plan, cause: str) -> None:
        self._changed = True
        self._writer.insist(tables.drop_permit(plan.permit.digest))
        self._recorder.record("ended", **plan_fields(plan), cause=cause)

    def _store_failed(self) -> Refusal:
        return Refusal(
            Reason.STORE_FAILED, f"The store cannot be written: {self._writer.problem or 'it hangs'}."
        )


def describe(plan: Plan) -> dict[str, object]:
    permit = plan.permit.body
    return {
        "proposal_id": plan.proposal.id,
        **plan_fields(plan),
        "grant_digest": plan.grant.digest,
        "originator": plan.proposal.originator.agent,
        "approvers": sorted(plan.grant.signers),
        "permitted_by": sorted(plan.permit.signers),
        "expires_at_ms": permit.expires_at_ms,
        "hold_until_ms": permit.hold_until_ms,
        "on_violation": permit.on_violation,
    }
