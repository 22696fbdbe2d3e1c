"""Delivering a forecast model: an offer, its pieces, and taking one back."""

from typing import Annotated

from pydantic import Field

from edge.protocol.messages import Array, Body, Digest, Message, TimeMs

MAX_MODEL_BYTES = 8 * 1024 * 1024
PIECE_BYTES = 64 * 1024
MAX_PIECES = MAX_MODEL_BYTES // PIECE_BYTES
_MAX_TENSOR_BYTES = 16 * 1024


def version_of(model_digest: bytes) -> str:
    """What people know a model by."""
    return model_digest.hex()[:12]


class Tensor(Message):
    """An input or an output, and its part of the test vector as little-endian float32."""

    name: Annotated[str, Field(max_length=40)]
    shape: Annotated[Array[Annotated[int, Field(ge=0)]], Field(max_length=3)]
    test: Annotated[bytes, Field(max_length=_MAX_TENSOR_BYTES)]


class Manifest(Message):
    inputs: Annotated[Array[Tensor], Field(max_length=8)]
    outputs: Annotated[Array[Tensor], Field(max_length=8)]


class ModelOffer(Body):
    NAME = "model"
    issued_at_ms: TimeMs
    digest: Digest
    size: Annotated[int, Field(ge=1)]
    manifest: Manifest

    @property
    def piece_count(self) -> int:
        return -(-self.size // PIECE_BYTES)


class ModelPiece(Body):
    NAME = "model_piece"
    digest: Digest
    index: Annotated[int, Field(ge=0, lt=MAX_PIECES)]
    data: Annotated[bytes, Field(max_length=PIECE_BYTES)]


class ModelRollback(Body):
    """Ends every offer of that model that was issued up to this time."""

    NAME = "model_rollback"
    issued_at_ms: TimeMs
    digest: Digest


MODEL_MESSAGES: dict[str, type[Body]] = {
    shape.NAME: shape for shape in (ModelOffer, ModelPiece, ModelRollback)
}
