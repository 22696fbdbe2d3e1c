"""Permitting and revoking the whole fleet, timed by the gateways."""

import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from edge.plane import State
from edge.plane.orders import or_now
from edge.plane.storage.schema import messages, proposals
from hil.fleet.fleet import Fleet, Worker
from hil.fleet.planning import Plans
from hil.fleet.swarm import PATIENCE_S, Swarm
from hil.fleet.testimony import Holding
from hil.processes import wait_for

_KILLED_AT_SHARE = 0.25  # of the gateways reached


class Revoking(NamedTuple):
    ended_s: float  # until no gateway holds a plan
    confirmed_s: float  # until the sender has every receipt
    committed_s: float = 0.0  # until `revoke_all` returns


def await_due(plans: Plans) -> None:
    time.sleep(max(plans.due_at_ms - or_now(None), 0) / 1000)


def permit_fleet(fleet: Fleet, plans: Plans, victim: Worker | None = None) -> float:
    """Returns the seconds until every gateway held its plan."""
    size = len(fleet.sites)
    if victim:
        fleet.swarm.await_holders(range(round(_KILLED_AT_SHARE * size), size + 1))
        victim.kill()
    return time_until_held_s(fleet.swarm, plans.ids, plans.due_at_ms)


def await_execution(fleet: Fleet) -> None:
    is_executing = proposals.c.state == State.EXECUTING
    wait_for(lambda: fleet.count(is_executing) == len(fleet.sites), "every plan to execute", PATIENCE_S)


def await_renewals(fleet: Fleet) -> None:
    wait_for(lambda: fleet.swarm.progress().renewed == len(fleet.sites), "every renewal", PATIENCE_S)


def revoke_fleet(fleet: Fleet, plans: Plans, victim: Worker | None = None) -> Revoking:
    size, started_ms = len(fleet.sites), or_now(None)
    ids = fleet.plane.revoke_all(None, actor="dispatcher", reason="A drill.")
    committed_s = (or_now(None) - started_ms) / 1000
    if victim:
        fleet.swarm.await_holders(range(size - round(_KILLED_AT_SHARE * size) + 1))
        victim.kill()
    fleet.swarm.await_holders(range(1))
    is_revocation = messages.c.id.between(min(ids), max(ids)) & (messages.c.kind == "revocation")
    wait_for(lambda: not fleet.count(is_revocation & messages.c.answer.is_(None)), "the receipts", PATIENCE_S)
    confirmed_s = (or_now(None) - started_ms) / 1000
    return Revoking(time_until_ended_s(fleet.swarm, plans.ids, started_ms), confirmed_s, committed_s)


def time_until_held_s(swarm: Swarm, ids: Mapping[str, str], from_ms: int) -> float:
    swarm.await_holders(range(len(ids), len(ids) + 1))
    return (max(each.permitted_at_ms for each in _holdings(swarm, ids)) - from_ms) / 1000


def time_until_ended_s(swarm: Swarm, ids: Mapping[str, str], from_ms: int) -> float:
    swarm.await_holders(range(1))
    return (max(each.ended_at_ms or 0 for each in _holdings(swarm, ids)) - from_ms) / 1000


def _holdings(swarm: Swarm, ids: Mapping[str, str]) -> Collection[Holding]:
    return [testimony.holdings[ids[site]] for site, testimony in swarm.testimonies().items()]
