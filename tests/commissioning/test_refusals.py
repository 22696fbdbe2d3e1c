"""When `edge commission` moves nothing."""

import shutil

import pytest

from edge.authority.authority import Authority
from edge.daemon.clock import wall_ms
from edge.daemon.state_dir import take_lock
from edge.plane import Key
from edge.site.restrictions import Restriction
from edge.site.site import load_site
from edge.store import latches, tables
from tests.commissioning.support import installed, plant_of
from tests.operating.support import battery_order, edge
from tests.stores import open_writer


@pytest.fixture
def rig(tmp_path):
    with installed(tmp_path, plant_of("battery", "load"), load={"stages_kw": [-20]}) as rig:
        yield rig
        assert not any(unit.writes_kw for unit in rig.plant.units.values())


def assert_refused(rig, exit_code, why, *arguments):
    result = edge("commission", rig.site_path, "--yes", *arguments)
    assert (result.exit_code, result.stdout) == (exit_code, "")
    assert why in result.stderr


def test_it_says_what_it_would_do_and_takes_silence_for_no(rig):
    result = edge("commission", rig.site_path, "--move-pct", 5)
    assert result.exit_code == 1
    assert "battery: set to 0 kW, moved by up to 5 kW, then left there until `edge run`" in result.stderr
    assert "load: set to -40 kW, not moved" in result.stderr
    assert not rig.daemon.state_dir.exists()


def test_a_running_daemon_keeps_its_devices(rig):
    with take_lock(rig.daemon.state_dir, 0):
        assert_refused(rig, 1, "A daemon is running")


def test_a_stop_stands(rig):
    edge("stop", rig.site_path)
    assert_refused(rig, 1, "The site is stopped")


def test_a_stop_by_the_dispatch_centre_stands(rig):
    rig.daemon.state_dir.mkdir()
    latches.latch_dispatch(rig.daemon.state_dir, latches.Standing(Restriction(stop=True), wall_ms()))
    assert_refused(rig, 1, "The dispatch centre has stopped")


def test_a_stored_plan_would_resume_on_untested_devices(rig):
    ruling = Authority(load_site(rig.site_path)).judge(battery_order(rig, 60), wall_ms())
    rig.daemon.state_dir.mkdir()
    with open_writer(rig.daemon.state_dir) as writer:
        assert writer.attempt(tables.save_ruling(ruling)).result()
    assert_refused(rig, 1, "would resume during the test")


def test_keys_that_the_site_does_not_trust_are_of_no_use(rig, tmp_path):
    shutil.rmtree(tmp_path / "keys")
    assert_refused(rig, 2, "has 0 of the 1 approver keys")
    (visitor := tmp_path / "visitor").mkdir()
    rig.signers.approver.save(visitor / "approver.key")
    Key().save(visitor / "permit.key")
    assert_refused(rig, 2, "has 0 of the 1 permit keys", "--keys", visitor)


def test_two_approvals_need_two_approvers(tmp_path):
    first, second, permit = Key(), Key(), Key()
    roles = {"ann": ("approver", first), "bo": ("approver", second), "plane": ("permit", permit)}
    keys = [{"id": name, "role": role, "public_key": key.public_hex} for name, (role, key) in roles.items()]
    with installed(tmp_path, plant_of("battery"), {"trust": {"approvals_needed": 2, "keys": keys}}) as rig:
        for name in ("one.key", "copy.key"):
            first.save(tmp_path / "keys" / name)
        permit.save(tmp_path / "keys" / "plane.key")
        assert_refused(rig, 2, "has 1 of the 2 approver keys")


def test_a_meter_that_cannot_be_read_comes_first(rig):
    rig.plant.meter_online = False
    assert_refused(rig, 1, "meter: the read at holding register 0 did not reach the unit")


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (["batery"], "write battery"),
        (["load"], "without stages"),
        (["--move-pct", "50"], "from 1 to 25"),
        (["--wait-s", "nan"], "from 1 to 120"),
    ],
)
def test_bad_arguments(rig, arguments, why):
    assert_refused(rig, 2, why, *arguments)
