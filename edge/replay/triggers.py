"""Tells what begins in a cycle from what only goes on."""

from collections.abc import Mapping

from edge.control.image import Mode
from edge.control.outcome import Finding, Outcome
from edge.replay.capture import Cycle, Trigger

_DEPTHS = {Mode.PLAN: 0, Mode.HOLD: 0, Mode.DEFAULT: 1, Mode.SAFE: 2, Mode.STOP: 2}


class Triggers:
    def __init__(self) -> None:
        self._outcomes: Mapping[str, Outcome] = {}
        self._standing: set[Trigger] = set()

    def of(self, cycle: Cycle, outcomes: Mapping[str, Outcome]) -> list[Trigger]:
        triggers = []
        for name, outcome in outcomes.items():
            last = self._outcomes.get(name)
            if last and outcome.mode is not last.mode and _DEPTHS[outcome.mode] > _DEPTHS[last.mode]:
                triggers.append(Trigger("fallback", name, outcome.cause.name.lower(), name))
            if outcome.verdict and _begins(outcome.verdict, last and last.verdict):
                triggers.append(_trigger(name, outcome.verdict))
            if outcome.fallback and _begins(outcome.fallback, last and last.fallback):
                triggers.append(_trigger(name, outcome.fallback))
        self._outcomes = outcomes

        standing = [Trigger("limit_unmet", "", unmet.rule, unmet.element) for unmet in cycle.unmet]
        if cycle.question and cycle.refused:  # a step that waits for a timer is refused in every cycle
            target = cycle.question.request.target
            standing.append(Trigger("switch_refused", target, cycle.refused.rule, cycle.refused.element))
        elif cycle.question:  # any of these may be the one that the command goes out on
            target = cycle.question.request.target
            triggers.append(Trigger("switch_cleared", target, "", target))
        triggers += [trigger for trigger in standing if trigger not in self._standing]
        self._standing = set(standing)
        return triggers


def _begins(finding: Finding, last: Finding | None) -> bool:
    return last is None or finding.identity != last.identity


def _trigger(device: str, finding: Finding) -> Trigger:
    return Trigger(finding.action.name.lower(), device, finding.rule.name.lower(), finding.element)
