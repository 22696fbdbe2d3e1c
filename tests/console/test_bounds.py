"""Control's side: nothing in it grows with time, or past its cut with the site."""

from types import SimpleNamespace

from edge.control.checker import Checker
from edge.control.image import Cause, Mode, Policy, Rule
from edge.control.outcome import Finding, Outcome
from edge.daemon.watch import devices, feeder, trend, verdicts
from hil.reference import Reference, WithoutNetwork
from tests.console.views import feeder_view
from tests.switching.yard import on_paper

IDLE = Outcome(0, 0, Mode.SAFE, Cause.NO_PLAN, None, True, None, None)


def export_limit(element, value_kw=50):
    return Finding(Rule.EXPORT_LIMIT, element, 40, value_kw, Policy.CORRECT, None)


def test_the_trend_keeps_the_last_samples_of_the_first_devices():
    site = on_paper(WithoutNetwork(trend.MAX_DEVICES + 6).site())
    kept, outcomes = trend.Trend(site, Checker(site)), dict.fromkeys(site.controlled, IDLE)
    for now_s in (halves / 2 for halves in range(2 * (trend.CAPACITY + 10))):
        if kept.is_due(now_s):
            kept.add(dict.fromkeys(kept.targets, now_s), outcomes, [], now_s, None)
    assert (len(kept.targets), kept.omitted) == (1 + trend.MAX_DEVICES, 6)
    chart = kept.chart("unit01", [], trend.CAPACITY + 10, None)
    assert chart["actual_kw"] == list(range(10, trend.CAPACITY + 10))
    assert chart["times_s"] == list(range(-trend.CAPACITY, 0))


def test_only_the_last_verdicts_are_kept_and_all_are_counted():
    kept = verdicts.Verdicts()
    for number in range(100):
        kept.note("pv", export_limit(f"group {number}"), number)
    elements = [each["element"] for each in kept.recent({}, [], 100)]
    assert elements == [f"group {99 - age}" for age in range(verdicts.CAPACITY)]
    assert kept.counts() == [("export_limit", "correct", 100)]


def test_a_verdict_on_many_devices_is_one_entry_with_its_present_figures():
    kept = verdicts.Verdicts()
    kept.note(None, export_limit("grid"), 0)
    for name in [*"abcde", "a"]:
        kept.note(name, export_limit("grid"), 1)
    shared, unmet = kept.recent({"e": IDLE._replace(verdict=export_limit("grid", 77))}, [], 5)
    assert {"devices": [*"abc"], "device_count": 5, "times": 2, "value": 77}.items() <= shared.items()
    assert (shared["stands"], unmet["stands"], unmet["devices"]) == (True, False, [])


def test_a_device_in_trouble_is_listed_however_many_there_are():
    site = on_paper(WithoutNetwork(devices.MAX_ROWS + 50).site())
    drivers = {
        name: SimpleNamespace(read_error=None, write_error=None, read_at_s=0, failed_requests=0)
        for name in site.devices
    }
    last = list(drivers)[-1]
    drivers[last].read_error = "x" * 10_000
    parts = SimpleNamespace(
        site=site,
        loop=SimpleNamespace(field=SimpleNamespace(drivers=drivers), outcomes={}),
        tags=SimpleNamespace(hung={}),
        samples=SimpleNamespace(by_series=dict),
        socs_pct={},
    )
    rows = devices.device_rows(parts, now_s=0)
    assert (len(rows), rows[0]["name"], len(rows[0]["error"])) == (devices.MAX_ROWS, last, 200)


def test_a_network_too_large_to_draw_keeps_its_extremes(monkeypatch):
    monkeypatch.setattr(feeder, "MAX_BUSES", 10)
    view = feeder_view(Reference().site())
    assert (view["buses"], view["links"], view["lowest_pu"]) == ([], [], 1)
