from datetime import date
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import numpy as np
from pytest import approx

from edge.advisors.forecast import seasonal
from edge.advisors.history import DAY_MS
from edge.training.backtest import backtest, midnights_ms
from edge.training.days import day_of
from edge.training.plot import plot_svg
from tests.training.support import BERLIN, ms, office


def test_origins_follow_the_local_midnight_and_pass_over_days_that_are_mostly_gaps():
    site = office(12, start="2027-03-20")
    site.load_kw[10 * 48 : 11 * 48 - 10] = np.nan
    days = ["2027-03-27", "2027-03-28", "2027-03-29", "2027-03-31"]
    assert midnights_ms(site, BERLIN) == [*map(ms, days)]


def test_a_midnight_inside_a_half_hour_keeps_its_date():
    zone = ZoneInfo("Asia/Kathmandu")
    origin_ms, *_ = midnights_ms(office(9), zone)
    assert (origin_ms, day_of(origin_ms, zone)) == (ms("2027-01-11 23:45", zone), date(2027, 1, 12))


def test_a_forecaster_is_shown_nothing_from_its_origin_on():
    site, shown = office(9), []
    backtest(lambda past: shown.append(past) or seasonal(past), site, [site.end_ms - DAY_MS])
    assert list(shown[0].load_kw[-8 * 48 :]) == list(site.load_kw[:-48])


def test_a_tie_goes_to_the_rule_also_after_rounding_to_float32():
    site = office(14)

    def rounded(past):
        return {quantity: np.float32(each_kw) for quantity, each_kw in seasonal(past).items()}

    for result in backtest(rounded, site, midnights_ms(site, BERLIN)).values():
        assert result.gain_pct == approx(0, abs=1e-4)
        assert not result.model_wins


def test_the_plot_draws_the_measured_values_to_scale_and_breaks_at_a_gap():
    site = office(8)
    site.load_kw[-30:-28] = np.nan
    site.pv_kw[:] = 0
    results = backtest(seasonal, site, [site.end_ms - DAY_MS])
    svg = ElementTree.fromstring(plot_svg(results, [date(2027, 1, 11)], BERLIN, ["a < b"]))
    _legend, load, _pv = (path.get("d") for path in svg.findall("{*}path[@class='measured']"))
    runs = [run.removesuffix("h0").split() for run in load.split("M")[1:]]
    assert [*map(len, runs)] == [18, 28]
    heights_px = [float(point.split(",")[1]) for point in runs[1]]
    assert np.corrcoef(heights_px, site.load_kw[-28:])[0, 1] == approx(-1, abs=1e-4)
    assert "PV: the rule makes no error, and would stay in charge." in svg.itertext()
