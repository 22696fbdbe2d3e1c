"""What the store holds, and the statements that change it."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from edge.authority.authority import HighestPermit, Memory, Ruling, StoredOrder
from edge.authority.revocations import Ban, Origin
from edge.control.plan_tables import Account, Usage
from edge.store import formats
from edge.store.database import Statement, StoreError, explained, open_for_reading, open_for_writing

FILE_NAME = "store.db"
LOG_BYTES = 1024 * 1024  # the write-ahead log beside it
# With the log's index, and the commit by which the log and the store each pass their limit before it acts.
OVERHEAD_BYTES = LOG_BYTES + 384 * 1024
# A commit writes a whole page for each table that it touches, so small pages spare the flash.
# At 1024 bytes, each of the commonest records would still have a page to itself.
_PRAGMAS = f"""
    PRAGMA page_size = 512; PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = {LOG_BYTES};
    PRAGMA secure_delete = OFF; PRAGMA busy_timeout = 500;"""
_SWEEP_PROPOSALS: Statement = (
    "DELETE FROM proposals WHERE digest NOT IN (SELECT proposal_digest FROM held)",
    (),
)


def open_store(state_dir: Path) -> sqlite3.Connection:
    return open_for_writing(state_dir / FILE_NAME, formats.STORE, _PRAGMAS)


@contextmanager
def reading_store(state_dir: Path) -> Iterator[sqlite3.Connection]:
    """As it stood at one moment, whatever a daemon writes meanwhile."""
    path = state_dir / FILE_NAME
    if not path.exists():
        raise StoreError(f"{path}: does not exist; `edge run` makes it.")
    try:
        with closing(open_for_reading(path, formats.STORE)) as database:
            database.execute("BEGIN")
            yield database
    except (sqlite3.Error, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise explained(path, error) from error


def load_memory(database: sqlite3.Connection) -> Memory:
    orders = """
        SELECT digest, permit_digest, renewal, proposal
        FROM held JOIN proposals ON digest = proposal_digest"""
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
    if ruling.late or ruling.is_spent:
        return statements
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


def load_floor(database: sqlite3.Connection) -> tuple[int, int]:
    """The floor of time at the last commit, and how many resets there had been."""
    floor_ms, resets = database.execute("SELECT floor_ms, time_resets FROM seal").fetchone()
    return int(floor_ms), int(resets)


def save_floor(floor_ms: int, resets: int) -> list[Statement]:
    query = "UPDATE seal SET floor_ms = iif(time_resets = ?2, max(floor_ms, ?1), ?1), time_resets = ?2"
    return [(query, (floor_ms, resets))]


def load_executions(database: sqlite3.Connection) -> dict[bytes, dict[int, Any]]:
    """The parts of each, by its proposal's digest."""
    executions: dict[bytes, dict[int, Any]] = defaultdict(dict)
    for proposal_digest, part, state in database.execute("SELECT * FROM executions"):
        executions[proposal_digest][part] = json.loads(state)
    return dict(executions)


def save_execution(proposal_digest: bytes, parts: Mapping[int, object]) -> list[Statement]:
    query = "REPLACE INTO executions VALUES (?, ?, ?)"
    return [(query, (proposal_digest, part, json.dumps(state))) for part, state in parts.items()]


def drop_execution(proposal_digest: bytes) -> list[Statement]:
    return [("DELETE FROM executions WHERE proposal_digest = ?", (proposal_digest,))]


def load_deviations(database: sqlite3.Connection) -> dict[str, int]:
    """How many of each envelope's plans have deviated in a row."""
    return dict(database.execute("SELECT * FROM deviations"))


def save_deviations(envelope_id: str, in_a_row: int) -> list[Statement]:
    return [("REPLACE INTO deviations VALUES (?, ?)", (envelope_id, in_a_row))]
