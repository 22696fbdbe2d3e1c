"""From a file to a history: each job in turn."""

from pathlib import Path

import numpy as np

from edge.advisors.history import STEP_MS, Floats, History
from edge.plane.table.cells import Fault
from edge.plane.table.stamps import read_stamps
from edge.site.reading import BadFile
from edge.training.history_csv.form import CsvForm
from edge.training.history_csv.layout import find_layout
from edge.training.history_csv.rows import read_rows
from edge.training.history_csv.timeline import Timeline, place_rows
from edge.training.history_csv.values import kw_per_value, read_values

_HALF_HOUR_MIN = STEP_MS // 60_000


def read_history_csv(path: Path, form: CsvForm) -> History:
    """Raises BadFile, whose sentence names the row, the cause and the mend."""
    try:
        rows, delimiter = read_rows(path, form.encoding)
        layout = find_layout(rows, form)
        stamps = read_stamps(layout.times, None, form.date_order)
        values = read_values(layout.series, comma_delimited=delimiter == ",")
        timeline = place_rows(stamps, values, form)
        series_kw = {
            quantity: written * kw_per_value(column, written, form.unit, timeline.step_min / 60)
            for (quantity, column), written in zip(layout.series.items(), values.T, strict=True)
        }
    except Fault as fault:
        raise BadFile(f"{path}: {fault}.") from fault
    load_kw = _half_hours_kw(timeline, series_kw["load"])
    pv_kw = _half_hours_kw(timeline, series_kw["pv"]) if "pv" in series_kw else load_kw * 0
    return History((min(timeline.rows) // _HALF_HOUR_MIN + len(load_kw)) * STEP_MS, load_kw, pv_kw)


def _half_hours_kw(timeline: Timeline, values_kw: Floats) -> Floats:
    """Means over the minutes, so that steps need not line up with half-hours. Under half known is a gap."""
    minutes = np.add.outer(list(timeline.rows), np.arange(timeline.step_min)).ravel()
    minute_kw = np.repeat(values_kw[list(timeline.rows.values())], timeline.step_min)
    places = minutes // _HALF_HOUR_MIN - minutes[0] // _HALF_HOUR_MIN
    known_min = np.bincount(places, ~np.isnan(minute_kw))
    sums = np.bincount(places, np.nan_to_num(minute_kw))
    return sums / np.where(2 * known_min >= _HALF_HOUR_MIN, known_min, np.nan)
