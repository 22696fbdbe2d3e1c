"""A plan for every site, through the real chain, so timed that all the permits fall due at one moment."""

import time
from typing import NamedTuple

from edge.plane import Dossier, State, grant_envelope
from edge.plane.orders import or_now
from hil.fleet.fleet import Fleet
from hil.fleet.sites import AGENT, GRANTED_S, LIMITS, plan_from
from hil.processes import RigError

_ENVELOPE = "daily"
_REHEARSALS = 20
_FAR_AHEAD_MS = 3_600_000
_MARGIN, _SLACK_S = 1.5, 1.0


class Plans(NamedTuple):
    ids: dict[str, str]  # by site
    due_at_ms: int
    vetting_s: float
    were_in_time: bool


def plan_fleet(fleet: Fleet) -> Plans:
    for site in fleet.sites:
        fleet.plane.add_envelope(_envelope_for(fleet, site))
    allowed_s = _MARGIN * _rehearse_s(fleet) * len(fleet.sites) + _SLACK_S
    due_at_ms, started_s = or_now(None) + round(1000 * allowed_s), time.monotonic()
    ids = {site: _propose(fleet, site, due_at_ms).id for site in fleet.sites}
    return Plans(ids, due_at_ms, time.monotonic() - started_s, or_now(None) < due_at_ms)


def _envelope_for(fleet: Fleet, site: str) -> bytes:
    approver = fleet.signers.approver
    return grant_envelope(site, _ENVELOPE, LIMITS, approver, timescales=["INTRADAY"], valid_s=GRANTED_S)


def _rehearse_s(fleet: Fleet) -> float:
    """How long a plan takes. A proposal's start is fixed as it is made, so that must be known first."""

    def rehearse(site: str) -> float:
        started_s = time.monotonic()
        dossier = _propose(fleet, site, or_now(None) + _FAR_AHEAD_MS)
        fleet.plane.reject(dossier.id, actor=AGENT, reason="It was a rehearsal.")
        return time.monotonic() - started_s

    rehearse(fleet.sites[0])  # loads the checker
    times_s = [rehearse(site) for site in fleet.sites[:_REHEARSALS]]
    return sum(times_s) / len(times_s)


def _propose(fleet: Fleet, site: str, start_ms: int) -> Dossier:
    output = {"site": site, "plan": plan_from(start_ms)}
    call = fleet.plane.record_call("fleet", "1", agent=AGENT, inputs={}, output=output)
    dossier = fleet.plane.propose(site, call.id, agent=AGENT, envelope_id=_ENVELOPE)
    if all(step.state is not State.AUTO_APPROVED for step in dossier.history):
        raise RigError(f"The plan of {site} is {dossier.state}: {dossier.history[-1].grounds}")
    return dossier
