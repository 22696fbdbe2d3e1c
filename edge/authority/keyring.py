"""Who signed a message. This needs no state, so the uplink can screen with the same code."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from edge.protocol.codec import decode, digest, site_named_by
from edge.protocol.messages import Approval, Body, Envelope, Grant, Order, Permit, Revocation, Signed
from edge.protocol.models import ModelOffer, ModelPiece, ModelRollback
from edge.protocol.refusals import Reason, Refusal
from edge.protocol.signing import verified_keys, wire_type
from edge.protocol.upkeep import Ack, ListedKey, Role, Time
from edge.site.connection import TrustedKey

B_co = TypeVar("B_co", bound=Body, covariant=True)
B = TypeVar("B", bound=Body)

_UPKEEP_ROLES: dict[type[Body], tuple[Role, ...]] = {
    Ack: ("permit",),
    Time: ("permit", "root"),
    ModelOffer: ("approver",),
    ModelPiece: ("approver", "permit"),  # the offer's digest vouches for it
    ModelRollback: ("approver", "permit"),
}


@dataclass(frozen=True)
class Verified(Generic[B_co]):
    """A body for this site, signed by at least one key of the right role."""

    body: B_co
    digest: bytes
    signers: frozenset[str]
    signed: Signed


@dataclass(frozen=True)
class VerifiedOrder:
    """An order whose parts, as far as it has them, are the ones that its permit names."""

    permit: Verified[Permit]
    grant: Verified[Grant] | None
    proposal_bytes: bytes | None


class Keyring:
    def __init__(self, site_id: str, keys: Iterable[TrustedKey | ListedKey]) -> None:
        self._site_id = site_id
        self._keys = {key.public_key: key for key in keys}

    def __contains__(self, public_key: bytes) -> bool:
        return public_key in self._keys

    def listing(self) -> list[dict[str, object]]:
        """Each as the fields of a ListedKey."""
        return [{"id": key.id, "role": key.role, "public_key": key.public_key} for key in self._keys.values()]

    def verify_order(self, payload: bytes, stored_proposal: bytes | None = None) -> VerifiedOrder:
        order = decode(Order, payload)
        proposal = stored_proposal if order.proposal is None else order.proposal
        permit = self._verify(order.permit, (Permit,), ("permit",))
        grant: Verified[Grant] | None = None
        if order.grant is not None:
            grant = self._verify(order.grant, (Approval, Envelope), ("approver",))
        if proposal is not None:
            # The site is checked before the digests, but bytes that may be a stranger's are not decoded yet.
            if (site_id := site_named_by(proposal)) not in (None, self._site_id):
                raise Refusal(Reason.WRONG_SITE, f"The proposal is for the site {site_id!r}.")
            if digest(proposal) != permit.body.proposal_digest:
                raise Refusal(Reason.DIGEST_MISMATCH, "The permit is for another proposal.")
        if grant is not None and grant.digest != permit.body.grant_digest:
            raise Refusal(Reason.DIGEST_MISMATCH, "The permit is for another grant.")
        return VerifiedOrder(permit, grant, proposal)

    def verify_revocation(self, payload: bytes) -> Verified[Revocation]:
        return self._verify(decode(Signed, payload), (Revocation,), ("permit", "approver"))

    def verify_upkeep(self, shape: type[B], payload: bytes) -> Verified[B]:
        """By one key. A root update or a model needs its threshold too."""
        return self._verify(decode(Signed, payload), (shape,), _UPKEEP_ROLES.get(shape, ("root",)))

    def _verify(self, signed: Signed, shapes: tuple[type[B], ...], roles: tuple[Role, ...]) -> Verified[B]:
        shape = next((shape for shape in shapes if wire_type(shape.NAME) == signed.type), None)
        if shape is None:
            wanted = " or ".join(wire_type(shape.NAME) for shape in shapes)
            raise Refusal(Reason.MALFORMED, f"This place takes an {wanted}, not {signed.type!r}.")
        keys = [self._keys[public_key] for public_key in verified_keys(signed, self._keys)]
        signers = frozenset(key.id for key in keys if key.role in roles)
        if not signers:
            raise Refusal(Reason.NOT_APPROVED, f"No {' or '.join(roles)} key signed the {shape.NAME}.")
        body = decode(shape, signed.body)
        if body.site != self._site_id:
            raise Refusal(Reason.WRONG_SITE, f"The {shape.NAME} is for the site {body.site!r}.")
        return Verified(body, digest(signed.body), signers, signed)
