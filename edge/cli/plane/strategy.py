"""The `--strategy` half of `edge plane propose`: from times on a wall clock to a plan that can be cited."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple
from zoneinfo import ZoneInfo

from edge.cli.common import BadInput, inert
from edge.protocol.messages import MAX_SERIES_VALUES, MAX_STRATEGIES

if TYPE_CHECKING:
    from edge.plane import Call, Plane

TOOL, VERSION = "name_strategy", "1"

_YEARS = range(1971, 9998)
_QUARTER_HOUR_MS = 900_000
_DAY, _MINUTE = timedelta(days=1), timedelta(minutes=1)


class Times(NamedTuple):
    """As the options give them: the times have no zone of their own."""

    start: datetime | None
    end: datetime
    zone: str | None
    daily: bool


def record_strategy(
    plane: "Plane", site: str, agent: str, name: str, batteries: Sequence[str], times: Times
) -> "Call":
    if not (targets := list(dict.fromkeys(batteries))):
        raise BadInput(inert(f"{site} has no battery, and a strategy steers nothing else."))
    windows_ms = _windows_ms(times)
    strategies = [
        {"name": name, "targets": targets, "from_ms": from_ms, "to_ms": to_ms}
        for from_ms, to_ms in windows_ms
    ]
    plan = {"start_ms": windows_ms[0][0], "step_ms": _step_ms(windows_ms), "strategies": strategies}
    given = {"from": times.start, "until": times.end, "zone": times.zone, "daily": times.daily}
    inputs = {"strategy": name} | {option: str(value) for option, value in given.items() if value}
    return plane.record_call(TOOL, VERSION, agent=agent, inputs=inputs, output={"site": site, "plan": plan})


def _windows_ms(times: Times) -> list[tuple[int, int]]:
    zone, end = _zone(times.zone), times.end
    if times.daily and times.start is None:
        raise BadInput("--daily takes its time of day from --from; add that.")
    start = times.start or datetime.now(zone).replace(second=0, microsecond=0)
    if start.year not in _YEARS or end.year not in _YEARS:
        raise BadInput(f"Give --from and --until in the years {_YEARS[0]} to {_YEARS[-1]}.")
    walls = _each_day(start, end) if times.daily else [(start, end)]
    spans_ms = [(_instant_ms(opens, zone), _instant_ms(closes, zone)) for opens, closes in walls]
    if not (windows_ms := [(from_ms, to_ms) for from_ms, to_ms in spans_ms if from_ms < to_ms]):
        raise BadInput("--until is not after --from, which by default is now; give a later time.")
    return windows_ms


def _zone(name: str | None) -> ZoneInfo:
    if name is None:
        raise BadInput("--from and --until have no time zone; give --zone, such as Europe/Berlin.")
    try:
        return ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        raise BadInput(inert(f"--zone {name} is not a time zone; give one such as Europe/Berlin.")) from None


def _each_day(start: datetime, end: datetime) -> list[tuple[datetime, datetime]]:
    """A window that does not end later in the day runs over midnight."""
    count = math.ceil((end - start) / _DAY)
    if count > MAX_STRATEGIES:
        raise BadInput(f"--daily gives {count} windows, and a plan holds {MAX_STRATEGIES}; end it sooner.")
    return [(start + day * _DAY, end - (count - 1 - day) * _DAY) for day in range(count)]


def _instant_ms(time: datetime, zone: ZoneInfo) -> int:
    """When the clock first shows that time or a later one, which settles a skipped and a repeated hour."""
    if time.tzinfo:
        return round(1000 * time.timestamp())
    instant = min(time.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    while instant.astimezone(zone).replace(tzinfo=None) < time:
        instant += _MINUTE
    return round(1000 * instant.timestamp())


def _step_ms(windows_ms: Sequence[tuple[int, int]]) -> int:
    """A report gives the energy of each step, so a quarter-hour at most, where a plan can hold so many."""
    ends_ms = [end_ms - windows_ms[0][0] for window_ms in windows_ms for end_ms in window_ms]
    longest_ms = math.gcd(*ends_ms)
    for step_ms in (math.gcd(longest_ms, _QUARTER_HOUR_MS), longest_ms):
        if ends_ms[-1] <= MAX_SERIES_VALUES * step_ms:
            return step_ms
    days = MAX_SERIES_VALUES * longest_ms // 86_400_000
    raise BadInput(f"With these times of day a plan holds {days} days; end it sooner, or use whole hours.")
