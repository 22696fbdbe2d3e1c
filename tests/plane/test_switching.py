"""Sequences of switching steps in the chain."""

import pytest

from edge.plane import Limit
from tests.plane.support import Depot, at, plan
from tests.switching.yard import GEAR, NORMALLY_CLOSED, yard

pytestmark = [pytest.mark.heavy, pytest.mark.lasts(5)]


def sequence(*moves):
    window = {"at_ms": at("09:31"), "until_ms": at("09:45"), "to": "open"}
    steps = [{"id": target, "target": target, "de_energises": cut, **window} for target, cut in moves]
    return {"start_ms": at("09:31"), "step_ms": 1, "steps": steps}


ISOLATION = sequence(("breaker", ["y", "z", "far"]), ("dl", []))


@pytest.fixture
def depot(tmp_path):
    with Depot(tmp_path, site=yard(), trust={"switching_approvals_needed": 2}) as made:
        positions = {name: {"position": "closed" if name in NORMALLY_CLOSED else "open"} for name in GEAR}
        made.gateway.extras["switchgear"] = positions
        made.gateway.tell_status()
        made.envelope(limits={"battery": Limit(min_kw=-50, max_kw=50)})
        yield made


def approved(depot):
    depot.propose(ISOLATION)
    assert depot.approve().state == "PENDING_HUMAN"
    assert depot.approve("engineer").state == "APPROVED"


def test_a_sequence_needs_its_own_approvers_and_is_permitted_just_its_operations(depot):
    approved(depot)
    assert depot.dossier.warnings == []
    assert "1. breaker to open, which de-energises y, z, far" in " ".join(depot.plane.describe(depot.id))
    depot.jump_to("09:30")
    assert depot.gateway.permits[0].effect_limits == {
        "breaker": Limit(operations=1),
        "dl": Limit(operations=1),
    }
    depot.gateway.extras["switchgear"]["breaker"]["position"] = "open"
    depot.run_to("09:40")
    assert depot.state == "EXECUTING"


def test_a_step_that_an_interlock_would_refuse_is_warned_of(depot):
    (warning,) = depot.propose(sequence(("dl", ["z", "far"]))).warnings
    assert warning.startswith("Taking dl to open is refused")


def test_switching_is_a_right_of_its_own_and_its_steps_have_a_lineage(depot):
    assert "agent may not propose switching." in depot.propose(ISOLATION, agent="agent").history[-1].grounds
    altered = sequence(("breaker", ["y", "z"]))
    dossier = depot.plane.propose("depot", depot.call(ISOLATION).id, agent="planner", plan=altered)
    assert dossier.history[-1].grounds == "The step 'breaker' is not as the cited call gave it."


def test_a_switch_that_has_moved_since_the_approval_makes_it_stale(depot):
    approved(depot)
    depot.gateway.extras["switchgear"]["coupler"]["position"] = "open"
    depot.jump_to("09:30")
    assert (depot.grounds("STALE"), depot.gateway.offered) == (
        "coupler is open, and was taken to be closed.",
        [],
    )


def test_a_sequence_that_may_have_begun_is_never_permitted_again(depot):
    approved(depot)
    depot.jump_to("09:31")
    depot.gateway.change({"tags": {"dl": {}}})
    assert depot.state == "EXECUTING", "a tag after an isolation is the usual procedure"
    depot.plane.set_evidence("policy_pack", "2")
    depot.run_to("09:32")
    assert depot.states.endswith("STALE RULE_CHECK REJECTED")
    assert depot.gateway.held == []


def test_a_door_at_neither_end_is_warned_of_and_does_not_keep_an_approved_plan_from_running(depot):
    depot.gateway.extras["switchgear"]["door"]["position"] = "between"
    depot.gateway.tell_status()
    depot.running(plan(battery=[10]))
    assert depot.dossier.warnings == ["door is between, and is simulated in its normal position."]


def test_a_halt_raises_one_alarm(depot):
    halt = {
        "proposal_digest": bytes(32),
        "proposal_id": "",
        "halted_at_ms": 0,
        "steps_done": 1,
        "step_id": "dl",
    }
    for _ in range(2):
        depot.gateway.tell("halt", target="dl", commanded=True, cause="failed", detail="It stuck.", **halt)
    assert [each.detail for each in depot.plane.notices()] == [
        "The sequence halted at the step 'dl' (failed): It stuck."
    ]
