"""What a file may leave unsaid."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

from edge.plane.table.spellings import DateOrder
from edge.plane.table.stamps import Edge


@dataclass(frozen=True, kw_only=True)
class CsvForm:
    """Messages call each field by its option in `edge model train`."""

    zone: ZoneInfo | None = None
    load_column: str | None = None
    pv_column: str | None = None
    no_pv: bool = False
    unit: str | None = None
    encoding: str = "utf-8-sig"
    date_order: DateOrder | None = None
    times: Edge | None = None
