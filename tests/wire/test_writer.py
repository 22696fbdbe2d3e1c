"""The thread that writes the store."""

import sqlite3
from contextlib import closing

import pytest

from edge.authority.revocations import Ban
from edge.store import tables
from edge.store import writer as writer_module
from edge.store.journal import Entry
from tests.stores import open_writer
from tests.wire.sender import PATIENCE_S


@pytest.fixture
def writer(tmp_path):
    with open_writer(tmp_path) as writer:
        yield writer


@pytest.fixture
def other(writer, tmp_path):
    """A second connection, to lock the store and to read it."""
    with closing(sqlite3.connect(tmp_path / "store.db", PATIENCE_S, isolation_level=None)) as database:
        yield database


def ban(name):
    return tables.save_ban(Ban("envelope", name))


def banned(database):
    return {each.subject for each in tables.load_memory(database).bans}


def test_a_failed_attempt_is_never_written_and_what_is_insisted_on_is(writer, other):
    other.execute("BEGIN IMMEDIATE")
    assert not writer.attempt(ban("attempted")).result(PATIENCE_S)
    assert not writer.insist(ban("insisted")).result(PATIENCE_S)
    other.execute("ROLLBACK")
    writer.close(PATIENCE_S)
    assert (banned(other), writer.problem) == ({"insisted"}, None)


@pytest.mark.parametrize("value", [2**63, "\ud800"], ids=["a huge integer", "a lone surrogate"])
def test_a_job_that_sqlite_cannot_take_fails_whole_and_the_thread_goes_on(writer, other, value):
    assert not writer.attempt(ban("half") + ban(value)).result(PATIENCE_S)
    assert writer.attempt(ban("next")).result(PATIENCE_S)
    assert banned(other) == {"next"}


def test_the_backlog_is_bounded_but_never_at_the_cost_of_a_revocation(writer, other, monkeypatch):
    monkeypatch.setattr(writer_module, "_MAX_WAITING_JOBS", 3)
    other.execute("BEGIN IMMEDIATE")
    for _ in range(5):
        writer.record(Entry(0, "note", {}))
    assert writer.attempt(ban("attempted")).result(timeout=0) is False
    writer.insist(ban("insisted"))
    other.execute("ROLLBACK")
    monkeypatch.undo()
    writer.record(Entry(0, "note", {}))
    writer.close(PATIENCE_S)
    records = [text for (text,) in other.execute("SELECT record FROM journal ORDER BY seq")]
    assert (len(records), banned(other)) == (5, {"insisted"})
    assert '"kind": "records_lost", "count": 2' in records[3]
