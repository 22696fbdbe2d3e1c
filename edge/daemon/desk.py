"""Answers each message that the uplink brings, and journals the refusals."""

import asyncio
from collections.abc import Awaitable, Mapping

from edge.authority.authority import Authority
from edge.daemon import logs
from edge.daemon.advice.advisors import Advisors, no_models
from edge.daemon.forwarder import Forwarder
from edge.daemon.holdings import Holdings
from edge.daemon.recorder import Recorder
from edge.daemon.reporter import Reporter
from edge.daemon.root_book import RootBook
from edge.daemon.timekeeper import Timekeeper
from edge.protocol.codec import decode, digest
from edge.protocol.messages import Order, Permit
from edge.protocol.models import MODEL_MESSAGES
from edge.protocol.refusals import Reason, Refusal
from edge.protocol.upkeep import ROOT_UPDATES, Ack, Time
from edge.uplink.allowance import Recent

_REMEMBERED_REFUSALS = 1024
# What old orders are told. A broker can hoard more of them than the uplink can know as repeats.
_STALE = {Reason.EXPIRED, Reason.SUPERSEDED, Reason.REVOKED, Reason.SUSPENDED, Reason.UNKNOWN_PROPOSAL}


class Desk:
    def __init__(
        self,
        authority: Authority,
        holdings: Holdings,
        roots: RootBook,
        timekeeper: Timekeeper,
        forwarder: Forwarder,
        advisors: Advisors | None,
        recorder: Recorder,
        reporter: Reporter,
    ) -> None:
        self._authority, self._holdings, self._roots = authority, holdings, roots
        self._timekeeper, self._forwarder, self._advisors = timekeeper, forwarder, advisors
        self._recorder, self._reporter = recorder, reporter
        self._refused: Recent[bytes, Reason] = Recent(_REMEMBERED_REFUSALS)
        self._confirmations: set[asyncio.Task[None]] = set()

    async def take_order(self, payload: bytes, is_repeat: bool) -> None:
        try:
            await self._holdings.admit(payload)
        except Refusal as refusal:
            self._timekeeper.hurry()
            with logs.concerning(_proposal_named_by(payload)):
                self._refuse(digest(payload), refusal, is_noise=is_repeat)
        else:
            self._reporter.receipt(digest(payload), None)

    def take_revocation(self, payload: bytes, is_repeat: bool) -> None:
        """The next revocation does not wait for this one to reach the disk."""
        try:
            saved = self._holdings.revoke(payload)
        except Refusal as refusal:
            self._refuse(digest(payload), refusal, is_noise=is_repeat)
        else:
            task = asyncio.create_task(self._confirm(digest(payload), saved))
            self._confirmations.add(task)
            task.add_done_callback(self._confirmations.discard)

    async def take_upkeep(self, name: str, payload: bytes, is_repeat: bool) -> None:
        keyring = self._authority.keyring
        try:
            if name == Ack.NAME:
                self._forwarder.acknowledge(keyring.verify_upkeep(Ack, payload).body)
                return  # its answer is the next batch
            if name in MODEL_MESSAGES:
                if self._advisors is None:
                    raise no_models()
                self._advisors.take_model_message(name, payload, is_repeat)
                return  # they answer it
            if name == Time.NAME:
                self._timekeeper.hear(keyring.verify_upkeep(Time, payload).body)
            else:
                await self._roots.take(ROOT_UPDATES[name], payload)
        except Refusal as refusal:
            self._refuse(digest(payload), refusal, is_noise=is_repeat)
        else:
            self._reporter.receipt(digest(payload), None)

    def take_advisors_answer(
        self, subject: bytes, is_repeat: bool, refusal: Refusal | None, further: Mapping[str, object]
    ) -> None:
        if refusal:
            self._refuse(subject, refusal, is_noise=is_repeat)
        else:
            self._reporter.receipt(subject, None, **further)

    def take_screened(self, subject: bytes, refusal: Refusal) -> None:
        self._refuse(subject, refusal, is_noise=True)

    async def _confirm(self, subject: bytes, saved: Awaitable[None]) -> None:
        try:
            await saved
        except Refusal as refusal:
            self._reporter.receipt(subject, refusal)
        else:
            self._reporter.receipt(subject, None)

    def _refuse(self, subject: bytes, refusal: Refusal, is_noise: bool) -> None:
        if self._refused.get(subject) != refusal.reason:
            self._refused[subject] = refusal.reason
            fields = {"subject": subject, "reason": refusal.reason, "detail": refusal.detail}
            if is_noise:
                self._recorder.record_thinned("noise", "refusal", **fields)
            elif refusal.reason in _STALE:
                self._recorder.record_thinned("stale", "refusal", **fields)
            else:
                self._recorder.record("refusal", **fields)
        self._reporter.receipt(subject, refusal)


def _proposal_named_by(order: bytes) -> bytes | None:
    """For the log alone, since it may be a forger's word."""
    try:
        return decode(Permit, decode(Order, order).permit.body).proposal_digest
    except Refusal:
        return None
