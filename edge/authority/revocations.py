"""What has been ended for good."""

from functools import cached_property
from typing import Literal, NamedTuple

from edge.authority.checks import CLOCK_SKEW_MS
from edge.protocol.codec import digest
from edge.protocol.messages import Revocation
from edge.protocol.refusals import Reason, Refusal

_LONGEST_KEPT_ID = 200
_CUTOFFS = ("created_until_ms", "made_until_ms")


class Ban(NamedTuple):
    """What has been ended. It outlives any message that asked for it, and the key that signed that."""

    kind: Literal[
        "proposal",
        "envelope",
        "suspended_proposal",
        "suspended_envelope",
        "created_until_ms",  # every proposal up to then
        "made_until_ms",  # every grant too: the store was lost, and with it what they had been used for
        "lifted_ms",  # not a ban: root keys have put an earlier cutoff in the place of this one
    ]
    subject: bytes | str | int

    @classmethod
    def on_envelope(cls, kind: Literal["envelope", "suspended_envelope"], envelope_id: str) -> "Ban":
        """Bans are kept for good, and an id can run to megabytes."""
        return cls(
            kind, envelope_id if len(envelope_id) <= _LONGEST_KEPT_ID else digest(envelope_id.encode())
        )

    @classmethod
    def of(cls, revocation: Revocation) -> "Ban":
        if revocation.proposal_digest is not None:
            return cls("proposal", revocation.proposal_digest)
        if revocation.envelope_id is not None:
            return cls.on_envelope("envelope", revocation.envelope_id)
        return cls("created_until_ms", min(revocation.issued_at_ms + CLOCK_SKEW_MS, 2**63 - 1))


class Origin(NamedTuple):
    """All that a revocation can know a proposal by.

    It is under the envelope that it names, whichever grant it came with. Otherwise the outcome would
    depend on whether the revocation or a renewal under another grant came first.
    """

    digest: bytes
    created_at_ms: int
    envelope_ref: str | None


class Revocations:
    """A set, so the sequence in which bans arrive makes no difference."""

    def __init__(self) -> None:
        self._bans: set[Ban] = set()
        self._cutoffs: set[Ban] = set()  # those that stand

    def add(self, ban: Ban) -> None:
        self._bans.add(ban)
        if ban.kind in _CUTOFFS and not self._is_lifted(ban):
            self._cutoffs.add(ban)
        elif ban.kind == "lifted_ms":
            self._cutoffs -= {Ban("created_until_ms", ban.subject), Ban("made_until_ms", ban.subject)}
        vars(self).pop("_until_ms", None)

    def __contains__(self, ban: Ban) -> bool:
        return ban in self._bans

    def ban_for(self, revocation: Revocation, now_ms: int) -> Ban:
        """A lifted cutoff is void only while it lies ahead, or a thief could use up the honest dates."""
        ban = Ban.of(revocation)
        while self._is_lifted(ban) and revocation.issued_at_ms <= now_ms + CLOCK_SKEW_MS:
            ban = ban._replace(subject=int(ban.subject) + 1)
        return ban

    def lowering(self, to_ms: int) -> list[Ban]:
        """What to add so that cutoffs far after this time come down to it. An honest one is never so far."""
        later = sorted(ban for ban in self._cutoffs if int(ban.subject) > to_ms + 2 * CLOCK_SKEW_MS)
        while Ban("lifted_ms", to_ms) in self._bans:
            to_ms += 1
        earlier = [Ban(kind, to_ms) for kind in dict.fromkeys(ban.kind for ban in later)]
        return [*earlier, *(Ban("lifted_ms", ban.subject) for ban in later if ban.subject != to_ms)]

    def refusal(self, origin: Origin, granted_at_ms: int | None = None) -> Refusal | None:
        bans, envelope_id = self._bans, origin.envelope_ref
        if (
            Ban("proposal", origin.digest) in bans
            or (envelope_id is not None and Ban.on_envelope("envelope", envelope_id) in bans)
            or origin.created_at_ms <= self._until_ms["created_until_ms"]
        ):
            return Refusal(Reason.REVOKED, "The proposal has been revoked.")
        made_ms = origin.created_at_ms if granted_at_ms is None else min(origin.created_at_ms, granted_at_ms)
        if made_ms <= self._until_ms["made_until_ms"]:
            return Refusal(
                Reason.REVOKED, "The proposal or its grant predates the loss of the gateway's store."
            )
        if envelope_id is not None and Ban.on_envelope("suspended_envelope", envelope_id) in bans:
            return Refusal(Reason.SUSPENDED, "The envelope is suspended, as its plans kept deviating.")
        if Ban("suspended_proposal", origin.digest) in bans:
            return Refusal(Reason.SUSPENDED, "The site deviated from this plan, which now needs a review.")
        return None

    @cached_property
    def _until_ms(self) -> dict[str, int]:
        return {
            kind: max((int(ban.subject) for ban in self._cutoffs if ban.kind == kind), default=-1)
            for kind in _CUTOFFS
        }

    def _is_lifted(self, ban: Ban) -> bool:
        return Ban("lifted_ms", ban.subject) in self._bans
