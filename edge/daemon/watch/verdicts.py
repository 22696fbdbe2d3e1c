"""The last verdicts. One that comes again, or to many devices, is one entry, and so pushes no other out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from edge.control.outcome import Finding, Outcome

CAPACITY = 20
_MAX_NAMED_DEVICES = 3

_Key = tuple[object, ...]


class _Entry(NamedTuple):
    finding: Finding
    began_s: float
    times: Counter[str | None]  # by device


class Verdicts:
    def __init__(self) -> None:
        self._entries: dict[_Key, _Entry] = {}  # the latest is last
        self._counts: Counter[tuple[str, str]] = Counter()

    def note(self, device: str | None, finding: Finding, now_s: float) -> None:
        """As it begins to stand. A limit that cannot be met is of no device."""
        key = _key(device, finding)
        times = self._entries.pop(key).times if key in self._entries else Counter()
        times[device] += 1
        self._entries[key] = _Entry(finding._replace(plan=None), now_s, times)  # a plan may be megabytes
        if len(self._entries) > CAPACITY:
            del self._entries[next(iter(self._entries))]
        self._counts[finding.rule.name.lower(), finding.action.name.lower()] += 1

    def counts(self) -> list[tuple[str, str, int]]:
        """By rule and action, since the start."""
        return [(rule, action, count) for (rule, action), count in self._counts.items()]

    def recent(
        self, outcomes: Mapping[str, Outcome], unmet_limits: Iterable[Finding], now_s: float
    ) -> list[dict[str, object]]:
        """The latest first. One that still stands has its present figures."""
        standing = {_key(device, finding): finding for device, finding in _standing(outcomes, unmet_limits)}
        return [
            {
                **finding_fields(standing.get(key, entry.finding)),
                "devices": [name for name in islice(entry.times, _MAX_NAMED_DEVICES) if name],
                "device_count": len(entry.times),
                "age_s": now_s - entry.began_s,
                "times": max(entry.times.values()),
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


def _key(device: str | None, finding: Finding) -> _Key:
    return device is None, *finding.identity


def _standing(
    outcomes: Mapping[str, Outcome], unmet_limits: Iterable[Finding]
) -> Iterator[tuple[str | None, Finding]]:
    for name, outcome in outcomes.items():
        yield from ((name, finding) for finding in (outcome.verdict, outcome.fallback) if finding)
    yield from ((None, finding) for finding in unmet_limits)
