"""Splits delimited text into cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from edge.plane.table.cells import Fault, Line, grid_of
from edge.site.reading import shown

# The comma comes late because it also occurs inside numbers.
_DELIMITERS = "\t;\N{FULLWIDTH SEMICOLON}|\N{FULLWIDTH COMMA},"
_SEP_LINE = re.compile(r'"?sep=([^\r\n"])"?[,;\t ]*(?:\r\n?|\n)', re.IGNORECASE)
_LINES_SAMPLED = 200
_NAME_THE_ENCODING = "name the file's encoding with --encoding, such as gbk or utf-16"


def read_csv(data: bytes, encoding: str) -> tuple[list[Line], str]:
    """The grid, and the delimiter."""
    rows, delimiter = csv_rows(data, encoding)
    return grid_of(rows), delimiter


def csv_rows(data: bytes, encoding: str) -> tuple[Iterator[list[str]], str]:
    text = _decode(data, encoding)
    if declared := _SEP_LINE.match(text):
        text = text[declared.end() :]  # Excel does not count this line as a row
    delimiter = declared[1] if declared else _delimiter_of(text)
    return _rows(text, delimiter), delimiter


def _decode(data: bytes, encoding: str) -> str:
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        row = data.count(b"\n", 0, error.start) + 1
        raise Fault(
            f"row {row}: is not {encoding.removesuffix('-sig')} text; {_NAME_THE_ENCODING}"
        ) from error
    except (LookupError, ValueError) as error:
        raise Fault(f"{shown(encoding)} is not a known encoding; {_NAME_THE_ENCODING}") from error
    if "\0" in text:
        row = text.count("\n", 0, text.index("\0")) + 1
        raise Fault(f"row {row}: holds a zero byte, which text does not; {_NAME_THE_ENCODING}")
    return text.removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")


def _delimiter_of(text: str) -> str:
    """The first that most lines hold outside quotes. csv.Sniffer is misled by titles and decimal commas."""
    sample = islice(io.StringIO(text, newline=None), _LINES_SAMPLED)
    lines = [re.sub(r'"[^"]*"', "", line) for line in sample]
    counts = {delimiter: sum(delimiter in line for line in lines) for delimiter in _DELIMITERS}
    return next((delimiter for delimiter, count in counts.items() if 2 * count > max(counts.values())), ",")


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    rows_read = 0
    lines = io.StringIO(text, newline="")
    try:
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            rows_read += 1
            yield row
    except csv.Error as error:
        mend = "see that each quoted cell ends with its quote"
        raise Fault(f"row {rows_read + 1}: is not valid CSV ({error}); {mend}") from error
