"""`edge bench` as a user runs it. How fast anything was is no test's business."""

import json
import subprocess
import sys
from collections import Counter
from itertools import islice

import pytest
from click.testing import CliRunner
from pytest import approx

from edge.authority.keyring import Keyring
from edge.cli.bench import bench
from edge.protocol.refusals import Refusal
from edge.uplink.screen import Screen
from hil.bench import case, daily_bytes, in_daemon, in_loop, lean_devices
from hil.bench.audit import VOLTAGE_TOLERANCE_PU
from hil.bench.flood import noise
from hil.bench.forger import forgeries
from hil.processes import RigError
from hil.reference import SITE_ID, Reference
from hil.virtual import VirtualSite

pytestmark = pytest.mark.lasts(60)


@pytest.fixture(scope="module")
def result(mosquitto):
    options = ["--json", "--cycles", "100", "--daemon-s", "2", "--buses-s", "1"]
    options += ["--flood-s", "2", "--revoke-s", "0.1", "--daily-s", "2"]
    command = [sys.executable, "-m", "edge", "bench", *options]
    # It serves 64 devices in real time. In its own session, it gets its own share of the processor.
    finished = subprocess.run(command, capture_output=True, text=True, check=False, start_new_session=True)
    assert finished.stdout, finished.stderr
    result = json.loads(finished.stdout)
    assert {"daemon", "buses", "under_flood", "revoking", "daily"} <= result.keys(), finished.stderr
    assert finished.returncode == (0 if result["ok"] else 1)
    return result


def test_it_times_the_sites_that_it_names(result):
    sizes = {
        name: [result[name].get(key) for key in ("devices", "groups", "buses", "switches")]
        for name in ("reference", "ten_times", "without_network")
    }
    assert sizes == {
        "reference": [64, 8, 34, 32],
        "ten_times": [640, 80, 322, 320],
        "without_network": [64, 8, None, None],
    }
    for timing in (
        *(result[name][key] for name in sizes for key in ("pass_us", "correct_us")),
        result["daemon"]["step_us"],
    ):
        assert 0 < timing["p50"] <= timing["p99"] <= timing["p99_9"] <= timing["max"]


@pytest.mark.parametrize("site", ["reference", "ten_times"])
def test_what_is_written_keeps_the_voltage_limit_and_stays_near_it(result, site):
    excess_pu = result[site]["voltage_excess_pu"]
    assert -0.02 < excess_pu["min"] <= excess_pu["max"] <= VOLTAGE_TOLERANCE_PU


def test_the_peers_agree_and_give_the_ratios(result):
    reference, ten_times = result["reference"], result["ten_times"]
    assert result["without_network"]["daqp_difference"] < 1e-6
    assert max(site["power_grid_model_difference_pu"] for site in (reference, ten_times)) < 1e-5
    peers_us = reference["power_grid_model_us"]["p50"] + reference["daqp_us"]["p50"]
    assert {name: ratio["value"] for name, ratio in result["ratios"].items()} == approx(
        {
            "pass_gain": reference["pass_power_grid_model_us"]["p50"] / reference["pass_us"]["p50"],
            "correct_gain": peers_us / reference["correct_us"]["p50"],
            "pass_growth": ten_times["pass_us"]["p50"] / reference["pass_us"]["p50"],
            "correct_growth": ten_times["correct_us"]["p50"] / reference["correct_us"]["p50"],
        },
        abs=0.006,
    )


def test_the_flood_reaches_the_uplink(result):
    flood = result["daemon"]["flood"]
    assert 0 < flood["screened"] <= flood["sent"]


def test_on_the_buses_each_client_corrects_and_the_ratio_is_to_the_quicker_bare_loop(result):
    assert [site["devices"] for site in result["buses"].values()] == [64, 2]
    for site in result["buses"].values():
        assert min(site["cycles"], site["cpu_cores"], site["changes_per_cycle"]) > 0
        medians_us = {client: delays["corrected_us"]["p50"] for client, delays in site["delays"].items()}
        bare_us = min(medians_us["pymodbus_blocking"], medians_us["pymodbus_asyncio"])
        assert site["delay_ratio"]["value"] == approx(medians_us["daemon"] / bare_us, abs=0.006)


def test_under_the_flood_forgeries_are_counted_at_the_uplink_and_revocations_are_timed(result):
    run = result["under_flood"]
    assert 0 < run["forgeries"]["answered"] < run["forgeries"]["reached"] <= run["forgeries"]["sent"]
    assert min(run["revocations"]["sent"], run["cycles"], run["targets"]["revocation_ms"]["value"]) > 0
    assert all(min(run["processes"][name]["resident_mb"]) > 0 for name in ("control", "uplink"))


def test_every_forgery_is_new_and_fails_only_on_its_signature():
    virtual = VirtualSite(Reference().site(), Reference().plant())
    screen = Screen(Keyring(SITE_ID, virtual.site.trust.keys))
    messages = list(islice(forgeries(SITE_ID, bytes.fromhex(virtual.signers.permit.public_hex)), 100))
    assert len(set(messages)) == len(messages)
    named = [(topic.rpartition("/")[2], payload) for topic, payload in messages]
    assert {screen.sort(*message, now_s).reason for now_s, message in enumerate(named)} == {"bad_signature"}
    assert {"order", "revocation", "ack", "time"} <= {name for name, _ in named}


def test_revoking_is_timed_as_often_in_the_daemon_as_in_the_relay(result):
    assert [site["batteries"] for site in result["revoking"].values()] == [1, 10]
    for site in result["revoking"].values():
        daemon_us, relay_us = (site["first_write_us"][name] for name in ("daemon", "relay"))
        assert all(0 < each["p50"] <= each["p90"] <= each["max"] for each in (daemon_us, relay_us))
        assert site["delay_ratio"]["value"] == approx(daemon_us["p50"] / relay_us["p50"], rel=0.01, abs=0.006)


def test_bytes_are_counted_on_the_disk_and_on_the_socket(result):
    whole = result["daily"]["whole_run"]
    rates = whole["mb_a_day"]
    assert 0 < rates["checkpoint"] < rates["disk"]
    assert 0 < rates["sent"] < rates["sent_with_headers"]
    assert min(rates["peer_disk"], rates["log"], whole["setpoints_per_cycle"], whole["permits"]) > 0
    assert result["daily"]["scaled_from"] == "whole_run"


@pytest.mark.parametrize(("steady_s", "disk_mb"), [(300, 5 + 0.3 + 85.5), (3, 5.003 * 86_400 / 603)])
def test_a_day_has_the_warm_up_once_and_is_never_scaled_from_a_short_quiet_span(steady_s, disk_mb):
    warm = Counter(elapsed_ms=600_000, disk_bytes=5_000_000)
    ended = warm + Counter(elapsed_ms=1000 * steady_s, disk_bytes=1000 * steady_s)
    target = daily_bytes._result(Counter(), warm, ended)["targets"]["disk_mb"]
    assert (target["value"], target["met"]) == (approx(disk_mb, abs=0.01), disk_mb < 100)


def test_each_target_is_printed_with_its_verdict(result, monkeypatch):
    monkeypatch.setattr(in_loop, "time_in_loop", lambda _cycles: dict(result))
    lines = CliRunner().invoke(bench).stdout.splitlines()
    for target in ("at least 2000", "at most 1000", "at most 3,", "under 100 ", "under 10 "):
        assert any(target in line and line.rstrip(". ").endswith(("met", "MISSED")) for line in lines)


def test_the_devices_stop_the_clock_only_once_every_cap_is_cut_and_the_limit_met():
    site = lean_devices.Site(inverters=2)
    meter_w = [int.from_bytes(site.read_meter(), signed=True) for _ in range(6)]
    assert meter_w == [0] * 5 + [-2400]
    for inverter in (0, 1):
        site.write_cap(inverter, 950_000, now_s=1)
    site.read_meter()
    over = site.readings[-1]
    for now_s, inverter, cap_w in ((2, 0, 951_000), (3, 0, 800_000), (4, 0, 950_000), (5, 1, 949_000)):
        site.write_cap(inverter, cap_w, now_s)
    assert (over.is_over_limit, over.first_cut_s, over.corrected_s) == (True, 3, None)
    site.write_cap(1, 889_600, now_s=6)
    assert (over.corrected_s, over.changes) == (6, 5)


def test_it_fails_on_late_cycles_and_on_half_a_core(result, monkeypatch):
    worse = result["buses"]["many"] | {"cycles": 200, "late_cycles": 2, "cpu_cores": 0.5}
    monkeypatch.setattr(in_loop, "time_in_loop", lambda _cycles: result | {"buses": {"many": worse}})
    finished = CliRunner().invoke(bench)
    assert finished.exit_code == 1
    assert "On 64 devices, 2 of 200 cycles came late." in finished.stderr
    assert "the daemon took 0.50 of a core." in finished.stderr
    assert "over the quicker bare loop" in finished.stdout


def test_the_flood_is_forgeries_junk_and_repeats():
    virtual = VirtualSite(Reference().site(), Reference().plant())
    order, keyring = Reference().order(virtual.signers, True, 1), Keyring(SITE_ID, virtual.site.trust.keys)
    messages = noise(order)
    for reason in ("bad_signature", "malformed"):
        with pytest.raises(Refusal) as refused:
            keyring.verify_order(next(messages))
        assert refused.value.reason == reason
    assert next(messages) == order


def test_it_fails_on_a_written_overvoltage_and_on_a_slow_step(result, monkeypatch):
    slow = dict.fromkeys(result["reference"]["correct_us"], 100.0)
    worse = result["reference"] | {"voltage_excess_pu": {"min": 0, "max": 0.002}, "correct_us": slow}
    monkeypatch.setattr(in_loop, "time_in_loop", lambda _cycles: result | {"reference": worse})
    finished = CliRunner().invoke(bench)
    assert finished.exit_code == 1
    assert "Reference site: what was written passed a voltage limit by 0.0020 pu." in finished.stderr
    assert "Reference site: a p99 of step() is over the budget" in finished.stderr
    assert "at least 15" in finished.stdout


def test_a_daemon_that_leaves_its_plan_is_named_and_the_loops_figures_stand(result, monkeypatch):
    def leaves_its_plan(_duration_s):
        in_daemon._check_correcting({"unit00": {"mode": "PLAN", "verdict": {}}, "unit01": {"mode": "SAFE"}})

    monkeypatch.setattr(in_loop, "time_in_loop", lambda _cycles: result | {"daemon": {}})
    monkeypatch.setattr(in_daemon, "time_in_daemon", leaves_its_plan)
    finished = CliRunner().invoke(bench, ["--daemon-s", "1"])
    assert finished.exit_code == 1
    assert "unit01 went from its plan to SAFE" in finished.stderr
    assert "at least 15" in finished.stdout


def test_a_site_that_has_gone_safe_is_not_timed():
    class Blind(Reference):
        def stir(self, plant, draw):
            plant.meter_online = False

    with pytest.raises(RigError, match="modes are SAFE"):
        case.Case(Blind(), breaks_limits=False, cycles=1).run(1, counting=True)


def test_it_runs_without_its_peers(monkeypatch):
    monkeypatch.setattr(case, "find_spec", lambda _name: None)
    monkeypatch.setattr(in_loop, "_SCALE", 2)
    assert list(in_loop.time_in_loop(10)["ratios"]) == ["pass_growth", "correct_growth"]
