"""history."""

from datetime import datetime
from typing import Any, Self

from pydantic import Field, model_validator
from sqlalchemy import exists

from edge.plane.agents.shapes import Age, Answer, Arguments, Name, Time, read_as, to_ms
from edge.plane.agents.tool import Tool
from edge.plane.agents.tools.gateway import newest_record
from edge.plane.agents.tools.standing import Standing, latest_standings
from edge.plane.agents.visit import Visit
from edge.plane.errors import Unknown
from edge.plane.states import State
from edge.plane.storage.archive import latest_records
from edge.plane.storage.schema import proposals, transitions
from edge.protocol.messages import GRID
from edge.protocol.upkeep import LATEST_TIME_MS
from edge.site.reading import suggestion

_ENOUGH_READINGS = 150

_Figures = tuple[float, float, float, float]  # mean, minimum, maximum, and the seconds measured


class HistoryArguments(Arguments):
    site: Name
    since: Time | None = None
    before: Time | None = Field(default=None, description="To page back, give the oldest end that you got.")
    devices: list[Name] | None = Field(default=None, description="Devices, meters or grid; by default, all.")
    intervals: int = Field(default=30, ge=0, le=200, description="How many of telemetry, at most.")
    proposals: int = Field(default=10, ge=0, le=50, description="How many of yours, at most.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since and self.before and self.since >= self.before:
            raise ValueError("since must be earlier than before")
        return self


class Reading(Answer):
    device: str
    mean_kw: float
    min_kw: float
    max_kw: float
    measured_s: float = Field(description="Time with no reading is left out, never taken as zero.")
    mean_soc_pct: float | None = None
    export_kwh: float | None = None
    import_kwh: float | None = None


class Interval(Answer):
    start: datetime
    end: datetime
    is_clock_trusted: bool
    readings: list[Reading]


class History(Answer):
    newest_telemetry: Age | None = Field(default=None, description="Of all that the gateway has sent so far.")
    telemetry: list[Interval] = Field(description="Those that ended in the span, the latest first.")
    proposals: list[Standing] = Field(description="Those that you made in the span, the latest first.")
    has_older_telemetry: bool
    has_older_proposals: bool


class _SentDevice(Answer):
    p_kw: _Figures | None = None
    soc_pct: _Figures | None = None
    export_kwh: float | None = None
    import_kwh: float | None = None


class _SentInterval(Answer):
    from_ms: int
    to_ms: int
    clock_trusted: bool
    grid_meter: str | None
    devices: dict[str, _SentDevice]


def _history(visit: Visit, arguments: HistoryArguments) -> History:
    since_ms = to_ms(arguments.since) if arguments.since else 0
    before_ms = to_ms(arguments.before) if arguments.before else LATEST_TIME_MS
    is_own = exists().where(
        transitions.c.proposal == proposals.c.id,
        transitions.c.state == State.DRAFT,
        transitions.c.actor == visit.agent,
    )
    is_in_span = proposals.c.submitted_at_ms.between(since_ms, before_ms - 1)
    with visit.look_at(arguments.site) as desk:
        known = [*desk.site.devices, *([GRID] if desk.site.grid else [])]
        for name in arguments.devices or ():
            if name not in known:
                raise Unknown(f"{desk.site_id} has no device named {name!r}; {suggestion(name, known)}.")
        # One more than was asked for tells whether there are older ones.
        records = latest_records(desk, "telemetry", since_ms, before_ms, (), arguments.intervals + 1)[::-1]
        standings = latest_standings(visit, desk, arguments.proposals + 1, is_own, is_in_span)
        telemetry, read_count = _telemetry(visit, records[: arguments.intervals], arguments.devices)
        return History(
            newest_telemetry=newest_record(visit, desk, "telemetry"),
            telemetry=telemetry,
            proposals=standings[: arguments.proposals],
            has_older_telemetry=len(records) > read_count,
            has_older_proposals=len(standings) > arguments.proposals,
        )


def _telemetry(
    visit: Visit, records: list[dict[str, Any]], wanted: list[str] | None
) -> tuple[list[Interval], int]:
    """Also returns how many records it read: a large site fills a result with few."""
    intervals, reading_count = [], 0
    for read_count, record in enumerate(records, 1):
        if sent := read_as(_SentInterval, record):
            intervals.append(_interval(visit, sent, wanted))
            reading_count += len(intervals[-1].readings)
        if reading_count >= _ENOUGH_READINGS:
            return intervals, read_count
    return intervals, len(records)


def _interval(visit: Visit, sent: _SentInterval, wanted: list[str] | None) -> Interval:
    readings = []
    for name, device in sent.devices.items():
        shown = GRID if name == sent.grid_meter else name
        if device.p_kw and (wanted is None or name in wanted or shown in wanted):
            mean_kw, min_kw, max_kw, measured_s = device.p_kw
            reading = Reading(
                device=shown,
                mean_kw=mean_kw,
                min_kw=min_kw,
                max_kw=max_kw,
                measured_s=measured_s,
                mean_soc_pct=device.soc_pct[0] if device.soc_pct else None,
                export_kwh=device.export_kwh,
                import_kwh=device.import_kwh,
            )
            readings.append(reading)
    start, end = visit.time(sent.from_ms), visit.time(sent.to_ms)
    return Interval(start=start, end=end, is_clock_trusted=sent.clock_trusted, readings=readings)


TOOL = Tool(
    name="history",
    title="History",
    purpose="""Gives a site's measured power, energy and charge by interval, and your own proposals there with
    their outcomes. Gateways send telemetry in batches, so it can be minutes behind: see newest_telemetry.
    The connection point's meter is named grid.""",
    arguments=HistoryArguments,
    answer=History,
    run=_history,
    example_arguments={
        "site": "depot",
        "since": "2030-06-01T17:00:00+02:00",
        "devices": ["grid"],
        "intervals": 1,
    },
    example_answer={
        "newest_telemetry": {"at": "2030-06-01T17:38:00+02:00", "age_s": 125},
        "telemetry": [
            {
                "start": "2030-06-01T17:37:00+02:00",
                "end": "2030-06-01T17:38:00+02:00",
                "is_clock_trusted": True,
                "readings": [
                    {"device": "grid", "mean_kw": -30, "min_kw": -34, "max_kw": -27, "measured_s": 60}
                ],
            }
        ],
        "proposals": [],
        "has_older_telemetry": True,
        "has_older_proposals": False,
    },
)
