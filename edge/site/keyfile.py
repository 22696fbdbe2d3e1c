"""An Ed25519 private key on disk: its seed as 64 hexadecimal digits, readable by the owner alone."""

import os
import tempfile
from pathlib import Path

from nacl.signing import SigningKey

from edge.site.reading import BadFile


def read_key(path: Path) -> SigningKey:
    try:
        return SigningKey(bytes.fromhex(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise BadFile(f"{path}: cannot be read ({error.strerror}); give the path of a key file.") from None
    except ValueError:
        raise BadFile(f"{path}: is not a private key of 64 hexadecimal digits; restore it.") from None


def write_key(path: Path, key: SigningKey) -> None:
    """Whole or not at all, even across a power cut, and never over another file."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(bytes(key).hex() + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, path)


def is_open_to_others(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o077)
