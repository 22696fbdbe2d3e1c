"""Restrictions over the daemon's ends and starts."""

import asyncio
import os
import socket
from contextlib import ExitStack, contextmanager
from itertools import count

import c104
import pytest
from pytest import approx

from edge.control.checker import Checker
from edge.daemon import admin
from edge.daemon.control_loop import ControlLoop
from edge.daemon.state_dir import take_lock
from edge.field.field import open_field
from edge.site.restrictions import Restriction
from edge.site.site import load_site
from edge.store import latches
from hil.processes import Daemon, RigError, is_running
from tests.dispatch import centre as at
from tests.dispatch.centre import answer_to, open_centre
from tests.dispatch.support import (
    FREE_KW,
    K2,
    RUN,
    change_of_site,
    records,
    site_with_dispatch,
    site_with_receiver,
    standing,
)
from tests.operating.support import edge, edge_json, forget_writes, wait_for, wait_for_writes

pytestmark = pytest.mark.lasts(45)


def test_it_outlasts_a_restart_a_kill_and_the_loss_of_its_table_until_it_is_cleared_locally(tmp_path):
    with site_with_dispatch(tmp_path, select_before_operate=True) as rig:
        pv = rig.plant.units["pv"]
        rig.daemon.start()
        with open_centre(rig, c104.CommandMode.SELECT_AND_EXECUTE) as centre:
            assert answer_to(rig.port, "2d 01 06 00 11 00 6f 00 00 01").startswith("2d 01 47")  # unselected
            assert centre.command(at.SET_EXPORT, 10)
        edge_json("restart", rig.site_path)
        with open_centre(rig) as centre:
            centre.sees({at.OWN_EXPORT: 10, at.GRID_KW: 10})
            outstation_pid = rig.daemon.status()["outstation_pid"]
            rig.daemon.kill()
        wait_for(lambda: not is_running(outstation_pid), "the outstation to end")

        with change_of_site(rig) as site:
            del site["dispatch"]
        pv.setpoint_kw = 150  # as after a power cut
        wait_for(lambda: rig.plant.meters["meter"].readings["p_kw"] == FREE_KW, "the meter")
        forget_writes(rig.plant)
        rig.daemon.start()
        wait_for_writes(rig.plant)
        assert standing(rig) == {"dispatch": (10, None, False)}
        assert pv.writes_kw[0] == approx(60, abs=1)
        rig.daemon.kill()

        assert "Still restricted by dispatch" in edge("release", rig.site_path).stdout
        assert edge_json("release", rig.site_path, "--dispatch") == {
            "stopped": False,
            "daemon_running": False,
        }
        assert records(rig, "release_dispatch", saved=True)
        assert "Still" not in edge("release", rig.site_path).stdout


@contextmanager
def restricted_to_10_kw(folder):
    """Unrestricted, the safe curve would raise PV to 60 kW. The daemon is not started."""
    with site_with_dispatch(folder) as rig:
        with change_of_site(rig) as site:
            site["devices"]["pv"]["safe_kw"] = 60
        rig.daemon.state_dir.mkdir()
        latches.latch_dispatch(rig.daemon.state_dir, latches.Standing(Restriction(10), 0))
        yield rig


@pytest.mark.parametrize(("damaged_file", "pv_kw"), [("gateway.key", 10), ("latches.db", 0)])
def test_a_daemon_that_cannot_start_leaves_pv_within_it(tmp_path, damaged_file, pv_kw):
    with restricted_to_10_kw(tmp_path) as rig:
        (rig.daemon.state_dir / damaged_file).write_bytes(b"not a database" * 100)
        with pytest.raises(RigError, match="restore it"):
            rig.daemon.start()
        assert rig.plant.units["pv"].setpoint_kw == pv_kw


def test_the_guard_of_a_failed_restart_leaves_pv_within_it(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import os\nif 'EDGE_HANDOVER' in os.environ: os._exit(3)\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with restricted_to_10_kw(tmp_path) as rig:
        rig.daemon.start()
        assert "error" not in admin.ask(rig.daemon.state_dir, "restart", timeout_s=90)
        wait_for(lambda: rig.plant.units["pv"].setpoint_kw == 10, "the lowered safe value")
        with take_lock(rig.daemon.state_dir, patience_s=90):
            pass
        assert rig.plant.units["pv"].setpoint_kw == 10


@pytest.mark.parametrize("cycles_before", [0, 4])
def test_the_last_curve_ends_at_the_lowered_safe_value_also_if_that_comes_midway(tmp_path, cycles_before):
    async def wind_down(site):
        checker, cycles = Checker(site), count()
        checker.resume_setpoints({"pv": (100 if cycles_before else 60, 0), "battery": (0, 0)})

        def restrict_when_due():
            if next(cycles) == cycles_before:
                checker.restrict(10, None)

        async with open_field(site) as field:
            restrict_when_due()
            await ControlLoop(site, checker, field).wind_down(restrict_when_due)

    with restricted_to_10_kw(tmp_path) as rig:
        with change_of_site(rig) as site:
            site["devices"]["pv"]["safe_curve"] = [[0, 1.0], [0.5, 0.0]]
        asyncio.run(wind_down(load_site(rig.site_path)))
        assert rig.plant.units["pv"].setpoint_kw == 10


def test_without_its_grid_meter_a_restart_is_refused_and_a_start_says_why_all_is_safe(tmp_path):
    with restricted_to_10_kw(tmp_path) as rig:
        rig.daemon.start()
        with change_of_site(rig) as site:
            del site["dispatch"], site["grid"]
        assert "has no [grid] meter" in edge("restart", rig.site_path).stderr
        rig.daemon.kill()
        rig.daemon.start()
        assert rig.daemon.status()["mode"] == "SAFE"
        assert "or run `edge release --dispatch`" in rig.daemon.log_path.read_text()
        edge("release", rig.site_path, "--dispatch")
        wait_for(lambda: rig.daemon.status()["mode"] != "SAFE", "control to resume")


def test_no_device_is_handed_back_while_a_restriction_stands(tmp_path):
    (tmp_path / "roof.toml").write_text(
        """name = "Roof"
        points.p_kw = { address = 0, type = "i16" }
        controls.p_kw = { address = 10, type = "i16" }
        release = [{ address = 11, type = "u16", value = 1 }]"""
    )
    with site_with_receiver(tmp_path) as rig:
        with change_of_site(rig) as site:
            roof = {"kind": "pv", "profile": "roof.toml", "unit": 2, "max_kw": 10, "hand_back": True}
            site["devices"]["roof"] = site["devices"]["receiver"] | roof
            del site["restrictions"]["import_cap"]
        for k2, released in (1, 0), (0, 1):
            rig.receiver.discretes.update({K2: k2, RUN: 1})
            rig.daemon.start()
            rig.daemon.process.terminate()
            assert rig.daemon.process.wait(90) == 0
            assert rig.receiver.words[2, 11] == released


def test_an_observer_reports_a_taken_port_and_lost_readings_and_confirms_nothing(tmp_path):
    with site_with_dispatch(tmp_path) as rig, ExitStack() as cleanup:
        with change_of_site(rig) as site:
            site["devices"]["battery"] |= {"timeout_s": 1, "stale_after_s": 1.5}
            site["devices"]["meter"] |= {"timeout_s": 1, "stale_after_s": 1.5}
        rig.daemon = Daemon(rig.site_path, "--observe")
        cleanup.callback(rig.daemon.kill)
        with socket.create_server(("127.0.0.1", rig.port)):
            rig.daemon.start()
            complaint = f"cannot listen on 127.0.0.1:{rig.port} (address already in use)"
            wait_for(lambda: complaint in edge("status", rig.site_path).stdout, "the complaint")
        with open_centre(rig) as centre:
            assert not centre.command(at.STOP, True)
            assert standing(rig) == {}
            centre.sees({at.MODE: 0, at.EXPORT: None, at.STOPPED: None, at.GRID_KW: FREE_KW, at.SOC: 50})

            rig.plant.meter_online = rig.plant.units["battery"].online = False
            centre.sees(dict.fromkeys([at.GRID_KW, at.FREQUENCY, at.BATTERY_KW, at.SOC]) | {at.PV_KW: 100})
            rig.plant.units["battery"].online = True
            centre.sees({at.BATTERY_KW: 0, at.SOC: 50})
