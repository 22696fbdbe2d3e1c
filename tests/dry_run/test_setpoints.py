"""A site with a battery of 100 kW and 200 kWh, PV of 150 kW and a load, behind 120 kW out and 200 kW in."""

import random

import pytest
from pytest import approx

from hil.reference import WithoutNetwork
from hil.site_file import Signers, wire_up, write_site
from tests.dry_run.support import check_plan, dry_run, minutes, payload, rows
from tests.site.support import write_files

LARGE = {"devices.battery.capacity_kwh": 1e5}


def test_a_plan_that_breaks_nothing_passes_and_moves_the_charge(tmp_path):
    report = dry_run(write_files(tmp_path), payload({"battery": [40, None, -100], "pv": [60, 120]}))
    assert report["ok"]
    assert report["end_soc_pct"] == {"battery": approx(50 - 20 + 50)}


def test_a_group_limit_cuts_by_rating_and_equal_steps_fold(tmp_path):
    site_path = write_files(
        tmp_path, LARGE | {"groups.dc": {"members": ["battery", "pv"], "max_export_kw": 100}}
    )
    report = dry_run(site_path, payload({"battery": [10, 50, 50, 10, 50], "pv": [50, 100, 100, 50, 100]}))
    assert not report["ok"]
    assert rows(report["corrections"]) == [
        (1, 2, "battery", 50, 30, "export_limit", "dc"),
        (1, 2, "pv", 100, 70, "export_limit", "dc"),
        (4, 4, "battery", 50, 30, "export_limit", "dc"),
        (4, 4, "pv", 100, 70, "export_limit", "dc"),
    ]


@pytest.mark.parametrize(
    ("options", "p_kw", "stops_after_min"),
    [((), 50, 96), (("--soc", "20"), 50, 24), (("--soc", "battery=85", "--soc", "10"), -70, 60 / 7)],
)
def test_a_battery_stops_when_its_energy_runs_out(tmp_path, options, p_kw, stops_after_min):
    report = dry_run(write_files(tmp_path), payload({"battery": [p_kw] * 3}), *options)
    assert rows(report["corrections"]) == [
        (stops_after_min // 60, 2, "battery", p_kw, 0, "state_of_charge", "battery")
    ]
    assert minutes(report["corrections"][0]["from_ms"]) == approx(stops_after_min, abs=0.01)


def test_a_battery_may_be_planned_exactly_to_its_limit(tmp_path):
    assert dry_run(write_files(tmp_path), payload({"battery": [80, -80, -80]}))["ok"]


def test_free_pv_shares_the_cut_only_while_the_sun_shines(tmp_path):
    site_path = write_files(tmp_path, LARGE | {"devices.pv.default_kw": "free"})
    sunny = dry_run(site_path, payload({"battery": [60]}))
    assert rows(sunny["corrections"]) == [(0, 0, "battery", 60, 40, "export_limit", "grid")]
    assert rows(sunny["side_effects"]) == [(0, 0, "pv", 150, 120, "export_limit", "grid")]
    for options in (("--sun-pct", "0"), ("--sun-pct", "50"), ("--base-kw", "-60")):
        report = dry_run(site_path, payload({"battery": [60]}), *options)
        assert (report["ok"], report["side_effects"]) == (True, [])


def test_what_a_limit_does_beside_the_plan_does_not_fail_it(tmp_path):
    site_path = write_files(tmp_path, {"devices.pv.default_kw": "free"})
    report = dry_run(site_path, payload({"load": [-40]}), "--base-kw", "20")
    assert (report["ok"], rows(report["side_effects"])) == (
        True,
        [(0, 0, "pv", 150, 140, "export_limit", "grid")],
    )


def test_a_limit_that_nothing_can_meet_fails_it(tmp_path):
    report = dry_run(
        write_files(tmp_path), payload({"battery": [0, 0]}), "--base-kw", "-500", "--sun-pct", "0"
    )
    assert not report["ok"]
    assert [row[:4] + row[5:] for row in rows(report["unmet_limits"])] == [
        (0, 1, "grid", -200, "import_limit", "grid")
    ]


def test_ratings_stages_and_reactive_power(tmp_path):
    reactive = {"devices.battery.profile": "full.toml", "devices.battery.max_kvar": 30}
    site_path = write_files(tmp_path, LARGE | reactive | {"devices.load.stages_kw": [-20]})
    report = dry_run(
        site_path, payload({"battery": [-130], "battery q_kvar": [None, 45], "load": [None, None, -30]})
    )
    assert rows(report["corrections"]) == [
        (0, 0, "battery", -130, -100, "rating_kw", "battery"),
        (1, 1, "battery", 45, 30, "rating_kvar", "battery"),
        (2, 2, "load", -30, -20, "stage", "load"),
    ]


def test_grid_values_are_judged_by_the_meter(tmp_path):
    values = {"grid": [30, 150, -190, None], "grid min_kw": [None, None, None, -20]}
    report = dry_run(write_files(tmp_path, LARGE), payload(values))
    assert rows(report["corrections"]) == [
        (1, 1, "grid", 150, approx(120, abs=0.01), "export_limit", "grid"),
        (2, 2, "grid", -190, approx(-140, abs=0.01), "out_of_reach", "grid"),
    ]


def test_the_report_for_people(tmp_path):
    result = check_plan(write_files(tmp_path), payload({"battery": [50] * 3}))
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert result.exit_code == 1
    assert "- the state of charge at the start is 50 % (--soc)" in lines
    assert lines[-3].startswith(
        "1-2 2027-01-15 09:36:00 battery 50 kW 0 state_of_charge battery: 50 kW against"
    )
    assert lines[-1].endswith("plan: would not run as it is.")


def test_a_day_of_64_devices_is_corrected_in_just_the_steps_whose_sums_pass_a_limit(tmp_path):
    reference, draw = WithoutNetwork(), random.Random(3)
    site = reference.site()
    write_site(
        tmp_path / "site.toml",
        wire_up(
            site, Signers(), "mqtt://127.0.0.1", {name: port for port, name in enumerate(site["devices"], 1)}
        ),
    )
    shares = [draw.uniform(0.2, 0.6) for _ in range(96)]
    values = {
        name: [
            (-1 if kind == "load" else 1) * reference.ratings_kw[name] * share * draw.uniform(0.8, 1)
            for share in shares
        ]
        for name, kind in reference.kinds.items()
    }

    def sum_kw(members, step):
        return sum(
            values[one][step] if one in values else sum_kw(site["groups"][one]["members"], step)
            for one in members
        )

    limits = [*site["groups"].values(), {**site["grid"], "members": values}]
    over = {
        step for step in range(96) for one in limits if sum_kw(one["members"], step) > one["max_export_kw"]
    }
    report = dry_run(tmp_path / "site.toml", payload(values, step_ms=900_000))
    assert 10 < len(over) < 86
    assert {step for row in rows(report["corrections"]) for step in range(row[0], row[1] + 1)} == over
