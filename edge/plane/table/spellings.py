"""The spellings of a date, a time and a range of times."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from typing import Literal

from edge.plane.table.cells import Cell

DateOrder = Literal["dmy", "mdy"]

DAY = timedelta(days=1)
YEARS = range(2000, 2200)
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_WEEKDAY = re.compile(
    r"\(?(?:\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b\.?|(?:星期|周)[一二三四五六日天])\)?,?"
)
_DATE = r"""\d{1,4}[-/.年]\ ?\d\d?[-/.月]\ ?\d{1,4}(?!\d)[日号.]? | 2[01]\d\d[01]\d[0-3]\d
    | \d\d?[-.\ ]+[a-z]{3,9}[-.,\ ]+\d{2,4}(?!\d) | [a-z]{3,9}\.?\ \d\d?,?\ \d{4}"""
_OFFSET = r"(?P<sign>[+-])(?P<hours>0?\d|1[0-4])(?::?(?P<minutes>[0-5]\d))?"
_MOMENT = re.compile(
    rf"""(?P<date>{_DATE})?
    (?:
        (?P<joint>t|,?\ ?) (?P<chinese_half>[上下]午)?\ ?
        (?P<hour>\d\d?)
        (?: [:时点](?P<minute>[0-5]\d)分? (?::(?P<second>[0-5]\d(?:\.\d+)?))? | [时点] | (?=\ ?[ap]) )
        \ ?(?:(?P<half>[ap])\.?m\.?)?
        \ ?(?P<utc>z|utc|gmt)? (?:{_OFFSET})?
    )?""",
    re.VERBOSE,
)
_UTC_IN_HEADING = re.compile(rf"(?<![a-z])(?:utc|gmt)(?![a-z]) ?(?:{_OFFSET})?")
_RANGE_MARK = re.compile(r" ?(?:--?|~|至|到|to) ?")


@dataclass(frozen=True)
class Moment:
    """As written: any part may be missing, and the date's order is not settled."""

    date_text: str | None
    clock: timedelta | None
    offset: timedelta | None


def parse_moments(text: str) -> tuple[Moment, ...]:
    """One for a date or a time, two for a range, and none for anything else."""
    text = " ".join(_WEEKDAY.sub("", text.lower()).split())
    if moment := _moment(text):
        return (moment,)
    for mark in _RANGE_MARK.finditer(text):
        halves = text[: mark.start()], text[mark.end() :]
        start, end = map(_moment, halves)
        # In "1:00-1:15 PM" the start would pass for the morning.
        halves_agree = len({bool(re.search(r"[ap]\.?m|午", half)) for half in halves}) == 1
        if start and end and start.clock is not None and end.clock is not None and halves_agree:
            return start, end
    return ()


def has_clock(cell: Cell) -> bool:
    return any(moment.clock is not None for moment in parse_moments(cell.text))


def offset_in_heading(heading: str) -> timedelta | None:
    match = _UTC_IN_HEADING.search(heading.lower())
    return _offset(match) if match else None


def settle_dates(written: dict[str, Cell], order: DateOrder | None, day: date | None) -> dict[str, date]:
    """The date that each spelling stands for, in the one order of day and month that fits them all."""
    readings: dict[DateOrder, dict[str, date]] = {order: {}} if order else {"dmy": {}, "mdy": {}}
    for text, cell in written.items():
        if order is None and not re.search(r"\d{4}", text):
            raise cell.fault("has a two-digit year", "write the year in full, or give --date-order")
        tried = list(readings)
        for each in tried:
            try:
                readings[each][text] = _date(text, each)
            except ValueError:
                del readings[each]
        if not readings:
            cause = f"is not a date from {YEARS[0]} to {YEARS[-1]} in the order {' or '.join(tried)}"
            raise cell.fault(cause, "write it like 2027-01-05, or check --date-order")
    if len(readings) == 1 or readings["dmy"] == readings["mdy"]:
        return next(iter(readings.values()))
    text = next(text for text in written if readings["dmy"][text] != readings["mdy"][text])
    if "." in text:  # no country puts the month first between points
        return readings["dmy"]
    fitting = [dates for dates in readings.values() if _runs_on(list(dates.values()), day)]
    if len(fitting) == 1:
        return fitting[0]
    cause = f"could be {readings['dmy'][text]} or {readings['mdy'][text]}"
    raise written[text].fault(cause, "give --date-order dmy or --date-order mdy")


def _runs_on(dates: list[date], first: date | None) -> bool:
    return first in (None, dates[0]) and all(
        abs(later - earlier) <= DAY for earlier, later in pairwise(dates)
    )


def _date(text: str, order: DateOrder) -> date:
    parts = [text[:4], text[4:6], text[6:]] if text.isdigit() else re.findall(r"\d+|[a-z]+", text)
    if (len(parts[0]) == 4 and parts[0].isdigit()) or "年" in text:
        year, month, day = parts
    elif parts[0].isalpha() or (order == "mdy" and parts[1].isdigit()):
        month, day, year = parts
    else:
        day, month, year = parts
    month_number = (
        int(month) if month.isdigit() else [name.startswith(month) for name in _MONTHS].index(True) + 1
    )
    result = date(int(year) + (2000 if len(year) == 2 else 0), month_number, int(day))
    if result.year not in YEARS:
        raise ValueError(f"the year {result.year} is out of range")
    return result


def _moment(text: str) -> Moment | None:
    match = _MOMENT.fullmatch(text)
    if not text or not match:
        return None
    if match["hour"] is None:
        return Moment(match["date"], None, None)
    is_iso = match["utc"] or (match["date"] and (match["joint"] == "t" or match["second"]))
    if match["sign"] == "-" and not is_iso:  # 00:00-00:15 is a range
        return None
    hour = int(match["hour"])
    if half := match["half"] or match["chinese_half"]:
        if hour > 12:
            return None
        hour = hour % 12 + (12 if half in ("p", "下午") else 0)
    clock = timedelta(
        hours=hour, minutes=int(match["minute"] or 0), seconds=round(float(match["second"] or 0))
    )
    offset = _offset(match) if match["utc"] or match["sign"] else None
    return Moment(match["date"], clock, offset) if clock <= DAY else None


def _offset(match: re.Match[str]) -> timedelta:
    size = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
    return -size if match["sign"] == "-" else size
