import math
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

from hil.report.axes import WIDTHS_PX, TimeAxis
from hil.report.paths import ROWS_PER_PX
from hil.report.plots import COLUMNS
from hil.trial.result import Band, Check, Mark, Trace, Verdict
from hil.trial.signals import QUANTITIES
from tests.report.page import drawn, figures_of, page_of, strokes_of, text_of
from tests.report.results import RATE_HZ, crowded, failed, passed, with_signals

GRID = "Power at the connection point (kW)"
TIMES_S = passed().trace.times_s


def value_at(figure, place_px):
    """As a reader would take it from the ticks."""
    ticks = drawn(figure, "value")
    values = [float(tick.text.replace("\N{MINUS SIGN}", "-").replace(",", "")) for tick in ticks]
    return np.polyval(np.polyfit([float(tick.get("y")) for tick in ticks], values, 1), place_px)


def strokes(figure, style="line c0"):
    return strokes_of(drawn(figure, style)[0].get("d"))


@pytest.mark.parametrize("spike_kw", [500, -500])
@pytest.mark.parametrize("sample", [0, 100_003, 3600 * RATE_HZ - 1])
def test_one_sample_in_an_hour_is_still_drawn_at_its_time_and_height(sample, spike_kw):
    power_kw = np.zeros(3600 * RATE_HZ)
    power_kw[sample] = spike_kw
    trace = Trace(np.arange(len(power_kw)) / RATE_HZ, {"grid.p_kw": power_kw})
    figure = figures_of(page_of(passed(trace=trace, checks=[])))[GRID]
    (corners,) = strokes(figure)
    column, row = (min if spike_kw > 0 else max)(corners, key=lambda corner: corner[1])
    assert value_at(figure, row / ROWS_PER_PX) == approx(spike_kw, abs=2)
    assert column == approx(COLUMNS * sample / len(power_kw), abs=1)


def test_no_value_is_a_gap_and_a_lone_sample_in_it_is_kept():
    power_kw = np.where((TIMES_S >= 10) & (TIMES_S < 20), np.nan, 5)
    power_kw[15 * RATE_HZ], power_kw[16 * RATE_HZ] = 9, np.inf
    parts = strokes(figures_of(page_of(with_signals({"grid.p_kw": power_kw})))[GRID])
    spans_s = [(part[0][0] * 30 / COLUMNS, part[-1][0] * 30 / COLUMNS) for part in parts]
    assert np.array(spans_s) == approx(np.array([(0, 10), (15, 15), (20, 30)]), abs=0.1)


def test_what_does_not_move_is_left_out():
    figures = figures_of(page_of(with_signals({"CB1.closed": 1, "CB2.closed": TIMES_S < 9})))
    assert list(figures) == [
        GRID,
        "battery: active power (kW)",
        "mill: active power (kW)",
        "Voltage (pu)",
        "State of charge (%)",
        "CB2: position",
        "Mode (the gateway's own word)",
    ]


@pytest.mark.parametrize("quantity", [*QUANTITIES, "unlisted"])
def test_a_checked_signal_is_plotted_though_it_is_still(quantity):
    signal = f"bay.1.{quantity}"
    check = Check("It stays", Verdict.PASS, "It did.", Band(signal, 5, 10, 1, 1))
    figures = figures_of(page_of(with_signals({signal: 1}, checks=[check])))
    (figure,) = (each for title, each in figures.items() if title.startswith("bay.1: "))
    assert drawn(figure, "band")
    assert drawn(figure, "line c0") or drawn(figure, "line setpoint")


def test_a_checked_signal_without_samples_says_so():
    checks = [
        Check("It stays", Verdict.FAIL, "No value.", Band(signal, 0, 9, -math.inf, 1), (1, math.nan))
        for signal in ("lost.p_kw", "absent.current_a")
    ]
    text = text_of(page_of(with_signals({"lost.p_kw": math.nan}, checks=checks)))
    assert "No samples of lost.p_kw." in text
    assert "No samples of absent.current_a." in text


def test_only_a_failed_check_has_its_worst_sample_marked():
    figure = figures_of(page_of(failed()))[GRID]
    (ring,) = drawn(figure, "worst")
    assert float(ring.get("cx").rstrip("%")) == approx(100 * 10.6 / 30, abs=0.01)
    assert value_at(figure, float(ring.get("cy"))) == approx(170.4, abs=0.2)
    assert [label.text for label in drawn(figure, "label fail")] == ["C3 FAIL"]


def test_a_limit_is_drawn_at_its_value_or_said_to_be_off_the_scale():
    figure = figures_of(page_of(passed()))[GRID]
    (limit,) = drawn(figure, "limit")
    assert value_at(figure, strokes_of(limit.get("d"))[0][0][1] / ROWS_PER_PX) == approx(100, abs=0.5)
    assert "Import limit \N{MINUS SIGN}2,000 kW, off the scale" in text_of(figure)


def test_a_fault_is_on_every_plot_with_its_number_in_the_timeline():
    page = page_of(passed(marks=[Mark(15, "The link is cut", True), Mark(3, "An order", False)]))
    for figure in figures_of(page).values():
        assert [each.get("d") for each in drawn(figure, "fault")] == ["M50.0 0v1"]
        assert {text_of(each) for each in drawn(figure, "of-fault")} == {"2"}
    assert "215.00 sFault: The link is cut" in map(text_of, page.iter("tr"))


def test_numbers_of_close_events_are_joined_and_never_overlap():
    marks = [Mark(30 * (count / 119) ** 0.5, "An order", False) for count in range(120)]
    for layout, badges in TimeAxis(passed(marks=marks)).badges.items():
        ranges = [[int(each) for each in badge.label.split("\N{EN DASH}")] for badge in badges]
        assert [count for each in ranges for count in range(each[0], each[-1] + 1)] == list(range(1, 121))
        for left, right in pairwise(badges):
            assert (right.place_pct - left.place_pct) * WIDTHS_PX[layout] / 100 > left.width_px


def test_modes_are_unheard_until_told_and_a_brief_one_is_on_top():
    modes = {"battery": [(3, "PLAN"), (15, "STOP"), (15.001, "PLAN"), (24, None)]}
    bar = page_of(passed(modes=modes)).find(".//svg[@class='bar']")
    assert [(each.get("class"), each.get("x"), each.get("width")) for each in bar.iter("rect")] == [
        ("mode-plan", "10.0%", "40.0%"),
        ("mode-plan", "50.0%", "30.0%"),
        ("unheard", "80.0%", "20.0%"),
        ("unheard", "0.0%", "10.0%"),
        ("mode-stop", "50.0%", "0.3%"),
    ]


def test_a_large_site_has_few_plots_and_leaves_out_no_device():
    page = page_of(crowded())
    figures = figures_of(page)
    assert len(figures) <= 10
    strips = {text_of(each) for each in page.iterfind(".//details//div[@class='strip']/p")}
    assert strips == {f"unit{count:02}" for count in range(64)}
    assert "Rating 447 A (line99)" in text_of(figures["Current (A)"])
    assert len(page.findall(".//svg[@class='bar']")) == 2


def test_a_dead_bus_is_set_apart_and_hides_no_live_one():
    buses = {f"bus{count}.voltage_pu": 1 for count in range(9)}
    buses |= {"spur.voltage_pu": TIMES_S < 9, "end.voltage_pu": 0.93}
    figure = figures_of(page_of(with_signals(buses)))["Voltage (pu)"]
    *live, foot = (tick.text for tick in drawn(figure, "value"))
    assert foot == "dead"
    assert min(map(float, live)) >= 0.9
    assert {"spur", "end"} <= set(map(text_of, figure.iter("span")))
