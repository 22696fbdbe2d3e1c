"""`edge doctor`. Whether this machine is quick enough is no test's business."""

import json
import signal
import socket
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest
import trustme

from edge.control import built
from edge.daemon import admin
from edge.deploy import box, latency
from edge.site.site import load_site
from hil.rig import open_rig
from tests.operating.support import edge, site_following_a_plan, site_without_broker, wait_for
from tests.replay.support import yard_plant, yard_site

pytestmark = pytest.mark.lasts(30)


@pytest.fixture(autouse=True)
def _briefly(monkeypatch):
    monkeypatch.setattr(latency, "CYCLES", 20)
    monkeypatch.setattr(latency, "BUDGET_US", 10**9)


def doctor(folder, topic):
    result = edge("doctor", folder, "--json")
    report = json.loads(result.stdout)
    assert (
        result.exit_code
        == (not report["ok"])
        == any(each["result"] == "failed" for each in report["findings"])
    )
    return [(each["result"], each["detail"]) for each in report["findings"] if each["topic"] == topic]


def test_it_names_each_port_that_cannot_be_used_and_touches_nothing(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        console = {"listen": f"127.0.0.1:{squatter.getsockname()[1]}"}
        with site_without_broker(tmp_path, console=console) as rig:
            before = set(tmp_path.iterdir())
            broker, *devices, page = doctor(tmp_path, "ports")
            assert set(tmp_path.iterdir()) == before
    assert [result for result, _ in (broker, *devices, page)] == ["failed", *["ok"] * 4, "failed"]
    assert "Connection refused" in broker[1]
    assert "Address already in use" in page[1]
    assert not any(unit.writes for unit in rig.plant.units.values())


def test_beside_a_daemon_it_goes_by_what_that_has_seen(mosquitto, tmp_path):
    with site_following_a_plan(tmp_path) as rig:
        wait_for(lambda: rig.daemon.status()["cycles"] > 20, "some cycles")
        assert {result for result, _ in doctor(tmp_path, "ports")} == {"ok"}
        assert "in the daemon" in doctor(tmp_path, "latency")[0][1]
        rig.plant.units["pv"].online = False
        wait_for(lambda: rig.daemon.status()["devices"]["pv"]["read_error"], "the PV to be missed")
        assert [detail.split()[0] for result, detail in doctor(tmp_path, "ports") if result != "ok"] == ["pv"]


def test_a_daemon_that_hangs_is_a_finding(tmp_path, monkeypatch):
    with site_without_broker(tmp_path) as rig:
        rig.daemon.start()
        rig.daemon.process.send_signal(signal.SIGSTOP)
        monkeypatch.setattr(admin, "ask", partial(admin.ask, timeout_s=0.2))
        ((result, detail),) = doctor(tmp_path, "daemon")
    assert (result, "did not answer" in detail) == ("failed", True)


@pytest.mark.parametrize(("in_daemon", "result"), [(None, "ok"), ("built", "ok"), ("jit", "warning")])
def test_a_build_counts_only_if_the_daemon_runs_it(example_site, in_daemon, result):
    if not built.find(False):
        pytest.skip("this needs `edge compile`")
    assert box.examine_kernel(load_site(example_site), in_daemon).result == result


@pytest.mark.parametrize(("budget_us", "result"), [(0, "failed"), (10**9, "ok")])
def test_latency_is_timed_on_the_sites_own_network(tmp_path, monkeypatch, budget_us, result):
    monkeypatch.setattr(latency, "BUDGET_US", budget_us)
    with open_rig(tmp_path, site := yard_site(), yard_plant(site)):
        assert [each for each, _ in doctor(tmp_path, "latency")] == [result]


def test_the_budget_is_100_us_at_p99(monkeypatch):
    monkeypatch.undo()
    results = [latency.judge_latency({"p50": 1, "p99": p99}, "").result for p99 in (100, 100.1)]
    assert results == ["ok", "failed"]


@pytest.mark.parametrize(
    ("from_days", "to_days", "result"),
    [(-1, 90, "ok"), (-1, 10, "warning"), (-9, -1, "failed"), (1, 90, "failed")],
)
def test_a_certificate_is_judged_by_its_dates(tmp_path, from_days, to_days, result):
    authority, now = trustme.CA(), datetime.now(UTC)
    dates = {"not_before": now + timedelta(from_days), "not_after": now + timedelta(to_days)}
    own = authority.issue_cert("gateway", **dates)
    for name, pem in {
        "ca": authority.cert_pem,
        "cert": own.cert_chain_pems[0],
        "key": own.private_key_pem,
    }.items():
        pem.write_to_path(tmp_path / name)
    (tmp_path / "key").chmod(0o644)
    mqtt = {"url": "mqtts://127.0.0.1", "ca_file": "ca", "cert_file": "cert", "key_file": "key"}
    with site_without_broker(tmp_path, mqtt=mqtt):
        findings = list(box.examine_certificates(load_site(tmp_path)))
    assert [each.result for each in findings] == ["ok", result, "warning"]
    assert f"{dates['not_after']:%Y-%m-%d}" in findings[1].detail


def test_a_clock_behind_what_the_gateway_has_seen_fails(tmp_path, monkeypatch):
    with site_without_broker(tmp_path) as rig:
        rig.daemon.start()
        rig.daemon.process.terminate()
        rig.daemon.process.wait()
    assert box.examine_clock(load_site(tmp_path)).result != "failed"
    monkeypatch.setattr(box, "wall_ms", lambda: round(1000 * (time.time() - 3600)))
    assert box.examine_clock(load_site(tmp_path)).result == "failed"


def test_a_state_folder_that_cannot_keep_anything_fails(tmp_path):
    with site_without_broker(tmp_path):
        site = load_site(tmp_path)
    for state_dir, complaint in {
        "/dev/shm/absent": "is in memory",
        tmp_path / "site.toml": "cannot be written",
    }.items():
        finding = box.examine_disk(site.model_copy(update={"state_dir": Path(state_dir)}))
        assert (finding.result, complaint in finding.detail) == ("failed", True)
