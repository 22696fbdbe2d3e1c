"""The journal's hash chain and its signed checkpoints, as a gateway, a plane and an auditor all see them."""

from hashlib import sha256
from typing import Annotated

from nacl.signing import SigningKey
from pydantic import ConfigDict, Field

from edge.protocol.codec import decode, encode
from edge.protocol.messages import Body, Digest, Signed
from edge.protocol.refusals import Reason, Refusal
from edge.protocol.signing import sign, verified_keys, wire_type

GENESIS = bytes(32)
JOURNAL_ID_BYTES = 16

JournalId = Annotated[bytes, Field(min_length=JOURNAL_ID_BYTES, max_length=JOURNAL_ID_BYTES)]


class Checkpoint(Body):
    """The gateway's word that the record `last_seq` of this journal has the hash `head`."""

    NAME = "checkpoint"
    model_config = ConfigDict(extra="ignore")
    journal: JournalId
    last_seq: Annotated[int, Field(ge=0)]
    head: Digest


def link(previous: bytes, record: bytes) -> bytes:
    """The hash of a record."""
    return sha256(previous + record).digest()


def seal(checkpoint: Checkpoint, key: SigningKey) -> bytes:
    return encode(sign(Checkpoint.NAME, encode(checkpoint), key))


def open_checkpoint(sealed: bytes, public_key: bytes) -> Checkpoint:
    """Raises a Refusal."""
    signed = decode(Signed, sealed)
    verified_keys(signed, {public_key})
    if signed.type != wire_type(Checkpoint.NAME):
        raise Refusal(Reason.MALFORMED, f"It is not a checkpoint but {signed.type!r}.")
    return decode(Checkpoint, signed.body)
