"""Every number of a proposal must equal the stored output of the tool call that it cites.

A call's output is `{"site": ..., "plan": ...}`, where the plan is a proposal's payload without its `source`s.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError
from sqlalchemy import Connection

from edge.plane.errors import Unknown
from edge.plane.storage.calls import Call, find_call
from edge.protocol.messages import MAX_SERIES_VALUES, Payload, Proposal, Series, Step, Strategy, ToolCall

_CITING = ("series", "steps", "strategies")  # the lists whose entries each have a `source`


def as_output(site: str, payload: Payload) -> dict[str, Any]:
    without_sources = {key: {"__all__": {"source"}} for key in _CITING}
    return {"site": site, "plan": payload.model_dump(exclude=without_sources, exclude_none=True)}


def payload_from(plan: Any) -> Payload:
    """All of it cites the first call. Raises ValueError."""
    if not isinstance(plan, Mapping):
        raise ValueError("A plan is a map of start_ms, step_ms, series, steps and strategies.")
    keys = {"series": [], **plan}
    for key in _CITING:
        if isinstance(keys.get(key), list):
            keys[key] = [{**each, "source": 0} if isinstance(each, Mapping) else each for each in keys[key]]
    try:
        payload = Payload.model_validate(keys)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, ("plan", *fault["loc"])))
        raise ValueError(f"{place}: {fault['msg'].removeprefix('Value error, ')}.") from None
    if payload.step_count > MAX_SERIES_VALUES:
        raise ValueError(f"A series has {payload.step_count} values; the limit is {MAX_SERIES_VALUES}.")
    return payload


def plan_in(call: Call, site: str) -> Payload:
    """Raises ValueError."""
    if call.error is not None or not isinstance(call.output, dict) or "plan" not in call.output:
        raise ValueError(f"The call {call.id} gave no plan.")
    if call.output.get("site") != site:
        raise ValueError(f"The call {call.id} gave a plan for another site.")
    return payload_from(call.output["plan"])


def citation(call: Call) -> ToolCall:
    return ToolCall(tool=call.tool, version=call.version, inputs_ref=call.id, outputs_ref=call.id)


def lineage_faults(db: Connection, proposal: Proposal) -> Iterator[str]:
    """For a proposal whose sources exist."""
    payload = proposal.payload
    steps, strategies = payload.steps or [], payload.strategies or []
    parts: list[Series | Step | Strategy] = [*payload.series, *steps, *strategies]
    for source in sorted({part.source for part in parts}):
        try:
            stored = _cited(db, proposal.lineage.tool_calls[source], proposal.site)
        except (Unknown, ValueError) as error:
            yield str(error)
            continue
        for series in payload.series:
            if series.source == source and (fault := _difference(series, payload, stored)):
                yield f"{series.quantity} of {series.target} {fault}."
        for step in steps:
            if step.source == source and step.model_copy(update={"source": 0}) not in (stored.steps or ()):
                yield f"The step {step.id!r} is not as the cited call gave it."
        given = stored.strategies or ()
        for number, strategy in enumerate(strategies, 1):
            if strategy.source == source and strategy.model_copy(update={"source": 0}) not in given:
                yield f"Strategy {number}, {strategy.name}, is not as the cited call gave it."
                break  # a year of windows may be wrong alike


def _cited(db: Connection, cited: ToolCall, site: str) -> Payload:
    call = find_call(db, str(cited.outputs_ref))
    if (cited.tool, cited.version) != (call.tool, call.version):
        raise ValueError(f"The call {call.id} was of {call.tool} {call.version}, not of the tool cited.")
    return plan_in(call, site)


def _difference(series: Series, payload: Payload, stored: Payload) -> str | None:
    """A proposal may take a part of a call's series, at the same times."""
    subject = series.target, series.quantity
    given = next((each.values for each in stored.series if (each.target, each.quantity) == subject), None)
    if given is None:
        return "is not in the output of the call that it cites"
    first, off_step_ms = divmod(payload.start_ms - stored.start_ms, stored.step_ms)
    if payload.step_ms != stored.step_ms or off_step_ms:
        return "has other times than the call that it cites"
    for step, value in enumerate(series.values):
        there = given[first + step] if 0 <= first + step < len(given) else None
        if value is not None and value != there:
            return (
                f"is {value!r} in step {step}, but the cited call gave {'none' if there is None else there}"
            )
    return None
