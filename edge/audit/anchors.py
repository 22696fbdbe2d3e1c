"""What an auditor brings from elsewhere: the gateway's public key, and checkpoints."""

import re
from contextlib import suppress
from pathlib import Path

from edge.audit.export import ExportSource, seems_exported
from edge.protocol.codec import decode
from edge.protocol.messages import Signed
from edge.protocol.refusals import Refusal
from edge.site.reading import BadFile

_KEY = re.compile("[0-9a-fA-F]{64}")
_MAX_CHARS = 65_536


def read_public_key(hex_or_path: str) -> bytes:
    """Raises BadFile."""
    text, mend = (
        hex_or_path.strip(),
        "give --key the gateway's gateway.pub, or the 64 hexadecimal digits in it",
    )
    try:
        text = text if _KEY.fullmatch(text) else _text(Path(hex_or_path))
    except OSError as error:
        raise BadFile(f"{hex_or_path}: cannot be read ({error.strerror}); {mend}.") from None
    if not _KEY.fullmatch(text):
        raise BadFile(f"{hex_or_path}: is not a public key in UTF-8 text; {mend}.")
    return bytes.fromhex(text)


def read_checkpoint(path: Path) -> bytes:
    """Still sealed. Raises BadFile."""
    mend = "give what `edge journal checkpoint` printed, a batch's checkpoint.hex(), or an export"
    try:
        with suppress(ValueError, Refusal):
            if path.is_file() and seems_exported(path):
                with path.open("rb") as file:
                    sealed = ExportSource(path, file).seal.checkpoint or b""
            else:
                sealed = bytes.fromhex("".join(_text(path).split()))  # mail wraps long lines
            decode(Signed, sealed)
            return sealed
    except OSError as error:
        raise BadFile(f"{path}: cannot be read ({error.strerror}); {mend}.") from None
    raise BadFile(f"{path}: does not hold one checkpoint in hexadecimal, as UTF-8 text; {mend}.")


def _text(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_MAX_CHARS).strip()
