"""A store that cannot be opened, or that is not the one that the gateway had."""

import sqlite3
from contextlib import closing

import pytest

from edge.store import salvage, trust
from edge.store.database import StoreError
from edge.store.journal import Entry, Scribe
from tests.operating.support import edge
from tests.stores import KEY
from tests.wire.depot import open_depot, wait_for, wall_ms
from tests.wire.messages import After, Draft, revocation


def overwrite(path, offset, count):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xa5" * count)


def alter(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def spoil_table(path, name):
    with closing(sqlite3.connect(path)) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", (name,)).fetchone()
        (page_bytes,) = database.execute("PRAGMA page_size").fetchone()
    overwrite(path, (page - 1) * page_bytes, page_bytes)


DAMAGE = {
    "its header": lambda path: overwrite(path, 0, 100),
    "its second half gone": lambda path: path.write_bytes(path.read_bytes()[:8192]),
    "the steps that were tried": lambda path: spoil_table(path, "steps"),
    "their index": lambda path: spoil_table(path, "sqlite_autoindex_steps_1"),
    "the journal's root": lambda path: spoil_table(path, "journal"),
    "a table gone": lambda path: alter(path, "DROP TABLE highest_permits"),
    "a row gone": lambda path: alter(path, "DELETE FROM energy_saved"),
    "text that is not JSON": lambda path: alter(path, "UPDATE checker_memory SET memory = '{'"),
}


@pytest.fixture
def store(tmp_path):
    with closing(salvage.claim_store(tmp_path)) as database, database:
        Scribe(KEY).append(database, [Entry(0, "note", {"text": "x" * 500})] * 100)
    return tmp_path / "store.db"


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_store_is_set_aside_whole_each_time(store, damage):
    for number in (1, 2):
        damage(store)
        damaged = store.read_bytes()
        with closing(salvage.claim_store(store.parent)) as database:
            assert database.execute("SELECT count(*) FROM journal").fetchone() == (0,)
        assert (store.parent / f"damaged-{number}" / "store.db").read_bytes() == damaged
        assert f"moved to damaged-{number}/" in trust.load_loss(store.parent).detail


def test_damage_that_shows_only_in_use_is_dealt_with_at_the_next_start(store):
    overwrite(store, store.stat().st_size - 20 * 1024, 8 * 1024)  # a leaf too, not only records' text
    with (
        closing(salvage.claim_store(store.parent)) as database,
        pytest.raises(sqlite3.DatabaseError) as fault,
    ):
        database.execute("SELECT CAST(record AS BLOB) FROM journal").fetchall()
    salvage.mark_if_damaged(store.parent, fault.value)
    for _ in range(2):
        salvage.claim_store(store.parent).close()
    assert [path.parent.name for path in store.parent.glob("*/store.db")] == ["damaged-1"]


@pytest.mark.parametrize("vanish", [lambda path: path.unlink(), lambda path: path.write_bytes(b"")])
def test_a_store_that_has_vanished_is_a_loss_and_a_first_start_is_not(store, vanish):
    salvage.claim_store(store.parent).close()
    assert trust.load_loss(store.parent) is None
    vanish(store)
    salvage.claim_store(store.parent).close()
    assert "removed" in trust.load_loss(store.parent).detail


def test_a_mark_of_damage_does_not_pass_to_the_next_store(store):
    store.with_name("store.db-damaged").touch()
    store.unlink()
    for _ in range(2):
        salvage.claim_store(store.parent).close()
    assert not list(store.parent.glob("*damaged*"))


def test_a_store_from_a_newer_version_stays_where_it_is(store):
    alter(store, "PRAGMA user_version = 999")
    before = store.read_bytes()
    with pytest.raises(StoreError, match="newer vpp-edge"):
        salvage.claim_store(store.parent)
    assert (store.read_bytes(), trust.load_loss(store.parent)) == (before, None)


def lose_store(depot):
    depot.daemon.process.terminate()
    depot.daemon.process.wait(60)
    overwrite(depot.daemon.state_dir / "store.db", 0, 100)


def test_the_site_starts_with_no_plan_says_so_and_refuses_what_is_older(mosquitto, tmp_path):
    with open_depot(tmp_path) as depot:
        held, unseen = depot.run(30, envelope_id="daily"), Draft(wall_ms(), 40)
        assert depot.sender.revoke(revocation(wall_ms(), envelope_id="ended")) == "accepted"
        edge("stop", depot.rig.site_path)
        lose_store(depot)
        depot.crash_and_restart()
        assert (depot.status()["mode"], depot.status()["plans"]) == ("STOP", [])
        assert "moved to damaged-1/" in edge("status", depot.rig.site_path).stdout
        assert "moved to damaged-1/" in depot.journal("store_lost")[0]["detail"]
        wait_for(lambda: "store_lost_at_ms" in depot.sender.bodies("status")[-1], "the plane to be told")
        edge("release", depot.rig.site_path)

        for restarts in (False, True):
            if restarts:
                depot.crash_and_restart()
            under_old_grant = held.changed({"proposal.id": "new", "proposal.created_at_ms": wall_ms()})
            old_proposal = Draft(wall_ms()).changed({"proposal.created_at_ms": unseen.now_ms})
            for draft in (held, unseen, under_old_grant, old_proposal, Draft(wall_ms(), envelope_id="ended")):
                assert depot.sender.order(draft.order()) == "revoked"
            depot.run(50 + restarts)
        assert len(depot.journal("store_lost")) == 1

        ahead = depot.run(60, {"proposal.created_at_ms": After(29_000)})
        lose_store(depot)
        depot.crash_and_restart()
        assert depot.sender.order(ahead.order()) == "revoked"


def test_a_loss_under_an_untrusted_clock_is_dated_once_the_time_is_known(mosquitto, tmp_path, machine):
    machine.synchronise()
    with open_depot(tmp_path, clock={"has_rtc": False}) as depot:
        held = depot.run(30)
        lose_store(depot)
        machine.reboot()
        depot.crash_and_restart()
        newer = Draft(wall_ms() + 1, 40)
        assert depot.status()["store_lost"]["at_ms"] is None
        assert depot.sender.order(held.order()) == "clock_untrusted"
        machine.synchronise()
        assert depot.sender.order(held.order()) == "revoked"
        assert depot.sender.order(newer.order()) == "accepted"
