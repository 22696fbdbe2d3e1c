"""A capture in memory: where the checker stood, and then what each step was told and decided."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from edge.authority.plan import Plan
from edge.control.checker import Checker
from edge.control.outcome import Finding
from edge.control.switching.tables import Question, Refused
from edge.replay.spans import Layout
from edge.site.sources import Sources

Topic = Literal["correction", "refusal", "switching"]
TOPICS: tuple[Topic, ...] = ("correction", "refusal", "switching")  # the least first
RestrictionKw = tuple[float | None, float | None]


class Trigger(NamedTuple):
    """Why a cycle is worth keeping."""

    kind: str
    device: str
    rule: str
    element: str

    @property
    def topic(self) -> Topic:
        if self.kind.startswith("switch_"):
            return "switching"
        return "correction" if self.kind in ("correct", "limit_unmet") else "refusal"


class Setting(NamedTuple):
    """What all the captures of one run have in common."""

    sources: Sources
    layouts: Mapping[str, Layout]
    device_names: Sequence[str]  # the rows of a cycle's readings
    points: Sequence[str]  # their columns


class Reply(NamedTuple):
    read_at_s: float
    values: Mapping[str, float | None]


class Unmet(NamedTuple):
    rule: str
    element: str
    detail: str
    limit: float
    value: float


class Edit(NamedTuple):
    """What Python wrote into a span between two steps."""

    data: bytes
    rows: Sequence[int] | None = None  # those that it changed; None for all


class Start(NamedTuple):
    spans: Mapping[str, bytes]
    held: Sequence[Plan]
    restriction_kw: RestrictionKw


class Cycle(NamedTuple):
    now_s: float
    now_ms: int | None
    stopped: bool
    readings: bytes  # little-endian doubles
    restriction_kw: RestrictionKw
    newly_held: Sequence[Plan] | None
    edits: Mapping[str, Edit]
    question: Question | None

    outputs: bytes
    unmet: Sequence[Unmet]
    refused: Refused | None


class Capture(NamedTuple):
    setting: Setting
    start: Start
    cycles: Sequence[Cycle]
    triggers: Mapping[Trigger, int]  # with the number of the first cycle that had each, counted from 1
    topic: Topic  # whose ration pays for it
    observing: bool
    closed_at_ms: int  # by the system clock, trusted or not


def refusal_of(checker: Checker) -> Refused | None:
    return checker.switching_refusal() if checker.switching.question else None


def unmet_of(findings: Sequence[Finding]) -> list[Unmet]:
    return [
        Unmet(each.rule.name.lower(), each.element, str(each), each.limit, each.value) for each in findings
    ]
