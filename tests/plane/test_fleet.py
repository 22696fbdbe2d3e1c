"""A small fleet on Mosquitto and PostgreSQL. Nothing here is timed."""

import copy

import pytest
from sqlalchemy import func, select

from edge.plane.storage.schema import messages, notices, proposals, records, reports, transitions
from hil.fleet.audit import find_losses
from hil.fleet.bench import drill_with_kills
from hil.fleet.fleet import open_fleet
from hil.fleet.peer import time_peer
from hil.fleet.planning import plan_fleet
from hil.postgres import open_postgres, programs_folder

pytestmark = [
    pytest.mark.lasts(28),
    pytest.mark.skipif(programs_folder() is None, reason="PostgreSQL is not installed"),
]

SIZE, SITE = 12, "site-0003"
RUN_S = 16  # half of it outlasts a takeover


@pytest.fixture(scope="module")
def fleet(mosquitto, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with open_postgres() as postgres, open_fleet(folder, postgres.new_database(), SIZE, RUN_S) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def plans(fleet):
    return plan_fleet(fleet)


@pytest.fixture(scope="module")
def drill(fleet, plans):
    drill = drill_with_kills(fleet, plans)
    for worker in fleet.workers:
        worker.kill()
    return drill


@pytest.fixture(scope="module")
def testimonies(fleet, drill):
    return fleet.swarm.testimonies()


def test_nothing_is_lost_though_each_worker_is_killed_in_turn(drill, plans, testimonies):
    assert drill.losses == []
    assert len(testimonies) == SIZE
    for site, testimony in testimonies.items():
        assert testimony.holdings[plans.ids[site]].renewals
        assert testimony.reported == [plans.ids[site]]


LAST_RECORD = select(func.max(records.c.seq)).filter_by(site=SITE).scalar_subquery()
PLAN = select(proposals.c.id).filter_by(site=SITE, state="ROLLED_BACK").scalar_subquery()
ALARM = {"site": SITE, "kind": "alarm", "cause": "fault", "occasion": "", "detail": "Oh.", "opened_at_ms": 0}
COPIED_REPORT = select(
    *(column + 1 if column is reports.c.number else column for column in reports.c)
).filter_by(site=SITE)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (records.delete().filter_by(site=SITE, seq=2), "its journal"),
        (records.delete().filter_by(site=SITE, seq=LAST_RECORD), "its journal"),
        (records.update().filter_by(site=SITE, seq=2).values(line=b"{}"), "its journal"),
        (reports.delete().filter_by(site=SITE), "1 reports are not the 0 kept"),
        (reports.insert().from_select(list(reports.c), COPIED_REPORT), "1 reports are not the 2 kept"),
        (messages.update().filter_by(site=SITE, kind="revocation").values(answer=None), "not confirmed"),
        (transitions.delete().filter_by(proposal=PLAN, state="FRESH_CHECK"), "AUTO_APPROVED AUTHORIZED"),
        (proposals.update().filter_by(id=PLAN).values(state="EXECUTING"), "its plan is EXECUTING"),
        (notices.insert().values(ALARM), "an alarm: Oh."),
    ],
)
def test_the_audit_finds_what_the_database_lacks(fleet, plans, testimonies, damage, said):
    with fleet.database.reading() as db:  # which never commits
        db.execute(damage)
        [loss] = find_losses(db, plans.ids, testimonies)
    assert loss.startswith(SITE)
    assert said in loss


@pytest.mark.parametrize(
    ("change", "said"),
    [({"lapsed_ms": 1}, "a renewal was missed"), ({"cause": None}, "still held"), (None, "never permitted")],
)
def test_the_audit_finds_what_a_gateway_lacked(fleet, plans, testimonies, change, said):
    changed = copy.deepcopy(testimonies)
    if change:
        vars(changed[SITE].holdings[plans.ids[SITE]]).update(change)
    else:
        changed[SITE].holdings.clear()
    with fleet.database.reading() as db:
        [loss] = find_losses(db, plans.ids, changed)
    assert said in loss


def test_what_the_gateways_make_with_no_worker_to_hear_it_counts_as_lost(fleet, plans, testimonies):
    time_peer(fleet)
    with fleet.database.reading() as db:
        losses = find_losses(db, plans.ids, fleet.swarm.testimonies())
    assert sum("its journal" in loss for loss in losses) == SIZE
    assert sum("2 reports are not the 1 kept" in loss for loss in losses) == SIZE
