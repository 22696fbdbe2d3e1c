"""Answers the messages that bring a model, or take it back. Applying one twice changes nothing."""

from dataclasses import replace

from edge.advisors.models.examining import Interrupted, examine
from edge.advisors.models.library import Library
from edge.advisors.models.manifest import vector_of
from edge.advisors.models.shelf import HELD, Entry, State
from edge.advisors.models.tensors import BadModel
from edge.authority.checks import CLOCK_SKEW_MS
from edge.authority.keyring import Keyring, Verified
from edge.protocol.codec import decode, digest
from edge.protocol.messages import Signed
from edge.protocol.models import MAX_MODEL_BYTES, PIECE_BYTES, ModelOffer, ModelPiece, ModelRollback
from edge.protocol.refusals import Reason, Refusal

Standing = dict[str, object]  # for the receipt

_ENDED_FOR = {State.REFUSED: Reason.UNSUPPORTED, State.ROLLED_BACK: Reason.REVOKED}


class Delivery:
    def __init__(self, library: Library, keyring: Keyring, approvals_needed: int) -> None:
        self._library, self._shelf, self._approvals_needed = library, library.shelf, approvals_needed
        self._keyring = keyring

    def drop_unsigned(self) -> None:
        """After a change of keys, a model stays only if its remaining signers suffice."""
        for state in reversed(HELD):  # the previous one first, lest it be put in charge
            if entry := self._shelf.in_state(state):
                try:
                    self._verified(entry.offer)
                except Refusal as refusal:
                    with self._library.change():
                        self._library.move(entry, State.KEY_REMOVED, refusal.detail)

    def take(self, name: str, payload: bytes, now_ms: int | None) -> Standing:
        """Raises a Refusal."""
        if name == ModelRollback.NAME:
            return self._roll_back(self._keyring.verify_upkeep(ModelRollback, payload), now_ms)
        if now_ms is None:
            raise Refusal(Reason.CLOCK_UNTRUSTED, "The gateway's clock has not been confirmed since boot.")
        if name == ModelOffer.NAME:
            entry = self._take_offer(payload, now_ms)
        else:
            entry = self._take_piece(self._keyring.verify_upkeep(ModelPiece, payload).body)
        missing = []
        if entry.state is State.RECEIVING:
            offer = _offer_of(entry)
            if not (missing := self._shelf.missing(entry.digest, offer.piece_count)):
                self._unpack(entry, offer, now_ms)
        if entry.state not in HELD:
            reason = _ENDED_FOR.get(entry.state, Reason.SUPERSEDED)
            raise Refusal(reason, f"The model was {entry.state.replace('_', ' ')}. {entry.detail}")
        return {"state": entry.state.value, "missing": missing}

    def _verified(self, payload: bytes) -> Verified[ModelOffer]:
        offer = self._keyring.verify_upkeep(ModelOffer, payload)
        if (count := len(offer.signers)) < self._approvals_needed:
            raise Refusal(
                Reason.NOT_APPROVED, f"A model needs {self._approvals_needed} approvers and has {count}."
            )
        return offer

    def _take_offer(self, payload: bytes, now_ms: int) -> Entry:
        verified = self._verified(payload)
        offer = verified.body
        _check_offer(offer, now_ms)
        if offer.issued_at_ms <= self._shelf.rolled_back_until_ms(offer.digest):
            raise Refusal(Reason.REVOKED, "The model has been rolled back since this offer.")
        known = self._shelf.find(offer.digest)
        if known and offer.issued_at_ms <= known.issued_at_ms:
            return known
        # One that is dated ahead, as after a jump of the clock, must not keep all others out.
        rivals = [each for each in self._shelf.entries() if each.issued_at_ms <= now_ms + CLOCK_SKEW_MS]
        if rivals and (offer.issued_at_ms, offer.digest) < (rivals[0].issued_at_ms, rivals[0].digest):
            raise Refusal(Reason.SUPERSEDED, "A later model has been offered.")
        entry = Entry(offer.digest, payload, offer.issued_at_ms)
        with self._library.change():
            if known and known.state in HELD:  # signed anew, it keeps its standing
                entry = replace(known, offer=payload, issued_at_ms=offer.issued_at_ms)
            self._library.move(entry, entry.state, entry.detail, signers=sorted(verified.signers))
        return entry

    def _take_piece(self, piece: ModelPiece) -> Entry:
        if (entry := self._shelf.find(piece.digest)) is None:
            raise Refusal(Reason.UNKNOWN_PROPOSAL, "The gateway lacks the model's offer; send that first.")
        if entry.state is State.RECEIVING:
            if not 0 < len(piece.data) == min(_offer_of(entry).size - piece.index * PIECE_BYTES, PIECE_BYTES):
                raise Refusal(Reason.MALFORMED, f"The model has no piece {piece.index} of that length.")
            with self._library.change():
                self._shelf.save_piece(piece.digest, piece.index, piece.data)
        return entry

    def _unpack(self, entry: Entry, offer: ModelOffer, now_ms: int) -> None:
        if digest(model := self._shelf.file(entry.digest)) != entry.digest:
            with self._library.change():
                self._shelf.drop_pieces(entry.digest)
            raise Refusal(Reason.DIGEST_MISMATCH, "The pieces are not the model that was offered.")
        try:
            examine(model, "check", offer.manifest)
        except Interrupted as fault:
            raise Refusal(Reason.BUSY, f"The model could not be tried. {fault}") from None
        except BadModel as fault:
            state, detail = State.REFUSED, str(fault)
        else:
            state, detail, entry.arrived_at_ms = State.SHADOW, "", now_ms
        with self._library.change():
            self._library.move(entry, state, detail)

    def _roll_back(self, rollback: Verified[ModelRollback], now_ms: int | None) -> Standing:
        """Like a revocation, it needs no trusted clock, and may come ahead of its model."""
        body = rollback.body
        entry = self._shelf.find(body.digest)
        until_ms = body.issued_at_ms if now_ms is None else min(body.issued_at_ms, now_ms + CLOCK_SKEW_MS)
        with self._library.change():
            self._shelf.save_rollback(body.digest, until_ms)
            if entry and entry.state in HELD and entry.issued_at_ms <= body.issued_at_ms:
                self._library.move(entry, State.ROLLED_BACK, signers=sorted(rollback.signers))
        active = self._shelf.in_state(State.ACTIVE)
        return {
            "state": entry and entry.state.value,
            "active": active.digest if active and active.serves else None,
        }


def _offer_of(entry: Entry) -> ModelOffer:
    return decode(ModelOffer, decode(Signed, entry.offer).body)


def _check_offer(offer: ModelOffer, now_ms: int) -> None:
    if offer.size > MAX_MODEL_BYTES:
        raise Refusal(Reason.TOO_LARGE, f"The model has {offer.size} bytes; the limit is {MAX_MODEL_BYTES}.")
    try:
        vector_of(offer.manifest)
    except BadModel as fault:
        raise Refusal(Reason.UNSUPPORTED, str(fault)) from None
    if offer.issued_at_ms > now_ms + CLOCK_SKEW_MS:
        raise Refusal(Reason.NOT_YET_VALID, "The offer is dated ahead of the gateway's clock.")
