"""Draws up and signs the messages of a timeline."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic import ValidationError

from edge import plane
from edge.plane.orders import or_now
from edge.protocol import messages as wire
from edge.protocol.codec import decode, encode
from edge.site.section import LARGEST_KW, Contradiction
from hil.trial import events
from hil.trial.result import Band
from hil.trial.trial_site import TrialSite

_VALID_S = 30 * 86_400
_AGENT = "rig-scenario"


@dataclass
class Plan:
    """Its times are the trial's."""

    order: events.Order
    proposal: bytes
    grant: bytes
    start_s: float
    terms: events.Permitting  # of its latest permit
    accepted_s: float = math.inf
    revoked_s: float = math.inf
    held_until_s: dict[int, float] = field(default_factory=dict)  # by the rank of each accepted permit

    def asked(self, end_s: float) -> Iterator[Band]:
        if not self.held_until_s:
            return
        until_s = min(self.held_until_s[max(self.held_until_s)], self.revoked_s, end_s)
        step_s = self.order.step_s or _VALID_S
        for target, columns in self.order.columns.items():
            for quantity, values in columns.items():
                signal = f"{target}.{'q_kvar' if quantity == 'q_kvar' else 'p_kw'}"
                for index, value in enumerate(values):
                    from_s = max(self.start_s + index * step_s, self.accepted_s)
                    to_s = min(self.start_s + (index + 1) * step_s, until_s)
                    if value is not None and from_s < to_s:
                        low = -math.inf if quantity == "max_kw" else value
                        yield Band(signal, from_s, to_s, low, math.inf if quantity == "min_kw" else value)


@dataclass
class Paper:
    topic: str
    payload: bytes
    plans: list[Plan]  # that it permits, or revokes
    rank: int = 0
    held_until_s: float = math.inf
    is_forged: bool = False


class Office:
    """The approvers and the permit service of a trial."""

    def __init__(self, rigged: TrialSite) -> None:
        self.plans: list[Plan] = []
        self._rigged, self._site = rigged, rigged.site
        self._named: dict[str | None, Plan] = {}
        self._last_issued_ms = 0

    def draw_up(self, event: events.Message, now_s: float) -> Paper:
        """Raises a Contradiction for what the protocol cannot carry."""
        try:
            if isinstance(event, events.Revoke):
                return self.revocation(self._named[event.order] if event.order else None)
            if isinstance(event, events.Renew):
                self._named[event.order].terms = event
                return self.permit(self._named[event.order], now_s)
            assert isinstance(event, events.Order)
            return self._order(event, now_s)
        except ValidationError as error:
            complaint = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise Contradiction("", f"cannot be put into a message: {complaint}; correct it") from error

    def run_s(self, plan: Plan) -> float:
        terms, trust = plan.terms, self._site.trust
        return terms.run_s or min(trust.max_permit_s, max(trust.max_hold_s - terms.hold_s, 1))

    def permit(self, plan: Plan, now_s: float, key: plane.Key | None = None) -> Paper:
        terms, run_s = plan.terms, self.run_s(plan)
        # Of two permits from one millisecond, the digest would decide which ranks higher.
        issued_ms = self._last_issued_ms = max(or_now(None), self._last_issued_ms + 1)
        payload = plane.permit(
            plan.proposal,
            plan.grant,
            key or self._rigged.permit_key,
            run_s=run_s,
            hold_s=terms.hold_s,
            limits=self._limits(plan.order) | _on_the_wire(terms),
            on_violation=terms.on_violation,
            now_ms=issued_ms,
        )
        return Paper("order", payload, [plan], issued_ms, now_s + run_s + terms.hold_s)

    def revocation(self, plan: Plan | None) -> Paper:
        """Of everything, if there is no plan."""
        payload = plane.revoke(
            self._site.id,
            self._rigged.permit_key,
            reason="trial",
            proposal=plan.proposal if plan else None,
            everything=plan is None,
        )
        return Paper("revocation", payload, [plan] if plan else self.plans)

    def greeting(self) -> Paper:
        """It changes nothing, and only a gateway that trusts this trial's keys accepts it."""
        payload = plane.revoke(self._site.id, self._rigged.permit_key, reason="greeting", proposal=b"")
        return Paper("revocation", payload, [])

    def _order(self, event: events.Order, now_s: float) -> Paper:
        proposal = self._proposal(event)
        approvers = self._rigged.approvers(switches=bool(event.steps))
        grant = plane.approve(proposal, self._limits(event), *approvers, valid_s=_VALID_S)
        plan = self._named[event.name] = Plan(event, proposal, grant, now_s + event.start_after_s, event)
        self.plans.append(plan)
        return self._forgery(plan, now_s) if event.forged else self.permit(plan, now_s)

    def _proposal(self, event: events.Order) -> bytes:
        return plane.propose(
            self._site.id,
            event.columns,
            agent=_AGENT,
            step_s=event.step_s or _VALID_S / 2,
            steps=[plane.Step(**dict(step)) for step in event.steps],
            start_ms=or_now(None) + round(1000 * event.start_after_s),
            timescale=event.timescale,
        )

    def _forgery(self, plan: Plan, now_s: float) -> Paper:
        kind = plan.order.forged
        paper = self.permit(plan, now_s, None if kind == "values" else plane.Key())
        order = decode(wire.Order, paper.payload)
        if kind == "values":  # true signatures, but for another proposal than the one that comes with them
            order = order.model_copy(update={"proposal": self._proposal(plan.order)})
        elif kind == "signature":
            claimed = bytes.fromhex(self._rigged.permit_key.public_hex)
            signature = order.permit.sigs[0].model_copy(update={"key": claimed})
            order = order.model_copy(update={"permit": order.permit.model_copy(update={"sigs": [signature]})})
        paper.payload, paper.is_forged = encode(order), True
        return paper

    def _limits(self, order: events.Order) -> dict[str, wire.Limit]:
        """What the scenario leaves out is as wide as can be, so that the site's own limits are tried."""
        wide = wire.Limit(min_kw=-LARGEST_KW, max_kw=LARGEST_KW, min_kvar=-LARGEST_KW, max_kvar=LARGEST_KW)
        targets = list(order.values)
        if wire.GRID in targets and not order.limits.keys() - {wire.GRID}:
            targets += [name for name, device in self._site.controlled.items() if device.kind != "load"]
        moves = Counter(step.target for step in order.steps)
        limits = {name: wire.Limit(operations=count) for name, count in moves.items()}
        return dict.fromkeys(targets, wide) | limits | _on_the_wire(order)


def _on_the_wire(terms: events.Permitting) -> dict[str, wire.Limit]:
    return {target: wire.Limit(**dict(table)) for target, table in terms.limits.items()}
