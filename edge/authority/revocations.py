"""What has been ended for good."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from edge.authority.checks import CLOCK_SKEW_MS
from edge.protocol.messages import Revocation


class Ban(NamedTuple):
    """What one revocation ends. It outlives the message, and the key that signed it."""

    kind: Literal["proposal", "envelope", "created_until_ms"]
    subject: bytes | str | int

    @classmethod
    def of(cls, revocation: Revocation) -> "Ban":
        if revocation.proposal_digest is not None:
            return cls("proposal", revocation.proposal_digest)
        if revocation.envelope_id is not None:
            return cls("envelope", revocation.envelope_id)
        return cls("created_until_ms", min(revocation.issued_at_ms + CLOCK_SKEW_MS, 2**63 - 1))


class Origin(NamedTuple):
    """All that a revocation can know a proposal by.

    It is under the envelope that it names, whichever grant it came with. Otherwise the outcome would
    depend on whether the revocation or a renewal under another grant came first.
    """

    digest: bytes
    created_at_ms: int
    envelope_ref: str | None


@dataclass
class Revocations:
    _bans: set[Ban] = field(default_factory=set)
    _created_until_ms: int = -1

    def add(self, ban: Ban) -> None:
        self._bans.add(ban)
        if ban.kind == "created_until_ms":
            self._created_until_ms = max(self._created_until_ms, int(ban.subject))

    def __contains__(self, ban: Ban) -> bool:
        return ban in self._bans

    def ends(self, origin: Origin) -> bool:
        return (
            Ban("proposal", origin.digest) in self._bans
            or (origin.envelope_ref is not None and Ban("envelope", origin.envelope_ref) in self._bans)
            or origin.created_at_ms <= self._created_until_ms
        )
