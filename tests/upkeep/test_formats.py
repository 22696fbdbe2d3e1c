"""State folders as each format left them. A sample is never made again: a new format adds its own.

Each is of a stopped site that holds a 30 kW plan under the envelope "daily", and has revoked "ended".
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from edge.store import formats, latches, trust
from tests.operating.support import edge, edge_json
from tests.stores import KEY
from tests.wire.depot import open_depot, wall_ms
from tests.wire.messages import Draft

SAMPLES = sorted(Path(__file__).parent.glob("format-*"))


def rows(path, query):
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        return database.execute(query).fetchall()


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def sample(request, tmp_path):
    shutil.copytree(request.param, tmp_path / "state")
    (tmp_path / "state" / "gateway.key").write_text(bytes(KEY).hex())
    (tmp_path / "state" / "gateway.pub").write_text(bytes(KEY.verify_key).hex())
    return request.param


def test_every_format_has_a_sample():
    for name, steps in (("store.db", formats.STORE), ("latches.db", formats.LATCHES)):
        versions = {rows(sample / name, "PRAGMA user_version")[0][0] for sample in SAMPLES}
        assert versions == set(range(1, len(steps) + 1))


def test_its_journal_can_be_read_without_changing_it(sample, tmp_path):
    (tmp_path / "site.toml").touch()
    records = [json.loads(text) for (text,) in rows(sample / "store.db", "SELECT record FROM journal")]
    assert edge_json("journal", "show", tmp_path) == records
    assert edge_json("journal", "verify", tmp_path)["records"] == len(records) > 10
    assert (tmp_path / "state" / "store.db").read_bytes() == (sample / "store.db").read_bytes()


def test_the_checks_before_an_upgrade_leave_the_latches_to_the_running_version(sample, tmp_path):
    state_dir = tmp_path / "state"
    assert (latches.is_stopped(state_dir), latches.load_restrictions(state_dir)) == (True, {})
    assert trust.load_root_updates(state_dir).keys() == (
        {"keys", "curves"} if sample != SAMPLES[0] else set()
    )
    version = "PRAGMA user_version"
    assert rows(state_dir / "latches.db", version) == rows(sample / "latches.db", version)


def test_a_daemon_goes_on_from_it(mosquitto, sample, tmp_path, machine):
    records = [json.loads(text) for (text,) in rows(sample / "store.db", "SELECT record FROM journal")]
    machine.set_clock(behind_ms := records[-1]["at_ms"] + 1000 - wall_ms())
    with open_depot(tmp_path) as depot:
        status = depot.status()
        assert (status["mode"], status["run"], status["store_lost"]) == ("STOP", 2, None)
        assert status["versions"]["keys"] == {"format-1": 0}.get(sample.name, 3)
        edge("release", tmp_path)
        depot.settle(30)
        now_ms = wall_ms() + behind_ms
        assert (
            depot.sender.order(Draft(now_ms).changed({"proposal.envelope_ref": "ended"}).order()) == "revoked"
        )
        assert depot.sender.order(Draft(now_ms, envelope_id="daily").order()) == "digest_mismatch"
        assert edge_json("journal", "show", tmp_path)[: len(records)] == records
        assert edge_json("journal", "verify", tmp_path)["ok"]
