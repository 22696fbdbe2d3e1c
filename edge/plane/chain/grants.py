"""Gathering approvers' signatures on one grant, by the keys that the site itself trusts."""

from edge.authority.keyring import Verified
from edge.plane.errors import NotAllowed
from edge.plane.storage.books import Desk
from edge.protocol.codec import decode, digest, encode
from edge.protocol.messages import MAX_SIGNATURES, Approval, Envelope, Grant, Signature, Signed
from edge.protocol.refusals import Refusal
from edge.protocol.signing import verified_keys, wire_type


def body_of(signed: Signed) -> Grant:
    is_envelope = signed.type == wire_type(Envelope.NAME)
    return decode(Envelope, signed.body) if is_envelope else decode(Approval, signed.body)


def open_signed(message: bytes, shape: type[Grant]) -> Signed:
    """Raises ValueError."""
    try:
        signed = decode(Signed, message)
        if signed.type != wire_type(shape.NAME):
            raise ValueError(f"It is not an {shape.NAME}, but {signed.type!r}.")
        decode(shape, signed.body)
    except Refusal as refusal:
        raise ValueError(refusal.detail) from refusal
    return signed


def signatures(desk: Desk, signed: Signed) -> dict[str, Signature]:
    """One that verifies for each approver's id."""
    approvers = {key.public_key: key.id for key in desk.site.trust.keys if key.role == "approver"}
    found = {}
    for entry in signed.sigs:
        try:
            verified_keys(signed.model_copy(update={"sigs": [entry]}), approvers)
        except Refusal:
            continue
        found[approvers[entry.key]] = entry
    return found


def verified(desk: Desk, grant: bytes) -> Verified[Grant]:
    signed = decode(Signed, grant)
    return Verified(body_of(signed), digest(signed.body), frozenset(signatures(desk, signed)), signed)


def gather(desk: Desk, offered: Signed, held: bytes | None) -> tuple[bytes, list[str]]:
    """The grant with all its good signatures, and who they are from."""
    new, earlier = signatures(desk, offered), decode(Signed, held).sigs if held else []
    if not new or any(entry not in (*new.values(), *earlier) for entry in offered.sigs):
        raise NotAllowed(f"It is not signed by a key that {desk.site_id} trusts as an approver's.")
    signers = (signatures(desk, decode(Signed, held)) if held else {}) | new
    sigs = list(signers.values())[:MAX_SIGNATURES]
    return encode(offered.model_copy(update={"sigs": sigs})), list(signers)


def approvers_needed(desk: Desk, *, switching: bool = False, level: int = 1) -> int:
    trust = desk.site.trust
    by_site = trust.switching_approvals_needed if switching else trust.approvals_needed
    return max(by_site, desk.settings.approvals.needed, level)
