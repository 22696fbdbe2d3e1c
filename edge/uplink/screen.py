"""Keeps forgeries and repeats from costing the control process more than a trickle of work."""

from enum import Enum, auto

from edge.authority.keyring import Keyring
from edge.protocol.codec import digest, pack
from edge.protocol.refusals import Refusal
from edge.protocol.upkeep import UPKEEP, Ack
from edge.uplink.allowance import Allowance, Recent

_BURST = 20
_PER_S = 5.0
_REMEMBERED = 16_384
_LARGEST_UNSCREENED_BYTES = 1024  # so that a forgery is cheap for control to refuse


class Sort(Enum):
    NEW = auto()
    RETRY = auto()  # seen before, with no final answer yet
    REPEAT = auto()
    FORGERY = auto()  # or anything else that its bytes and the keys alone refuse


class Screen:
    """Each sort of noise has an allowance of its own, so a flood of one cannot starve another."""

    def __init__(self, keyring: Keyring) -> None:
        self.dropped = 0
        self.keyring = keyring
        self._allowances = {sort: Allowance(_BURST, _PER_S) for sort in Sort}
        self._sorts: Recent[bytes, Sort] = Recent(_REMEMBERED)
        self._unanswered: Recent[bytes, bytes] = Recent(_REMEMBERED)

    def may_go_ahead(self, name: str, payload: bytes, now_s: float) -> bool:
        """With no noise about, a revocation is sure of an answer, and need not wait to be verified twice.

        It must still be sorted afterwards, which charges it to an allowance if it was noise.
        """
        return (
            name == "revocation"
            and len(payload) <= _LARGEST_UNSCREENED_BYTES
            and all(allowance.is_full(now_s) for allowance in self._allowances.values())
        )

    def sort(self, name: str, payload: bytes, now_s: float) -> Sort | Refusal | None:
        """What to pass on as, what to refuse with, or None for noise past its allowance."""
        try:
            meaning = self._meaning(name, payload)
        except Refusal as refusal:
            return refusal if self._allows(Sort.FORGERY, now_s) else None
        sort = self._sorts.get(meaning, Sort.NEW)
        if sort is not Sort.NEW and not self._allows(sort, now_s):
            return None
        if name == Ack.NAME:  # it takes no answer
            self._sorts[meaning] = Sort.REPEAT
            return sort
        self._sorts[meaning] = Sort.RETRY if sort is Sort.NEW else sort
        self._unanswered[digest(payload)] = meaning
        return sort

    def note_final_answer(self, subject: bytes) -> None:
        if meaning := self._unanswered.pop(subject, None):
            self._sorts[meaning] = Sort.REPEAT

    def _allows(self, sort: Sort, now_s: float) -> bool:
        allowed = self._allowances[sort].take(now_s)
        self.dropped += not allowed
        return allowed

    def _meaning(self, name: str, payload: bytes) -> bytes:
        """Anyone can re-encode or pad a message, so a repeat is known by what is signed."""
        if name == "revocation":
            return self.keyring.verify_revocation(payload).digest
        if name in UPKEEP:
            verified = self.keyring.verify_upkeep(UPKEEP[name], payload)
            return digest(pack([name, verified.digest, sorted(verified.signers)]))
        order = self.keyring.verify_order(payload)
        approvers = order.grant and sorted(order.grant.signers)
        return digest(pack([order.permit.digest, approvers, order.proposal_bytes is None]))
