"""room_to_move."""

import math
from typing import NamedTuple

from pydantic import Field

from edge.plane.agents.shapes import Answer, Arguments, Name, read_as
from edge.plane.agents.tool import Tool
from edge.plane.agents.tools.envelopes import Envelope, active_envelopes, terms_of
from edge.plane.agents.tools.gateway import Gateway, gateway_of
from edge.plane.agents.visit import Visit
from edge.plane.chain.freshness import hindrances
from edge.plane.chain.grants import approvers_needed
from edge.plane.status import Status
from edge.plane.storage.books import Desk
from edge.plane.views import EnvelopeView
from edge.protocol import messages as wire
from edge.site.device import Device
from edge.site.site import Site


class RoomArguments(Arguments):
    site: Name


class Room(Answer):
    """From the site's present power. Both figures are magnitudes."""

    up_kw: float = Field(description="Toward more export, or less import.")
    down_kw: float = Field(description="Toward less export, or more import.")


class EnvelopeRoom(Answer):
    envelope: Envelope
    room: Room | None = Field(default=None, description="What it would let through now, as an estimate.")
    obstacle: str | None = Field(default=None, description="Why it lets nothing of yours through now.")


class RoomToMove(Answer):
    gateway: Gateway
    with_approval: Room | None = Field(default=None, description="Absent unless the gateway is online.")
    without_a_person: list[EnvelopeRoom] = Field(description="A plan uses one envelope: they do not add up.")


def _room_to_move(visit: Visit, arguments: RoomArguments) -> RoomToMove:
    with visit.look_at(arguments.site) as desk:
        status = desk.status
        room = read_as(Room, (status.model_extra or {}).get("room")) if status else None
        offers = []
        for envelope in active_envelopes(desk):
            terms, obstacle = terms_of(visit, envelope), _obstacle(visit, desk, envelope)
            if obstacle or status is None or room is None:
                obstacle = obstacle or "The gateway has not reported its room lately."
                offers.append(EnvelopeRoom(envelope=terms, obstacle=obstacle))
            else:
                offers.append(
                    EnvelopeRoom(envelope=terms, room=_inside(envelope.terms, desk.site, status, room))
                )
        return RoomToMove(
            gateway=gateway_of(visit, desk),
            with_approval=room and _room(room.up_kw, room.down_kw),
            without_a_person=offers,
        )


def _obstacle(visit: Visit, desk: Desk, envelope: EnvelopeView) -> str | None:
    def is_open(window: wire.Window) -> bool:
        return window.from_ms <= desk.now_ms < window.to_ms

    terms = envelope.terms
    if terms.scope.proposal_type not in visit.rights.types or not visit.rights.proposals_per_hour:
        return f"You may not propose a {terms.scope.proposal_type}."
    if visit.agent in envelope.approvers:
        return "It is signed in your name, and nobody may approve their own plan."
    if len(envelope.approvers) < approvers_needed(desk):
        return "It has too few signers by the present rules."
    if not is_open(terms.validity) or not (terms.windows is None or any(map(is_open, terms.windows))):
        return "It does not hold at this time."
    if desk.status and desk.status.restrictions:
        return "While a grid operator's restriction stands, every plan goes to a person."
    return None


class _Offer(NamedTuple):
    """What one device could do in one direction."""

    past_rest_kw: float  # how far it is that way from its unplanned power already; negative if short of it
    move_kw: float


def _inside(terms: wire.Envelope, site: Site, status: Status, room: Room) -> Room:
    """The gateway tells only the whole site's room, so each device's share is worked out here."""
    ups, downs, devices = [], [], site.controlled
    for name, limit in terms.bounds.items():
        device, live = devices.get(name), status.devices.get(name)
        if not (device and live and limit.range_kw) or live.p_kw is None or any(hindrances(status, [name])):
            continue
        low_kw, high_kw = _reach_kw(device, live.p_kw, live.soc_pct)
        ups.append(_Offer(live.p_kw - device.unplanned_kw, min(high_kw, limit.range_kw[1]) - live.p_kw))
        downs.append(_Offer(device.unplanned_kw - live.p_kw, live.p_kw - max(low_kw, limit.range_kw[0])))
    total_kw = math.inf if terms.total_kw is None else terms.total_kw
    return _room(min(_sum_kw(ups, total_kw), room.up_kw), min(_sum_kw(downs, total_kw), room.down_kw))


def _sum_kw(offers: list[_Offer], total_kw: float) -> float:
    """An envelope's total counts from each device's unplanned power, so those nearest to it go first."""
    sum_kw = 0.0
    for past_rest_kw, move_kw in sorted(offers):
        if (taken_kw := min(move_kw, total_kw - past_rest_kw)) > 0:
            sum_kw += taken_kw
            total_kw -= max(past_rest_kw + taken_kw, 0.0)
    return sum_kw


def _reach_kw(device: Device, present_kw: float, soc_pct: float | None) -> tuple[float, float]:
    """PV is not counted on for more, nor a load to draw more: a status does not say if they could."""
    if device.kind == "pv":
        return device.min_kw, present_kw
    if device.kind == "load":
        return present_kw, device.max_kw
    can_charge = soc_pct is not None and soc_pct < device.max_soc_pct
    can_discharge = soc_pct is not None and soc_pct > device.min_soc_pct
    return device.min_kw if can_charge else 0.0, device.max_kw if can_discharge else 0.0


def _room(up_kw: float, down_kw: float) -> Room:
    return Room(up_kw=round(max(up_kw, 0.0), 3), down_kw=round(max(down_kw, 0.0), 3))


TOOL = Tool(
    name="room_to_move",
    title="Room to move",
    purpose="""Gives how far a plan could move a site's power from where it is now: with a person's approval,
    and under each active envelope without one. It is for this moment, and says nothing of how long a battery
    lasts. Ramps, timers, the network and an envelope's energy may allow less: dry_run_plan is the test.""",
    arguments=RoomArguments,
    answer=RoomToMove,
    run=_room_to_move,
    example_arguments={"site": "depot"},
    example_answer={
        "gateway": {"is_online": True, "last_report": {"at": "2030-06-01T17:40:01+02:00", "age_s": 4}},
        "with_approval": {"up_kw": 100, "down_kw": 100},
        "without_a_person": [
            {
                "envelope": {
                    "id": "june",
                    "type": "CONTROL_PLAN",
                    "timescales": ["INTRADAY"],
                    "valid": {"start": "2030-06-01T00:00:00+02:00", "end": "2030-07-01T00:00:00+02:00"},
                    "bounds": [{"target": "battery", "min_kw": -20, "max_kw": 50}],
                },
                "room": {"up_kw": 50, "down_kw": 20},
            }
        ],
    },
)
