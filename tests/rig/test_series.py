"""Measured series, from files as people and spreadsheets save them."""

import csv

import pytest
from pytest import approx

from hil.series import MAX_MIB, BadSeries, read_series

CLEAN = "time,p_kw\n2024-06-30 12:00:00,1.5\n2024-06-30 12:01:00,-2.5\n2024-06-30 12:03:00,1250.25\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
CLOCK_CHANGE = "time,p\n2024-10-27 02:00,1\n2024-10-27 02:30,2\n2024-10-27 02:00,3\n2024-10-27 02:30,4\n"


@pytest.fixture
def read(tmp_path):
    def run(content, **options):
        path = tmp_path / "pv.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_series(path, **options)

    return run


SAME = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "decimal commas": GERMAN,
    "semicolons and points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,\n  \n"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n "),
    "padding": CLEAN.replace("\n", ",,\n"),
    "a title": "Roof, east; June\n\n" + CLEAN,
    "a title with a year": "2024 export;\n" + GERMAN,
    "a title that is a date": "2024-06-30\n" + CLEAN,
    "a table of facts": "Site,Roof\nRating,5\n" + CLEAN,
    "a number for a name": CLEAN.replace("p_kw", "12"),
    "seconds": 't,p\n100,"1,5"\n160,"-2,5"\n280,"1250,25"',
    "zones": "t,p\n2024-10-27T02:59+02:00,1.5\n2024-10-27T02:00+01:00,-2.5\n2024-10-27T01:02Z,1250.25",
}


@pytest.mark.parametrize("form", SAME)
def test_straight_lines_join_the_rows_and_the_ends_hold(read, form):
    series = read(SAME[form])
    assert series.duration_s == 180
    seen = [series.at(time_s) for time_s in (-5, 0, 15, 60, 120, 180, 1e9)]
    assert seen == approx([1.5, 1.5, 0.5, -2.5, 623.875, 1250.25, 1250.25])


def test_one_row_is_a_constant(read):
    series = read("t,p\n5,7\n")
    assert (series.duration_s, series.at(-1), series.at(0), series.at(9)) == (0, 7, 7, 7)


@pytest.mark.parametrize("text", [CLOCK_CHANGE, CLOCK_CHANGE.replace("2024-10-27", "27/10/2024")])
def test_a_step_overrides_the_times(read, text):
    series = read(text, step_s=1800)
    assert (series.duration_s, series.at(0), series.at(4500)) == (5400, 1, 3.5)


def test_only_the_named_column_need_be_whole(read):
    assert read("t,note,p,q\n0,,1\n10,cloud,3,n/a\n", column="p").at(5) == 2


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (CLOCK_CHANGE, {}, "row 4 .*not after.*step_s"),
        ("t,p\n0,1\n\n0,2\n", {}, "row 4 .*not after"),
        ("t,p\n0,\n1,2\n", {}, "row 2 has an empty cell for a value"),
        ("t,p\n,1\n1,2\n", {}, "row 2 has an empty cell for a time"),
        ("t,p\n0,1\n1,NaN\n", {}, "row 3 has 'NaN'"),
        ("t,p\n0,1\n1,1e999\n", {}, "row 3 has '1e999'"),
        ("t,p\n1/7/2024,NaN\n2/7/2024,2\n", {"step_s": 60}, "row 2 has 'NaN'"),
        (CLEAN + "Total,9\n", {"step_s": 60}, "row 5 has 'Total'"),
        ("t,p\n01/02/2024,1\n", {}, "row 2 .*step_s"),
        ("t,p\n45473.5,1\n45473.75,2\n", {}, "row 2 .*spreadsheet's days"),
        ("t,p\n1719748800000,1\n", {}, "row 2 .*write seconds"),
        (CLEAN + "2024-06-30 13:00Z,1\n", {}, "row 5 .*has no zone"),
        ("t,p\n0,1,5\n", {}, "row 2 has more cells.*semicolons"),
        ("t;p\n0;950\n1;1.250\n", {}, "row 3 .*decimals or thousands"),
        ('t,p\n"1,000",1\n"2,000",2\n', {}, "row 2 .*decimals or thousands"),
        ("t;p\n0;9,5\n1;1.250\n", {}, "row 3 .*one decimal mark"),
        ("t,p,q\n0,1,2\n", {}, "set column to one of 'p', 'q'"),
        (CLEAN, {"column": "q"}, "named 'q'; set column to one of 'p_kw'"),
        ("t,p,p\n0,1,2\n", {"column": "p"}, "several columns are named 'p'"),
        ("0,1\n1,2\n", {}, "no header stands above row 1"),
        ("t,p\n", {}, "no header with rows"),
        ("", {}, "no header with rows"),
        pytest.param('t,p\n0,"1\n' + "1,2\n" * 40_000, {}, "close its quotes", id="an open quote"),
        (CLEAN.encode("utf-16"), {}, "save it as CSV UTF-8"),
        (CLEAN, {"step_s": 0}, "step_s is 0"),
    ],
)
def test_a_refusal_names_the_file_the_place_and_the_mend(read, content, options, words):
    with pytest.raises(BadSeries, match=rf"^\S*pv\.csv: .*{words}.*\.$"):
        read(content, **options)


def test_a_file_that_is_missing_or_too_large(tmp_path):
    path = tmp_path / "pv.csv"
    with pytest.raises(BadSeries, match="cannot be read"):
        read_series(path)
    with path.open("wb") as file:
        file.truncate(MAX_MIB * 2**20 + 1)
    with pytest.raises(BadSeries, match=f"larger than {MAX_MIB} MiB"):
        read_series(path)


@pytest.mark.parametrize(
    ("name", "column", "step_s"),
    [("ausgrid_customer12_2011-2012.csv", "GG", 1800), ("serf_east_1min_ac_power.csv", None, 60)],
)
def test_published_series(public_data, name, column, step_s):
    path = public_data / "timeseries" / name
    values = [float(row[-1]) for row in list(csv.reader(path.read_text().splitlines()))[1:] if row]
    series = read_series(path, column)
    assert series.duration_s == step_s * (len(values) - 1)
    assert [series.at(step_s * row) for row in range(len(values))] == values
