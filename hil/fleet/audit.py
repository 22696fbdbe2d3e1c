"""Was anything lost? The database, as it stands after a drill, against what the gateways know."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, select

from edge.plane import State
from edge.plane.storage.schema import messages, notices, proposals, records, reports, transitions
from edge.protocol.refusals import Reason
from hil.fleet.testimony import Holding, Testimony

# Spelt out, so that the plane's own table of legal moves is not its own judge.
_HISTORY = [
    State.DRAFT,
    State.RULE_CHECK,
    State.SIMULATION,
    State.ENVELOPE_CHECK,
    State.AUTO_APPROVED,
    State.FRESH_CHECK,
    State.AUTHORIZED,
    State.RELEASED,
    State.EXECUTING,
    State.ROLLED_BACK,
]


def find_losses(db: Connection, ids: Mapping[str, str], testimonies: Mapping[str, Testimony]) -> list[str]:
    """For a fleet whose plans, `ids` by site, have each been executed and then revoked."""
    journals = _lists(db, select(records.c.site, records.c.line), records.c.seq)
    reported = _lists(db, select(reports.c.site, reports.c.proposal), reports.c.number)
    histories = _lists(db, select(transitions.c.proposal, transitions.c.state), transitions.c.id)
    states = _lists(db, select(proposals.c.id, proposals.c.state), proposals.c.id)
    answers = _lists(
        db, select(messages.c.site, messages.c.answer).filter_by(kind="revocation"), messages.c.id
    )
    alarms = _lists(db, select(notices.c.site, notices.c.detail).filter_by(kind="alarm"), notices.c.id)

    def losses_at(site: str, testimony: Testimony, plan_id: str) -> Iterator[str]:
        yield from _faults_of(testimony.holdings.get(plan_id))
        if answers[site] != ["accepted"]:
            yield "its revocation is not confirmed."
        if journals[site] != testimony.journal:
            yield f"its journal of {len(testimony.journal)} records is not the {len(journals[site])} kept."
        if reported[site] != testimony.reported:
            yield f"its {len(testimony.reported)} reports are not the {len(reported[site])} kept."
        if histories[plan_id] != _HISTORY or states[plan_id] != _HISTORY[-1:]:
            yield f"its plan is {' '.join(states[plan_id])}, with the history {' '.join(histories[plan_id])}."
        yield from (f"there is an alarm: {detail}" for detail in alarms[site])

    return [f"{site}: {loss}" for site in ids for loss in losses_at(site, testimonies[site], ids[site])]


def _faults_of(holding: Holding | None) -> Iterator[str]:
    if holding is None:
        yield "its plan was never permitted."
        return
    if holding.lapsed_ms:
        yield f"a renewal was missed, by {holding.lapsed_ms} ms."
    if holding.cause != Reason.REVOKED:
        yield f"its plan was not revoked, but is {holding.cause or 'still held'}."


def _lists(db: Connection, pairs: Select[Any, Any], order: ColumnElement[Any]) -> dict[str, list[Any]]:
    lists = defaultdict(list)
    for key, value in db.execute(pairs.order_by(order)):
        lists[key].append(value)
    return lists
