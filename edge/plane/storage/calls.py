"""Tool calls: where a proposal's numbers come from, and what an agent has been doing."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, select

from edge.plane.errors import Unknown
from edge.plane.settings import check_name
from edge.plane.storage.schema import calls, formats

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


def call_if_any(db: Connection, call_id: str) -> Call | None:
    row = db.execute(select(calls).filter_by(id=call_id)).first()
    return None if row is None else _call(row)


def find_call(db: Connection, call_id: str) -> Call:
    if call := call_if_any(db, call_id):
        return call
    raise Unknown(f"No call {call_id[:80]!r} is on record.")


def latest_calls(db: Connection, trace_id: str | None, count: int) -> list[Call]:
    query = select(calls).order_by(calls.c.at_ms.desc()).limit(count)
    rows = db.execute(query if trace_id is None else query.filter_by(trace_id=trace_id)).all()
    return [_call(row) for row in reversed(rows)]


def amend_call(db: Connection, call: Call) -> None:
    """Replaces its output and its error. Raises ValueError likewise."""
    db.execute(calls.update().filter_by(id=call.id), {"output": _as_json(call.output), "error": call.error})


def hold_counts(db: Connection) -> None:
    """Until this transaction ends, so that two processes cannot both take the last call of a budget.

    An agent has no row of its own to lock. Take this after a site's desk, never before.
    """
    db.execute(select(formats.c.version).with_for_update())


def nth_latest_ms(
    db: Connection, agent: str, version: str, tools: Collection[str], span_ms: tuple[int, int], nth: int
) -> int | None:
    """When that call was made, if the agent made so many of these inside the span, which omits its start."""
    query = select(calls.c.at_ms).filter_by(agent=agent, version=version).where(calls.c.tool.in_(tools))
    query = query.where(calls.c.at_ms > span_ms[0], calls.c.at_ms <= span_ms[1])
    at_ms: int | None = db.scalar(query.order_by(calls.c.at_ms.desc()).offset(nth - 1).limit(1))
    return at_ms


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
