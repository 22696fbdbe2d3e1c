"""Reads the plan to dry-run, and gives it the authority that it would run under."""

import json
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from edge.authority.authority import Authority
from edge.authority.plan import Plan, Schedule
from edge.dry_run.unsigned import as_if_approved
from edge.protocol import messages as wire
from edge.protocol.codec import decode, pack
from edge.protocol.refusals import Refusal
from edge.protocol.upkeep import LATEST_TIME_MS
from edge.site.reading import BadFile
from edge.site.section import LARGEST_KW
from edge.site.site import Site

_MAX_FILE_BYTES = 8 * wire.MAX_MESSAGE_BYTES  # JSON is wordier
_MAX_SPAN_MS = 3660 * 86_400_000
_FORMS = "give a proposal or an order in MessagePack, or a proposal or its payload in JSON"


class PlanFile(NamedTuple):
    plan: Plan
    signed: bool


def read_plan(path: Path, site: Site) -> PlanFile:
    """Raises BadFile for what is no plan, and a Refusal for a plan that the gateway would not admit."""
    data, content = _read(path)
    try:
        order = decode(wire.Order, data) if "permit" in content else None
        proposal = (
            order.proposal if order else as_proposal(content, site) if _is_bare_payload(content) else data
        )
        if proposal is None or (order and order.grant is None):
            raise BadFile(f"{path}: is a renewal, without its proposal or grant; give the whole order.")
        schedule = Schedule(proposal)
    except Refusal as refusal:
        raise BadFile(f"{path}: {_in_own_keys(refusal.detail, content)}; correct it.") from refusal
    if fault := fault_in_span(schedule.proposal.payload):
        raise BadFile(f"{path}: {fault}.")
    if order is None:
        return PlanFile(permitted_outright(schedule, site), signed=False)
    return PlanFile(_renewed_throughout(_admitted(data, order, site)), signed=True)


def span_ms(payload: wire.Payload) -> tuple[int, int]:
    starts_ms = [payload.steps[0].at_ms] if payload.steps else []
    starts_ms += [payload.start_ms] if payload.step_count or not payload.steps else []
    return min(starts_ms), payload.end_ms


def fault_in_span(payload: wire.Payload) -> str | None:
    from_ms, to_ms = span_ms(payload)
    if to_ms == from_ms:
        return "has no values and no steps; add some to series, steps or strategies"
    if to_ms >= LATEST_TIME_MS or to_ms - from_ms > _MAX_SPAN_MS:
        return "lasts over ten years, or ends after 9998; give its times in milliseconds"
    return None


def _read(path: Path) -> tuple[bytes, dict[str, Any]]:
    """The file as MessagePack, and what it holds."""
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise BadFile(f"{path}: is larger than 32 MiB; check that this is the right file.")
        data = path.read_bytes()
        # A map's first byte, which no JSON text starts with.
        if data and (0x80 <= data[0] <= 0x8F or data[0] in (0xDE, 0xDF)):
            content = msgpack.unpackb(data)
        else:
            content = json.loads(data, object_pairs_hook=_without_repeats)
            _quote_buses(content.get("payload") if isinstance(content, dict) else None)
            data = pack(content)
    except OSError as error:
        raise BadFile(f"{path}: cannot be read ({error.strerror}); {_FORMS}.") from error
    except json.JSONDecodeError as error:
        raise BadFile(f"{path}: is not valid JSON at line {error.lineno}: {error.msg}; {_FORMS}.") from error
    except (ValueError, OverflowError, RecursionError) as error:
        raise BadFile(f"{path}: is not one whole plan ({error}); {_FORMS}.") from error
    if not isinstance(content, dict):
        raise BadFile(f"{path}: is not a map; {_FORMS}.")
    return data, content


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} is repeated")
    return dict(pairs)


def _quote_buses(payload: Any) -> None:
    """People write a pandapower bus without quotes. Not for MessagePack that may go on the wire as it is."""
    steps = payload.get("steps") if isinstance(payload, dict) else None
    for step in steps if isinstance(steps, list) else ():
        if isinstance(step, dict) and isinstance(buses := step.get("de_energises"), list):
            step["de_energises"] = [str(bus) if type(bus) is int else bus for bus in buses]


def _is_bare_payload(content: dict[str, Any]) -> bool:
    return "payload" not in content and bool(content.keys() & wire.Payload.model_fields.keys())


def _in_own_keys(detail: str, content: dict[str, Any]) -> str:
    """A refusal's keys start at the name of the message, and the file's at its own top."""
    top = r"proposal\.payload" if _is_bare_payload(content) else "proposal"
    top = "order" if "permit" in content else top
    return re.sub(rf"^'{top}': |(?<![\w.]){top}\.", "", detail.removesuffix("."), count=1)


def as_proposal(content: dict[str, Any], site: Site) -> bytes:
    """A bare payload has no lineage, and so needs no `source`."""
    _quote_buses(content)
    payload = {"series": [], **content}
    if not payload["series"] and not payload.get("strategies"):
        payload = {"start_ms": 0, "step_ms": 1, **payload}
    for key in ("series", "steps", "strategies"):
        for entry in payload[key] if isinstance(payload.get(key), list) else ():
            if isinstance(entry, dict):
                entry["source"] = 0
    call = {"tool": "", "version": "", "inputs_ref": "", "outputs_ref": ""}
    return pack(
        {
            "id": "",
            "site": site.id,
            "created_at_ms": 0,
            "type": "CONTROL_PLAN",
            "timescale": "INTRADAY",
            "originator": {"agent": "", "trigger": "MANUAL", "task_id": ""},
            "payload": payload,
            "lineage": {"tool_calls": [call], "data_refs": [], "ledger_version": ""},
        }
    )


def _admitted(data: bytes, order: wire.Order, site: Site) -> Plan:
    """By the gateway's own rules and the site's public keys, at the moment that the permit was issued."""
    ruling = Authority(site).judge(data, decode(wire.Permit, order.permit.body).issued_at_ms)
    assert ruling is not None  # only a repeat has none
    return ruling.plan


def _renewed_throughout(plan: Plan) -> Plan:
    until_ms = plan.grant.body.validity.to_ms
    body = plan.permit.body.model_copy(update={"expires_at_ms": until_ms, "hold_until_ms": until_ms})
    return replace(plan, permit=replace(plan.permit, body=body))


def permitted_outright(schedule: Schedule, site: Site) -> Plan:
    """Under an approval and a permit that limit nothing."""
    widest = wire.Limit(min_kw=-LARGEST_KW, max_kw=LARGEST_KW, min_kvar=-LARGEST_KW, max_kvar=LARGEST_KW)
    limits = dict.fromkeys([*site.controlled, *([wire.GRID] if site.grid else [])], widest)
    limits |= dict.fromkeys(site.switchgear, wire.Limit(operations=wire.MAX_STEPS))
    return as_if_approved(schedule, site, limits)
