"""Building the messages that go down. Each function returns bytes, ready to store, pass on or send."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from uuid import uuid4

from edge.plane.keys import Key, sign_body
from edge.protocol import messages as wire
from edge.protocol.codec import decode, digest, encode
from edge.protocol.signing import wire_type


class Step(NamedTuple):
    """One operation. It may start `after_s` after the plan does, and for `within_s` from then."""

    target: str
    to: wire.Move
    de_energises: Sequence[str] = ()
    after_s: float = 0
    within_s: float = 300
    id: str | None = None  # a new one by default


class Strategy(NamedTuple):
    """Leaves some batteries to the gateway's advisors for `for_s`, from `after_s` after the plan starts."""

    name: wire.StrategyName
    targets: Sequence[str]
    for_s: float
    after_s: float = 0


def or_now(time_ms: int | None) -> int:
    return time.time_ns() // 1_000_000 if time_ms is None else time_ms


def _window(from_ms: int, length_s: float) -> wire.Window:
    return wire.Window(from_ms=from_ms, to_ms=from_ms + round(length_s * 1000))


def _step_on_the_wire(step: Step, start_ms: int) -> wire.Step:
    if isinstance(step.de_energises, str):
        raise ValueError(f"de_energises is a list of buses: write [{step.de_energises!r}].")
    window = _window(start_ms + round(step.after_s * 1000), step.within_s)
    return wire.Step(
        id=str(uuid4()) if step.id is None else step.id,
        at_ms=window.from_ms,
        until_ms=window.to_ms,
        target=step.target,
        to=step.to,
        de_energises=list(step.de_energises),
        source=0,
    )


def _strategy_on_the_wire(strategy: Strategy, start_ms: int) -> wire.Strategy:
    if isinstance(strategy.targets, str):
        raise ValueError(f"targets is a list of batteries: write [{strategy.targets!r}].")
    window = _window(start_ms + round(strategy.after_s * 1000), strategy.for_s)
    return wire.Strategy(
        name=strategy.name,
        targets=list(strategy.targets),
        from_ms=window.from_ms,
        to_ms=window.to_ms,
        source=0,
    )


def propose(
    site: str,
    values: Mapping[str, Mapping[wire.Quantity, Sequence[float | None]]] | None = None,
    *,
    agent: str,
    step_s: float | None = None,
    steps: Sequence[Step] = (),
    strategies: Sequence[Strategy] = (),
    start_ms: int | None = None,
    timescale: wire.Timescale = "INTRADAY",
    envelope_id: str | None = None,
    now_ms: int | None = None,
) -> bytes:
    """A proposal that starts now: of values, as `{"battery": {"p_kw": [50, 0]}}`, steps and strategies."""
    if values and step_s is None:
        raise ValueError("Give step_s: how long each value holds.")
    if strategies and step_s is None:
        raise ValueError("Give step_s: a strategy's window is a whole number of steps.")
    now_ms, proposal_id = or_now(now_ms), str(uuid4())
    series = [
        wire.Series(target=target, quantity=quantity, values=list(column), source=0)
        for target, quantities in (values or {}).items()
        for quantity, column in quantities.items()
    ]
    start_ms = now_ms if start_ms is None else start_ms
    payload = wire.Payload(
        start_ms=start_ms,
        step_ms=1 if step_s is None else round(step_s * 1000),
        series=series,
        steps=[_step_on_the_wire(step, start_ms) for step in steps] or None,
        strategies=[_strategy_on_the_wire(strategy, start_ms) for strategy in strategies] or None,
    )
    call = wire.ToolCall(tool="edge.plane.propose", version="1", inputs_ref="", outputs_ref=proposal_id)
    return encode(
        wire.Proposal(
            id=proposal_id,
            site=site,
            created_at_ms=now_ms,
            type="CONTROL_PLAN",
            timescale=timescale,
            originator=wire.Originator(agent=agent, trigger="MANUAL", task_id=proposal_id),
            payload=payload,
            lineage=wire.Lineage(tool_calls=[call], data_refs=[], ledger_version=""),
            envelope_ref=envelope_id,
        )
    )


def approve(
    proposal: bytes,
    limits: Mapping[str, wire.Limit],
    *approvers: Key,
    valid_s: float,
    now_ms: int | None = None,
) -> bytes:
    """A grant for this one proposal."""
    now_ms, proposed = or_now(now_ms), decode(wire.Proposal, proposal)
    approval = wire.Approval(
        site=proposed.site,
        issued_at_ms=now_ms,
        proposal_digest=digest(proposal),
        scope=wire.ApprovalScope(effect_type=proposed.type, limits=dict(limits)),
        validity=_window(now_ms, valid_s),
        evidence_versions=wire.EvidenceVersions(policy_pack="", ledger_version="", data_snapshot_refs=[]),
    )
    return encode(sign_body(approval, *approvers))


def grant_envelope(
    site: str,
    envelope_id: str,
    limits: Mapping[str, wire.Limit],
    *approvers: Key,
    timescales: Sequence[wire.Timescale],
    valid_s: float,
    total_kw: float | None = None,
    level: int = 1,
    proposal_type: wire.ProposalType = "CONTROL_PLAN",
    windows_ms: Sequence[tuple[int, int]] | None = None,
    deviation_kw: float | None = None,
    deviations: int = 1,
    now_ms: int | None = None,
) -> bytes:
    """A grant, given ahead, for any proposal that names it and stays inside it."""
    now_ms = or_now(now_ms)
    escalation = (
        None if deviation_kw is None else wire.EscalationRule(deviation_kw=deviation_kw, count=deviations)
    )
    envelope = wire.Envelope(
        site=site,
        issued_at_ms=now_ms,
        id=envelope_id,
        scope=wire.EnvelopeScope(proposal_type=proposal_type, timescales=list(timescales)),
        bounds=dict(limits),
        total_kw=total_kw,
        validity=_window(now_ms, valid_s),
        windows=None if windows_ms is None else [wire.Window(from_ms=a, to_ms=b) for a, b in windows_ms],
        level=level,
        escalation=escalation,
    )
    return encode(sign_body(envelope, *approvers))


def permit(
    proposal: bytes,
    grant: bytes,
    key: Key,
    *,
    run_s: float,
    hold_s: float = 0,
    limits: Mapping[str, wire.Limit] | None = None,
    on_violation: wire.Policy = "correct",
    now_ms: int | None = None,
) -> bytes:
    """A whole order: live for `run_s`, then held for `hold_s` more, and never past the grant's end.

    `limits` narrows the grant's. Call it again to renew.
    """
    now_ms, signed = or_now(now_ms), decode(wire.Signed, grant)
    is_envelope = signed.type == wire_type(wire.Envelope.NAME)
    granted = decode(wire.Envelope, signed.body) if is_envelope else decode(wire.Approval, signed.body)
    body = wire.Permit(
        site=granted.site,
        proposal_digest=digest(proposal),
        grant_digest=digest(signed.body),
        issued_at_ms=now_ms,
        expires_at_ms=min(_window(now_ms, run_s).to_ms, granted.validity.to_ms),
        hold_until_ms=min(_window(now_ms, run_s + hold_s).to_ms, granted.validity.to_ms),
        effect_limits=granted.limits if limits is None else dict(limits),
        on_violation=on_violation,
    )
    return encode(wire.Order(proposal=proposal, grant=signed, permit=sign_body(body, key)))


def revoke(
    site: str,
    key: Key,
    *,
    reason: str,
    proposal: bytes | None = None,
    envelope_id: str | None = None,
    everything: bool = False,
    now_ms: int | None = None,
) -> bytes:
    """A revocation of one proposal, one envelope, or everything created up to 30 s from now."""
    revocation = wire.Revocation(
        site=site,
        issued_at_ms=or_now(now_ms),
        reason=reason,
        proposal_digest=None if proposal is None else digest(proposal),
        envelope_id=envelope_id,
        all=everything or None,
    )
    return encode(sign_body(revocation, key))
