"""An agent's rate budget. It is counted from the recorded calls, so all its processes share it."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from sqlalchemy import Connection

from edge.plane.errors import NotAllowed
from edge.plane.settings import Originator
from edge.plane.storage.calls import Call, amend_call, call_if_any, nth_latest_ms, save_call
from edge.protocol.codec import digest

# In `calls`, beside the tools' own names.
INVALID_CALL, OVER_BUDGET, PROPOSAL_OPENED = "invalid_call", "over_budget", "proposal_opened"

_MINUTE_MS, _HOUR_MS = 60_000, 3_600_000


class OverBudget(NotAllowed):
    def __init__(self, budget: str, now_ms: int, free_at_ms: int) -> None:
        self.free_at_ms, self.wait_s = free_at_ms, math.ceil((free_at_ms - now_ms) / 1000)
        super().__init__(f"Your budget of {budget} is spent; try again in {self.wait_s} s.")


def check_calls(db: Connection, call: Call, rights: Originator, tools: Collection[str]) -> None:
    """Under `hold_counts`. Raises OverBudget. What it refuses is not counted, so waiting always helps."""
    most = rights.calls_per_minute
    if free_at_ms := _free_at_ms(db, call, [*tools, INVALID_CALL], most, _MINUTE_MS):
        raise OverBudget(f"calls, {most} a minute,", call.at_ms, free_at_ms)


def check_proposals(db: Connection, opening: Call, rights: Originator) -> None:
    """Likewise."""
    if not (most := rights.proposals_per_hour):
        raise NotAllowed(f"{opening.agent} may not propose: its proposals_per_hour is 0.")
    if free_at_ms := _free_at_ms(db, opening, [PROPOSAL_OPENED], most, _HOUR_MS):
        raise OverBudget(f"proposals, {most} an hour,", opening.at_ms, free_at_ms)


def tally_refusal(db: Connection, refused: Call) -> Call:
    """One record counts an agent's refusals of a minute, so that a runaway cannot fill the database."""
    tally_id = f"over-{digest(f'{refused.at_ms // _MINUTE_MS} {refused.agent}'.encode()).hex()[:32]}"
    earlier = call_if_any(db, tally_id)
    counts = Counter(earlier.output["refused"] if earlier else {}) + Counter([refused.tool])
    first = earlier or replace(refused, id=tally_id, tool=OVER_BUDGET, inputs=None)
    tally = replace(
        first, output={"refused": counts}, error=f"Over calls_per_minute: {counts.total()} refused."
    )
    (amend_call if earlier else save_call)(db, tally)
    return tally


def _free_at_ms(db: Connection, call: Call, tools: Collection[str], most: int, window_ms: int) -> int | None:
    # Another machine's clock may be a little ahead. Calls dated far ahead must not bar the agent until then.
    span_ms = call.at_ms - window_ms, call.at_ms + _MINUTE_MS
    at_ms = nth_latest_ms(db, call.agent, call.version, tools, span_ms, most)
    return None if at_ms is None else at_ms + window_ms
