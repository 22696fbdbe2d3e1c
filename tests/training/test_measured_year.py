"""The figures in docs/forecasts.md. The last three months only judge: tune nothing by them."""

import csv
from datetime import date
from statistics import fmean
from zoneinfo import ZoneInfo

import pytest
from pytest import approx

from edge.advisors.models.runtime import Session
from edge.training.backtest import RULE, backtest, midnights_ms
from edge.training.days import between
from edge.training.fitting import train
from edge.training.history_csv import CsvForm, read_history_csv

pytestmark = pytest.mark.heavy

SYDNEY = ZoneInfo("Australia/Sydney")


def test_the_model_beats_the_seven_day_mean_on_months_that_it_never_saw(public_data):
    path = public_data / "timeseries" / "ausgrid_customer12_2011-2012.csv"
    year = read_history_csv(path, CsvForm(zone=SYDNEY, load_column="GC", pv_column="GG", unit="kW"))
    trained = between(year, SYDNEY, None, date(2012, 4, 1))
    session = Session(train(trained))
    origins_ms = [each for each in midnights_ms(year, SYDNEY) if each >= trained.end_ms]
    results = backtest(session, year, origins_ms)
    assert len(origins_ms) == 91
    assert results["load"].gain_pct >= 7
    assert results["pv"].gain_pct >= 0

    # In the last 80 days no change of the clocks is within a week, so rows can be counted off.
    load = [float(row["GC"]) for row in csv.DictReader(path.read_text().splitlines())]
    misses = (load[at] - fmean(load[at - 7 * 48 : at : 48]) for at in range(len(load) - 80 * 48, len(load)))
    assert backtest(session, year, origins_ms[-80:])["load"].scores[RULE].mae_kw == approx(
        fmean(map(abs, misses))
    )
