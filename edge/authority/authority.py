"""Which plans have authority: one state machine, with time passed in.

Invariants:
- Every held plan passed every check against the present keys, and is neither revoked nor suspended.
- A proposal is held under the highest permit seen for it, or not at all.
- `judge` changes nothing. Authority is given only by `apply`, which the caller delays until the ruling
  is on disk. It is taken away at once: by `revoke`, `trust` and `void_permits`, and by a late ruling.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from edge.authority import checks
from edge.authority.keyring import Keyring, VerifiedOrder
from edge.authority.plan import Plan, Schedule
from edge.authority.revocations import Ban, Origin, Revocations
from edge.authority.scope import check_scope
from edge.protocol.refusals import Reason, Refusal
from edge.site.site import Site

MAX_HELD_PLANS = 64

Endings = list[tuple[Plan, Refusal]]


class HighestPermit(NamedTuple):
    origin: Origin
    rank: tuple[int, bytes]

    @classmethod
    def of(cls, plan: Plan) -> "HighestPermit":
        origin = Origin(plan.digest, plan.proposal.created_at_ms, plan.proposal.envelope_ref)
        return cls(origin, (plan.permit.body.issued_at_ms, plan.permit.digest))


class StoredOrder(NamedTuple):
    proposal_digest: bytes
    permit_digest: bytes
    renewal: bytes
    proposal_bytes: bytes


@dataclass
class Memory:
    """What an Authority needs in order to go on after a restart."""

    orders: list[StoredOrder] = field(default_factory=list)
    highest: list[HighestPermit] = field(default_factory=list)
    envelope_digests: dict[str, bytes] = field(default_factory=dict)
    bans: list[Ban] = field(default_factory=list)


@dataclass(frozen=True)
class Ruling:
    """A new highest permit. If it came too late it grants nothing, but still ends the lower one."""

    plan: Plan
    late: bool
    footing: object = None  # the keys and the clock that it was judged by
    is_spent: bool = False  # it renews a plan that has run its course, so only its rank is kept


class Authority:
    def __init__(self, site: Site, keyring: Keyring | None = None) -> None:
        self._site = site
        self.keyring = keyring or Keyring(site.id, site.trust.keys)
        self.revocations = Revocations()
        self._void_until_ms = -1
        self._held: dict[bytes, Plan] = {}
        self._highest: dict[bytes, HighestPermit] = {}
        self._envelope_digests: dict[str, bytes] = {}

    @property
    def plans(self) -> list[Plan]:
        """The held plans, the one that would govern first."""
        return sorted(self._held.values(), key=lambda plan: plan.precedence, reverse=True)

    def restore(self, memory: Memory) -> dict[StoredOrder, Refusal]:
        """Verifies each order again, as the site file may have changed. Returns those that now fail."""
        self._highest = {highest.origin.digest: highest for highest in memory.highest}
        self._envelope_digests = dict(memory.envelope_digests)
        for ban in memory.bans:
            self.revocations.add(ban)
        dropped = {}
        for order in memory.orders:
            try:
                plan = self._complete(self.keyring.verify_order(order.renewal, order.proposal_bytes))
                self._check(plan)
                self._check_not_outranked(plan)
                self._held[plan.digest] = plan
            except Refusal as refusal:
                dropped[order] = refusal
        return dropped

    def judge(self, payload: bytes, now_ms: int | None) -> Ruling | None:
        """Raises a Refusal, or returns None for a repeat that still passes. `now_ms` is None if untrusted."""
        plan = self._complete(self.keyring.verify_order(payload))
        self._check(plan)
        if now_ms is None:
            raise Refusal(Reason.CLOCK_UNTRUSTED, "The gateway's clock has not been confirmed since boot.")
        checks.check_not_dated_ahead(plan, now_ms)

        rank, seen = HighestPermit.of(plan).rank, self._highest.get(plan.digest)
        if now_ms >= plan.permit.body.expires_at_ms:
            may_end_another = plan.permit.body.issued_at_ms >= self._forgettable_before_ms(now_ms)
            if may_end_another and (seen is None or rank > seen.rank):
                return Ruling(plan, late=True)
            raise expired()
        self._check_not_outranked(plan)
        if seen is not None and rank == seen.rank and (plan.digest in self._held or plan.is_over(now_ms)):
            return None
        if plan.digest not in self._held and len(self._held) >= MAX_HELD_PLANS:
            raise Refusal(Reason.BUSY, f"The gateway already holds {MAX_HELD_PLANS} plans.")
        is_spent = seen is not None and plan.digest not in self._held and plan.is_over(now_ms)
        return Ruling(plan, late=False, footing=self._footing, is_spent=is_spent)

    def apply(self, ruling: Ruling) -> Refusal | None:
        """Returns why the plan is not held: an ending may have overtaken it on its way to disk."""
        plan = ruling.plan
        self._highest[plan.digest] = HighestPermit.of(plan)
        if ruling.late:
            self._held.pop(plan.digest, None)
            return expired()
        if ruling.is_spent:
            return None
        if plan.envelope:
            self._envelope_digests[plan.envelope.id] = plan.grant.digest
        self._held[plan.digest] = plan
        return self._check_again(plan) if ruling.footing != self._footing else self._drop_if_banned(plan)

    def revoke(self, ban: Ban) -> Endings:
        self.revocations.add(ban)
        return [(plan, refusal) for plan in self.plans if (refusal := self._drop_if_banned(plan))]

    def trust(self, keyring: Keyring) -> Endings:
        """Takes up another set of keys. A plan stays only if its remaining signers suffice."""
        self.keyring = keyring
        return [(plan, refusal) for plan in self.plans if (refusal := self._check_again(plan))]

    def void_permits(self, issued_until_ms: int) -> list[Plan]:
        """For a reset of the clock. In the wrong future it forgot how older permits rank."""
        self._void_until_ms = issued_until_ms
        return self.drop_all()

    def drop_all(self) -> list[Plan]:
        return self._drop(self.plans)

    def drop_finished(self, now_ms: int) -> list[Plan]:
        """Lets go of the plans that can never govern again, and returns them."""
        return self._drop(plan for plan in self.plans if plan.is_over(now_ms))

    def forget_old_permits(self, now_ms: int) -> int | None:
        """Returns the cutoff, if any was issued before it."""
        cutoff_ms = self._forgettable_before_ms(now_ms)
        old = [digest for digest, highest in self._highest.items() if highest.rank[0] < cutoff_ms]
        for digest in old:
            del self._highest[digest]
        return cutoff_ms if old else None

    def _forgettable_before_ms(self, now_ms: int) -> int:
        """After max_hold_s a permit has lapsed, and so has every lower one."""
        return now_ms - math.ceil(self._site.trust.max_hold_s * 1000)

    def _drop(self, plans: Iterable[Plan]) -> list[Plan]:
        return [self._held.pop(plan.digest) for plan in plans]

    def _complete(self, order: VerifiedOrder) -> Plan:
        """Fills in what a renewal leaves out."""
        permit = order.permit.body
        schedule = held.schedule if (held := self._held.get(permit.proposal_digest)) else None
        if schedule is None and order.proposal_bytes is not None:
            schedule = Schedule(order.proposal_bytes)
        # Copies of one envelope may differ in their signers, so a plan keeps the copy that it came with.
        holders = [*filter(None, [held]), *self._held.values()]
        held_grants = (plan.grant for plan in holders if plan.grant.digest == permit.grant_digest)
        grant = order.grant or next(held_grants, None)
        if schedule is not None and grant is not None:
            return Plan(schedule, grant, order.permit)
        if seen := self._highest.get(permit.proposal_digest):
            _raise_any(self.revocations.refusal(seen.origin))
        raise Refusal(Reason.UNKNOWN_PROPOSAL, "The gateway lacks the proposal or its grant; send both.")

    def _check(self, plan: Plan) -> None:
        """The protocol's checks, in its sequence, up to those that need the time."""
        checks.check_parts_agree(plan, self._site)
        if plan.envelope and self._envelope_digests.get(plan.envelope.id) not in (None, plan.grant.digest):
            raise Refusal(Reason.DIGEST_MISMATCH, f"Another envelope has used the id {plan.envelope.id!r}.")
        checks.check_approvers(plan, self._site)
        checks.check_references(plan, self._site)
        check_scope(plan, self._site)
        checks.check_enforceable(plan, self._site)
        _raise_any(self._ban_on(plan))
        checks.check_terms(plan, self._site)

    def _check_not_outranked(self, plan: Plan) -> None:
        if (seen := self._highest.get(plan.digest)) and HighestPermit.of(plan).rank < seen.rank:
            raise Refusal(Reason.SUPERSEDED, "A higher permit for this proposal has been seen.")
        if plan.permit.body.issued_at_ms <= self._void_until_ms:
            raise Refusal(Reason.SUPERSEDED, "The clock has been reset since this permit was issued.")

    def _check_again(self, plan: Plan) -> Refusal | None:
        """Of a held plan, which is dropped if it fails."""
        try:
            plan = self._complete(self.keyring.verify_order(plan.as_renewal()))
            checks.check_approvers(plan, self._site)
            self._check_not_outranked(plan)
        except Refusal as refusal:
            del self._held[plan.digest]
            return refusal
        self._held[plan.digest] = plan
        return self._drop_if_banned(plan)

    def _drop_if_banned(self, plan: Plan) -> Refusal | None:
        if refusal := self._ban_on(plan):
            del self._held[plan.digest]
        return refusal

    def _ban_on(self, plan: Plan) -> Refusal | None:
        return self.revocations.refusal(HighestPermit.of(plan).origin, plan.grant.body.issued_at_ms)

    @property
    def _footing(self) -> tuple[Keyring, int]:
        return self.keyring, self._void_until_ms


def _raise_any(refusal: Refusal | None) -> None:
    if refusal:
        raise refusal


def expired() -> Refusal:
    return Refusal(Reason.EXPIRED, "The permit had expired when it arrived.")
