"""Turns local times into evenly stepped UTC instants."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from edge.plane.table.cells import Cell, Fault
from edge.plane.table.spellings import DAY
from edge.plane.table.stamps import Edge, Stamp, Stamps

_POINT = timedelta(minutes=15)
_SECOND = timedelta(seconds=1)
_NO_TIME = timedelta()
_GIVE_ZONE = "give --zone, such as Asia/Shanghai"


def start_and_step(stamps: Stamps, zone: ZoneInfo | None, times: Edge | None) -> tuple[datetime, timedelta]:
    marks, ends = stamps.marks, stamps.ends
    if stamps.points:
        return _start_of_points(stamps.points, [mark.day for mark in marks], zone), _POINT
    if ends:
        return _of_ranges(marks, ends, zone)
    if len(marks) == 1:
        raise marks[0].cell.fault("is the only time, so its step has no length", "write it like 08:00-09:00")
    edge = _edge(stamps, zone, times)
    first, step = _even_steps(marks, [instants_of(mark, zone, edge or "end") for mark in marks])
    if edge is None:  # asked last, so that nobody answers it only to learn that a row is missing
        raise marks[0].cell.fault("could start its step or end it", "give --times start or --times end")
    return (first - step if edge == "end" else first), step


def _edge(stamps: Stamps, zone: ZoneInfo | None, times: Edge | None) -> Edge | None:
    marks = stamps.marks
    walls = [_wall_in(zone, mark) for mark in marks]
    step = min(abs(later - earlier) or DAY for earlier, later in pairwise(walls))
    ends_whole_days = (walls[0] - step).time() == time() == walls[-1].time() and step < DAY
    stated = stamps.edge or ("end" if ends_whole_days and marks[-1].clock == DAY else None)
    if stated and times and stated != times:
        cause = f"{stated}s its step by {'its heading' if stamps.edge else 'the 24:00 at the foot'}"
        raise marks[0].cell.fault(f"{cause}, against --times {times}", "leave out --times, or mend the table")
    if stated or times:
        return stated or times
    if ends_whole_days:
        return "end"
    return "start" if walls[0].time() == time() != walls[-1].time() else None


def _wall_in(zone: ZoneInfo | None, stamp: Stamp) -> datetime:
    if zone is None or stamp.offset is None:
        return stamp.wall
    return (stamp.wall - stamp.offset).replace(tzinfo=UTC).astimezone(zone).replace(tzinfo=None)


def instants_of(stamp: Stamp, zone: ZoneInfo | None, edge: Edge) -> set[datetime]:
    """Two in the hour that the clocks repeat."""
    if stamp.offset is not None:
        return {(stamp.wall - stamp.offset).replace(tzinfo=UTC)}
    if zone is None:
        raise stamp.cell.fault("has no time zone", _GIVE_ZONE)
    instants = _shown_as(stamp.wall, zone)
    if edge == "end":  # a step that ends as the clocks change may give its end by the old clock
        instants |= {instant + _SECOND for instant in _shown_as(stamp.wall - _SECOND, zone)}
    if not instants:
        cause = f"does not exist on {stamp.day} in {zone}, where the clocks go forward"
        raise stamp.cell.fault(cause, "delete the steps of the skipped hour, or check --zone")
    return instants


def _shown_as(wall: datetime, zone: ZoneInfo) -> set[datetime]:
    instants = {wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1)}
    return {instant for instant in instants if instant.astimezone(zone).replace(tzinfo=None) == wall}


def _of_ranges(starts: list[Stamp], ends: list[Stamp], zone: ZoneInfo | None) -> tuple[datetime, timedelta]:
    start_instants = [instants_of(start, zone, "start") for start in starts]
    end_instants = [instants_of(end, zone, "end") for end in ends]
    for end, instants, next_instants in zip(ends, end_instants, start_instants[1:], strict=False):
        if not instants & next_instants:
            mend = "add the missing step, or mend the range (a UTC offset follows seconds: 08:00:00-05:00)"
            raise end.cell.fault(f"does not end where the next step starts on {end.day}", mend)
    joints = [ending & starting for ending, starting in zip(end_instants, start_instants[1:], strict=False)]
    return _even_steps([starts[0], *ends], [start_instants[0], *joints, end_instants[-1]])


def _even_steps(stamps: list[Stamp], instants: list[set[datetime]]) -> tuple[datetime, timedelta]:
    """The one first instant and step that pass through an instant of every stamp."""
    runs = [(a, b - a) for a in sorted(instants[0]) for b in sorted(instants[1]) if _NO_TIME < b - a <= DAY]
    if not runs:
        raise _uneven(stamps[0], stamps[1], min(instants[1]) - min(instants[0]), None)
    for index, choices in enumerate(instants):
        first, step = runs[0]
        runs = [(first, step) for first, step in runs if first + index * step in choices]
        if not runs:
            gap = min(
                (choice - first - (index - 1) * step for choice in choices), key=lambda gap: abs(gap - step)
            )
            raise _uneven(stamps[index - 1], stamps[index], gap, step)
    if len(runs) > 1:
        repeated = next(stamp for stamp, choices in zip(stamps, instants, strict=True) if len(choices) > 1)
        cause = "occurs twice as the clocks go back, and the order of the steps does not show which is meant"
        raise repeated.cell.fault(cause, "write the times with UTC offsets, like 2027-10-31T02:15+02:00")
    return runs[0]


def _uneven(before: Stamp, stamp: Stamp, gap: timedelta, step: timedelta | None) -> Fault:
    other = f"the time in {before.cell.place}"
    if gap == _NO_TIME:
        return stamp.cell.fault(f"repeats {other}", "keep one of the two")
    if gap < _NO_TIME:
        return stamp.cell.fault(
            f"is earlier than {other}", "put the earliest first, and end a day with 24:00"
        )
    expected = f"the steps before are {_minutes(step)}" if step else "a step is at most 24 hours"
    cause = f"comes {_minutes(gap)} after {other}, but {expected}"
    if stamp.offset is None and gap != stamp.wall - before.wall:
        return stamp.cell.fault(cause, "the clocks change here, so list each step of a repeated hour twice")
    return stamp.cell.fault(cause, "give every step its time, with empty cells where it has no value")


def _minutes(span: timedelta) -> str:
    return f"{span / timedelta(minutes=1):g} min"


def _start_of_points(points: Sequence[Cell], days: list[date], zone: ZoneInfo | None) -> datetime:
    """Only whole days are taken, since 24 points could be a day's hours or its first six."""
    if zone is None:
        raise points[0].fault("is a point of a local day, with no time zone", _GIVE_ZONE)
    start = _midnight(days[0], zone)
    for index, (cell, day) in enumerate(zip(points, days, strict=True)):
        number = (start + index * _POINT - _midnight(day, zone)) // _POINT + 1
        count = (_midnight(day + DAY, zone) - _midnight(day, zone)) // _POINT
        in_turn = cell.text.lstrip("0") == str(number) and number <= count
        if not in_turn or (cell is points[-1] and number < count):
            cause = "ends the table early" if in_turn else "is out of turn"
            mend = f"number them 1 to {count}, or write times"
            raise cell.fault(f"{cause}, as {day} has {count} quarter-hours in {zone}", mend)
    return start


def _midnight(day: date, zone: ZoneInfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)
