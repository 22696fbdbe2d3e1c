"""A site's active envelopes, as an agent is told of them."""

from datetime import datetime

from pydantic import Field

from edge.plane.agents.shapes import Answer
from edge.plane.agents.visit import Visit
from edge.plane.storage.books import Desk
from edge.plane.storage.envelopes import envelopes_at
from edge.plane.views import EnvelopeView, envelope_view
from edge.protocol.messages import Window


class Span(Answer):
    start: datetime
    end: datetime


class Bound(Answer):
    target: str
    min_kw: float | None = None
    max_kw: float | None = None
    min_kvar: float | None = None
    max_kvar: float | None = None
    energy_kwh: float | None = Field(default=None, description="As granted, not what is left of it.")


class Envelope(Answer):
    """Approval given ahead. A plan inside it, with no warning, runs without a person."""

    id: str
    type: str
    timescales: list[str]
    valid: Span
    windows: list[Span] | None = Field(default=None, description="If given, it holds only inside these.")
    bounds: list[Bound] = Field(description="What is not listed may not be commanded.")
    total_kw: float | None = Field(
        default=None, description="The most that its devices may move, in all, from their unplanned power."
    )


def active_envelopes(desk: Desk) -> list[EnvelopeView]:
    views = (envelope_view(desk, stored) for stored in envelopes_at(desk) if stored.state == "active")
    return [view for view in views if not view.has_ended]


def terms_of(visit: Visit, envelope: EnvelopeView) -> Envelope:
    def span(window: Window) -> Span:
        return Span(start=visit.time(window.from_ms), end=visit.time(window.to_ms))

    terms, now_ms = envelope.terms, visit.books.clock()
    return Envelope(
        id=terms.id,
        type=terms.scope.proposal_type,
        timescales=terms.scope.timescales,
        valid=span(terms.validity),
        windows=terms.windows and [span(each) for each in terms.windows if each.to_ms > now_ms],
        bounds=[Bound(target=target, **limit.model_dump()) for target, limit in terms.bounds.items()],
        total_kw=terms.total_kw,
    )
