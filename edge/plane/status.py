"""What a plane reads of a gateway's status and escalations."""

from typing import Any

from pydantic import Field

from edge.protocol.messages import Digest, OpenMessage, Report
from edge.site.site import Site

_NO_FAULT = (None, "asleep")


class DeviceStatus(OpenMessage):
    mode: str
    p_kw: float | None = None
    soc_pct: float | None = Field(None, alias="soc")
    cause: str | None = None
    rule: str | None = None

    @property
    def fault(self) -> str | None:
        return None if self.cause in _NO_FAULT else self.cause

    @property
    def shows_the_sun(self) -> bool:
        """Of PV: nothing holds it below what it could give."""
        is_free = self.mode == "DEFAULT" and self.rule in (None, "export_headroom")
        return is_free or self.cause == "asleep"


class SwitchStatus(OpenMessage):
    position: str


class Status(Report):
    NAME = "status"
    mode: str
    devices: dict[str, DeviceStatus]
    permits: list[Digest]
    grid_kw: float | None = None
    base_kw: float | None = None
    switchgear: dict[str, SwitchStatus] = Field(default_factory=dict)
    tags: dict[str, Any] = Field(default_factory=dict)
    restrictions: Any = None
    clock_untrusted: bool = False
    exiting: bool = False
    observing: bool = False
    waiting: int | None = None
    store_lost_at_ms: int | None = None

    @property
    def positions(self) -> dict[str, str]:
        return {name: switch.position for name, switch in self.switchgear.items()}

    def sun_pct(self, site: Site) -> float:
        """PV that is held back is taken to be in full sun."""
        ratings_kw = {name: each.max_kw for name, each in site.devices.items() if each.kind == "pv"}
        able_kw = sum(
            (live.p_kw or 0.0) if (live := self.devices.get(name)) and live.shows_the_sun else rating_kw
            for name, rating_kw in ratings_kw.items()
        )
        return min(max(100 * able_kw / sum(ratings_kw.values()), 0.0), 100.0) if ratings_kw else 100.0


class Escalation(Report):
    NAME = "escalation"
    proposal_digest: Digest
    device: str
    rule: str
    detail: str
