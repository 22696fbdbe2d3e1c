"""The keys of every `[devices.<id>]` table: what the device is, and how to reach it."""

from typing import Annotated, Literal

from pydantic import Field

from edge.site.bus import DeviceAddress
from edge.site.profile import NamedProfile
from edge.site.section import Contradiction, Section

Kind = Literal["meter", "battery", "pv", "load", "breaker", "disconnector", "earthing_switch", "door_lock"]


class Link(Section):
    kind: Kind
    profile: NamedProfile
    url: DeviceAddress
    unit: Annotated[int, Field(ge=0, le=255)] = 1
    min_gap_s: Annotated[float, Field(ge=0, le=5)] = 0.0
    timeout_s: Annotated[float, Field(gt=0, le=60)] = 0.5
    stale_after_s: Annotated[float, Field(gt=0, le=600)] = 0.0
    settle_s: Annotated[float, Field(ge=0, le=600)] = 1.0

    @property
    def a_kind(self) -> str:
        """For a sentence."""
        return f"{'an' if self.kind == 'earthing_switch' else 'a'} {self.kind}"

    def _lack(self, entry: str) -> Contradiction:
        return Contradiction("profile", f"has no [{entry}], which this {self.kind} needs; add it there")
