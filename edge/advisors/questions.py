"""What control asks of the advisors, and what comes back. Both cross a socket."""

from collections.abc import Mapping
from dataclasses import dataclass

from edge.advisors.interface import Action, Battery


@dataclass(frozen=True, kw_only=True)
class Question:
    """A Task, less what the history tells."""

    strategy: str
    at_ms: int
    next_at_ms: int
    window_from_ms: int
    window_to_ms: int
    batteries: Mapping[str, Battery]
    base_kw: float
    other_batteries_kw: float
    grid_min_kw: float
    grid_max_kw: float


@dataclass(frozen=True)
class Answer:
    """`records` are for the journal. With an action, the last of them is its own, and awaits a verdict."""

    records: list[dict[str, object]]
    action: Action | None
