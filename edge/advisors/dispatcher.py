"""Chooses a back end for each task, doubts its answer, and falls back to the rules."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from edge.advisors import rules
from edge.advisors.breaker import Breaker
from edge.advisors.interface import Advice, Backend, Health, Task
from edge.advisors.isolated import Isolated
from edge.advisors.worker import Fault
from edge.site.advisors import RULES


class Attempt(NamedTuple):
    backend: str
    latency_ms: float
    advice: Advice | None
    verdict: str | None = None  # None for advice that goes on to the checker
    detail: str | None = None


@dataclass
class _Member:
    backend: Isolated
    breaker: Breaker = field(default_factory=Breaker)
    health: Health = field(default_factory=lambda: Health(False, "It has not been asked yet."))


class Dispatcher:
    def __init__(self, prefer: str | None, monotonic_s: Callable[[], float] = time.monotonic) -> None:
        self._prefer, self._monotonic_s = prefer, monotonic_s
        self._rules = rules.Rules()
        self._members: dict[str, _Member] = {}

    def add(self, backend: Isolated) -> None:
        self.remove(backend.kind)
        self._members[backend.kind] = _Member(backend)

    def remove(self, kind: str) -> None:
        if member := self._members.pop(kind, None):
            member.backend.close()

    def close(self) -> None:
        for kind in list(self._members):
            self.remove(kind)

    def status(self) -> dict[str, dict[str, object]]:
        return {
            kind: {
                "healthy": member.health.ok,
                "detail": member.health.detail[:300],
                "failures": member.breaker.failures,
                "resting": member.breaker.is_open(self._monotonic_s()),
                "pid": member.backend.pid,
            }
            for kind, member in self._members.items()
        }

    def survey(self, task: Task | None = None) -> tuple[dict[str, float], list[Attempt]]:
        """The fitness of each healthy back end, and the failures. With no task, it only wakes them."""
        fitness, failures = {RULES: rules.FITNESS}, []
        for kind, member in self._members.items():
            if member.breaker.is_open(self._monotonic_s()):
                continue
            started_s = time.perf_counter()
            try:
                member.health = member.backend.health()
                if task and member.health.ok and 0 < (score := member.backend.fitness(task)) <= 1:
                    fitness[kind] = score
            except Fault as fault:
                failures.append(Attempt(kind, _since_ms(started_s), None, fault.verdict, str(fault)))
                self._note(failures[-1])
        return fitness, failures

    def advise(self, task: Task) -> list[Attempt]:
        """The last attempt is the one to follow."""
        fitness, attempts = self.survey(task)
        chosen = self._prefer if self._prefer in fitness else max(fitness, key=fitness.__getitem__)
        if member := self._members.get(chosen):
            attempts.append(_attempt(member.backend, task))
            self._note(attempts[-1])
            if attempts[-1].verdict is None:
                return attempts
        return [*attempts, _attempt(self._rules, task)]

    def _note(self, attempt: Attempt) -> None:
        member = self._members[attempt.backend]
        if attempt.verdict is None:
            member.breaker.note_success()
            return
        member.health = Health(False, attempt.detail or "")
        member.breaker.note_failure(self._monotonic_s())
        if member.breaker.is_open(self._monotonic_s()):
            member.backend.close()


def _attempt(backend: Backend, task: Task) -> Attempt:
    started_s = time.perf_counter()
    try:
        advice = backend.advise(task)
    except Fault as fault:
        return Attempt(backend.kind, _since_ms(started_s), None, fault.verdict, str(fault))
    overstep = _overstep(advice, task)
    return Attempt(backend.kind, _since_ms(started_s), advice, overstep and "refused", overstep)


def _overstep(advice: Advice, task: Task) -> str | None:
    """The checker would correct it. But a back end that asks for it is broken, and the rules do better."""
    action = advice.action
    if action.p_kw.keys() != task.batteries.keys():
        return f"It must give a p_kw for just these: {', '.join(task.batteries)}."
    figures = [
        *(
            (f"p_kw of {name}", action.p_kw[name], each.min_kw, each.max_kw)
            for name, each in task.batteries.items()
        ),
        ("grid_min_kw", action.grid_min_kw, task.grid_min_kw, task.grid_max_kw),
        ("grid_max_kw", action.grid_max_kw, action.grid_min_kw, task.grid_max_kw),
        ("grid_max_kw", action.grid_max_kw, task.grid_min_kw, task.grid_max_kw),
        ("confidence", advice.confidence, 0.0, 1.0),
    ]
    for name, value, low, high in figures:
        if value is not None and low is not None and not (math.isfinite(value) and low <= value <= high):
            return f"Its {name} is {value:g}; it must be from {low:g} to {high:g}."
    return None


def _since_ms(started_s: float) -> float:
    return round(1000 * (time.perf_counter() - started_s), 2)
