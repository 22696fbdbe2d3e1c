"""The shape of every message. Times are ms since the Unix epoch; power is positive into the grid."""

from bisect import bisect_right
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

GRID = "grid"
MAX_MESSAGE_BYTES = 4 * 1024 * 1024
MAX_SIGNATURES = 8
MAX_SERIES_VALUES = 10_000
MAX_STEPS = 256
MAX_STEP_ID_CHARS = 200
MAX_STRATEGIES = 400

ProposalType = Literal["CONTROL_PLAN", "DISPATCH_PLAN"]
Timescale = Literal["REALTIME", "INTRADAY", "DAY_AHEAD", "MONTHLY", "ANNUAL"]
Trigger = Literal["MANUAL", "EVENT", "SCHEDULED"]
Quantity = Literal["p_kw", "q_kvar", "min_kw", "max_kw"]
Policy = Literal["correct", "reject", "escalate", "fallback"]
Move = Literal["open", "closed"]
StrategyName = Literal["self_consumption", "peak_shaving", "soc_balancing"]
STRATEGIES: tuple[StrategyName, ...] = get_args(StrategyName)
TIMESCALES_SHORTEST_FIRST: tuple[Timescale, ...] = get_args(Timescale)

_Item = TypeVar("_Item")
Array = Annotated[list[_Item], Field(fail_fast=True)]  # one error is enough; a million would cost seconds
TimeMs = Annotated[int, Field(ge=0, lt=2**63)]
Digest = Annotated[bytes, Field(min_length=32, max_length=32)]
Amount = Annotated[float, Field(ge=0)]


class Message(BaseModel):
    """An unknown key is refused, since skipping one could drop a restriction."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class OpenMessage(Message):
    model_config = ConfigDict(extra="allow")


class Body(Message):
    """What a `Signed` of type `edge.v1.<NAME>` carries."""

    NAME: ClassVar[str]
    site: str


class Signature(Message):
    key: Annotated[bytes, Field(min_length=32, max_length=32)]
    sig: Annotated[bytes, Field(min_length=64, max_length=64)]


class Signed(Message):
    type: str
    body: bytes
    sigs: Annotated[Array[Signature], Field(max_length=MAX_SIGNATURES)]


class Order(Message):
    proposal: bytes | None = None
    grant: Signed | None = None
    permit: Signed


class Limit(Message):
    min_kw: float | None = None
    max_kw: float | None = None
    min_kvar: float | None = None
    max_kvar: float | None = None
    energy_kwh: Amount | None = None
    operations: Annotated[int, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _bounds_in_order(self) -> Self:
        for low, high in filter(None, (self.range_kw, self.range_kvar)):
            if low > high:
                raise ValueError(f"its minimum {low:g} is above its maximum {high:g}")
        return self

    @property
    def range_kw(self) -> tuple[float, float] | None:
        """None where active power may not be commanded."""
        return None if self.min_kw is None or self.max_kw is None else (self.min_kw, self.max_kw)

    @property
    def range_kvar(self) -> tuple[float, float] | None:
        """None where reactive power may not be commanded."""
        return None if self.min_kvar is None or self.max_kvar is None else (self.min_kvar, self.max_kvar)


class Window(Message):
    from_ms: TimeMs
    to_ms: TimeMs


class Originator(OpenMessage):
    agent: str
    trigger: Trigger
    task_id: Any


class Series(Message):
    target: str
    quantity: Quantity
    values: Array[float | None]
    source: int


class Step(Message):
    """One operation of a switch, an earthing switch or a door lock."""

    id: Annotated[str, Field(min_length=1, max_length=MAX_STEP_ID_CHARS)]
    at_ms: TimeMs
    until_ms: TimeMs
    target: str
    to: Move
    de_energises: Array[str]
    source: int


class Strategy(Message):
    """Leaves some batteries to the gateway's advisors for a window, in place of fixed values."""

    name: str  # an unknown one is unsupported, not malformed
    targets: Annotated[Array[str], Field(min_length=1)]
    from_ms: TimeMs
    to_ms: TimeMs
    source: int


class Payload(Message):
    start_ms: TimeMs
    step_ms: Annotated[TimeMs, Field(gt=0)]
    series: Array[Series]
    steps: Annotated[Array[Step], Field(max_length=MAX_STEPS)] | None = None
    strategies: Annotated[Array[Strategy], Field(max_length=MAX_STRATEGIES)] | None = None

    @model_validator(mode="after")
    def _one_series_a_quantity(self) -> Self:
        if len({(series.target, series.quantity) for series in self.series}) < len(self.series):
            raise ValueError("two series have the same target and quantity")
        return self

    @model_validator(mode="after")
    def _steps_can_run_in_turn(self) -> Self:
        ids, earliest_ms = set(), 0
        for step in self.steps or ():
            earliest_ms = max(earliest_ms, step.at_ms)
            if step.until_ms <= earliest_ms:
                raise ValueError(f"the window of the step {step.id!r} ends before the step may start")
            if step.id in ids:
                raise ValueError(f"two steps have the id {step.id!r}")
            ids.add(step.id)
        return self

    @model_validator(mode="after")
    def _strategies_take_turns(self) -> Self:
        for earlier, later in pairwise(self.strategies or ()):
            if later.from_ms < earlier.to_ms:
                raise ValueError("a strategy starts before the one ahead of it has ended")
        for strategy in self.strategies or ():
            ends_ms = (strategy.from_ms - self.start_ms, strategy.to_ms - self.start_ms)
            if not 0 <= ends_ms[0] < ends_ms[1] or any(end_ms % self.step_ms for end_ms in ends_ms):
                raise ValueError("a strategy's window is not a whole number of steps from start_ms on")
            if self.steps_of(strategy).stop > MAX_SERIES_VALUES:
                raise ValueError(f"a strategy ends over {MAX_SERIES_VALUES} steps after start_ms")
            if len(set(strategy.targets)) < len(strategy.targets):
                raise ValueError("a strategy names a target twice")
        return self

    @model_validator(mode="after")
    def _strategies_replace_values(self) -> Self:
        for strategy in self.strategies or ():
            taken, steps = {GRID, *strategy.targets}, self.steps_of(strategy)
            for series in self.series:
                if series.target in taken and any(value is not None for value in series.values[steps]):
                    raise ValueError(f"{series.target!r} has values in the window of a strategy")
        return self

    def steps_of(self, strategy: Strategy) -> slice:
        return slice(
            *((at_ms - self.start_ms) // self.step_ms for at_ms in (strategy.from_ms, strategy.to_ms))
        )

    def strategy_at(self, at_ms: int) -> Strategy | None:
        strategies = self.strategies or []
        place = bisect_right(strategies, at_ms, key=lambda each: each.to_ms)
        return strategies[place] if place < len(strategies) and strategies[place].from_ms <= at_ms else None

    @property
    def step_count(self) -> int:
        """Up to the last value or the last strategy's end. It does not count `steps`."""
        advised = self.steps_of(self.strategies[-1]).stop if self.strategies else 0
        return max([advised, *(len(series.values) for series in self.series)])

    @property
    def series_end_ms(self) -> int:
        return self.start_ms + self.step_count * self.step_ms

    @property
    def end_ms(self) -> int:
        if not self.steps:
            return self.series_end_ms
        # Steps run in turn, so none runs after the last one's window.
        return max(self.steps[-1].until_ms, self.series_end_ms if self.step_count else 0)


class ToolCall(OpenMessage):
    tool: str
    version: Any
    inputs_ref: Any
    outputs_ref: Any


class Lineage(OpenMessage):
    tool_calls: Array[ToolCall]
    data_refs: Array[str]
    ledger_version: Any


class Proposal(Message):
    id: str
    site: str
    created_at_ms: TimeMs
    type: ProposalType
    timescale: Timescale
    originator: Originator
    payload: Payload
    lineage: Lineage
    envelope_ref: str | None = None


class ApprovalScope(Message):
    effect_type: str
    limits: dict[str, Limit]


class EvidenceVersions(OpenMessage):
    policy_pack: Any
    ledger_version: Any
    data_snapshot_refs: Array[str]


class Approval(Body):
    NAME = "approval"
    issued_at_ms: TimeMs
    proposal_digest: Digest
    scope: ApprovalScope
    validity: Window
    evidence_versions: EvidenceVersions

    @property
    def limits(self) -> dict[str, Limit]:
        return self.scope.limits


class EnvelopeScope(Message):
    proposal_type: str
    timescales: Array[str]


class EscalationRule(Message):
    deviation_kw: Amount
    count: Annotated[int, Field(ge=1)]


class Envelope(Body):
    NAME = "envelope"
    issued_at_ms: TimeMs
    id: str
    scope: EnvelopeScope
    bounds: dict[str, Limit]
    total_kw: Amount | None = None
    validity: Window
    windows: Array[Window] | None = None
    level: Annotated[int, Field(ge=1, le=3)]
    escalation: EscalationRule | None = None

    @property
    def limits(self) -> dict[str, Limit]:
        return self.bounds


Grant = Approval | Envelope


class Permit(Body):
    NAME = "permit"
    proposal_digest: Digest
    grant_digest: Digest
    issued_at_ms: TimeMs
    expires_at_ms: TimeMs
    hold_until_ms: TimeMs
    effect_limits: dict[str, Limit]
    on_violation: Policy


class Revocation(Body):
    NAME = "revocation"
    issued_at_ms: TimeMs
    reason: str
    proposal_digest: Digest | None = None
    envelope_id: str | None = None
    all: bool | None = None

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        named = (self.proposal_digest, self.envelope_id, self.all)
        if self.all is False or sum(name is not None for name in named) != 1:
            raise ValueError("it must hold exactly one of proposal_digest, envelope_id and all: true")
        return self


class Report(Body):
    """What a gateway sends up. A plane ignores the keys that it does not know."""

    model_config = ConfigDict(extra="allow")
    run: int
    seq: int
    at_ms: TimeMs


class Receipt(Report):
    NAME = "receipt"
    subject: Digest
    result: Literal["accepted", "refused"]
    reason: str | None = None
    detail: str | None = None


class Halt(Report):
    """A sequence of steps has ended short of its last, for good."""

    NAME = "halt"
    proposal_digest: Digest
    proposal_id: str
    halted_at_ms: TimeMs
    steps_done: int
    step_id: str
    target: str
    commanded: bool
    cause: str
    rule: str | None = None
    element: str | None = None
    detail: str
