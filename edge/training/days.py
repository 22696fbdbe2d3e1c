"""Local days on a history's half-hours."""

from datetime import date, datetime, time, timedelta, tzinfo

from edge.advisors.history import STEP_MS, History


def midnight_ms(day: date, zone: tzinfo) -> int:
    """The half-hour in which the day starts."""
    return int(datetime.combine(day, time(), zone).timestamp()) * 1000 // STEP_MS * STEP_MS


def day_of(step_ms: int, zone: tzinfo) -> date:
    """By the half-hour's end, so that it undoes `midnight_ms` also where midnight falls inside one."""
    return datetime.fromtimestamp((step_ms + STEP_MS) // 1000 - 1, zone).date()


def days_of(history: History, zone: tzinfo) -> list[date]:
    first, last = day_of(history.start_ms, zone), day_of(history.end_ms - STEP_MS, zone)
    return [first + timedelta(days) for days in range((last - first).days + 1)]


def between(history: History, zone: tzinfo, first: date | None, until: date | None) -> History:
    """From the start of one day to the start of the other."""
    from_ms = max(history.start_ms, midnight_ms(first, zone)) if first else history.start_ms
    to_ms = min(history.end_ms, midnight_ms(until, zone)) if until else history.end_ms
    return history.before(to_ms, max(0, to_ms - from_ms) // STEP_MS)
