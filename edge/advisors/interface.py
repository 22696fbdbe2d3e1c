"""What a back end is asked, and what it answers. Power is positive into the grid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from edge.advisors.history import History


@dataclass(frozen=True, kw_only=True)
class Battery:
    """Energy counts from its lowest allowed charge. The range is what it and the permit allow now."""

    capacity_kwh: float
    stored_kwh: float
    min_kw: float
    max_kw: float
    throughput_left_kwh: float = math.inf  # under an energy cap


@dataclass(frozen=True, kw_only=True)
class Task:
    strategy: str
    at_ms: int  # when the advice starts
    next_at_ms: int  # when it is to be replaced
    window_to_ms: int
    batteries: Mapping[str, Battery]
    base_kw: float  # the connection point without any battery, over the last minute or so
    other_batteries_kw: float = 0.0  # what those that it may not steer give now
    grid_min_kw: float  # what the site and the permit allow there; infinite for no limit
    grid_max_kw: float
    peak_kw: float  # the highest mean import of a half-hour in the window so far
    history: History


@dataclass(frozen=True)
class Action:
    """Each battery gives its `p_kw`, and leaves it only to keep the connection point within the bounds."""

    p_kw: Mapping[str, float]
    grid_min_kw: float | None = None
    grid_max_kw: float | None = None


@dataclass(frozen=True)
class Advice:
    action: Action
    confidence: float  # 0 to 1
    explanation: str
    version: str
    raw: Mapping[str, Sequence[float]] = field(default_factory=dict)  # what it rests on, for the journal


@dataclass(frozen=True)
class Health:
    ok: bool = True
    detail: str = ""


class Backend(Protocol):
    """It runs in a process of its own, and may raise, hang or crash: the rules then take over."""

    @property
    def kind(self) -> str: ...

    def fitness(self, task: Task) -> float:
        """From 0, for a task that it cannot do, to 1. The rules have 0.5."""

    def health(self) -> Health: ...

    def advise(self, task: Task) -> Advice: ...
