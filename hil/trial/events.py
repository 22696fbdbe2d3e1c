"""The entries of a scenario's timeline."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from edge.protocol import messages as wire
from edge.protocol.refusals import Reason
from edge.site.reading import suggestion
from edge.site.section import LARGEST_KW, BusName, Contradiction, Power, Section
from hil.trial.conditions import DeviceConditions, SiteConditions, given
from hil.trial.moments import NAME, MomentS

ACCEPTED, UNANSWERED = "accepted", "none"
Forgery = Literal["signature", "stranger", "values"]

# What is done to the gateway and to its link: the words for it, and whether it is a fault.
GATEWAY_ACTS = {
    "kill": ("The daemon is killed with SIGKILL", True),
    "terminate": ("The daemon is told to exit with SIGTERM", False),
    "start": ("The daemon has started again", False),
    "stop": ("A local stop is given", False),
    "release": ("The local stop is released", False),
    "step_clock": ("The gateway's clock steps", True),
    "fill_disk": ("The gateway's disk is full", True),
    "free_disk": ("The gateway's disk has room again", False),
}
LINK_ACTS = {
    "cut_link": ("The link to the broker is cut", True),
    "mend_link": ("The link is back", False),
    "kill_broker": ("The broker is killed", True),
    "start_broker": ("The broker is back", False),
}
ACTS = GATEWAY_ACTS | LINK_ACTS
UNDONE_BY = {
    "fill_disk": "free_disk",
    "kill_broker": "start_broker",
    "cut_link": "mend_link",
    "set": "restore",
}

_LONGEST_S = 1e9
_Span = Annotated[float, Field(ge=0.001, le=_LONGEST_S)]
_Wait = Annotated[float, Field(ge=0, le=_LONGEST_S)]


def _check_name(name: str) -> str:
    if not re.fullmatch(NAME, name):
        raise ValueError("is not one word; use letters, digits and underscores, and begin with a letter")
    return name


def _check_answer(answer: str) -> str:
    if answer not in (known := [ACCEPTED, UNANSWERED, *Reason]):
        raise ValueError(f"is not an answer that a gateway gives; {suggestion(answer, known)}")
    return answer


def _power_or_gap(value: Any) -> float | None:
    if type(value) in (int, float) and abs(value) <= LARGEST_KW:
        return float(value)
    if value != "none":
        raise ValueError('is not understood; make it a number, without quotes, or "none" for no value')
    return None


_Values = Annotated[
    list[Annotated[float | None, PlainValidator(_power_or_gap)]],
    Field(min_length=1, max_length=wire.MAX_SERIES_VALUES),
]


class Event(Section):
    do: str
    at_s: MomentS | None = None  # straight after the one before
    name: Annotated[str, AfterValidator(_check_name)] | None = None
    says: str | None = None


class StepClock(Event):
    by_s: Annotated[float, Field(ge=-_LONGEST_S, le=_LONGEST_S)]

    @model_validator(mode="after")
    def _steps(self) -> Self:
        if not self.by_s:
            raise Contradiction("by_s", "is 0, which is no step; give the seconds, negative for back")
        return self


class AtPlant(Event):
    device: str | None = None


class Set(AtPlant, SiteConditions, DeviceConditions):
    @model_validator(mode="after")
    def _sets_something(self) -> Self:
        if not given(self):
            raise Contradiction("", "sets nothing; add a key, such as base_load_kw")
        return self


class Restore(AtPlant):
    pass


class PowerCycle(AtPlant):
    device: str


class Sending(Event):
    answer: Annotated[str, AfterValidator(_check_answer)] = ACCEPTED
    retain: bool = False


class Send(Sending):
    message: str
    times: Annotated[int, Field(ge=1, le=200)] = 1


class Message(Sending):
    withhold: bool = False

    @model_validator(mode="after")
    def _is_sent_somehow(self) -> Self:
        if self.withhold and self.name is None:
            raise Contradiction("name", "is missing; a message that is withheld needs one, to be sent by")
        for key in sorted(self.model_fields_set & {"answer", "retain"}) if self.withhold else ():
            raise Contradiction(key, "does not apply to a message that is withheld; move it to the send")
        return self


class Revoke(Message):
    order: str | None = None  # everything


class LimitTable(Section):
    min_kw: Power | None = None
    max_kw: Power | None = None
    min_kvar: Power | None = None
    max_kvar: Power | None = None
    energy_kwh: Annotated[float, Field(ge=0)] | None = None
    operations: Annotated[int, Field(ge=0, le=wire.MAX_STEPS)] | None = None


class Permitting(Message):
    run_s: _Span | None = None  # renewed for as long as the trial lasts
    hold_s: _Wait = 0.0
    limits: dict[str, LimitTable] = Field(default_factory=dict)
    on_violation: wire.Policy = "correct"


class Renew(Permitting):
    order: str


class Columns(Section):
    p_kw: _Values | None = None
    q_kvar: _Values | None = None
    min_kw: _Values | None = None
    max_kw: _Values | None = None


class StepTable(Section):
    target: str
    to: wire.Move
    de_energises: list[BusName] = Field(default_factory=list)
    after_s: _Wait = 0.0
    within_s: _Span = 300.0
    id: str | None = None


class Order(Permitting):
    values: dict[str, Columns] = Field(default_factory=dict)
    step_s: _Span | None = None  # one value lasts as long as the trial
    steps: Annotated[list[StepTable], Field(max_length=wire.MAX_STEPS)] = Field(default_factory=list)
    start_after_s: _Wait = 0.0
    timescale: wire.Timescale = "INTRADAY"
    forged: Forgery | None = None

    @property
    def columns(self) -> dict[str, dict[wire.Quantity, list[float | None]]]:
        return {
            target: {quantity: column for quantity, column in table if column}  # type: ignore[misc]
            for target, table in self.values.items()
        }

    @model_validator(mode="after")
    def _orders_something(self) -> Self:
        lengths = [len(column) for table in self.columns.values() for column in table.values()]
        if not lengths and not self.steps:
            raise Contradiction("", "orders nothing; add values or steps")
        if self.step_s is None and max(lengths, default=0) > 1:
            raise Contradiction("step_s", "is missing; say how long each value holds")
        if self.forged and not self.withhold and "answer" not in self.model_fields_set:
            self.answer = _ANSWER_TO[self.forged]
        return self


_ANSWER_TO = {
    "signature": Reason.BAD_SIGNATURE,
    "stranger": Reason.UNKNOWN_KEY,
    "values": Reason.DIGEST_MISMATCH,
}
SHAPES: dict[str, type[Event]] = {
    **dict.fromkeys(ACTS, Event),
    "step_clock": StepClock,
    "set": Set,
    "restore": Restore,
    "power_cycle": PowerCycle,
    "order": Order,
    "renew": Renew,
    "revoke": Revoke,
    "send": Send,
}
