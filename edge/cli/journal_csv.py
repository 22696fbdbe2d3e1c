"""The journal for a spreadsheet, which must take no outside text for a formula, a number or a date."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator

from edge.audit.source import Record, Source, record_of
from edge.cli.common import inert
from edge.cli.journal_text import DIGESTS, EVIDENCE, evidence_size, iso_time
from edge.store.journal import to_json

_FIELDS = (
    *("kind", "device", "mode", "cause", "p_kw", "q_kvar", "verdict", "rule", "element", "limit", "value"),
    *("proposal_id", "originator", "approvers", "permitted_by", "reason", "detail"),
    *("proposal_digest", "permit_digest", "grant_digest"),
)
_MAX_CELL_CHARS = 32_000  # Excel holds 32,767
_MAX_OTHER_FIELD_CHARS = 4000
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_WORD_WITH_A_VALUE = re.compile(rf"(true|false)\s*$|({_MONTHS})[a-z]*\W*\d", re.IGNORECASE)
# Where lists are separated by semicolons, Excel starts a cell after each, even inside quotes.
_FORMULA_AFTER_SEMICOLON = re.compile(r';(?=[ "]*[-=+@])')


def csv_lines(source: Source) -> Iterator[bytes]:
    yield BOM_UTF8 + _line(("seq", "time", *_FIELDS, "other"))  # the mark tells Excel the encoding
    for record in map(record_of, source.rows()):
        place = record.pop("seq"), iso_time(record.pop("at_ms"))
        cells = [_cell(name, record.pop(name, None)) for name in _FIELDS]
        yield _line((*place, *cells, _other(record)))


def _line(cells: Iterable[object]) -> bytes:
    csv.writer(text := io.StringIO()).writerow(cells)
    return text.getvalue().encode()


def _cell(name: str, value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    text = _FORMULA_AFTER_SEMICOLON.sub(";'", inert(f"sha256:{text}" if name in DIGESTS else text))
    is_plain = not text or (text[0].isalpha() and not _WORD_WITH_A_VALUE.match(text))
    return (text if is_plain else f"'{text}")[:_MAX_CELL_CHARS]


def _other(fields: Record) -> str:
    for name, value in fields.items():
        if name in EVIDENCE:
            fields[name] = evidence_size(value)
        elif (size := len(to_json(value))) > _MAX_OTHER_FIELD_CHARS:
            fields[name] = f"<{size} characters>"
    return to_json(fields).replace(";", r"\u003b") if fields else ""
