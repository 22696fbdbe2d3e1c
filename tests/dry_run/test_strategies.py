"""A battery of 100 kW and 200 kWh, kept from 10 to 90 %, with PV of 150 kW, behind 120 kW out."""

import json
import re
from pathlib import Path

import pytest
from pytest import approx

from tests.dry_run.support import HOUR_MS, START_MS, check_plan, dry_run, minutes, payload, rows
from tests.site.support import device, write_files
from tests.wire.depot import EVERYONE, trust
from tests.wire.messages import SITE_ID, Draft, series

ADVISED = {"advisors.every_s": 60}
QUARTER_MS = HOUR_MS // 4


@pytest.fixture
def site_path(tmp_path):
    return write_files(tmp_path, ADVISED)


def strategy(first_step, end_step, step_ms=HOUR_MS):
    window = {"from_ms": START_MS + first_step * step_ms, "to_ms": START_MS + end_step * step_ms}
    return {"name": "peak_shaving", "targets": ["battery"], **window}


def advised(values, *window, step_ms=HOUR_MS):
    return payload(values, step_ms, strategies=[strategy(*window, step_ms)])


def test_a_strategy_alone_passes_and_no_charge_is_foretold(site_path):
    plan = {"start_ms": START_MS, "step_ms": HOUR_MS, "strategies": [strategy(0, 4)]}
    report = dry_run(site_path, plan)
    assert (report["ok"], report["end_soc_pct"]) == (True, {})
    said = check_plan(site_path, plan).stdout
    assert "no advice comes for battery" in said
    assert "two more runs" not in said
    assert said.endswith("would run as it is, with advice that cannot be foreseen.\n")


def test_a_site_without_advisors_would_refuse_it(tmp_path):
    refused = dry_run(write_files(tmp_path), advised({}, 0, 1))["refused"]
    assert (refused["reason"], "[advisors]" in refused["detail"]) == ("unsupported", True)


def test_a_strategy_needs_the_plans_start(site_path):
    result = check_plan(site_path, {"step_ms": HOUR_MS, "strategies": [strategy(0, 1)]})
    assert (result.exit_code, "start_ms" in result.stderr, "required" in result.stderr) == (2, True, True)


def test_values_before_a_window_are_checked_as_ever(site_path):
    assert dry_run(site_path, advised({"battery": [80]}, 1, 2))["ok"]
    report = dry_run(site_path, advised({"battery": [-120]}, 1, 2, step_ms=QUARTER_MS))
    assert rows(report["corrections"]) == [(0, 0, "battery", -120, -100, "rating_kw", "battery")]


@pytest.mark.parametrize(("p_kw", "way"), [(20, "discharges"), (-20, "charges")])
def test_a_value_after_a_window_may_find_the_battery_spent(site_path, p_kw, way):
    report = dry_run(site_path, advised({"battery": [None, p_kw]}, 0, 1))
    assert (report["ok"], report["corrections"]) == (False, [])
    assert rows(report["at_risk"]) == [(1, 1, "battery", p_kw, 0, "state_of_charge", "battery")]
    assert report["at_risk"][0]["detail"].endswith(f"if advice {way} all that it may")


def test_a_short_window_can_take_only_so_much(site_path):
    """25 kWh of the 80 that there are, which leaves 33 minutes at 100 kW."""
    assert dry_run(site_path, advised({"battery": [None, 100, 100]}, 0, 1, step_ms=QUARTER_MS))["ok"]
    report = dry_run(site_path, advised({"battery": [None, 100, 100, 100]}, 0, 1, step_ms=QUARTER_MS))
    assert [minutes(each["from_ms"]) for each in report["at_risk"]] == [approx(15 + 33, abs=0.01)]


def test_the_assumed_load_does_not_hide_what_advice_could_spend(tmp_path):
    """With no export and no load, the simulated battery cannot discharge. With the real load, it can."""
    site_path = write_files(tmp_path, ADVISED | {"grid.max_export_kw": 0, "devices.load.max_kw": 0})
    report = dry_run(site_path, advised({"battery": [None, 20], "load": [0, -40]}, 0, 1))
    assert rows(report["corrections"]) == []
    assert (1, 1, "battery", 20, 0, "state_of_charge", "battery") in rows(report["at_risk"])


def test_advice_may_crowd_out_another_device_in_any_step_of_its_window(site_path):
    """Also after the hour in which the battery would have run empty at full power."""
    assert dry_run(site_path, advised({"pv": [20, 20, 20]}, 0, 3))["ok"]
    report = dry_run(site_path, advised({"pv": [20, 20, 100]}, 0, 3))
    assert [row[:4] + row[5:] for row in rows(report["at_risk"])] == [
        (2, 2, "pv", 100, "export_limit", "grid")
    ]


def test_a_certain_correction_is_not_listed_again_as_a_risk(site_path):
    report = dry_run(site_path, advised({"pv": [None, 200]}, 0, 1))
    assert (len(report["corrections"]), report["at_risk"]) == (1, [])


def test_another_batterys_charge_is_still_foretold(tmp_path):
    spare = device("battery", 5, min_kw=-10, max_kw=10, capacity_kwh=100)
    report = dry_run(
        write_files(tmp_path, ADVISED | {"devices.spare": spare}), advised({"spare": [10]}, 0, 1)
    )
    assert (report["ok"], report["end_soc_pct"]) == (True, {"spare": approx(40)})


class TestAnOrder:
    """An hour's strategy, then an hour at 20 kW."""

    @pytest.fixture
    def site_path(self, tmp_path):
        return write_files(tmp_path, ADVISED | {"id": SITE_ID, "trust": trust(*EVERYONE)})

    def order(self, limits, values=(None, 20)):
        plan = {"series": [series("battery", list(values))], "strategies": [strategy(0, 1) | {"source": 0}]}
        changes = {f"proposal.payload.{key}": value for key, value in plan.items()}
        return Draft(START_MS).changed(changes | {"permit.effect_limits": limits}).order()

    def test_its_permit_bounds_the_advice(self, site_path):
        assert dry_run(site_path, self.order({"battery": {"min_kw": -80, "max_kw": 59}}))["ok"]
        assert dry_run(site_path, self.order({"battery": {"min_kw": -80, "max_kw": 61}}))["at_risk"]

    def test_advice_may_use_up_its_energy(self, site_path):
        limit = {"min_kw": -30, "max_kw": 20}
        assert dry_run(site_path, self.order({"battery": limit | {"energy_kwh": 51}}))["ok"]
        report = dry_run(site_path, self.order({"battery": limit | {"energy_kwh": 45}}))
        assert [each["rule"] for each in report["at_risk"]] == ["energy_cap"]

    def test_a_permit_that_leaves_the_battery_out_is_no_pass(self, site_path):
        order = self.order({}, values=())
        assert rows(dry_run(site_path, order)["corrections"]) == [
            (0, 0, "battery", 0, 0, "not_permitted", "battery")
        ]
        assert re.search(r"battery +a strategy +nothing +not_permitted", check_plan(site_path, order).stdout)


def test_the_strategy_in_the_manual_gives_what_it_shows(site_path):
    page = (Path(__file__).parents[2] / "docs" / "dry-run.md").read_text()
    plan, table = re.search(r"## Strategies.*?```json\n(.*?)```.*?```\n(.*?)```", page, re.DOTALL).groups()
    said = check_plan(site_path, json.loads(plan)).stdout
    assert table in said
    assert said.endswith("may not run as it is.\n")
