"""The `[store]`, `[sync]` and `[deviation]` tables: what is kept, what is sent, and what needs a review."""

from typing import Annotated

from pydantic import Field

from edge.site.section import Positive, Section

_CAPTURES_SHARE = 0.25


class Store(Section):
    max_mb: Annotated[float, Field(ge=4, le=1e6)] = 256.0

    @property
    def captures_bytes(self) -> int:
        return round(_CAPTURES_SHARE * self.max_mb * 1e6)

    @property
    def database_bytes(self) -> int:
        return round(self.max_mb * 1e6) - self.captures_bytes


class Sync(Section):
    interval_s: Annotated[int, Field(ge=1, le=900)] = 60
    send_every_s: Annotated[float, Field(ge=1, le=86_400)] = 300.0
    drain_kb_per_s: Annotated[float, Field(ge=0.1, le=1e5)] = 32.0


class Deviation(Section):
    after_s: Annotated[Positive, Field(le=86_400)] = 120.0
    max_kw: Positive | None = None
