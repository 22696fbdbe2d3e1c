"""site_status."""

from itertools import islice
from typing import Any

from pydantic import Field
from sqlalchemy import func, select

from edge.plane.agents.shapes import Answer, Arguments, Name, read_as
from edge.plane.agents.tool import Tool
from edge.plane.agents.tools.envelopes import Envelope, active_envelopes, terms_of
from edge.plane.agents.tools.gateway import Gateway, gateway_of
from edge.plane.agents.tools.standing import Standing, latest_standings
from edge.plane.agents.trimming import as_text
from edge.plane.agents.visit import Visit
from edge.plane.states import OPEN
from edge.plane.status import Status
from edge.plane.storage.books import Desk
from edge.plane.storage.evidence import present_versions
from edge.plane.storage.schema import proposals
from edge.protocol.messages import GRID
from edge.site import device as site_device

_PAGE = 100
_MAX_OPEN_PROPOSALS = 20
_POWER_KEYS = ("min_kw", "max_kw", "unplanned_kw", "ramp_kw_per_s")
_BATTERY_KEYS = ("capacity_kwh", "min_soc_pct", "max_soc_pct")
_KEYS_IF_SET = ("min_kvar", "max_kvar", "max_kva", "levels_kw", "min_interval_s", "min_on_s", "min_off_s")


class StatusArguments(Arguments):
    site: Name | None = Field(default=None, description="Leave it out to list your sites.")
    skip: int = Field(default=0, ge=0, le=10**9, description="How many sites, or devices, to pass over.")


class Rights(Answer):
    """Yours, which only the plane's operator can change."""

    agent: str
    types: list[str]
    tools: list[str] | None = Field(default=None, description="If given, you may cite only calls of these.")
    may_switch: bool
    calls_per_minute: int
    proposals_per_hour: int


class Brief(Answer):
    id: str
    gateway: Gateway
    mode: str | None = Field(default=None, description="PLAN, HOLD, DEFAULT, SAFE or STOP, as last reported.")
    grid_kw: float | None = Field(default=None, description="At the connection point, as last reported.")


class Ratings(Answer):
    min_kw: float
    max_kw: float
    unplanned_kw: float = Field(description="Its setpoint when no plan governs it.")
    ramp_kw_per_s: float
    capacity_kwh: float | None = None
    min_soc_pct: float | None = None
    max_soc_pct: float | None = None
    min_kvar: float | None = None
    max_kvar: float | None = None
    max_kva: float | None = None
    levels_kw: list[float] | None = Field(default=None, description="If given, it takes only these.")
    min_interval_s: float | None = None
    min_on_s: float | None = None
    min_off_s: float | None = None
    max_operations_per_day: int | None = None


class Live(Answer):
    """As of the gateway's last report."""

    mode: str | None = None
    p_kw: float | None = None
    soc_pct: float | None = None
    position: str | None = None
    cause: str | None = Field(default=None, description="What keeps it from any plan.")
    rule: str | None = Field(default=None, description="That its present request breaks.")
    is_tagged_out: bool | None = None


class Device(Answer):
    id: str
    kind: str
    ratings: Ratings | None = None
    live: Live | None = None


class PowerLimit(Answer):
    """Both figures are magnitudes."""

    of: str = Field(description="grid, or a group of devices.")
    max_export_kw: float | None = None
    max_import_kw: float | None = None
    members: list[str] | None = None


class Detail(Brief):
    limits: list[PowerLimit]
    has_network_limits: bool = Field(description="On voltage, current or heat. A dry run applies them.")
    takes_strategies: bool = Field(
        description="Whether a plan may leave batteries to the gateway's advisors."
    )
    conditions: list[str] = Field(description="Restrictions and troubles, in the gateway's words.")
    device_count: int
    devices: list[Device]
    envelopes: list[Envelope] = Field(description="Those that are active.")
    evidence: list[str] = Field(description="As name@version. A plan turns stale if one it rests on changes.")
    open_proposal_count: int
    open_proposals: list[Standing] = Field(description="Anyone's, the latest first.")


class SiteStatus(Answer):
    rights: Rights | None = None
    site_count: int | None = None
    sites: list[Brief] | None = None
    site: Detail | None = None


def _site_status(visit: Visit, arguments: StatusArguments) -> SiteStatus:
    if arguments.site is not None:
        with visit.look_at(arguments.site) as desk:
            return SiteStatus(site=_detail(visit, desk, arguments.skip))
    site_ids, briefs = visit.site_ids(), []
    for site_id in site_ids[arguments.skip :][:_PAGE]:
        with visit.look_at(site_id) as desk:
            briefs.append(_brief(visit, desk))
    rights = Rights(agent=visit.agent, **visit.rights.model_dump())
    return SiteStatus(rights=rights, site_count=len(site_ids), sites=briefs)


def _brief(visit: Visit, desk: Desk) -> Brief:
    status = desk.last_status
    mode, grid_kw = (status.mode, _rounded(status.grid_kw)) if status else (None, None)
    return Brief(id=desk.site_id, gateway=gateway_of(visit, desk), mode=mode, grid_kw=grid_kw)


def _detail(visit: Visit, desk: Desk, skip: int) -> Detail:
    site, status, is_open = desk.site, desk.last_status, proposals.c.state.in_(OPEN)
    devices = site.controlled | site.switchgear
    limited = [*([(GRID, site.grid)] if site.grid else []), *site.groups.items()]
    open_count = desk.db.scalar(select(func.count()).where(proposals.c.site == desk.site_id, is_open))
    return Detail(
        **dict(_brief(visit, desk)),
        limits=[PowerLimit(of=name, **limits.model_dump()) for name, limits in limited],
        has_network_limits=site.network is not None,
        takes_strategies=site.advisors is not None,
        conditions=_conditions(status) if status else [],
        device_count=len(devices),
        devices=[
            Device(id=name, kind=each.kind, ratings=_ratings(each), live=_live(name, status))
            for name, each in islice(devices.items(), skip, skip + _PAGE)
        ],
        envelopes=[terms_of(visit, each) for each in active_envelopes(desk)],
        evidence=[f"{name}@{version}" for name, version in present_versions(desk).items() if version],
        open_proposal_count=open_count or 0,
        open_proposals=latest_standings(visit, desk, _MAX_OPEN_PROPOSALS, is_open),
    )


def _ratings(device: site_device.Device) -> Ratings | None:
    if not device.takes_setpoint:
        return None
    keys = [*_POWER_KEYS, *(_BATTERY_KEYS if device.kind == "battery" else ())]
    keys += [key for key in (*_KEYS_IF_SET, "max_operations_per_day") if getattr(device, key)]
    return Ratings(**{key: getattr(device, key) for key in keys})


def _live(name: str, status: Status | None) -> Live | None:
    if status is None:
        return None
    told: dict[str, Any] = {
        "position": status.positions.get(name),
        "is_tagged_out": name in status.tags or None,
    }
    if device := status.devices.get(name):
        told = device.model_dump() | {"p_kw": _rounded(device.p_kw)} | told
    return read_as(Live, told)


def _conditions(status: Status) -> list[str]:
    told = status.model_dump()
    flags = [key for key in ("observing", "local_stop", "clock_untrusted", "exiting") if told.get(key)]
    return flags + [
        f"{key}: {as_text(each)}"
        for key in ("restrictions", "unmet_limits", "store_error")
        if (value := told.get(key))
        for each in (value if isinstance(value, list) else [value])
    ]


def _rounded(power_kw: float | None) -> float | None:
    """A status has floats of 32 bits, whose last digits are noise."""
    return None if power_kw is None else round(power_kw, 3)


TOOL = Tool(
    name="site_status",
    title="Site status",
    purpose="""With no site, lists your sites and your rights. With one, gives its devices' ratings and live
    state, its limits, active envelopes, evidence versions and open proposals. Live figures are as old as
    gateway.last_report. Sites and devices come at most 100 at a time; use skip for the rest.""",
    arguments=StatusArguments,
    answer=SiteStatus,
    run=_site_status,
    example_arguments={"site": "depot"},
    example_answer={
        "site": {
            "id": "depot",
            "gateway": {"is_online": True, "last_report": {"at": "2030-06-01T17:40:01+02:00", "age_s": 4}},
            "mode": "DEFAULT",
            "grid_kw": -30,
            "limits": [{"of": "grid", "max_export_kw": 120, "max_import_kw": 200}],
            "has_network_limits": False,
            "takes_strategies": False,
            "conditions": [],
            "device_count": 1,
            "devices": [
                {
                    "id": "battery",
                    "kind": "battery",
                    "ratings": {"min_kw": -100, "max_kw": 100, "unplanned_kw": 0, "ramp_kw_per_s": 10},
                    "live": {"mode": "DEFAULT", "p_kw": 0, "soc_pct": 64},
                }
            ],
            "envelopes": [],
            "evidence": ["site@7be0c1d2a9f34e65"],
            "open_proposal_count": 0,
            "open_proposals": [],
        }
    },
)
