"""Why a gateway says no."""

from enum import StrEnum

_MAX_DETAIL_CHARS = 400


class Reason(StrEnum):
    UNKNOWN_PROPOSAL = "unknown_proposal"
    UNKNOWN_KEY = "unknown_key"
    NOT_YET_VALID = "not_yet_valid"
    CLOCK_UNTRUSTED = "clock_untrusted"
    STORE_FAILED = "store_failed"
    BUSY = "busy"

    MALFORMED = "malformed"
    TOO_LARGE = "too_large"
    UNSUPPORTED = "unsupported"
    BAD_SIGNATURE = "bad_signature"
    WRONG_SITE = "wrong_site"
    DIGEST_MISMATCH = "digest_mismatch"
    NOT_APPROVED = "not_approved"
    SELF_APPROVED = "self_approved"
    NO_LINEAGE = "no_lineage"
    UNKNOWN_TARGET = "unknown_target"
    OUTSIDE_SCOPE = "outside_scope"
    REVOKED = "revoked"
    SUSPENDED = "suspended"
    TOO_LONG = "too_long"
    EXPIRED = "expired"
    SUPERSEDED = "superseded"


TRY_AGAIN = frozenset(
    {
        Reason.UNKNOWN_PROPOSAL,
        Reason.UNKNOWN_KEY,
        Reason.NOT_YET_VALID,
        Reason.CLOCK_UNTRUSTED,
        Reason.STORE_FAILED,
        Reason.BUSY,
    }
)


class Refusal(Exception):
    """A reason for the sender's program, and a sentence for a person."""

    def __init__(self, reason: Reason, detail: str) -> None:
        self.reason = reason
        self.detail = detail[:_MAX_DETAIL_CHARS]  # it may quote a stranger's text
        super().__init__(f"{reason}: {self.detail}")
