"""A real daemon on a disk that is full or read-only."""

import json
import sqlite3
from contextlib import closing

import pytest

from edge.daemon import admin
from tests.upkeep.small_disk import depot_on_a_small_disk, remount
from tests.wire.depot import wait_for, wall_ms
from tests.wire.messages import Draft, revocation

pytestmark = pytest.mark.lasts(25)


@pytest.fixture
def small(mosquitto, tmp_path):
    with depot_on_a_small_disk(tmp_path) as small:
        yield small


def end_in_good_order(depot):
    depot.daemon.process.terminate()
    assert depot.daemon.process.wait(60) == 0


def assert_refuses_orders_and_says_why(depot):
    since = len(depot.sender.heard())
    wait_for(lambda: depot.sender.order(Draft(wall_ms(), None).order()) == "store_failed", "a refusal")
    assert depot.status()["store_error"]
    wait_for(
        lambda: any("store_error" in each for each in depot.sender.bodies("status", since)), "the status"
    )


def records(depot, disk, tmp_path):
    """SQLite would follow the path out of the daemon's namespace, so it reads a copy."""
    end_in_good_order(depot)
    (tmp_path / "copy.db").write_bytes((disk.path / "store.db").read_bytes())
    with closing(sqlite3.connect(tmp_path / "copy.db")) as database:
        return [json.loads(text) for (text,) in database.execute("SELECT record FROM journal")]


def test_on_a_full_disk_control_goes_on_and_stops_and_revocations_outlast_a_crash(small, tmp_path):
    depot, disk = small
    kept, revoked = depot.run(10), depot.run(20)
    disk.fill()
    assert_refuses_orders_and_says_why(depot)
    depot.settle(20)

    for number in range(100):
        disk.fill()
        assert depot.sender.revoke(revocation(wall_ms(), envelope_id=f"{number:0200}")) == "accepted"
    assert depot.sender.revoke(revoked.revocation()) == "accepted"
    depot.settle(10)
    assert admin.ask(disk.path, "stop") == {"local_stop": True, "restrictions": {}}
    depot.settle(0)

    depot.daemon.kill()
    disk.free()
    depot.crash_and_restart()
    assert depot.status()["mode"] == "STOP"
    admin.ask(disk.path, "release")
    depot.settle(10)
    assert depot.sender.order(revoked.order()) == "revoked"
    assert depot.sender.order(kept.order()) == "accepted"
    recovered = [each for each in records(depot, disk, tmp_path) if each["kind"] == "revocation"]
    assert len(recovered) == 101
    assert (recovered[-1]["proposal_digest"], recovered[-1]["recovered"]) == (revoked.digest.hex(), True)


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_no_plan_resumes_from_a_store_that_cannot_be_written_and_orders_return_with_it(small, fault):
    depot, disk = small
    held, revoked = depot.run(30), Draft(wall_ms(), 40)
    higher = held.reissued(1)
    assert depot.sender.order(higher.renewal()) == "accepted"
    end_in_good_order(depot)
    disk.fill() if fault == "full" else remount(disk, "ro")
    depot.crash_and_restart()
    assert_refuses_orders_and_says_why(depot)
    assert depot.sender.revoke(revoked.revocation()) == ("accepted" if fault == "full" else "store_failed")
    assert ("error" in admin.ask(disk.path, "stop")) == (fault == "read-only")
    assert depot.status()["mode"] == "STOP"

    disk.free() if fault == "full" else remount(disk, "rw")
    assert "error" not in admin.ask(disk.path, "release")
    assert depot.report_of(held)["cause"] == "store_failed"
    depot.settle(0)
    assert set(depot.battery.writes_kw.copy()) == {0}
    assert depot.sender.order(held.order()) == "superseded"
    assert depot.sender.order(revoked.order()) == "revoked"
    assert depot.sender.order(higher.order()) == "accepted"
    depot.settle(30)

    depot.crash_and_restart()
    assert depot.sender.order(revoked.order()) == "revoked"
    stamps = [(each.body["run"], each.body["seq"]) for each in depot.sender.heard() if each.name == "receipt"]
    assert stamps == sorted(set(stamps))
