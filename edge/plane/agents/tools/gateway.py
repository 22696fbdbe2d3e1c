"""How old a gateway's word is."""

from pydantic import Field
from sqlalchemy import func, select

from edge.authority.checks import CLOCK_SKEW_MS
from edge.plane.agents.shapes import Age, Answer
from edge.plane.agents.visit import Visit
from edge.plane.storage.archive import Stream
from edge.plane.storage.books import Desk
from edge.plane.storage.schema import records


class Gateway(Answer):
    is_online: bool = Field(description="If not, its last report does not tell how the site stands now.")
    last_report: Age | None = Field(default=None, description="Absent if it has never reported.")


def gateway_of(visit: Visit, desk: Desk) -> Gateway:
    if (status := desk.last_status) is None or desk.heard_at_ms is None:
        return Gateway(is_online=False)
    # A broker may have retained it for days before the plane heard it.
    at_ms = status.at_ms if status.at_ms + CLOCK_SKEW_MS < desk.heard_at_ms else desk.heard_at_ms
    return Gateway(is_online=desk.status is not None, last_report=visit.age(at_ms))


def newest_record(visit: Visit, desk: Desk, stream: Stream) -> Age | None:
    at_ms = desk.db.scalar(select(func.max(records.c.at_ms)).filter_by(site=desk.site_id, stream=stream))
    return None if at_ms is None else visit.age(at_ms)
