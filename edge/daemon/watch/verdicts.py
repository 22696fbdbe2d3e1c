"""The last verdicts. One that comes again is counted, so that it cannot push the others out."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from edge.control.outcome import Finding
from edge.daemon.control_loop import ControlLoop

CAPACITY = 20


class _Entry(NamedTuple):
    finding: Finding
    began_s: float
    times: int


class Verdicts:
    def __init__(self) -> None:
        self._entries: dict[tuple[str | None, tuple[object, ...]], _Entry] = {}  # the latest is last
        self._counts: Counter[tuple[str, str]] = Counter()

    def note(self, device: str | None, finding: Finding, now_s: float) -> None:
        """As it begins to stand. A limit that cannot be met is of no device."""
        key = device, finding.identity
        before = self._entries.pop(key, None)
        # Without its plan, which may be megabytes.
        self._entries[key] = _Entry(finding._replace(plan=None), now_s, before.times + 1 if before else 1)
        if len(self._entries) > CAPACITY:
            del self._entries[next(iter(self._entries))]
        self._counts[finding.rule.name.lower(), finding.action.name.lower()] += 1

    def counts(self) -> list[tuple[str, str, int]]:
        """By rule and action, since the start."""
        return [(rule, action, count) for (rule, action), count in self._counts.items()]

    def recent(self, loop: ControlLoop, now_s: float) -> list[dict[str, object]]:
        """The latest first. One that still stands has its present figures."""
        standing = {(device, finding.identity): finding for device, finding in _standing(loop)}
        return [
            {
                **finding_fields(standing.get(key, entry.finding)),
                "device": key[0],
                "age_s": now_s - entry.began_s,
                "times": entry.times,
                "stands": key in standing,
            }
            for key, entry in reversed(self._entries.items())
        ]


def finding_fields(finding: Finding) -> dict[str, object]:
    """With no sentence: the page has its own, in each language."""
    return {
        "rule": finding.rule.name.lower(),
        "action": finding.action.name.lower(),
        "element": finding.element,
        "limit": finding.limit,
        "value": finding.value,
        "is_restriction": finding.is_restriction,
    }


def _standing(loop: ControlLoop) -> Iterator[tuple[str | None, Finding]]:
    for name, outcome in loop.outcomes.items():
        yield from ((name, finding) for finding in (outcome.verdict, outcome.fallback) if finding)
    yield from ((None, finding) for finding in loop.unmet_limits)
