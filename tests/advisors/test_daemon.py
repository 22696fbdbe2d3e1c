"""The real daemon, with its advisors' processes, Mosquitto and Modbus devices."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from pytest import approx

from hil.advised_rig import (
    PERMITTED_KW,
    advised_rig,
    advisors_of,
    await_backend,
    excess_kw,
    peak_shaving_order,
    stop_and_read,
    weeks_until_now,
)
from hil.made_models import last_week_model, with_surge
from hil.processes import is_running
from tests.operating.support import edge, edge_json, send, wait_for

pytestmark = [pytest.mark.lasts(120), pytest.mark.usefixtures("mosquitto")]


@contextmanager
def running(folder, model, history=None, **advisors):
    with advised_rig(folder, history or weeks_until_now(), model, **{"every_s": 1} | advisors) as rig:
        rig.broker.start()
        rig.daemon.start()
        if model:
            await_backend(rig)
        yield rig


def await_advice(rig, backend, after_ms=0):
    def standing():
        pieces = advisors_of(rig)["advice"]
        return next((each for each in pieces if each["backend"] == backend and each["from_ms"] > after_ms), 0)

    return wait_for(standing, f"advice from {backend}")


def await_the_battery_to_follow(rig):
    """The load is 140 kW net, so the battery gives what is above the advised threshold."""

    def follows():
        pieces = advisors_of(rig)["advice"]
        wanted_kw = pieces and min(140 + pieces[0]["output"]["action"]["grid_min_kw"], PERMITTED_KW)
        return wanted_kw and wanted_kw > 5 and rig.plant.units["battery"].p_kw == approx(wanted_kw, abs=1)

    wait_for(follows, "the battery to hold the advised threshold")


def loads_onnxruntime(pid):
    return "onnxruntime" in Path(f"/proc/{pid}/maps").read_text()


def test_a_model_that_has_earned_it_advises_and_goes_on_without_the_link(tmp_path):
    with running(tmp_path, last_week_model()) as rig:
        assert send(rig, peak_shaving_order(rig, run_s=2, hold_s=600)).result == "accepted"
        rig.broker.kill()
        wait_for(lambda: rig.daemon.status()["mode"] == "HOLD", "the permit to lapse")
        await_advice(rig, "model", after_ms=await_advice(rig, "model")["from_ms"])
        await_the_battery_to_follow(rig)

        status, advisors = rig.daemon.status(), advisors_of(rig)
        processes = rig.daemon.process.pid, status["uplink_pid"], advisors["pid"], await_backend(rig)
        assert [loads_onnxruntime(pid) for pid in processes] == [False, False, False, True]
        assert os.getpriority(os.PRIO_PROCESS, processes[-1]) == 19
        (model,) = advisors["models"]
        assert (model["state"], model["serves"]) == ("active", ["load"])
        shown = edge("status", tmp_path).output
        assert f"Advice for peak_shaving by model {model['version']}: Discharging above" in shown

        record = [each for each in stop_and_read(rig, "advice") if each["verdict"] == "passed"][-1]
        assert (record["backend"], record["version"]) == ("model", model["version"])
        assert len(record["inputs_digest"]) == 64
        assert len(record["output"]["raw"]["load_quantiles_kw"]) == 3 * 48
        assert record["latency_ms"] > 0
        wait_for(lambda: not any(map(is_running, processes)), "every process to end")
        assert edge("journal", "verify", tmp_path).exit_code == 0


@pytest.mark.parametrize(
    ("fault", "verdict", "detail"),
    [
        ("nan", "failed", "is not finite"),
        ("hang", "timeout", "did not answer within 2 s"),
    ],
)
def test_the_rules_take_over_from_a_model_that_goes_wrong(tmp_path, fault, verdict, detail):
    """test_dispatcher.py has the other faults, which reach the daemon as the first of these does."""
    with running(tmp_path, last_week_model(fault), with_surge(weeks_until_now())) as rig:
        assert send(rig, peak_shaving_order(rig)).result == "accepted"
        await_advice(rig, "rules")
        await_the_battery_to_follow(rig)
        assert rig.daemon.status()["mode"] == "PLAN"
        assert excess_kw(rig) == 0
        first, second, *_ = stop_and_read(rig, "advice")
        assert (first["backend"], first["verdict"], second["backend"]) == ("model", verdict, "rules")
        assert detail in first["detail"]


def test_a_crash_of_the_model_or_of_all_the_advisors_is_survived(tmp_path):
    with running(tmp_path, last_week_model()) as rig:
        assert send(rig, peak_shaving_order(rig)).result == "accepted"
        before = await_advice(rig, "model")
        os.kill(worker := await_backend(rig), signal.SIGSEGV)
        meanwhile = await_advice(rig, "rules", after_ms=before["from_ms"])
        after = await_advice(rig, "model", after_ms=meanwhile["from_ms"])
        second_worker = await_backend(rig)
        assert second_worker != worker

        os.kill(advisors_of(rig)["pid"], signal.SIGKILL)
        wait_for(lambda: advisors_of(rig)["restarts"] == 1 and not is_running(second_worker), "a new process")
        await_advice(rig, "model", after_ms=after["from_ms"] + 2000)
        await_the_battery_to_follow(rig)
        assert excess_kw(rig) == 0
        faults = " ".join(each["detail"] for each in stop_and_read(rig, "fault"))
        assert "the advisors' process was replaced" in faults


def test_advice_that_is_not_renewed_expires_and_the_battery_comes_to_rest(tmp_path):
    with running(tmp_path, None, backends=[], deadline_s=0.1) as rig:
        assert send(rig, peak_shaving_order(rig)).result == "accepted"
        await_the_battery_to_follow(rig)
        os.kill(pid := advisors_of(rig)["pid"], signal.SIGSTOP)
        wait_for(lambda: rig.plant.units["battery"].setpoint_kw == 0, "the battery to rest")
        assert advisors_of(rig)["advice"] == []
        os.kill(pid, signal.SIGCONT)
        await_the_battery_to_follow(rig)


def test_a_restart_keeps_the_advice_and_its_cycles_can_be_replayed(tmp_path):
    with running(tmp_path, last_week_model(), every_s=900) as rig:
        assert send(rig, peak_shaving_order(rig)).result == "accepted"
        await_the_battery_to_follow(rig)
        before, battery = await_advice(rig, "model"), rig.plant.units["battery"]
        battery.writes_kw.clear()
        assert "in PLAN" in edge("restart", tmp_path).output
        await_advice(rig, "model", after_ms=before["from_ms"])
        assert min(battery.writes_kw.copy()) > 5
        stop_and_read(rig, "advice")
        assert edge_json("journal", "replay", tmp_path)["captures"]


def test_damaged_files_are_set_aside_and_the_rules_still_advise(tmp_path):
    with advised_rig(tmp_path, weeks_until_now(), last_week_model(), every_s=1) as rig:
        for name in ("history.db", "models.db"):
            (rig.daemon.state_dir / name).write_bytes(b"not a database" * 500)
        rig.broker.start()
        rig.daemon.start()
        assert send(rig, peak_shaving_order(rig)).result == "accepted"
        assert await_advice(rig, "rules")["output"]["confidence"] == 0
        wait_for(lambda: advisors_of(rig).get("models") == [], "an empty shelf")
        kept = {path.name: path.read_bytes() for path in rig.daemon.state_dir.glob("*.damaged-*")}
        assert kept == dict.fromkeys(["history.damaged-1", "models.damaged-1"], b"not a database" * 500)
