"""What a plane reads of a gateway's status and escalations."""

from typing import Any

from pydantic import Field

from edge.protocol.messages import Digest, OpenMessage, Report

_NO_FAULT = (None, "asleep")


class DeviceStatus(OpenMessage):
    mode: str
    p_kw: float | None = None
    soc_pct: float | None = Field(None, alias="soc")
    cause: str | None = None

    @property
    def fault(self) -> str | None:
        return None if self.cause in _NO_FAULT else self.cause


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
    store_lost_at_ms: int | None = None

    @property
    def positions(self) -> dict[str, str]:
        return {name: switch.position for name, switch in self.switchgear.items()}


class Escalation(Report):
    NAME = "escalation"
    proposal_digest: Digest
    device: str
    rule: str
    detail: str
