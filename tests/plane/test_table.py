"""CSV plans. Each expected instant is written in UTC, worked out from the zone's published offset."""

# ruff: noqa: RUF001
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.plane.table import Table, read_table
from edge.site.reading import BadFile

TARGETS = ("battery", "pv", "储能1", "储能10", "grid")
QUARTER_MS = 900_000
DAY = date(2027, 1, 5)
SPRING, AUTUMN = date(2027, 3, 28), date(2027, 10, 31)
CLOCKS = ("00:00", "00:15", "00:30")
VALUES = ("1.5", "", "-1200")


def utc_ms(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) * 1000


PLAN = Table(utc_ms("2027-01-04 16:00"), QUARTER_MS, {"battery": {"p_kw": [1.5, None, -1200.0]}})


def csv(times=None, values=VALUES, header="time,battery (kW)", delimiter=","):
    times = times or on("2027-01-05 {}")
    return "\n".join([header, *map(delimiter.join, zip(times, values, strict=False)), ""])


def on(form):
    return [form.format(clock) for clock in CLOCKS]


def counted(times):
    return csv(times, map(str, range(len(times))))


def quarters(first, last):
    return [f"{quarter // 4:02}:{quarter % 4 * 15:02}" for quarter in range(first, last + 1)]


def ranges(starts, ends):
    return [f"{start}-{end}" for start, end in zip(starts, ends, strict=True)]


def points(count):
    return [str(point) for point in range(1, count + 1)]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "plan.csv"

    def read(content, targets=TARGETS, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, targets, **{"zone": "Asia/Shanghai", **options})

    return read


SAME_PLAN = {
    "plain": (csv(), {}),
    "byte-order mark and CRLF": ("\ufeff" + csv().replace("\n", "\r\n"), {}),
    "CR alone": (csv().replace("\n", "\r"), {}),
    "decimal commas": (csv(None, ("1,5", "", "-1.200"), "time;battery (kW)", ";"), {}),
    "quoted groups": (csv(values=("1.5", "", '"-1,200"')), {}),
    "spaced groups": (csv(values=("1.5", " ", "−1\u202f200")), {}),
    "exponents": (csv(values=("+15E-01", "", "-1.2e3")), {}),
    "tabs": (csv().replace(",", "\t"), {}),
    "sep line": ("sep=^\n" + csv().replace(",", "^"), {}),
    "titles": ("Plan, day ahead\nExported,2027-01-04 10:00\nbattery\n\n" + csv(), {}),
    "titles with commas": ("Plan, v2\nNorth, site 4\n" + csv().replace(",", ";"), {}),
    "empty rows and columns": (csv().replace("\n", ",,\n\n,,,\n"), {}),
    "short rows": (csv().replace(",\n", "\n"), {}),
    "total and remark": (csv() + "合计,-1198.5\nChecked by Li\n", {}),
    "units row": (csv(header="time,battery\n,kW"), {}),
    "units row of dashes": (csv(header="time,battery (kW)\n-,-"), {}),
    "unit in the title": (csv(None, ("0.0015", "", "-1.2"), "计划（单位：MW）\n时间,battery"), {}),
    "rating in the title": (csv(header="A 5 MW site\ntime,battery"), {"unit": "kW"}),
    "full width": (csv(on("２０２７／１／５　{}"), ("１．５", "", "－１２００")).replace(":", "："), {}),
    "full-width commas": (csv().replace(",", "，"), {}),
    "two columns": (csv(on("2027-01-05,{}"), header="date,time,battery (kW)"), {}),
    "time before date": (csv(on("{},2027-01-05"), header="Uhrzeit,Datum,battery (kW)"), {}),
    "one date": (csv(["2027-01-05,00:00", ",00:15", ",00:30"], header="date,time,battery (kW)"), {}),
    "values first": (csv(VALUES, on("2027-01-05 {}"), "battery (kW),time"), {}),
    "index column": (csv(["0,00:00", "1,00:15", "2,00:30"], header=",time,battery (kW)"), {"day": DAY}),
    "times alone": (csv(CLOCKS), {"day": DAY}),
    "ranges": (csv(ranges(quarters(0, 2), quarters(1, 3))), {"day": DAY}),
    "dated ranges": (csv([f"2027-01-05 {each}" for each in ranges(CLOCKS, quarters(1, 3))]), {}),
    "start and end": (
        csv(["0:00,0:15", "0:15,0:30", "0:30,0:45"], header="开始时间,结束时间,battery (kW)"),
        {"day": DAY},
    ),
    "ends by heading": (csv(quarters(1, 3), header="Period ending,battery (kW)"), {"day": DAY}),
    "ends by option": (csv(quarters(1, 3)), {"day": DAY, "times": "end"}),
    "offsets": (csv(on("2027-01-05T{}:00.000+08:00")), {"zone": None}),
    "Z": (csv([f"2027-01-04T{clock}Z" for clock in quarters(64, 66)]), {}),
    "west": (csv([f"2027-01-04 {clock}:00-05:00" for clock in quarters(44, 46)]), {}),
    "UTC heading": (csv(quarters(64, 66), header="time (UTC),battery (kW)"), {"day": date(2027, 1, 4)}),
    "Chinese date": (csv(on("2027年1月5日 星期二 {}")), {}),
    "points between": (csv(on("05.01.2027 {}")), {}),
    "compact date": (csv(on("20270105 {}")), {}),
    "month name": (csv(on('"Jan 5, 2027 {}"')), {}),
    "short year": (csv(on("05-Jan-27 {}")), {"date_order": "dmy"}),
    "order by --day": (csv(on("5/1/2027 {}")), {"day": DAY}),
    "AM": (csv(["1/5/2027 12 AM", "1/5/2027 12:15 AM", "1/5/2027 12:30 a.m."]), {"date_order": "mdy"}),
    "transposed": ("Plan\ndevice,unit,00:00,00:15,00:30,total\nbattery,kW,1.5,,-1200,9\n", {"day": DAY}),
    "transposed with dates": (",2027/1/5,2027/1/5,2027/1/5\n,0:00,0:15,0:30\nbattery.p_kw,1.5,,-1200", {}),
    "renamed": (csv(header="time,ESS (kW)"), {"columns": {"ESS": "battery"}}),
    "ignored": (csv(on("2027-01-05 {},x"), header="time,pv,battery (kW)"), {"columns": {"pv": ""}}),
    "GBK": (csv(header="时间,battery（千瓦）").encode("gbk"), {"encoding": "gbk"}),
    "UTF-16": (csv().encode("utf-16"), {"encoding": "utf-16"}),
    "UTF-16 with no mark": (csv().encode("utf-16-le"), {"encoding": "utf-16"}),
    "UTF-16-BE with a mark": (("\ufeff" + csv()).encode("utf-16-be"), {"encoding": "utf-16-be"}),
}


@pytest.mark.parametrize(("content", "options"), SAME_PLAN.values(), ids=SAME_PLAN)
def test_everyday_forms_give_the_same_plan(read, content, options):
    assert read(content, **options) == PLAN


@pytest.mark.parametrize(
    ("heading", "options", "target", "quantity", "value"),
    [
        ("battery", {"unit": "MW"}, "battery", "p_kw", 1100),
        (" Battery(KW) ", {"unit": "kW"}, "battery", "p_kw", 1.1),
        ("储能1（MW）", {}, "储能1", "p_kw", 1100),
        ("储能10无功功率/Mvar", {}, "储能10", "q_kvar", 1100),
        ("battery [kvar]", {}, "battery", "q_kvar", 1.1),
        ("battery.q_kvar", {}, "battery", "q_kvar", 1.1),
        ("grid min_kw", {}, "grid", "min_kw", 1.1),
        ("grid max (MW)", {}, "grid", "max_kw", 1100),
        ("Roof (MW)", {"columns": {"Roof (MW)": "pv"}}, "pv", "p_kw", 1100),
        ("Roof 5 MW", {"columns": {"Roof 5 MW": "pv (kW)"}}, "pv", "p_kw", 1.1),
        ("Import max (kW)", {"columns": {"Import max (kW)": "grid.min_kw"}}, "grid", "min_kw", 1.1),
        ("Cap", {"columns": {"Cap": "grid.max_kw"}}, "grid", "max_kw", 1.1),
        ("pv (kW)", {"targets": ("PV", "pv")}, "pv", "p_kw", 1.1),
        ("1", {"targets": ("1",), "unit": "kW"}, "1", "p_kw", 1.1),
    ],
)
def test_a_heading_gives_target_quantity_and_unit(read, heading, options, target, quantity, value):
    table = read(csv(values=["1.1"] * 3, header=f"time,{heading}"), **options)
    assert table.values == {target: {quantity: [value] * 3}}


SPRING_STARTS, AUTUMN_STARTS = quarters(0, 7) + quarters(12, 95), quarters(0, 11) + quarters(8, 95)


@pytest.mark.parametrize(
    ("day", "start", "times"),
    [
        *[
            (day, start, times)
            for day, start, starts in (
                (DAY, "2027-01-04 23:00", quarters(0, 95)),
                (SPRING, "2027-03-27 23:00", SPRING_STARTS),
                (AUTUMN, "2027-10-30 22:00", AUTUMN_STARTS),
            )
            for times in (
                starts,
                [*starts[1:], "24:00"],
                [*starts[1:], "00:00"],
                ranges(starts, [*starts[1:], "00:00"]),
                points(len(starts)),
            )
        ],
        # Ends by the clock on which the step began.
        (SPRING, "2027-03-27 23:00", quarters(1, 8) + quarters(13, 96)),
        (AUTUMN, "2027-10-30 22:00", quarters(1, 12) + quarters(9, 96)),
        (AUTUMN, "2027-10-30 22:00", ranges(AUTUMN_STARTS, quarters(1, 12) + quarters(9, 96))),
    ],
)
def test_a_local_day_has_92_96_or_100_steps(read, day, start, times):
    values = {"battery": {"p_kw": list(range({SPRING: 92, DAY: 96, AUTUMN: 100}[day]))}}
    expected = Table(utc_ms(start), QUARTER_MS, values)
    assert read(counted(times), zone="Europe/Berlin", day=day) == expected
    transposed = f"device,{','.join(times)}\nbattery (kW),{','.join(map(str, range(len(times))))}"
    assert read(transposed, zone="Europe/Berlin", day=day) == expected


@pytest.mark.parametrize(
    ("times", "start", "step_min"),
    [
        (["2027-10-31 02:30", "02:45", "02:00"], "2027-10-31 00:30", 15),
        (["2027-10-31 02:30", "02:45", "03:00"], "2027-10-31 01:30", 15),
        (["2027-10-31 01:00", "02:00", "02:00"], "2027-10-30 23:00", 60),
        (["2027-01-05 11:30 PM", "12:00 AM", "12:30 AM"], "2027-01-05 22:30", 30),
        (["03/04/2027 23:45", "04/04/2027 00:00"], "2027-04-03 21:45", 15),
        (["03/04/2027 23:45", "03/05/2027 00:00"], "2027-03-04 22:45", 15),
        (["01/13/2027 08:00", "01/13/2027 08:05"], "2027-01-13 07:00", 5),
        (["2027-01-05", "2027-01-06"], "2027-01-04 23:00", 1440),
        (["2027-01-05 08:00~10:00"], "2027-01-05 07:00", 120),
    ],
)
def test_the_order_of_the_rows_settles_a_time(read, times, start, step_min):
    table = read(counted(times), zone="Europe/Berlin", times="start")
    assert (table.start_ms, table.step_ms) == (utc_ms(start), step_min * 60_000)


def berlin(day):
    return {"zone": "Europe/Berlin", "day": day}


REFUSED = [
    (csv(values=('"1,234"', "2", "3")), {}, "row 2, column B: '1,234' could be 1234 or 1.234"),
    (csv(values=("1", "1.234", "3")).replace(",", ";"), {}, "row 3, .* could be 1234 or 1.234"),
    (csv(values=("1.5", '"2,5"', "3")), {}, "row 3, .* than 1.5 in row 2"),
    (csv(values=("1", "2,5", "3")), {}, "row 3, column C: '5' has no heading"),
    *[
        (csv(values=("1", text, "3")), {}, "row 3, .* is not a number")
        for text in ("nan", "inf", "1e999", "-", "1_0", "100¹", "5 MW", "1 2", "(5)")
    ],
    (csv(values=("", "", "")), {}, "every other value is empty"),
    (csv(header="time,battery"), {}, "row 1, .* has no unit.*--unit"),
    (csv(), {"unit": "MW"}, "kW or kvar by its heading, but in MW or Mvar by --unit"),
    (csv(header="Unit:,MW\nNorth site\ntime,battery"), {"unit": "kW"}, "MW or Mvar by a title"),
    (csv(header="time,battery") + "All values in MW", {"unit": "kW"}, "MW or Mvar by a title"),
    (csv(header="单位：万千瓦\ntime,battery"), {"unit": "kW"}, "is in 万千瓦"),
    (csv(header="Plan MW\ntime,battery"), {"unit": "kW"}, "MW or Mvar by a title"),
    (csv(header="time,battery (-kW)"), {}, "is not a device"),
    ("\n" * 1_000_001, {}, "passes 1,000,000 cells"),
    (csv(header="time,battery (kWh)"), {"unit": "kW"}, "is in kwh"),
    (csv(header="time,ESS (W)"), {"unit": "kW", "columns": {"ESS (W)": "battery"}}, "is in w "),
    (csv(header="time,Roof 5MW"), {"columns": {"Roof 5MW": "pv"}}, "may state a rating"),
    (csv(header="time,Import max (kW)"), {"columns": {"Import max (kW)": "grid"}}, "or a quantity"),
    (counted(["46392", "46392.25"]), {}, "row 2, .* is a plain number; format the cell"),
    (csv(header="time,batery (kW)"), {}, "row 1, column B: .*write battery, or give --column"),
    (csv(header="time,储能11 (kW)"), {}, "is not a device"),
    (csv(header="time,battery charge (kW)"), {}, "is not a device"),
    (csv(header="time,pv_q_kvar"), {"targets": ("pv", "pv_q")}, "could be pv or pv_q"),
    (csv(), {"columns": {"batery": ""}}, "no heading is 'batery'"),
    (csv(), {"columns": {"battery": "gird"}}, "which is no target; write grid"),
    (csv(header="time,battery min_kw"), {}, "only grid takes"),
    (csv(header="time,grid (kvar)"), {}, "grid does not take"),
    (csv(header="time,battery q (kW)"), {}, "two quantities"),
    (csv(header="time,battery (kW),battery (MW)"), {}, "column C: .* a second p_kw"),
    (csv(on("03/04/2027 {}")), {}, "row 2, .* could be 2027-04-03 or 2027-03-04; give --date-order"),
    (csv(on("13/01/2027 {}")), {"date_order": "mdy"}, "row 2, .* is not a date"),
    (csv(on("2027-02-30 {}")), {}, "row 2, .* is not a date"),
    (csv(on("27/01/25 {}")), {}, "two-digit year"),
    (csv(CLOCKS), {}, "row 2, .* has no date; give --day"),
    (csv(), {"day": SPRING}, "is not on 2027-03-28"),
    (csv(), {"zone": None}, "row 2, .* has no time zone; give --zone"),
    (csv(), {"zone": "Asia"}, "--zone 'Asia' is not a time zone"),
    (csv(), {"sheet": "Plan"}, "leave out --sheet"),
    (counted(quarters(32, 40)), {"day": DAY}, "row 2, .* give --times"),
    (counted(quarters(0, 96)), {"day": DAY}, "row 2, .* give --times"),
    (counted(quarters(1, 96)), {"day": DAY, "times": "start"}, "against --times start"),
    (csv(header="start,battery (kW)"), {"times": "end"}, "against --times end"),
    (counted(["00:00"]), {"day": DAY}, "has no length"),
    (counted([*CLOCKS, "01:00"]), {"day": DAY}, "row 5, .* comes 30 min after the time in row 4"),
    (counted([*CLOCKS, "00:30"]), {"day": DAY}, "row 5, .* repeats"),
    (counted(CLOCKS[::-1]), {"day": DAY}, "row 3, .* is earlier"),
    (counted([*CLOCKS, "0o:45"]), {"day": DAY}, "row 5, .* is not a date or a time"),
    (counted([*CLOCKS, ""]), {"day": DAY}, "row 5, column A: the empty cell"),
    (counted(["00:00-00:15", "00:30-00:45"]), {"day": DAY}, "row 2, .* does not end where"),
    (counted(["00:00-00:15", "00:15-00:45"]), {"day": DAY}, "row 3, .* comes 30 min"),
    (counted(["2027-01-05T08:00-09:00", "2027-01-05T09:00-10:00"]), {}, "offset or be a range"),
    (counted(quarters(0, 95)), berlin(SPRING), "row 10, .* does not exist on 2027-03-28"),
    (counted(quarters(0, 95)), berlin(AUTUMN), "row 14, .* the clocks change here"),
    (counted(quarters(8, 11)), berlin(AUTUMN), "row 2, .* occurs twice"),
    (counted(points(96)), berlin(SPRING), "row 94, .* has 92 quarter-hours"),
    (counted(points(96)), berlin(AUTUMN), "row 97, .* has 100 quarter-hours"),
    (counted(points(24)), {"day": DAY}, "row 25, .* ends the table early"),
    ("device,0:00,0:15,0:30\npv (kW),1,x,3", {"day": DAY}, "row 2, column C: 'x' is not a number"),
    ("date,device,0:00,0:15,0:30\n2027-01-06,pv (kW),1,2,3", {"day": DAY}, "left of the devices"),
    (csv() + csv(header="time,battery (kW),pv (kW)"), {}, "row 2, .* above the headings"),
    ('"Two\nlines"\n\n' + csv(values=("1", "x", "3")), {}, "row 5, column B"),
    ("sep=,\n" + csv(values=("1", "x", "3")), {}, "row 3, column B"),
    (csv(values=("1", '"2', "3")), {}, "row 3: is not valid CSV"),
    (csv(header="时间,储能1").encode("gbk"), {}, "row 1: is not utf-8 text; .*--encoding"),
    (csv().encode("utf-16-le"), {}, "row 1: .*--encoding"),
    (csv(), {"encoding": "ansi-ish"}, "not a known encoding"),
    ("", {}, "is empty"),
    ("time,battery\n", {}, "no times or numbers follow"),
    (csv(header=""), {}, "row 2: has no headings"),
    (counted(["00:00"] * 10_001), {}, "row 10002, .* passes 10,000 steps"),
    (counted(["00:00"] * 50_000), {}, "row 10101, .* passes 10,000 steps"),
    (csv(header="time" + ",pv" * 256), {}, "passes 256 columns"),
    ("," * 1_000_001, {}, "passes 1,000,000 cells"),
    (b" " * (8 * 2**20 + 1), {}, "larger than 8 MiB"),
]


@pytest.mark.parametrize(("content", "options", "message"), REFUSED, ids=[case[2] for case in REFUSED])
def test_a_refusal_names_file_row_cause_and_mend(read, content, options, message):
    with pytest.raises(BadFile, match=message) as refusal:
        read(content, **options)
    assert refusal.match(r"^.*plan\.csv: .+; .+\.$")


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.xls", "save it as xlsx"), ("a.ODS", "save it as xlsx"), ("a.csv", "cannot be read")],
)
def test_other_formats_and_missing_files_are_refused(tmp_path, name, message):
    with pytest.raises(BadFile, match=message):
        read_table(tmp_path / name, TARGETS)


def test_the_longest_plan_is_read(read):
    times = [str(datetime(2027, 1, 5) + timedelta(minutes=minute)) for minute in range(10_000)]
    assert read(counted(times)).values["battery"]["p_kw"] == list(range(10_000))


def test_openpyxl_is_not_imported_for_csv():
    probe = "import sys, edge.plane.table; sys.exit('openpyxl' in sys.modules)"
    subprocess.run([sys.executable, "-c", probe], check=True)


@settings(max_examples=150)
@given(
    change=st.sampled_from(
        [
            ("Europe/Berlin", "2027-03-28 01:00"),
            ("Europe/Berlin", "2027-10-31 01:00"),
            ("America/New_York", "2027-11-07 06:00"),
            ("America/Santiago", "2027-04-04 03:00"),
            ("Australia/Lord_Howe", "2027-04-03 15:00"),
        ]
    ),
    steps_before=st.integers(-4, 20),
    step_min=st.sampled_from([5, 15, 30, 60]),
    watts=st.lists(st.integers(-(10**9), 10**9), min_size=2, max_size=30),
    times=st.sampled_from(["start", "end"]),
    form=st.sampled_from(["%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M:%S", "%d %b %Y %I:%M %p", "%Y-%m-%dT%H:%M%z"]),
)
def test_a_plan_near_a_change_of_clocks_is_read_exactly_or_called_ambiguous(
    read, change, steps_before, step_min, watts, times, form
):
    zone, step_ms = ZoneInfo(change[0]), step_min * 60_000
    start_ms = utc_ms(change[1]) - steps_before * step_ms
    marks_ms = [start_ms + (index + (times == "end")) * step_ms for index in range(len(watts))]
    marks = [datetime.fromtimestamp(mark_ms // 1000, zone).strftime(form) for mark_ms in marks_ms]
    megawatts = [f"{value / 10**6:.6f}".replace(".", ",") for value in watts]
    try:
        outcome = read(csv(marks, megawatts, "time;pv (MW)", ";"), zone=zone.key, times=times)
    except BadFile as refusal:
        outcome = str(refusal)
    if isinstance(outcome, str):
        assert "occurs twice" in outcome
        assert "%z" not in form
        assert len(watts) == 2 or (len(watts) - 1) * step_min <= 60 or step_min == 60
    else:
        assert outcome == Table(start_ms, step_ms, {"pv": {"p_kw": [value / 1000 for value in watts]}})


@settings(max_examples=400)
@given(
    case=st.sampled_from([case for case in SAME_PLAN.values() if isinstance(case[0], str)]),
    at=st.integers(0, 120),
    cut=st.integers(0, 12),
    patch=st.text('0129:-/.,;"\n TZe年kW', max_size=4),
)
def test_a_damaged_file_gives_a_table_or_a_sentence(read, case, at, cut, patch):
    content, options = case
    with suppress(BadFile):
        assert read(content[:at] + patch + content[at + cut :], **options).step_ms > 0
