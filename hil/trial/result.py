"""What a trial leaves: all that its reports are made from. Times are seconds since the trial began."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float64]


class Verdict(StrEnum):
    PASS = "PASS"
    FAIL = "FAIL"
    NOT_RUN = "NOT RUN"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Nothing at all is no pass."""
    found = set(verdicts)
    if Verdict.FAIL in found:
        return Verdict.FAIL
    return Verdict.PASS if found == {Verdict.PASS} else Verdict.NOT_RUN


class Trace(NamedTuple):
    """The truth at the plant's terminals. NaN is no value.

    A signal is `SUBJECT.QUANTITY`, split at the last dot. `hil.trial.signals` lists the quantities.
    """

    times_s: Samples
    signals: Mapping[str, Samples]


class Band(NamedTuple):
    """Where a signal must be, or was asked to be. A side that is open is infinite."""

    signal: str
    from_s: float
    to_s: float
    low: float
    high: float


class Check(NamedTuple):
    says: str  # what is expected, in the scenario's words
    verdict: Verdict
    found: str  # a sentence on what was measured
    band: Band | None = None  # None for a signed receipt, the only kind that is not judged at the plant
    worst: tuple[float, float] | None = None  # the time and the value of the sample that decided it


class Mark(NamedTuple):
    at_s: float
    text: str
    is_fault: bool


class Limit(NamedTuple):
    signal: str
    name: str
    value: float


class Wiring(NamedTuple):
    device: str
    kind: str
    profile: str
    url: str
    is_real: bool


class Gateway(NamedTuple):
    """As it describes itself. None is not known, as on another host without a `status` hook."""

    is_remote: bool = False
    machine: str | None = None
    version: str | None = None
    code_digest: str | None = None
    site_digest: str | None = None  # of the file that it loaded
    key: str | None = None
    step_us: Mapping[str, float] | None = None  # p50, p99 and max
    cycles: int | None = None
    late_cycles: int | None = None


@dataclass(kw_only=True)
class Result:
    """A trial that never began has a `problem`, and nothing that would have been measured."""

    name: str
    title: str
    about: str
    scenario_text: str
    scenario_digest: str
    started_at_ms: int
    duration_s: float = 0.0
    verdict: Verdict
    problem: str | None = None  # why it was not run, or broke off
    checks: Sequence[Check] = ()
    marks: Sequence[Mark] = ()
    trace: Trace = field(default_factory=lambda: Trace(np.empty(0), {}))
    asked: Sequence[
        Band
    ] = ()  # by the orders that were accepted, until their hold ran out or they were revoked
    limits: Sequence[Limit] = ()
    # By device, each change that the gateway's status told. None is unheard: it was down, or out of reach.
    modes: Mapping[str, Sequence[tuple[float, str | None]]] = field(default_factory=dict)
    wiring: Sequence[Wiring] = ()
    gateway: Gateway = field(default_factory=Gateway)
    rig_machine: str
    broker: str = ""
    given_site: tuple[str, str] | None = None  # the name and the digest of the file that holds the site
    site_text: str = ""  # the site file as the rig wrote it for the gateway
    site_digest: str = ""
    log: str = ""  # the end of the gateway's
