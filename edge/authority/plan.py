"""A proposal together with the signatures that give it authority."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from edge.authority.keyring import Verified
from edge.protocol.codec import decode, encode
from edge.protocol.messages import (
    TIMESCALES_SHORTEST_FIRST,
    Envelope,
    Grant,
    Limit,
    Order,
    Permit,
    Proposal,
    Quantity,
    Step,
    Strategy,
)


class Schedule:
    """A decoded proposal. Renewals share one, so a large plan is decoded once."""

    def __init__(self, proposal_bytes: bytes) -> None:
        self.proposal_bytes = proposal_bytes
        self.proposal = decode(Proposal, proposal_bytes)

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """A row a step and a column a series, with NaN for no value."""
        payload = self.proposal.payload
        values = np.full((payload.step_count, len(payload.series)), np.nan)
        for column, series in enumerate(payload.series):
            values[: len(series.values), column] = series.values
        return values

    @cached_property
    def columns(self) -> dict[tuple[str, Quantity], int]:
        return {
            (each.target, each.quantity): index for index, each in enumerate(self.proposal.payload.series)
        }

    def value_at(self, target: str, quantity: Quantity, now_ms: int) -> float:
        """NaN for none."""
        payload, column = self.proposal.payload, self.columns.get((target, quantity))
        step = (now_ms - payload.start_ms) // payload.step_ms
        return (
            float(self.values[step, column])
            if column is not None and 0 <= step < len(self.values)
            else np.nan
        )


@dataclass(frozen=True)
class Plan:
    schedule: Schedule
    grant: Verified[Grant]
    permit: Verified[Permit]

    @property
    def proposal(self) -> Proposal:
        return self.schedule.proposal

    @property
    def digest(self) -> bytes:
        return self.permit.body.proposal_digest

    @property
    def envelope(self) -> Envelope | None:
        return self.grant.body if isinstance(self.grant.body, Envelope) else None

    @property
    def steps(self) -> list[Step]:
        return self.proposal.payload.steps or []

    @property
    def strategies(self) -> list[Strategy]:
        return self.proposal.payload.strategies or []

    @property
    def made_at_ms(self) -> int:
        """The later of the proposal's date and the grant's."""
        return max(self.proposal.created_at_ms, self.grant.body.issued_at_ms)

    @cached_property
    def precedence(self) -> tuple[int, int, bytes]:
        """The larger governs. Expiry plays no part, so control does not flap as permits lapse."""
        proposal = self.proposal
        return -TIMESCALES_SHORTEST_FIRST.index(proposal.timescale), proposal.created_at_ms, self.digest

    @cached_property
    def _over_at_ms(self) -> int:
        return min(self.permit.body.hold_until_ms, self.proposal.payload.end_ms)

    def is_live(self, now_ms: int) -> bool:
        return self.grant.body.validity.from_ms <= now_ms < self.permit.body.expires_at_ms

    def operations_permitted(self, target: str) -> int:
        """Over the whole proposal. Unlike energy, the grant's figure is not inherited."""
        return self.permit.body.effect_limits.get(target, Limit()).operations or 0

    def is_over(self, now_ms: int) -> bool:
        return now_ms >= self._over_at_ms

    def as_renewal(self) -> bytes:
        """The order less its proposal, which is stored once."""
        return encode(Order(grant=self.grant.signed, permit=self.permit.signed))
