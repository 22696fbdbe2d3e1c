"""Signing keys."""

from os import PathLike
from pathlib import Path
from typing import Self

from nacl.signing import SigningKey

from edge.protocol.codec import decode, encode
from edge.protocol.messages import Body, Signed
from edge.protocol.signing import sign, wire_type
from edge.site.keyfile import read_key, write_key


class Key:
    """An Ed25519 private key. `Key()` makes a new one."""

    def __init__(self) -> None:
        self._private = SigningKey.generate()

    def __repr__(self) -> str:
        return f"<Key {self.public_hex}>"

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        key = cls()
        key._private = read_key(Path(path))
        return key

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a file that only its owner can read. Raises FileExistsError rather than replace one."""
        write_key(Path(path), self._private)

    @property
    def public_hex(self) -> str:
        """As a site file lists it."""
        return bytes(self._private.verify_key).hex()


def sign_body(body: Body, *keys: Key) -> Signed:
    return sign_bytes(body.NAME, encode(body), *keys)


def cosign(message: bytes, *keys: Key) -> bytes:
    """A `Signed`, with these keys' signatures added."""
    signed = decode(Signed, message)
    added = sign_bytes(signed.type.removeprefix(wire_type("")), signed.body, *keys).sigs
    sigs = {each.key: each for each in (*signed.sigs, *added)}
    return encode(Signed(type=signed.type, body=signed.body, sigs=list(sigs.values())))


def sign_bytes(name: str, body: bytes, *keys: Key) -> Signed:
    return sign(name, body, *(key._private for key in keys))
