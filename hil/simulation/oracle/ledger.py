"""Which permits may be in force, and which must be, from what reached the gateway and what it answered."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from hil.simulation.messages import TRY_AGAIN, Permit, Proposal, Revocation, TimeReset
from hil.simulation.oracle.clock import Doubt
from hil.simulation.world import World


@dataclass
class Account:
    """Of one proposal."""

    accepted: Permit | None = None
    lowest_rank: tuple[int, bytes] = (0, b"")  # that can still be in force
    unanswered: Counter[Permit] = field(default_factory=Counter)  # these may have reached the disk
    highest_seen: tuple[int, bytes] = (0, b"")
    may_be_dropped: bool = False  # until the next acceptance
    may_be_suspended: bool = False

    @property
    def possible(self) -> list[Permit]:
        permits = dict.fromkeys([*filter(None, [self.accepted]), *+self.unanswered])
        return [permit for permit in permits if permit.rank >= self.lowest_rank]

    @property
    def certain(self) -> Permit | None:
        is_sure = not (self.may_be_dropped or self.may_be_suspended) and self.possible == [self.accepted]
        return self.accepted if is_sure else None


class Ledger:
    def __init__(self, world: World, doubt: Doubt) -> None:
        self.accounts: dict[Proposal, Account] = {}
        self._world, self._doubt = world, doubt
        self._delivered: dict[Revocation, None] = {}  # ever
        self._in_force: dict[Revocation, None] = {}  # those accepted, and those delivered to this run
        self._accepted: dict[Revocation, None] = {}
        self._reset_seen_ms = self._void_until_ms = -1
        self._doubted_envelopes: set[str] = set()

    def is_revoked(self, proposal: Proposal) -> bool:
        return any(each.covers(proposal) for each in self._in_force)

    def may_be_revoked(self, proposal: Proposal) -> bool:
        return any(each.covers(proposal) for each in self._delivered)

    def current(self) -> Iterator[tuple[Proposal, Account]]:
        """Those that have yet to end, the one that would govern first."""
        earliest_ms = self._doubt.span_ms[0]
        unended = [proposal for proposal in self.accounts if proposal.end_ms > earliest_ms]
        for proposal in sorted(unended, key=lambda each: each.precedence, reverse=True):
            yield proposal, self.accounts[proposal]

    def see_delivered(self, meaning: Permit | Revocation | TimeReset) -> None:
        if isinstance(meaning, TimeReset):
            self._reset_seen_ms = max(self._reset_seen_ms, meaning.issued_at_ms)
            self.doubt_all()
        elif meaning.flaw:
            return
        elif isinstance(meaning, Revocation):
            self._delivered[meaning] = self._in_force[meaning] = None
        else:
            account = self.accounts.setdefault(meaning.proposal, Account())
            account.may_be_suspended |= meaning.proposal.envelope_id in self._doubted_envelopes
            account.highest_seen = max(account.highest_seen, meaning.rank)
            if self._doubt.span_ms[0] < meaning.expires_at_ms and meaning.issued_at_ms > self._void_until_ms:
                account.unanswered[meaning] += 1
            self._doubt_if_late(meaning, account)

    def see_end(self) -> None:
        """A revocation that was not answered may not have reached the disk."""
        self._in_force = dict(self._accepted)

    def doubt_all(self) -> None:
        for account in self.accounts.values():
            account.may_be_dropped = True

    def hear_deviation(self, proposal_digest: bytes) -> Permit:
        proposal, account = next(each for each in self.accounts.items() if each[0].digest == proposal_digest)
        account.may_be_suspended = True
        permit = account.accepted or next(iter(account.unanswered))
        if proposal.envelope_id and permit.grant.deviation_kw:
            self._doubted_envelopes.add(proposal.envelope_id)
            for other, its_account in self.accounts.items():
                its_account.may_be_suspended |= other.envelope_id == proposal.envelope_id
        return permit

    def hear_receipt(self, meaning: Permit | Revocation | TimeReset, reason: str | None) -> None:
        world = self._world
        if isinstance(meaning, TimeReset):
            if reason is None and meaning.issued_at_ms > self._void_until_ms:
                self._void(meaning.issued_at_ms)
        elif meaning.flaw:
            world.counts["authority", "flawed messages answered"] += 1
            if reason is None:
                world.fail("authority", f"The gateway accepted the {meaning}.")
        elif isinstance(meaning, Permit):
            self._hear_order(meaning, self.accounts[meaning.proposal], reason)
        elif reason is None:
            self._accepted[meaning] = None
        elif reason not in TRY_AGAIN:
            world.fail("revoked", f"The gateway refused the sound {meaning} as {reason}.")

    def _hear_order(self, permit: Permit, account: Account, reason: str | None) -> None:
        world, was_timely = self._world, account.unanswered[permit] > 0
        account.unanswered[permit] -= was_timely
        world.counts["authority", "late or outranked orders answered"] += (
            not was_timely or permit.rank < account.lowest_rank
        )
        if is_revoked := self.is_revoked(permit.proposal):
            world.counts["revoked", "orders answered after their revocation"] += 1
        if reason is None:
            if is_revoked:
                world.fail("revoked", f"The gateway accepted the {permit} after its revocation.")
            elif not was_timely or permit.rank < account.lowest_rank:
                world.fail(
                    "authority", f"The gateway accepted the {permit}, which was late, outranked or void."
                )
            account.accepted, account.lowest_rank = permit, permit.rank
            account.may_be_dropped = self._doubt.has_leapt or self._reset_seen_ms > self._void_until_ms
            return
        self._doubt_if_late(permit, account)
        if reason == "expired" and not self._doubt.has_leapt:
            account.lowest_rank = max(account.lowest_rank, permit.rank)
        grounds = {
            "expired": self._doubt.span_ms[1] >= permit.expires_at_ms,
            "superseded": account.highest_seen > permit.rank or permit.issued_at_ms <= self._reset_seen_ms,
            "revoked": self.may_be_revoked(permit.proposal),
            "suspended": account.may_be_suspended,
        }
        if reason not in TRY_AGAIN and not grounds.get(reason):
            world.fail("recovery", f"The gateway refused the sound {permit} as {reason}.")

    def _doubt_if_late(self, permit: Permit, account: Account) -> None:
        """A higher permit that comes too late still ends the lower one."""
        is_higher = account.accepted is None or permit.rank > account.accepted.rank
        account.may_be_dropped |= is_higher and self._doubt.span_ms[1] >= permit.expires_at_ms

    def _void(self, until_ms: int) -> None:
        self._void_until_ms = until_ms
        self._doubt.see_reset()
        self.doubt_all()
        for account in self.accounts.values():
            account.lowest_rank = max(account.lowest_rank, (until_ms + 1, b""))
