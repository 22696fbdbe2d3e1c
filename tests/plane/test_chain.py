"""The states, and every way between them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise, product

import pytest
from sqlalchemy import select

from edge.plane import NotAllowed, State
from edge.plane.chain import release, vetting
from edge.plane.storage.cases import Case, case_at
from edge.plane.storage.database import Database
from edge.plane.storage.schema import messages, proposals
from tests.plane.support import at, plan

pytestmark = [pytest.mark.heavy, pytest.mark.lasts(25)]

VETTED = "DRAFT RULE_CHECK SIMULATION ENVELOPE_CHECK"
RUN = "FRESH_CHECK AUTHORIZED RELEASED EXECUTING"
BEFORE_A_PERMIT = f"{VETTED} AUTO_APPROVED PENDING_HUMAN APPROVED FRESH_CHECK STALE".split()
WITH_A_PERMIT = ["AUTHORIZED", "RELEASED", "EXECUTING"]
# As docs/central.md draws it.
LEGAL = {
    *pairwise(f"{VETTED} PENDING_HUMAN APPROVED {RUN} COMPLETED".split()),
    *pairwise(["ENVELOPE_CHECK", "AUTO_APPROVED", "FRESH_CHECK", "STALE", "RULE_CHECK"]),
    ("PENDING_HUMAN", "STALE"),
    *product(BEFORE_A_PERMIT, ["REJECTED"]),
    *product(WITH_A_PERMIT, ["STALE", "ROLLED_BACK"]),
}


class Killed(BaseException):
    pass


def test_a_plan_goes_the_whole_way_with_the_time_actor_and_grounds_of_each_step(any_depot):
    depot = any_depot
    depot.propose()
    depot.jump_to("08:30")
    depot.approve()
    depot.jump_to("09:29:59")
    assert (depot.state, depot.gateway.offered) == ("APPROVED", [])
    depot.jump_to("09:30")
    depot.run_to("10:02")
    assert [(each.at_ms, each.state, each.actor) for each in depot.dossier.history] == [
        (at("08:00"), "DRAFT", "planner"),
        *(
            (at("08:00"), state, "plane")
            for state in ("RULE_CHECK", "SIMULATION", "ENVELOPE_CHECK", "PENDING_HUMAN")
        ),
        (at("08:30"), "APPROVED", "dispatcher"),
        (at("09:30"), "FRESH_CHECK", "plane"),
        (at("09:30"), "AUTHORIZED", "plane"),
        (at("09:30"), "RELEASED", "gateway"),
        (at("09:31"), "EXECUTING", "gateway"),
        (at("10:01"), "COMPLETED", "gateway"),
    ]
    assert all(each.grounds for each in depot.dossier.history)
    assert [report["outcome"] for report in depot.dossier.reports] == ["COMPLETED"]
    assert (set(depot.gateway.answers), depot.notices) == ({"accepted"}, [])


def test_every_transition_that_is_not_legal_is_refused_and_changes_nothing(any_depot):
    any_depot.propose()
    allowed = set()
    for source, target in product(State, State):
        with any_depot.books.desk("depot") as desk:
            desk.db.execute(proposals.update().values(state=source))
            try:
                case_at(desk, any_depot.id).move(target, "To try it.", due_at_ms=None)
                allowed.add((source, target))
            except NotAllowed:
                assert case_at(desk, any_depot.id).state is source
    assert allowed == LEGAL
    assert len(any_depot.dossier.history) == 5 + len(LEGAL)


def bring_to(depot, state, monkeypatch):
    """By the plane's own steps, which are cut off once that state is on disk."""
    move, writing = Case.move, Database.writing
    reached = []

    def noting_move(case, to, *arguments, **keys):
        move(case, to, *arguments, **keys)
        depot.id = case.id
        reached.append(to)

    def writing_until_then(database):
        if state in reached or (state == "DRAFT" and depot.plane.proposals()):
            raise Killed
        return writing(database)

    if state == "AUTO_APPROVED":
        depot.envelope()
    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012 - it may end at any of these
        patch.setattr(Case, "move", noting_move)
        patch.setattr(Database, "writing", writing_until_then)
        if depot.propose().state == "PENDING_HUMAN":
            depot.approve()
        if state == "STALE":
            depot.gateway.devices["big"]["soc"] = 80
        depot.jump_to("09:30")
        depot.run_to("10:03")
    depot.id = depot.plane.proposals()[0].id
    assert depot.state == state


@pytest.mark.parametrize("state", [*BEFORE_A_PERMIT, *WITH_A_PERMIT, "COMPLETED"])
def test_a_person_can_reject_until_there_is_a_permit_and_approve_only_when_asked(depot, state, monkeypatch):
    bring_to(depot, state, monkeypatch)
    if state != "PENDING_HUMAN":
        with pytest.raises(NotAllowed, match="waits for no approval"):
            depot.approve()
    if state in BEFORE_A_PERMIT:
        depot.plane.reject(depot.id, actor="engineer", reason="Not today.")
        depot.jump_to("09:40")
        assert depot.states.endswith(f"{state} REJECTED")
        assert (depot.dossier.history[-1].actor, depot.grounds("REJECTED")) == ("engineer", "Not today.")
        assert depot.gateway.offered == []
    else:
        with pytest.raises(NotAllowed, match=r"revoke it instead|cannot become REJECTED"):
            depot.plane.reject(depot.id, actor="engineer", reason="Not today.")
        assert depot.state == state


@pytest.mark.parametrize("state", WITH_A_PERMIT)
def test_a_plan_with_a_permit_can_be_rolled_back(depot, state, monkeypatch):
    bring_to(depot, state, monkeypatch)
    depot.plane.revoke(depot.id, actor="engineer", reason="Prices fell.")
    depot.work()
    assert depot.states.endswith(f"{state} ROLLED_BACK")
    assert (depot.gateway.held, depot.notices) == ([], [("review", "revoked")])


@pytest.mark.parametrize("state", WITH_A_PERMIT)
def test_a_plan_with_a_permit_can_turn_stale(depot, state, monkeypatch):
    bring_to(depot, state, monkeypatch)
    depot.plane.set_evidence("policy_pack", "winter")
    depot.work()
    assert depot.states.endswith(f"{state} STALE RULE_CHECK SIMULATION ENVELOPE_CHECK PENDING_HUMAN")
    assert depot.gateway.held == []


@pytest.mark.parametrize("is_committed", [False, True], ids=["before", "after"])
def test_a_plane_that_dies_at_each_commit_in_turn_still_gets_there(any_depot, is_committed, monkeypatch):
    depot, writing, died_at = any_depot, Database.writing, set()
    depot.id = depot.call(plan(big=[8000], step_s=200)).id
    progress = [select(proposals.c.state), select(messages.c.answer, messages.c.sendings > 0).order_by("id")]

    @contextmanager
    def dying(database):
        with writing(database) as db:
            yield db
            standing = tuple(tuple(db.execute(query)) for query in progress)
            is_new = standing not in died_at
            died_at.add(standing)
            if is_new and not is_committed:
                raise Killed
        if is_new:
            raise Killed

    def survive(act):
        try:
            act()
        except Killed:
            depot.reopen()

    monkeypatch.setattr(Database, "writing", dying)
    while not depot.plane.proposals():
        survive(lambda: depot.plane.propose("depot", depot.id, agent="planner"))
    depot.id = depot.plane.proposals()[0].id
    for _ in range(100):
        state = depot.state
        if state == "COMPLETED":
            break
        depot.now_ms = max(depot.now_ms + 5000, at("09:30") if state == "APPROVED" else 0)
        for act in (lambda: depot.gateway.live(5), depot.attend, depot.send, depot.gateway.deliver_kept):
            survive(act)
        if state == "PENDING_HUMAN":
            survive(depot.approve)
    assert depot.states == f"{VETTED} PENDING_HUMAN APPROVED {RUN} COMPLETED"
    assert (len(depot.dossier.reports), depot.notices) == (1, [])
    assert len(died_at) >= 12


def test_a_simulation_that_ends_after_a_rejection_changes_nothing(depot, monkeypatch):
    run = vetting.Simulation.run

    def rejected_meanwhile(simulation):
        depot.plane.reject(depot.plane.proposals()[0].id, actor="engineer", reason="Too late.")
        return run(simulation)

    monkeypatch.setattr(vetting.Simulation, "run", rejected_meanwhile)
    depot.propose()
    assert depot.states == "DRAFT RULE_CHECK SIMULATION REJECTED"


def test_workers_that_all_take_the_same_step_issue_one_permit(any_depot):
    depot = any_depot
    depot.propose()
    depot.approve()
    depot.now_ms = at("09:30")
    depot.gateway.tell_status()

    def attend(_):
        with depot.books.desk("depot") as desk:
            release.attend(case_at(desk, depot.id), 60)

    with ThreadPoolExecutor(8) as workers:
        list(workers.map(attend, range(32)))
    assert depot.states.endswith("APPROVED FRESH_CHECK AUTHORIZED")
    assert len(depot.dossier.deliveries) == 1
