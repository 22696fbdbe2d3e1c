"""Plans in xlsx workbooks, built here."""

from datetime import date, datetime, time, timedelta
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from edge.plane.table import Table, read_table
from edge.site.reading import BadFile
from tests.plane.test_table import DAY, PLAN, QUARTER_MS, TARGETS

SHEET_PART = "xl/worksheets/sheet1.xml"
HEADER = ["time", "battery (kW)"]


def rows(values=(1.5, None, -1200)):
    return [HEADER, *([datetime(2027, 1, 5, 0, 15 * index), value] for index, value in enumerate(values))]


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for name, lines in sheets.items():
        sheet = book.create_sheet(name)
        for line in lines:
            sheet.append(line)
    return book


@pytest.fixture
def read(tmp_path):
    def read(book, patch=(b"", b""), **options):
        """`patch` writes into the first sheet what openpyxl cannot."""
        book.save(tmp_path / "saved.xlsx")
        path = tmp_path / "plan.xlsx"
        with ZipFile(tmp_path / "saved.xlsx") as saved, ZipFile(path, "w", ZIP_DEFLATED) as patched:
            assert patch[0] in saved.read(SHEET_PART)
            for name in saved.namelist():
                patched.writestr(
                    name, saved.read(name).replace(*patch) if name == SHEET_PART else saved.read(name)
                )
        return read_table(path, TARGETS, zone="Asia/Shanghai", **options)

    return read


@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH])
@pytest.mark.parametrize(
    "lines",
    [
        rows(),
        rows(("1,5", None, -1200)),
        [HEADER, *([when - timedelta(milliseconds=4), value] for when, value in rows()[1:])],
        [["date", *HEADER], *([DAY, when.time(), value] for when, value in rows()[1:])],
        [[], *([None, *line] for line in rows()), [None, "Total", "=SUM(C3:C5)"]],
        list(zip(*rows(), strict=True)),
    ],
)
def test_date_and_time_cells_give_the_plan(read, lines, epoch):
    book = workbook(Plan=lines)
    book.epoch = epoch
    assert read(book) == PLAN


@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH])
@pytest.mark.parametrize("number_format", ["h:mm", "[h]:mm"])
def test_96_points_filled_down_to_24_00(read, number_format, epoch):
    book = workbook(Plan=[HEADER, *([point * 0.010416666, 1.234] for point in range(1, 97))])
    book.epoch = epoch
    for cell in book["Plan"]["A"]:
        cell.number_format = number_format
    assert read(book, day=DAY) == Table(PLAN.start_ms, QUARTER_MS, {"battery": {"p_kw": [1.234] * 96}})


def test_a_merged_cell_holds_for_all_that_it_covers(read):
    steps = [[date(2027, 1, 5), time(0), 1, 2], [None, time(1), None, 3]]
    book = workbook(Plan=[["battery"], ["日期", "时间", "battery"], [None, None, "MW", "kvar"], *steps])
    for cells in ("A1:D1", "A2:A3", "B2:B3", "C2:D2", "A4:A5", "C4:C5"):
        book["Plan"].merge_cells(cells)
    assert read(book).values == {"battery": {"p_kw": [1000, 1000], "q_kvar": [2, 3]}}


def test_a_formula_gives_its_stored_result(read):
    book = workbook(Plan=rows(("=3/2", None, -1200)))
    assert read(book, patch=(b"</f><v />", b"</f><v>1.5</v>")) == PLAN
    for placeholder in (b"<v />", b"<v>0</v>"):
        with pytest.raises(
            BadFile, match="sheet 'Plan', row 2, column B: '=3/2' is a formula with no stored"
        ):
            read(book, patch=(b"</f><v />", b"</f>" + placeholder))


def test_a_formula_that_gave_empty_text_is_an_empty_cell(read):
    assert read(workbook(Plan=rows((1.5, '=""', -1200))), patch=(b'r="B3"', b'r="B3" t="str"')) == PLAN


def test_a_size_stated_too_small_loses_no_steps(read):
    assert read(workbook(Plan=rows()), patch=(b'ref="A1:B4"', b'ref="A1:B3"')) == PLAN


@pytest.mark.parametrize(
    ("value", "number_format", "cause"),
    [
        ("#DIV/0!", "General", "is a spreadsheet error"),
        (True, "General", "is not a number"),
        (0.5, "0%", "is not a number"),
        (DAY, "d-mmm", "is not a number"),
        ("1.234", "@", "could be 1234 or 1.234"),
    ],
)
def test_a_cell_that_is_no_power_is_refused(read, value, number_format, cause):
    book = workbook(Plan=rows((1.5, value, 3)))
    book["Plan"]["B3"].number_format = number_format
    with pytest.raises(BadFile, match=f"row 3, column B: .* {cause}"):
        read(book)


def test_the_plan_is_the_one_visible_sheet_that_looks_like_one(read):
    book = workbook(Notes=[["Checked", DAY]], Old=rows((7, 8)), Plan=rows(), Empty=[])
    with pytest.raises(BadFile, match="sheets 'Old', 'Plan' could each be the plan; name one with --sheet"):
        read(book)
    with pytest.raises(BadFile, match="has no sheet 'plna'; after --sheet, write Plan"):
        read(book, sheet="plna")
    book["Old"].sheet_state = "hidden"
    assert read(book) == PLAN
    assert read(book, sheet="Old").values == {"battery": {"p_kw": [7, 8]}}


def test_a_workbook_that_unpacks_too_far_is_refused(read):
    with pytest.raises(BadFile, match="unpacks to more than 32 MiB"):
        read(workbook(Plan=rows()), patch=(b"<sheetData>", b"<sheetData>" + b" " * 2**25))


def test_a_damaged_workbook_is_refused(read):
    with pytest.raises(BadFile, match="is not a readable xlsx workbook"):
        read(workbook(Plan=rows()), patch=(b"</sheetData>", b""))
