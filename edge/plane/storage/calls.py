"""Tool calls: where a proposal's numbers come from, and what an agent has been doing."""

import json
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, func, select

from edge.plane.errors import Unknown
from edge.plane.settings import check_name
from edge.plane.storage.schema import calls

_MAX_JSON_CHARS = 32 * 1024 * 1024


@dataclass(frozen=True)
class Call:
    id: str
    trace_id: str
    at_ms: int
    agent: str
    tool: str
    version: str
    inputs: Any
    output: Any
    error: str | None


def save_call(db: Connection, call: Call) -> None:
    """Raises ValueError for what JSON cannot hold."""
    for key in ("trace_id", "agent", "tool", "version"):
        check_name(getattr(call, key), f"A call's {key}")
    db.execute(
        calls.insert(), vars(call) | {"inputs": _as_json(call.inputs), "output": _as_json(call.output)}
    )


def find_call(db: Connection, call_id: str) -> Call:
    if row := db.execute(select(calls).filter_by(id=call_id)).first():
        return _call(row)
    raise Unknown(f"No call {call_id[:80]!r} is on record.")


def latest_calls(db: Connection, trace_id: str | None, count: int) -> list[Call]:
    query = select(calls).order_by(calls.c.at_ms.desc()).limit(count)
    rows = db.execute(query if trace_id is None else query.filter_by(trace_id=trace_id)).all()
    return [_call(row) for row in reversed(rows)]


def count_calls(db: Connection, agent: str, since_ms: int, tool: str | None = None) -> int:
    query = select(func.count()).select_from(calls).where(calls.c.agent == agent, calls.c.at_ms > since_ms)
    return db.scalar(query if tool is None else query.where(calls.c.tool == tool)) or 0


def _as_json(value: object) -> str:
    try:
        text = json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"A call's inputs and output must be JSON: {error}.") from error
    if len(text) > _MAX_JSON_CHARS:
        raise ValueError("A call's inputs and output may each take 32 MiB as JSON.")
    return text


def _call(row: Row[Any]) -> Call:
    return Call(**row._asdict() | {"inputs": json.loads(row.inputs), "output": json.loads(row.output)})
