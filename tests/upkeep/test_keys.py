"""Keys and curves sent to a real daemon."""

import pytest

from edge import plane
from tests.operating.support import edge, edge_json
from tests.wire.depot import EVERYONE, open_depot, wait_for, wall_ms
from tests.wire.messages import (
    ALICE,
    BOB,
    HOUR_MS,
    PLANE,
    ROOT,
    SITE_ID,
    Draft,
    Signer,
    digest,
    key_set,
    revocation,
    upkeep,
)

pytestmark = pytest.mark.lasts(25)

CAROL, HEIR = Signer("carol", "approver"), Signer("heir", "root")


@pytest.fixture
def depot(mosquitto, tmp_path):
    with open_depot(tmp_path) as depot:
        yield depot


def as_key(folder, signer):
    (path := folder / f"{signer.id}.key").write_text(digest(signer.id.encode()).hex())
    return plane.Key.load(path)


def test_a_new_set_ends_the_removed_keys_plans_admits_the_added_and_outlives_the_store(depot):
    depot.run(10, {"approvers": [BOB]})
    doomed, carols = depot.run(20), Draft(wall_ms(), 30).changed({"approvers": [CAROL]})
    assert depot.sender.order(carols.order()) == "unknown_key"
    update = key_set(wall_ms(), 1, (BOB, CAROL, PLANE, ROOT))
    with depot.disk_refusing():
        assert depot.sender.send(update) == "store_failed"
        depot.settle(10)
    assert depot.sender.send(update) == "accepted"
    assert depot.report_of(doomed)["cause"] == "key_removed"
    wait_for(lambda: depot.sender.order(carols.order()) == "accepted", "the uplink to know the key")
    depot.settle(30)
    assert [(each["version"], each.get("signers")) for each in depot.journal("keys")] == [
        (0, None),
        (1, ["root"]),
    ]

    depot.daemon.kill()
    (depot.daemon.state_dir / "store.db").write_bytes(b"not a database" * 100)
    (depot.daemon.state_dir / "store.db-wal").unlink()
    depot.crash_and_restart()
    assert depot.sender.order(Draft(wall_ms()).order()) == "unknown_key"
    depot.run(40, {"approvers": [CAROL]})
    assert depot.sender.bodies("status")[-1]["versions"] == {"keys": 1}
    assert "as version 1" in edge_json("check", depot.rig.site_path)["warnings"][-1]


def test_the_library_hands_over_to_a_new_root_and_lowers_a_cutoff(depot, tmp_path):
    poison = revocation(wall_ms() + 1000 * HOUR_MS, all=True)
    older = Draft(wall_ms())
    assert depot.sender.revoke(poison) == "accepted"
    assert depot.sender.order(Draft(wall_ms()).order()) == "revoked"

    keys = [(each.id, each.role, each.public_key.hex()) for each in (ALICE, PLANE, HEIR)]
    update = plane.replace_keys(SITE_ID, keys, as_key(tmp_path, ROOT), version=1, lower_cutoff=True)
    heir = as_key(tmp_path, HEIR)
    with depot.rig.link() as link:
        assert link.send_update(update, 60).reason == "not_approved"
        assert link.send_update(plane.countersign(update, heir), 60).result == "accepted"
        assert link.send_update(plane.reset_time(SITE_ID, heir, version=1), 60).result == "accepted"
        curves = plane.replace_curves(SITE_ID, {"spare": [(0, 1), (1, 0)]}, heir, version=4)
        assert link.send_update(curves, 60).result == "accepted"
    assert depot.status()["versions"] == {"keys": 1, "curves": 4, "time_reset": 1}
    for restarts in (False, True):
        if restarts:
            depot.crash_and_restart()
        assert depot.sender.revoke(poison) == "accepted"
        assert depot.sender.order(older.order()) == "revoked"
        depot.run(20 + restarts)


def test_an_update_that_was_long_on_its_way_undoes_no_revocation_that_came_meanwhile(depot):
    update = key_set(wall_ms() - HOUR_MS, 1, EVERYONE, lower_cutoff=True)
    draft = depot.run(40)
    assert depot.sender.revoke(revocation(wall_ms(), all=True)) == "accepted"
    assert depot.sender.send(update) == "accepted"
    assert depot.sender.order(draft.order()) == "revoked"


def test_a_replaced_curve_is_followed_after_a_restart_and_until_its_root_is_removed(depot):
    def writes_on_a_stop_kw():
        depot.settle(80)
        depot.battery.writes_kw.clear()
        edge("stop", depot.rig.site_path)
        depot.settle(0)
        writes_kw = set(depot.battery.writes_kw.copy()) - {80, 0}
        edge("release", depot.rig.site_path)
        return writes_kw

    depot.run(80)
    shelf = {"battery": [[0, 0.5], [1.5, 0.5], [1.500001, 0]]}
    assert (
        depot.sender.send(upkeep("curves", [ROOT], issued_at_ms=wall_ms(), version=1, curves=shelf))
        == "accepted"
    )
    assert writes_on_a_stop_kw() == {40}
    depot.crash_and_restart()
    assert writes_on_a_stop_kw() == {40}
    members = [each for each in (*EVERYONE, HEIR) if each != ROOT]
    assert depot.sender.send(key_set(wall_ms(), 1, members, (ROOT, HEIR))) == "accepted"
    assert 40 not in writes_on_a_stop_kw()
    assert [each["version"] for each in depot.journal("curves")] == [1, 1, 0]


def test_the_gateways_key_is_kept_private_and_reaches_no_other_file(depot):
    key_path = depot.daemon.state_dir / "gateway.key"
    assert key_path.stat().st_mode & 0o777 == 0o600
    key_path.chmod(0o644)
    depot.crash_and_restart()
    assert key_path.stat().st_mode & 0o777 == 0o600
    depot.run(30)
    depot.revoke_held_plans()
    shown = edge("status", depot.rig.site_path, "--json").stdout.encode()
    depot.daemon.process.terminate()
    depot.daemon.process.wait(60)
    secret = key_path.read_text().strip()
    others = [path for path in depot.rig.site_path.parent.rglob("*") if path.is_file() and path != key_path]
    assert depot.daemon.log_path in others
    for content in (shown, *(path.read_bytes() for path in others)):
        assert secret.encode() not in content
        assert bytes.fromhex(secret) not in content
