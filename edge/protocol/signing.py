"""Ed25519 over DSSE's pre-authentication encoding. Bytes are verified as received, never re-encoded."""

from collections.abc import Container

from nacl.exceptions import BadSignatureError
from nacl.signing import SigningKey, VerifyKey

from edge.protocol.messages import Signature, Signed
from edge.protocol.refusals import Reason, Refusal


def wire_type(name: str) -> str:
    return f"edge.v1.{name}"


def sign(name: str, body: bytes, *keys: SigningKey) -> Signed:
    statement = _statement(wire_type(name), body)
    sigs = [Signature(key=bytes(key.verify_key), sig=key.sign(statement).signature) for key in keys]
    return Signed(type=wire_type(name), body=body, sigs=sigs)


def verified_keys(signed: Signed, trusted: Container[bytes]) -> frozenset[bytes]:
    """The trusted public keys whose signatures verify. Raises a Refusal if there is none."""
    named = [entry for entry in signed.sigs if entry.key in trusted]
    if not named:
        raise Refusal(Reason.UNKNOWN_KEY, f"No trusted key is named on the {signed.type}.")
    statement = _statement(signed.type, signed.body)
    keys = frozenset(entry.key for entry in named if _verifies(entry, statement))
    if not keys:
        raise Refusal(Reason.BAD_SIGNATURE, f"No signature on the {signed.type} verifies.")
    return keys


def _statement(type_: str, body: bytes) -> bytes:
    type_bytes = type_.encode()
    return b"DSSEv1 %d %b %d %b" % (len(type_bytes), type_bytes, len(body), body)


def _verifies(entry: Signature, statement: bytes) -> bool:
    try:
        VerifyKey(entry.key).verify(statement, entry.sig)
    except BadSignatureError:
        return False
    return True
