"""Keeps the authority, the checker and the store in step."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress

from edge.authority.authority import Authority, Endings, Ruling, expired
from edge.authority.keyring import Keyring
from edge.authority.plan import Plan, Schedule
from edge.authority.revocations import Ban
from edge.control.checker import Checker
from edge.daemon.ban_book import BanBook
from edge.daemon.clock import Clock
from edge.daemon.energy_book import EnergyBook
from edge.daemon.latching import DISK_PATIENCE_S, Latching, store_failed
from edge.daemon.loss_book import LossBook
from edge.daemon.recorder import DAY_MS, MAX_QUOTED_CHARS, Recorder, plan_fields
from edge.daemon.reports.execution_book import Ending, ExecutionBook
from edge.protocol.codec import digest, encode
from edge.store import tables
from edge.store.database import Statement
from edge.store.writer import Writer

_FORGET_EVERY_MS = 10_000
_LARGEST_QUOTED_PROPOSAL_BYTES = 128 * 1024


class Holdings:
    """Until `restore`, it holds nothing and admits nothing, but it takes revocations."""

    def __init__(
        self,
        authority: Authority,
        checker: Checker,
        executions: ExecutionBook,
        writer: Writer,
        latching: Latching,
        recorder: Recorder,
        clock: Clock,
    ) -> None:
        self.on_revoked: Callable[[], None] = lambda: None  # ahead of any bookkeeping
        self.on_ended: Callable[[Plan, str], None] = lambda _plan, _cause: None
        self.is_restored = False
        self.loss = LossBook(latching, recorder, clock)
        self._authority, self._checker, self._executions = authority, checker, executions
        self._writer, self._recorder, self._clock = writer, recorder, clock
        self._changed = True
        self._energy = EnergyBook(checker, writer)
        self._bans = BanBook(writer, latching)
        self._forget_due_ms = 0
        self._unconfirmed: set[bytes] = set()  # late orders: in force, perhaps not on disk
        for ban in self._bans.latched:
            authority.revoke(ban)

    @property
    def plans(self) -> list[Plan]:
        return self._authority.plans

    def holds(self, plan: Plan) -> bool:
        return any(held.digest == plan.digest for held in self.plans)

    def restore(self, database: sqlite3.Connection, resumes: bool) -> None:
        """A store that could not be written may lack a revocation, so then nothing `resumes`."""
        memory = tables.load_memory(database)
        self._bans.reconcile(memory.bans)
        self.loss.restore()
        self._energy.restore(database, self._clock.stamp_ms())
        self._executions.restore(database)
        for order, refusal in self._authority.restore(memory).items():
            digests = {"proposal_digest": order.proposal_digest, "permit_digest": order.permit_digest}
            self._recorder.record("ended", **digests, cause=refusal.reason, detail=refusal.detail)
            self._executions.end(Ending(Schedule(order.proposal_bytes), *order[:2], refusal.reason.value))
        self._checker.resume_plans(self.plans)
        if not resumes or self.loss.is_undated:
            self._end_all(self._authority.drop_all(), "store_failed")
        self.is_restored = self._changed = True

    def prepare_cycle(self, now_ms: int | None) -> None:
        if now_ms is not None:
            self._date_any_loss(now_ms)
            for plan in self._authority.drop_finished(now_ms):
                is_held_to_its_end = plan.permit.body.hold_until_ms >= plan.proposal.payload.end_ms
                self._note_ended(plan, "finished" if is_held_to_its_end else "lapsed")
            if now_ms >= self._forget_due_ms:
                self._forget_due_ms = now_ms + _FORGET_EVERY_MS
                if (cutoff_ms := self._authority.forget_old_permits(now_ms)) is not None:
                    self._writer.insist(tables.forget_permits(cutoff_ms), may_wait=True)
        self.update_checker()
        if now_ms is not None:
            self._energy.save_if_due(now_ms)

    def update_checker(self) -> None:
        if self._changed:
            self._changed = False
            self._checker.hold(self.plans)

    def save_energy(self, now_ms: int) -> None:
        self._energy.save(now_ms)

    async def admit(self, payload: bytes) -> None:
        """Returns once the order is on disk and in force. Raises a Refusal. One order at a time."""
        subject = digest(payload)
        await self._confirm_late(subject)
        if (now_ms := self._clock.now_ms()) is not None:
            self._date_any_loss(now_ms)
        if not self.is_restored:
            raise store_failed(self._writer.problem)
        if (ruling := self._authority.judge(payload, now_ms)) is None or now_ms is None:
            return
        if ruling.late:
            self._unconfirmed.add(subject)
            await self._confirm_late(subject, self._end_lower_permit(ruling))
            raise expired()
        plan = ruling.plan
        with self._executions.one_report(plan.digest, lambda: self.plans):
            await self.loss.foresee(plan.made_at_ms, now_ms)
            await self._save_and_apply(ruling, subject)

    async def _save_and_apply(self, ruling: Ruling, subject: bytes) -> None:
        plan = ruling.plan
        entry = self._recorder.entry("admission", subject=subject, **describe(plan), **self._evidence(plan))
        statements = tables.save_ruling(ruling)
        if not self.plans:
            statements += tables.save_ledger({}, entry.at_ms)
        # With no timeout: the answer must not be "failed" for an order that may yet reach the disk.
        if not await asyncio.wrap_future(self._writer.attempt(statements, entry)):
            raise store_failed(self._writer.problem)
        self._recorder.log("admission", {"subject": subject, **describe(plan)})
        self._changed = True
        if refusal := self._authority.apply(ruling):
            await asyncio.sleep(0)  # behind the bookkeeping of the revocation that overtook it
            self._note_ended(plan, refusal.reason.value)
            raise refusal

    def revoke(self, payload: bytes) -> Awaitable[None]:
        """Takes effect now, or raises a Refusal. The result raises one too, unless it is soon on disk."""
        revocation, revocations = (
            self._authority.keyring.verify_revocation(payload),
            self._authority.revocations,
        )
        ban = revocations.ban_for(revocation.body, self._clock.stamp_ms())

        def keep(endings: Endings) -> None:
            fields = revocation.body.model_dump(exclude={"site"}, exclude_none=True)
            fields |= {key: text[:MAX_QUOTED_CHARS] for key, text in fields.items() if isinstance(text, str)}
            fields = {"subject": digest(payload), "signers": sorted(revocation.signers), **fields}
            self._recorder.log("revocation", fields)
            self._bans.save(ban, self._recorder.entry("revocation", **fields))
            self._note_endings(endings)

        if ban not in revocations:
            if endings := self._authority.revoke(ban):
                self._changed = True
                self.on_revoked()
            asyncio.get_running_loop().call_soon(keep, endings)  # behind the writes that have been woken
        return self._bans.confirm(ban)

    def suspend(
        self, ban: Ban, kind: str, fields: Mapping[str, object], alongside: Sequence[Statement] = ()
    ) -> None:
        """The gateway's own ban, with the record of why."""
        self._recorder.log(kind, fields)
        self._bans.save(ban, self._recorder.entry(kind, **fields), alongside)
        cause = "deviation" if ban.kind == "suspended_proposal" else "suspended"
        self._end_all((plan for plan, _ in self._authority.revoke(ban)), cause)

    def trust(self, keyring: Keyring) -> None:
        self._changed = True
        self._end_all((plan for plan, _ in self._authority.trust(keyring)), "key_removed")

    def void_permits(self, issued_until_ms: int) -> None:
        """For a reset of the clock, after which no time that has been noted is of use."""
        self._end_all(self._authority.void_permits(issued_until_ms), "time_reset")
        self._executions.report_all()  # a restart would not drop a permit that is dated after the reset
        self._forget_due_ms = 0
        self._energy.restart_timer()

    def _date_any_loss(self, now_ms: int) -> None:
        if ban := self.loss.date(now_ms):
            self._writer.insist(tables.save_ban(ban))
            self._note_endings(self._authority.revoke(ban))

    def _evidence(self, plan: Plan) -> dict[str, object]:
        """The signed parts, as far as the journal lacks them, so that an auditor need not take our word.

        The first renewal of a day quotes them all again, as the first admission may be trimmed away.
        """
        held = next((each for each in self.plans if each.digest == plan.digest), None)
        if held and held.permit.body.issued_at_ms // DAY_MS != plan.permit.body.issued_at_ms // DAY_MS:
            held = None
        evidence: dict[str, object] = {"permit": encode(plan.permit.signed)}
        if held is None or held.grant.signed != plan.grant.signed:
            evidence["grant"] = encode(plan.grant.signed)
        if held is None and len(plan.schedule.proposal_bytes) <= _LARGEST_QUOTED_PROPOSAL_BYTES:
            evidence["proposal"] = plan.schedule.proposal_bytes
        return evidence

    def _end_lower_permit(self, ruling: Ruling) -> Future[bool]:
        ended = [plan for plan in self.plans if plan.digest == ruling.plan.digest]
        self._authority.apply(ruling)
        saved = self._writer.insist(tables.save_ruling(ruling))
        self._end_all(ended, "superseded")
        return saved

    async def _confirm_late(self, subject: bytes, first_try: Future[bool] | None = None) -> None:
        """A final answer stops the sender, so none is given while a restart could undo the ending."""
        if subject not in self._unconfirmed:
            return
        saved = first_try or self._writer.attempt()  # this succeeds only behind the first try's write
        with suppress(TimeoutError):
            if await asyncio.wait_for(asyncio.wrap_future(saved), DISK_PATIENCE_S):
                self._unconfirmed.discard(subject)
                return
        raise store_failed(self._writer.problem)

    def _note_endings(self, endings: Endings) -> None:
        for plan, refusal in endings:
            self._note_ended(plan, refusal.reason.value)

    def _end_all(self, plans: Iterable[Plan], cause: str) -> None:
        for plan in plans:
            self._note_ended(plan, cause)

    def _note_ended(self, plan: Plan, cause: str) -> None:
        """It leaves the store together with its report. Until then, a restart would find the same cause."""
        self._changed = True
        self._recorder.record("ended", **plan_fields(plan), cause=cause)
        self.on_ended(plan, cause)
        self._executions.end(Ending(plan.schedule, plan.digest, plan.permit.digest, cause))
        if self.is_restored:  # or the sequences are not known yet
            self._executions.report_endings()


def describe(plan: Plan) -> dict[str, object]:
    permit = plan.permit.body
    return {
        "proposal_id": plan.proposal.id[:MAX_QUOTED_CHARS],
        **plan_fields(plan),
        "originator": plan.proposal.originator.agent[:MAX_QUOTED_CHARS],
        "approvers": sorted(plan.grant.signers),
        "permitted_by": sorted(plan.permit.signers),
        "expires_at_ms": permit.expires_at_ms,
        "hold_until_ms": permit.hold_until_ms,
        "on_violation": permit.on_violation,
    }
