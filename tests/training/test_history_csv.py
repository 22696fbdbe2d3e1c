from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from pytest import approx

from edge.site.reading import BadFile
from edge.training.history_csv import CsvForm, read_history_csv, rows
from tests.training.support import BERLIN, ms

HEAD = "time,load (kW),pv (kW)\n"
PLAIN = HEAD + "2027-01-13 00:00,1.5,0\n2027-01-13 00:30,2,0.25\n2027-01-13 01:00,3,1\n"
NAN = float("nan")


@pytest.fixture
def read(tmp_path):
    def read(content, **form):
        path = tmp_path / "history.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_history_csv(path, CsvForm(**{"zone": BERLIN} | form))

    return read


def table(day, clocks, values, heading="time,load (kW)"):
    lines = (f"{day} {clock},{value}" for clock, value in zip(clocks.split(), values, strict=True))
    return "\n".join([heading, *lines])


def stepped(step_min, values, unit="kW"):
    times = (datetime(2027, 1, 13) + timedelta(minutes=step_min * at) for at in range(len(values)))
    return "\n".join([f"time,load ({unit})", *map("{},{}".format, times, values)])


SAME = {
    "plain": (PLAIN, {}),
    "Windows": ("\N{BYTE ORDER MARK}" + PLAIN.replace("\n", "\r\n"), {}),
    "UTF-16": (PLAIN.encode("utf-16"), {"encoding": "utf-16"}),
    "German": (
        "sep=;\nZähler 7;;;\nVon;13.01.2027\n\nDatum;Uhrzeit;Verbrauch;Erzeugung\n;;[kW];[kW]\n"
        "13.01.2027;0:00;1,5;0\n;;;\n;0:30;2;0,25\n;1:00;3;1\nSumme;;6,5;1,25\n",
        {},
    ),
    "American": (HEAD + "1/13/2027,1.5,0\n1/13/2027 12:30 AM,2,.25\n1/13/2027 1:00 AM,3,1", {}),
    "offsets": (
        HEAD + "2027-01-12T23:00Z,1.5,0\n2027-01-13T00:30+01:00,2,.25\n2027-01-13T00:00Z,3,1",
        {"zone": None, "times": "start"},
    ),
    "ends, in Wh and MW": (
        "Period ending,PV MW,Load Wh\n2027-01-13 00:30,0,750\n2027-01-13 01:00,.00025,1000\n"
        "2027-01-13 01:30,.001,1500",
        {},
    ),
    "start and end": (
        "date,from,to,load_kw,pv_kw\n2027-01-13,00:00,00:30,1.5,0\n2027-01-13,00:30,01:00,2,.25\n"
        "2027-01-13,01:00,01:30,3,1",
        {},
    ),
    "newest first": (HEAD + "\n".join(PLAIN.splitlines()[:0:-1]), {}),
    "joined files that overlap": (PLAIN + PLAIN, {}),
    "named columns": (
        PLAIN.replace(HEAD, ",GC,GG (kW)\n"),
        {"load_column": "gc", "pv_column": "GG", "unit": "kW"},
    ),
    "spaced units": (PLAIN.replace("kW", "k W"), {}),
    "a row of no units": (PLAIN.replace(HEAD, HEAD + ",-,-\n"), {}),
    "a rating": (PLAIN.replace("pv (kW)", "PV 2 MW (kW)"), {}),
}


@pytest.mark.parametrize(("content", "form"), SAME.values(), ids=SAME)
def test_every_form_gives_the_same_history(read, content, form):
    history = read(content, **form)
    assert history.start_ms == ms("2027-01-12 23:00", UTC)
    assert history.load_kw == approx([1.5, 2, 3])
    assert history.pv_kw == approx([0, 0.25, 1])


@pytest.mark.parametrize(
    ("step_min", "unit", "values", "expected_kw"),
    [
        (5, "W", [100] * 3 + [300] * 3 + [50] * 6, [0.2, 0.05]),
        (15, "kW·h", [1, 2, 0.5, 0.5], [6, 2]),
        (20, "kW", [3, 6, 9], [4, 8]),
        (60, "MWh", [2, 1], [2000, 2000, 1000, 1000]),
        (10, "kW", [1, "", 3, 5, "n/a", "NaN"], [2, NAN]),
    ],
)
def test_steps_become_half_hours(read, step_min, unit, values, expected_kw):
    assert read(stepped(step_min, values, unit)).load_kw == approx(expected_kw, nan_ok=True)


def test_a_missing_row_is_a_gap_and_a_missing_pv_column_is_no_pv(read):
    history = read(table("2027-01-13", "00:00 00:30 01:30 02:00", [1, 2, 3, 4]))
    assert history.load_kw == approx([1, 2, NAN, 3, 4], nan_ok=True)
    assert history.pv_kw == approx([0, 0, NAN, 0, 0], nan_ok=True)


def test_steps_that_straddle_half_hours_are_shared_between_them(read):
    history = read(stepped(30, [2, 4]), zone=ZoneInfo("Asia/Kathmandu"))
    assert (history.start_ms, list(history.load_kw)) == (ms("2027-01-12 18:00", UTC), [2, 3, 4])


@pytest.mark.parametrize(
    ("day", "times", "clocks", "values", "expected_kw"),
    [
        ("2027-03-28", "start", "01:30 03:00 03:30", [1, 2, 3], [1, 2, 3]),
        ("2027-03-28", "start", "01:30 02:00 02:30 03:00", [1, 0, "", 2], [1, 2]),
        ("2027-03-28", "end", "03:00 03:30 04:00", [1, 2, 3], [1, 2, 3]),
        ("2027-03-28", "end", "02:00 02:30 03:00 03:30", [1, 0, 0, 2], [1, 2]),
        ("2027-10-31", "start", "01:30 02:00 02:30 02:00 02:30 03:00", range(1, 7), range(1, 7)),
        ("2027-10-31", "start", "03:00 02:30 02:00 02:30 02:00 01:30", range(6, 0, -1), range(1, 7)),
        ("2027-10-31", "start", "01:30 02:00 02:00 02:30 02:30 03:00", [1, 2, 4, 3, 5, 6], range(1, 7)),
        ("2027-10-31", "end", "02:00 02:30 02:00 02:30 03:00 03:30", range(1, 7), range(1, 7)),
        ("2027-10-31", "start", "01:30 02:00 02:30 03:00", [1, 2, 3, 4], [1, 2, 3, NAN, NAN, 4]),
    ],
)
def test_when_the_clocks_change(read, day, times, clocks, values, expected_kw):
    history = read(table(day, clocks, values), times=times)
    assert history.start_ms == ms(f"{day} 01:30")
    assert history.load_kw == approx(list(expected_kw), nan_ok=True)


REFUSED = [
    ("", {}, "has no two rows with a time and a value"),
    (HEAD + "46399,1,0\n46399.5,1,0", {}, "row 2, column A: '46399' is a plain number"),
    (PLAIN.replace("-01-", " janv. "), {}, "row 2, column A: .* is not a date or a time"),
    (PLAIN.removeprefix(HEAD), {}, "row 1: has no headings above it"),
    (PLAIN.replace("2027-01-13 00:00", "noon"), {}, "row 2: is neither headings nor a step"),
    (PLAIN.encode("utf-16"), {}, "row 1: is not utf-8 text; name the file's encoding"),
    (PLAIN, {"zone": None}, "row 2, column A: .* has no time zone"),
    (PLAIN.replace("2027-01-13", "03/04/2027"), {}, "row 2, column A: .* give --date-order"),
    (PLAIN.replace("2027-01-13 ", ""), {}, "row 2: has no date"),
    (PLAIN.replace("01:00", "25:00"), {}, "row 4, column A: .* is not a date or a time"),
    (PLAIN.replace("2027-01-13 01:00", "2072-01-13 01:00"), {}, "row 4, column A: .* over 10 years"),
    (PLAIN.replace(",3,", ",3 kW,"), {}, "row 4, column B: '3 kW' is not a number"),
    (PLAIN.replace(",3,", ",3e30,"), {}, "row 4, column B: .* more than any site's power"),
    (PLAIN.replace("0.25", "0,25"), {}, "row 3, column D: '25' has no heading"),
    (PLAIN + "2027-01-13 00:30,0,0", {}, "row 5, column A: .* repeats the time in row 3"),
    (PLAIN + "2027-01-13 01:40,1,1", {}, "row 5, column A: .* 40 min after .* most steps are 30"),
    (PLAIN.replace("load", "GC"), {}, r"row 1: no heading says load among 'GC \(kW\)'"),
    (PLAIN.replace("pv", "GG"), {}, "row 1: no heading says pv .* or give --no-pv"),
    (PLAIN.replace("pv", "demand"), {}, "row 1, column C: .* could be the load column"),
    (PLAIN, {"load_column": "lod (kW)"}, r"row 1: --load-column .* load \(kW\)"),
    (PLAIN.replace(" (kW)", ""), {}, "row 1, column B: 'load' has no unit"),
    (PLAIN, {"unit": "W"}, "row 1, column B: .* the units kw and w"),
    (PLAIN.replace("kW", "kvar"), {"unit": "kW"}, "row 1, column B: .* is in kvar"),
    (stepped(30, [-1, -2]), {}, "row 1, column B: .* negative"),
    (stepped(30, [10, 11, 13, 13, 14], "kWh"), {}, "row 1, column B: .* like a meter's total"),
    (stepped(45, [1, 2, 3]), {}, "row 3, column A: .* comes 45 min after"),
    (table("2027-01-13", "08:00 08:30", [1, 2]), {}, "row 2, column A: .* give --times"),
    (table("2027-03-28", "00:00 01:00 02:00", [1, 2, 3]), {}, "row 4, column A: .* does not exist"),
]


@pytest.mark.parametrize(("content", "form", "message"), REFUSED, ids=[each[2] for each in REFUSED])
def test_what_cannot_be_read_for_sure_is_refused_with_its_place(read, content, form, message):
    with pytest.raises(BadFile, match=f"history.csv: {message}"):
        read(content, **form)


def test_a_step_that_changes_does_not_pass_for_gaps(read):
    lines = stepped(15, [1, 2] * 100, "kWh").splitlines()
    with pytest.raises(BadFile, match=r"row 103, .* 30 min after .* most steps are 15"):
        read("\n".join(lines[:101] + lines[101::2]))


def test_a_file_may_be_longer_than_a_plan(read):
    values = np.arange(10_200) % 7
    assert list(read(stepped(30, values), zone=ZoneInfo("UTC")).load_kw) == list(values)


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_ROWS", "row 1: .* passes 0 rows"), ("MAX_FILE_MIB", "0 MiB")]
)
def test_the_limits_on_size(read, monkeypatch, limit, message):
    monkeypatch.setattr(rows, limit, 0)
    with pytest.raises(BadFile, match=message):
        read(PLAIN)
