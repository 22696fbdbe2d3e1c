"""The `edge` command and a small running site, as an operator meets them."""

import json
import socket
from contextlib import contextmanager

from click.testing import CliRunner

from edge import plane
from edge.cli import main
from hil import processes
from hil.plant import Battery, Load, Plant, Pv
from hil.rig import open_rig

PLAN_KW = 60
FREE_KW = {"battery": 0, "pv": 150, "load": -40}
SAFE_KW = {"battery": 0, "pv": 0, "load": -40}

# A busy machine must not look like a lost device.
PATIENT_LINK = {"timeout_s": 5, "stale_after_s": 20, "settle_s": 0.3}
_POWER = {**PATIENT_LINK, "ramp_kw_per_s": 200, "safe_curve": [[0, 1.0], [3, 0.0]]}
_SITE = {
    "id": "yard",
    "cycle_s": 0.05,
    "restart_hold_s": 120,
    "grid": {"meter": "meter", "max_export_kw": 400},
    "devices": {
        "meter": {"kind": "meter", **PATIENT_LINK},
        "battery": {"kind": "battery", "min_kw": -100, "max_kw": 100, "capacity_kwh": 2000, **_POWER},
        "pv": {"kind": "pv", "max_kw": 150, "default_kw": "free", **_POWER},
        "load": {"kind": "load", "min_kw": -40, "max_kw": -10, "default_kw": "free", **_POWER},
    },
}


def edge(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def edge_json(*arguments):
    result = edge(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def wait_for(condition, what):
    """Longer than the 90 s for which a record may wait for a commit."""
    return processes.wait_for(condition, what, timeout_s=120)


@contextmanager
def refusing_port():
    """A loopback port that is ours, and on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def new_plant():
    units = {
        "battery": Battery(capacity_kwh=2000),
        "pv": Pv(sun_kw=100, setpoint_kw=150),
        "load": Load(demand_kw=20, setpoint_kw=-40),
    }
    return Plant(units, base_load_kw=30)


@contextmanager
def site_without_broker(folder, **changes):
    """The daemon is not started. A change to None removes a key."""
    with refusing_port() as port:
        site = _SITE | {"mqtt": {"url": f"mqtt://127.0.0.1:{port}"}} | changes
        with open_rig(folder, {key: value for key, value in site.items() if value}, new_plant()) as rig:
            yield rig


@contextmanager
def site_following_a_plan(folder):
    with open_rig(folder, _SITE, new_plant()) as rig:
        rig.broker.start()
        rig.daemon.start()
        assert send(rig, battery_order(rig, PLAN_KW)).result == "accepted"
        wait_for_plan(rig)
        yield rig


def battery_order(rig, p_kw, timescale="INTRADAY"):
    values = {"battery": {"p_kw": [p_kw]}}
    proposal = plane.propose(rig.site_id, values, agent="optimiser", step_s=3600, timescale=timescale)
    limits = {"battery": plane.Limit(min_kw=-100, max_kw=100)}
    grant = plane.approve(proposal, limits, rig.signers.approver, valid_s=3600)
    return plane.permit(proposal, grant, rig.signers.permit, run_s=900)


def send(rig, order):
    rig.daemon.wait_for_link()
    with rig.link() as link:
        return link.send_order(order, timeout_s=90)


def setpoints_kw(plant):
    return {name: unit.setpoint_kw for name, unit in plant.units.items()}


def wait_for_setpoints(plant, expected_kw):
    wait_for(lambda: setpoints_kw(plant) == expected_kw, f"the setpoints {expected_kw}")


def wait_for_plan(rig):
    """Leaves the record of writes empty."""
    wait_for_setpoints(rig.plant, FREE_KW | {"battery": PLAN_KW})
    wait_for(lambda: rig.daemon.status()["devices"]["battery"]["reading"]["p_kw"] == PLAN_KW, "the reading")
    forget_writes(rig.plant)


def forget_writes(plant):
    for unit in plant.units.values():
        unit.writes_kw.clear()


def wait_for_writes(plant):
    """Until every device has been written to, since `forget_writes`."""
    wait_for(lambda: all(unit.writes_kw for unit in plant.units.values()), "a write to every device")


def assert_came_down_a_curve(unit, from_kw):
    writes_kw = list(unit.writes_kw.copy())
    assert writes_kw == sorted(writes_kw, reverse=True)
    assert any(0 < write_kw < from_kw for write_kw in writes_kw)
    assert writes_kw[-1] == 0
