"""An export for a spreadsheet."""

import csv
import io
import json

from edge.store.journal import Entry
from tests.audit.support import new_site
from tests.operating.support import edge

FORMULAS = [
    "=1+1",
    "+1",
    "-2+3",
    "@SUM(1)",
    "\t=1",
    "\r=1",
    " =1",
    "\uff1d1",
    "a\n=1",
    "a;=1",
    'a;"=1',
    'a",=1',
]
VALUES = ["1234e567", "007", "1/2", "TRUE", "March 1", "(5)", "$5", "#N/A"]


def exported(folder, *entries):
    edge("journal", "export", new_site(folder, *entries), "--output", folder / "out.csv")
    content = (folder / "out.csv").read_bytes().decode()
    assert content.startswith("\ufeffseq,")
    return io.StringIO(content[1:], newline="")


def test_a_record_is_a_row_with_numbers_as_numbers_and_the_rest_as_json(tmp_path):
    fields = {
        "device": "Süd",
        "p_kw": -12.5,
        "permit_digest": bytes.fromhex("1234e567"),
        "approvers": ["a", "b"],
    }
    (row,) = csv.DictReader(
        exported(tmp_path, Entry(1500, "write", fields | {"x": "a;b", "permit": bytes(9)}))
    )
    assert json.loads(row.pop("other")) == {"x": "a;b", "permit": "<9 bytes>"}
    assert {name: cell for name, cell in row.items() if cell} == {
        "seq": "1",
        "time": "1970-01-01T00:00:01.500+00:00",
        "kind": "write",
        "device": "Süd",
        "p_kw": "-12.5",
        "approvers": "a, b",
        "permit_digest": "sha256:1234e567",
    }


def test_outside_text_starts_no_formula_whatever_the_separator(tmp_path):
    names = ("device", "proposal_id", "reason", "detail", "step_id")
    entries = [Entry(0, "x", dict.fromkeys(names, text) | {"approvers": [text]}) for text in FORMULAS]
    file = exported(tmp_path, *entries)
    for separator in ",;\t":
        file.seek(0)
        cells = [cell for line in file for cell in next(csv.reader([line], delimiter=separator))]
        assert [cell for cell in cells if cell.lstrip().startswith((*"=+-@\uff1d",))] == []


def test_outside_text_is_no_number_or_date(tmp_path):
    rows = csv.DictReader(exported(tmp_path, *(Entry(0, "x", {"proposal_id": text}) for text in VALUES)))
    assert [row["proposal_id"] for row in rows] == [f"'{text}" for text in VALUES]


def test_no_cell_is_too_long_for_excel(tmp_path):
    (row,) = csv.DictReader(
        exported(tmp_path, Entry(2**62, "x", {"detail": "d" * 40_000, "y": "y" * 40_000}))
    )
    assert max(map(len, row.values())) < 32_767
    assert json.loads(row["other"]) == {"y": "<40002 characters>"}
