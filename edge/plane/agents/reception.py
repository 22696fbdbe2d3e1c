"""What every call goes through: the budget, the record, the check of its arguments, and the bound on size."""

import json
import logging
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from pydantic import ValidationError

from edge.plane.agents import budget
from edge.plane.agents.budget import INVALID_CALL, OverBudget
from edge.plane.agents.shapes import Arguments, Stamp
from edge.plane.agents.tool import VERSION
from edge.plane.agents.tools import TOOLS
from edge.plane.agents.trimming import clip, trimmed
from edge.plane.agents.visit import Visit
from edge.plane.errors import NotAllowed, Unavailable, Unknown
from edge.plane.storage.books import Books
from edge.plane.storage.calls import Call, hold_counts, save_call

MAX_ARGUMENT_CHARS = 256 * 1024
_MAX_FAULTS_TOLD = 5
_UNFINISHED = "It has not finished."  # and stays so if it is cancelled, or the process dies

log = logging.getLogger("edge.plane")


@dataclass(frozen=True)
class Reply:
    content: dict[str, Any]
    is_error: bool = False


@dataclass(frozen=True)
class Admitted:
    visit: Visit
    fault: str | None  # that is plain before any tool looks at it


def admit(books: Books, agent: str, trace_id: str, name: object, arguments: object) -> Admitted | Reply:
    """Records the call before any work is done, so that calls which run side by side all count."""
    tool = name if isinstance(name, str) and name in TOOLS else INVALID_CALL
    inputs, fault = _storable({"name": name, "arguments": arguments} if tool == INVALID_CALL else arguments)
    if tool == INVALID_CALL:
        fault = f"Call one of {', '.join(TOOLS)}, with an object of arguments."
    call = Call(
        f"call-{uuid4().hex}", trace_id, books.clock(), agent, tool, VERSION, inputs, None, _UNFINISHED
    )
    visit = Visit(books, call)
    try:
        with books.database.writing() as db:
            hold_counts(db)
            visit.call = replace(call, at_ms=books.clock())  # the lock may have taken a while
            try:
                budget.check_calls(db, visit.call, visit.rights, TOOLS)
            except OverBudget as refusal:
                visit.call = replace(visit.call, id=budget.tally_refusal(db, visit.call).id)
                return _failure(visit, refusal)
            save_call(db, visit.call)
    except Unavailable as error:
        return _failure(visit, error)
    return Admitted(visit, fault)


def answer(admitted: Admitted) -> Reply:
    visit = admitted.visit
    try:
        if admitted.fault:
            raise ValueError(admitted.fault)
        tool = TOOLS[visit.call.tool]
        given = tool.run(visit, _parsed(tool.arguments, visit.call.inputs))
        result = trimmed(_stamp(visit) | given.model_dump(mode="json", exclude_none=True))
        if visit.call.output is None:  # else the tool has recorded what a proposal may cite
            visit.record(result)
        return Reply(result)
    except Exception as error:
        reply = _failure(visit, error)
    try:
        visit.record(None, f"{reply.content['error']}: {reply.content['message']}")
    except Unavailable as error:
        log.error("The failure of %s is not on record: %s", visit.call.id, error)
    return reply


def _storable(arguments: object) -> tuple[object, str | None]:
    """What to record of them, and what is wrong if that is not all."""
    try:
        text = json.dumps(arguments, allow_nan=False)
    except ValueError:
        return {"start": clip(json.dumps(arguments))}, "Every number must be finite."
    if len(text) > MAX_ARGUMENT_CHARS:
        return {"start": clip(text)}, f"The arguments take {len(text)} bytes as JSON; the limit is 256 KiB."
    return arguments, None


def _parsed(shape: type[Arguments], arguments: object) -> Arguments:
    try:
        return shape.model_validate(arguments)
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg'].removeprefix('Value error, ')}."
            for each in error.errors()[:_MAX_FAULTS_TOLD]
        )
        raise ValueError(" ".join(faults)) from None


def _stamp(visit: Visit) -> dict[str, Any]:
    stamp = Stamp(call_id=visit.call.id, trace_id=visit.call.trace_id, as_of=visit.time(visit.books.clock()))
    return stamp.model_dump(mode="json", exclude_none=True)


def _failure(visit: Visit, error: Exception) -> Reply:
    said: dict[str, Any] = {"message": clip(str(error))}
    match error:
        case OverBudget():
            kind = "over_budget"
            said |= {"retry_after_s": error.wait_s, "retry_at": visit.time(error.free_at_ms).isoformat()}
        case NotAllowed():
            kind = "not_allowed"
        case Unknown():
            kind = "not_found"
        case Unavailable():  # its words name the database, which is no business of the agent's
            log.error("%s", error)
            kind, said = "unavailable", {"message": "The plane's database cannot be used; try again later."}
        case ValueError() if not isinstance(error, ValidationError):
            kind = "invalid"
        case _:
            log.error("%s failed in %s", visit.call.id, visit.call.tool, exc_info=error)
            kind, said = "internal", {"message": "The server failed; give its operator this call_id."}
    return Reply({"error": kind, **said, **_stamp(visit)}, is_error=True)
