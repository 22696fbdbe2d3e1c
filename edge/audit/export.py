"""A journal as JSON Lines: a heading with the checkpoint, then each record's own text with its hash added."""

import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Annotated, BinaryIO, Literal

from pydantic import Field, ValidationError

from edge.audit.source import Broken, Source
from edge.protocol.messages import Message
from edge.site.reading import BadFile
from edge.store.journal import Row, Seal, to_json

MAX_LINE_BYTES = 32 * 1024 * 1024  # an admission may quote two messages of 4 MiB, in hexadecimal

_START = re.compile(rb'\{"seq": ([0-9]{1,18}), ')
_END = re.compile(rb', "chain": "([0-9a-f]{64})"\}')
_END_BYTES = 78
_CSV_START = re.compile(rb'"?seq"?[,;\t]')


class _Heading(Message):
    kind: Literal["export"]
    format: Literal[1]
    journal: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
    base_seq: Annotated[int, Field(ge=0, lt=2**63)]
    base_hash: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    checkpoint: Annotated[str, Field(pattern="^([0-9a-f]{2})*$")] | None


def export_lines(source: Source) -> Iterator[bytes]:
    """Raises Broken for a record that no line could hold."""
    yield to_json({"kind": "export", "format": 1, **source.seal._asdict()}).encode() + b"\n"
    for row in source.rows():
        if not _START.match(row.record) or not row.record.endswith(b"}") or b"\n" in row.record:
            raise Broken(f"record {row.seq} is not as the gateway writes one")
        yield b'%b, "chain": "%b"}\n' % (row.record[:-1], row.hash.hex().encode())


def seems_exported(path: Path) -> bool:
    """In either format. No site file, key or checkpoint begins so."""
    with path.open("rb") as file:
        start = file.read(1024).removeprefix(BOM_UTF8).lstrip()
    return path.suffix.lower() in (".jsonl", ".csv") or start[:1] == b"{" or bool(_CSV_START.match(start))


class ExportSource:
    counted_seq = 0

    def __init__(self, path: Path, file: BinaryIO) -> None:
        """Raises BadFile."""
        self._path, self._file = path, file
        _, line = next(self._lines(), (0, b""))
        if _CSV_START.match(line):
            raise BadFile(f"{path}: is CSV, which is only for reading; export again with --format jsonl.")
        try:
            heading = _Heading.model_validate_json(line)
        except ValidationError:
            raise BadFile(
                f"{path}: does not begin with the heading of an export in format 1; "
                "give the file as `edge journal export` wrote it, in UTF-8."
            ) from None
        checkpoint = None if heading.checkpoint is None else bytes.fromhex(heading.checkpoint)
        self.seal = Seal(
            bytes.fromhex(heading.journal), checkpoint, heading.base_seq, bytes.fromhex(heading.base_hash)
        )

    def rows(self, last: int | None = None) -> Iterator[Row]:
        lines = self._lines()
        next(lines, None)
        for number, line in deque(lines, last) if last else lines:
            start, end = _START.match(line), _END.fullmatch(line[-_END_BYTES:])
            if not (start and end):
                raise Broken(f"line {number} is not a record as exported: it is cut, edited or reformatted")
            yield Row(int(start[1]), line[:-_END_BYTES] + b"}", bytes.fromhex(end[1].decode()))

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        self._file.seek(0)
        for number in count(1):
            if not (line := self._file.readline(MAX_LINE_BYTES + 1)):
                return
            if len(line) > MAX_LINE_BYTES:
                raise BadFile(f"{self._path}: line {number} is over 32 MiB; check that this is an export.")
            if text := (line.removeprefix(BOM_UTF8) if number == 1 else line).strip():
                yield number, text
