"""What the store holds, and the statements that change it."""

import sqlite3
from collections.abc import Mapping
from pathlib import Path

from edge.authority.authority import HighestPermit, Memory, Ruling, StoredOrder
from edge.authority.revocations import Ban, Origin
from edge.control.plan_tables import Account, Usage
from edge.store import journal
from edge.store.database import open_database

Statement = tuple[str, tuple[object, ...]]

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
    saved_at_ms INTEGER NOT NULL, PRIMARY KEY (holder, device));
{journal.SCHEMA}
"""
_SWEEP_PROPOSALS: Statement = ("DELETE FROM proposals WHERE digest NOT IN (SELECT proposal_digest FROM held)", ())


def store_path(state_dir: Path) -> Path:
    return state_dir / "store.db"


def open_store(state_dir: Path, read_only: bool = False) -> sqlite3.Connection:
    return open_database(store_path(state_dir), None if read_only else _SCHEMA)


def load_memory(database: sqlite3.Connection) -> Memory:
    orders = "SELECT permit_digest, renewal, proposal FROM held JOIN proposals ON digest = proposal_digest"
    return Memory(
        orders=[StoredOrder(*row) for row in database.execute(orders)],
        highest=[HighestPermit(Origin(*row[:3]), row[3:]) for row in database.execute("SELECT * FROM highest_permits")],
        envelope_digests=dict(database.execute("SELECT id, digest FROM envelopes")),
        bans=[Ban(*row) for row in database.execute("SELECT kind, subject FROM revocations")],
    )


def load_ledger(database: sqlite3.Connection) -> tuple[dict[Account, Usage], int | None]:
    """Also returns when it was last saved."""
    rows = database.execute("SELECT holder, device, used_kwh, until_ms, saved_at_ms FROM energy").fetchall()
    return {Account(*row[:2]): Usage(*row[2:4]) for row in rows}, max((row[4] for row in rows), default=None)


def save_ruling(ruling: Ruling) -> list[Statement]:
    plan = ruling.plan
    origin, rank = HighestPermit.of(plan)
    statements: list[Statement] = [("REPLACE INTO highest_permits VALUES (?, ?, ?, ?, ?)", (*origin, *rank))]
    if ruling.late:
        return [*statements, ("DELETE FROM held WHERE proposal_digest = ?", (plan.digest,)), _SWEEP_PROPOSALS]
    if plan.envelope:
        statements.append(("INSERT OR IGNORE INTO envelopes VALUES (?, ?)", (plan.envelope.id, plan.grant.digest)))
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
    rows = [(*account, *usage, now_ms) for account, usage in changed.items()]
    statements: list[Statement] = [("REPLACE INTO energy VALUES (?, ?, ?, ?, ?)", row) for row in rows]
    return [*statements, ("DELETE FROM energy WHERE until_ms <= ?", (now_ms,))]
