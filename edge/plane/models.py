"""The messages that bring a gateway a forecast model, or take one back."""

from edge.plane.keys import Key, sign_body
from edge.plane.orders import or_now
from edge.protocol.codec import decode, digest, encode
from edge.protocol.models import PIECE_BYTES, Manifest, ModelOffer, ModelPiece, ModelRollback


def offer_model(site: str, model: bytes, *approvers: Key, now_ms: int | None = None) -> bytes:
    """Runs the ONNX file once, for its manifest. Raises ValueError for one that a gateway would refuse.

    `cosign` adds approvers who are elsewhere. It needs the `model` extra.
    """
    # These import NumPy, which one who only sends orders never needs.
    from edge.advisors.models.examining import Interrupted, examine
    from edge.advisors.models.tensors import BadModel

    try:
        manifest = decode(Manifest, examine(model, "manifest"))
    except (BadModel, Interrupted) as fault:
        raise ValueError(str(fault)) from None
    offer = ModelOffer(
        site=site, issued_at_ms=or_now(now_ms), digest=digest(model), size=len(model), manifest=manifest
    )
    return encode(sign_body(offer, *approvers))


def piece_of(site: str, model: bytes, index: int, key: Key) -> bytes:
    data = model[index * PIECE_BYTES : (index + 1) * PIECE_BYTES]
    return encode(sign_body(ModelPiece(site=site, digest=digest(model), index=index, data=data), key))


def rollback_of(site: str, model_digest: bytes, key: Key, now_ms: int | None = None) -> bytes:
    return encode(sign_body(ModelRollback(site=site, issued_at_ms=or_now(now_ms), digest=model_digest), key))
