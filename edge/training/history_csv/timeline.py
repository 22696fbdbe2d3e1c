"""Places each row in UTC. Unlike a plan's, a history's rows may have gaps and come in any order."""

from dataclasses import dataclass
from datetime import time, timedelta
from itertools import groupby, pairwise
from statistics import multimode

import numpy as np

from edge.advisors.history import Floats
from edge.plane.table.cells import Fault
from edge.plane.table.spellings import DAY
from edge.plane.table.stamps import Edge, Stamp, Stamps
from edge.plane.table.timeline import instants_of
from edge.training.history_csv.form import CsvForm

MAX_YEARS = 10
_MINUTE = timedelta(minutes=1)
_HOUR_MIN = 60
_RUN_OF_ANOTHER_STEP = 24  # so many equal gaps in a row are no chance


@dataclass(frozen=True)
class Timeline:
    step_min: int
    rows: dict[int, int]  # by the start of its step in minutes since 1970, the earliest first


def place_rows(stamps: Stamps, values: Floats, form: CsvForm) -> Timeline:
    marks = stamps.marks
    step_min = _step_min(marks)
    edge = _edge(stamps, step_min, form.times)
    newest_first = marks[0].wall > marks[-1].wall
    rows: dict[int, int] = {}
    for row in sorted(range(len(marks)), reverse=newest_first):
        # Exports that give every day the same rows fill the skipped hour with zeros.
        is_filler = not np.nan_to_num(values[row]).any()
        try:
            instants = instants_of(marks[row], form.zone, edge)
        except Fault:
            if is_filler and form.zone:
                continue
            raise
        choices = sorted(round(instant.timestamp() / 60) for instant in instants)
        if free := [minute for minute in choices if minute not in rows]:
            rows[free[0]] = row  # so the hour that the clocks repeat is first the earlier one
        elif not (is_filler and _follows_a_change(marks[row], marks[rows[choices[-1]]])):
            _check_repeat(marks, values, rows[choices[-1]], row)
    rows = dict(sorted(rows.items()))
    _check_steps({minute: marks[row] for minute, row in rows.items()}, step_min)
    shift_min = step_min if edge == "end" else 0
    return Timeline(step_min, {minute - shift_min: row for minute, row in rows.items()})


def _step_min(marks: list[Stamp]) -> int:
    """The commonest, since the others are gaps."""
    in_order = sorted({mark.wall - (mark.offset or timedelta()): mark for mark in marks}.items())
    if len(in_order) < 2:
        raise marks[0].cell.fault("is the only time", "give each row its own")
    apart_min = [round((later - earlier) / _MINUTE) for (earlier, _), (later, _) in pairwise(in_order)]
    step_min = min(multimode(apart_min))
    if not step_min or _HOUR_MIN % step_min:
        cell = in_order[apart_min.index(step_min) + 1][1].cell
        cause = f"comes {step_min or 'under 1'} min after the time before it, as most do"
        raise cell.fault(cause, "give steps of whole minutes that divide an hour, such as 5, 15, 30 or 60")
    return step_min


def _edge(stamps: Stamps, step_min: int, option: Edge | None) -> Edge:
    marks = stamps.marks
    stated = "start" if stamps.ends else stamps.edge
    if stated and option and stated != option:
        raise marks[0].cell.fault(f"{stated}s its step, against --times {option}", "leave out --times")
    if edge := stated or option:
        return edge
    first = min(mark.wall for mark in marks)
    if any(mark.clock == DAY for mark in marks):
        return "end"
    if first.time().replace(second=0) == time():
        return "start"
    if (first - step_min * _MINUTE).time() == time() == max(mark.wall for mark in marks).time():
        return "end"
    raise marks[0].cell.fault("could start its step or end it", "give --times start or --times end")


def _follows_a_change(mark: Stamp, holder: Stamp) -> bool:
    """As the clocks go forward, 02:00 and 03:00 end the same step."""
    return mark.offset is None and mark.wall != holder.wall


def _check_repeat(marks: list[Stamp], values: Floats, kept: int, row: int) -> None:
    if not np.array_equal(values[kept], values[row], equal_nan=True):
        cause = f"repeats the time in {marks[kept].cell.place}, with other values"
        raise marks[row].cell.fault(cause, "keep one of the two, or check --zone if the clocks go back here")


def _check_steps(marks: dict[int, Stamp], step_min: int) -> None:
    if not marks:
        raise Fault("has only times that the clocks skip; check --zone")
    first_min = next(iter(marks))
    for apart_min, pairs in groupby(pairwise(marks), key=lambda pair: pair[1] - pair[0]):
        run = list(pairs)
        before, mark = (marks[minute].cell for minute in run[0])
        # Longer steps would pass for gaps, and their kWh would be spread over too short a time.
        if apart_min % step_min or (step_min < apart_min <= _HOUR_MIN and len(run) >= _RUN_OF_ANOTHER_STEP):
            cause = (
                f"comes {apart_min} min after the time in {before.place}, but most steps are {step_min} min"
            )
            raise mark.fault(cause, "mend it, or keep only the rows of one step")
        if (run[-1][1] - first_min) * _MINUTE > MAX_YEARS * 366 * DAY:
            cause = f"is over {MAX_YEARS} years after the time in {marks[first_min].cell.place}"
            raise marks[run[-1][1]].cell.fault(cause, "mend the year, or export less")
