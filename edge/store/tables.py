"""What the store holds, and the statements that change it."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from edge.authority.authority import HighestPermit, Memory, Ruling, StoredOrder
from edge.authority.revocations import Ban, Origin
from edge.control.plan_tables import Account, Usage
from edge.store import journal
from edge.store.database import StoreError, open_database

Statement = tuple[str, tuple[object, ...]]

_FILE_NAME = "store.db"
_SCHEMA = f"""
CREATE TABLE proposals (digest BLOB PRIMARY KEY, proposal BLOB NOT NULL);
CREATE TABLE held (proposal_digest BLOB PRIMARY KEY, permit_digest BLOB NOT NULL, renewal BLOB NOT NULL);
CREATE TABLE highest_permits (
    proposal_digest BLOB PRIMARY KEY, created_at_ms INTEGER NOT NULL, envelope_ref TEXT,
    issued_at_ms INTEGER NOT NULL, permit_digest BLOB NOT NULL);
CREATE TABLE envelopes (id TEXT PRIMARY KEY, digest BLOB NOT NULL);
CREATE TABLE revocations (kind TEXT NOT NULL, subject NOT NULL, PRIMARY KEY (kind, subject));
CREATE TABLE energy (
    holder NOT NULL, device TEXT NOT NULL, used_kwh REAL NOT NULL, until_ms INTEGER NOT NULL,
    PRIMARY KEY (holder, device));
CREATE TABLE energy_saved (at_ms INTEGER);
INSERT INTO energy_saved VALUES (NULL);
CREATE TABLE steps (id TEXT PRIMARY KEY, proposal_digest BLOB NOT NULL);
CREATE TABLE sequences (
    proposal_digest BLOB PRIMARY KEY, proposal_id TEXT NOT NULL, state TEXT NOT NULL,
    changed_at_ms INTEGER NOT NULL, step_count INTEGER NOT NULL, steps_done INTEGER NOT NULL,
    step_id TEXT NOT NULL, target TEXT NOT NULL, commanded INTEGER NOT NULL, setback TEXT);
CREATE TABLE switches (
    device TEXT PRIMARY KEY, closed INTEGER, changed_at_ms INTEGER, day INTEGER NOT NULL,
    operations INTEGER NOT NULL);
CREATE TABLE checker_memory (memory TEXT NOT NULL, at_ms INTEGER);
INSERT INTO checker_memory VALUES ('{{}}', NULL);
{journal.SCHEMA}
"""
_SWEEP_PROPOSALS: Statement = (
    "DELETE FROM proposals WHERE digest NOT IN (SELECT proposal_digest FROM held)",
    (),
)


def open_store(state_dir: Path) -> sqlite3.Connection:
    return open_database(state_dir / _FILE_NAME, _SCHEMA)


@contextmanager
def reading_store(state_dir: Path) -> Iterator[sqlite3.Connection]:
    path = state_dir / _FILE_NAME
    if not path.exists():
        raise StoreError(f"{path}: does not exist; `edge run` makes it.")
    try:
        with closing(open_database(path, None)) as database:
            yield database
    except (sqlite3.Error, json.JSONDecodeError) as error:
        raise StoreError(f"{path}: is damaged ({error}); restore it, or move it aside.") from error


def load_memory(database: sqlite3.Connection) -> Memory:
    orders = "SELECT permit_digest, renewal, proposal FROM held JOIN proposals ON digest = proposal_digest"
    return Memory(
        orders=[StoredOrder(*row) for row in database.execute(orders)],
        highest=[
            HighestPermit(Origin(*row[:3]), row[3:])
            for row in database.execute("SELECT * FROM highest_permits")
        ],
        envelope_digests=dict(database.execute("SELECT id, digest FROM envelopes")),
        bans=[Ban(*row) for row in database.execute("SELECT kind, subject FROM revocations")],
    )


def load_ledger(database: sqlite3.Connection) -> tuple[dict[Account, Usage], int | None]:
    """Also returns when it was last saved."""
    rows = database.execute("SELECT holder, device, used_kwh, until_ms FROM energy").fetchall()
    (saved_at_ms,) = database.execute("SELECT at_ms FROM energy_saved").fetchone()
    return {Account(*row[:2]): Usage(*row[2:]) for row in rows}, saved_at_ms


def load_checker_memory(database: sqlite3.Connection) -> tuple[dict[str, list[float]], int | None]:
    """Also returns when it was saved, if the clock was trusted."""
    memory, at_ms = database.execute("SELECT memory, at_ms FROM checker_memory").fetchone()
    return json.loads(memory), at_ms


def save_checker_memory(memory: Mapping[str, list[float]], now_ms: int | None) -> list[Statement]:
    return [("UPDATE checker_memory SET memory = ?, at_ms = ?", (json.dumps(memory), now_ms))]


def save_ruling(ruling: Ruling) -> list[Statement]:
    plan = ruling.plan
    origin, rank = HighestPermit.of(plan)
    statements: list[Statement] = [("REPLACE INTO highest_permits VALUES (?, ?, ?, ?, ?)", (*origin, *rank))]
    if ruling.late:
        return [*statements, ("DELETE FROM held WHERE proposal_digest = ?", (plan.digest,))]
    if plan.envelope:
        statements.append(
            ("INSERT OR IGNORE INTO envelopes VALUES (?, ?)", (plan.envelope.id, plan.grant.digest))
        )
    return [
        *statements,
        ("INSERT OR IGNORE INTO proposals VALUES (?, ?)", (plan.digest, plan.schedule.proposal_bytes)),
        ("REPLACE INTO held VALUES (?, ?, ?)", (plan.digest, plan.permit.digest, plan.as_renewal())),
    ]


def drop_permit(permit_digest: bytes) -> list[Statement]:
    """By permit, not by proposal: a renewal may be on its way to disk."""
    return [("DELETE FROM held WHERE permit_digest = ?", (permit_digest,)), _SWEEP_PROPOSALS]


def forget_permits(issued_before_ms: int) -> list[Statement]:
    return [("DELETE FROM highest_permits WHERE issued_at_ms < ?", (issued_before_ms,))]


def save_ban(ban: Ban) -> list[Statement]:
    return [("INSERT OR IGNORE INTO revocations VALUES (?, ?)", ban)]


def save_ledger(changed: Mapping[Account, Usage], now_ms: int) -> list[Statement]:
    return [
        *(
            ("REPLACE INTO energy VALUES (?, ?, ?, ?)", (*account, *usage))
            for account, usage in changed.items()
        ),
        ("DELETE FROM energy WHERE until_ms <= ?", (now_ms,)),
        ("UPDATE energy_saved SET at_ms = ?", (now_ms,)),
    ]
