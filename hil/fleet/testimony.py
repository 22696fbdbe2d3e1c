"""What a gateway knows at first hand. The plane's database is judged by it."""

from dataclasses import dataclass, field


@dataclass
class Holding:
    """Of one plan."""

    permitted_at_ms: int
    renewals: int = 0
    lapsed_ms: int = 0  # held with no live permit
    ended_at_ms: int | None = None
    cause: str | None = None


@dataclass
class Testimony:
    holdings: dict[str, Holding] = field(default_factory=dict)  # by the proposal's digest
    journal: list[bytes] = field(default_factory=list)
    reported: list[str] = field(default_factory=list)  # the proposal of each execution report
