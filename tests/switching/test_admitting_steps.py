"""The checks on an order that has steps, with messages written from the protocol alone."""

import pytest

from edge import plane
from tests.switching.yard import on_paper, yard
from tests.wire.depot import EVERYONE, NOW_MS, PaperGateway, trust
from tests.wire.messages import ABSENT, ALICE, BOB, HOUR_MS, Draft, series

STEPS, GRANTED, ASKED = "proposal.payload.steps", "grant.scope.limits", "permit.effect_limits"


def step(number, **changes):
    window = {"at_ms": NOW_MS, "until_ms": NOW_MS + 60_000}
    move = {"target": "breaker", "to": "open", "de_energises": ["y"]}
    return {"id": f"s{number}", **window, **move, "source": 0, **changes}


SWITCHING = {
    "approvers": [ALICE, BOB],
    "proposal.payload.series": [],
    STEPS: [step(1), step(2, to="closed", de_energises=[])],
    ASKED: {"breaker": {"operations": 2}},
}
CASES = {
    "steps alone": ("accepted", {}),
    "steps and values": (
        "accepted",
        {
            "proposal.payload.series": [series("battery", [1])],
            f"{GRANTED}.battery": {"min_kw": 0, "max_kw": 1},
        },
    ),
    "an unknown key": ("unsupported", {f"{STEPS}.0.force": True}),
    "no de_energises": ("malformed", {f"{STEPS}.0.de_energises": ABSENT}),
    "another position": ("malformed", {f"{STEPS}.0.to": "tripped"}),
    "an empty id": ("malformed", {f"{STEPS}.0.id": ""}),
    "an id too long to keep": ("malformed", {f"{STEPS}.0.id": "x" * 201}),
    "one id twice": ("malformed", {f"{STEPS}.1.id": "s1"}),
    "an empty window": ("malformed", {f"{STEPS}.0.until_ms": NOW_MS}),
    "a window that ends before the step ahead may start": (
        "malformed",
        {f"{STEPS}.0.at_ms": NOW_MS + 10, f"{STEPS}.1.until_ms": NOW_MS + 10},
    ),
    "256 steps": ("accepted", {STEPS: [*map(step, range(256))], f"{GRANTED}.breaker.operations": 256}),
    "257 steps": ("too_large", {STEPS: [*map(step, range(257))], f"{GRANTED}.breaker.operations": 257}),
    "one approver": ("not_approved", {"approvers": [ALICE]}),
    "one approver, for no steps": ("accepted", {"approvers": [ALICE], STEPS: []}),
    "a source that is not there": ("no_lineage", {f"{STEPS}.1.source": 1}),
    "no such switch": ("unknown_target", {f"{STEPS}.1.target": "q9"}),
    "a battery as a switch": ("unknown_target", {f"{STEPS}.1.target": "battery"}),
    "a setpoint for a switch": ("unknown_target", {"proposal.payload.series": [series("breaker", [1])]}),
    "no such bus": ("unknown_target", {f"{STEPS}.0.de_energises": ["y", "w"]}),
    "a switch that the grant does not name": ("outside_scope", {f"{STEPS}.1.target": "da"}),
    "a grant without operations": ("outside_scope", {f"{GRANTED}.breaker": {}, ASKED: {}}),
    "a grant with too few": ("outside_scope", {f"{GRANTED}.breaker.operations": 1, ASKED: {}}),
    "a permit with more than the grant": ("outside_scope", {f"{ASKED}.breaker.operations": 3}),
    "a permit with fewer, which is held at run time": ("accepted", {f"{ASKED}.breaker.operations": 1}),
    "a switch that is only watched": (
        "unsupported",
        {f"{STEPS}.1.target": "coupler", f"{GRANTED}.coupler": {"operations": 1}},
    ),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    profile = tmp_path_factory.mktemp("profile") / "watched.toml"
    profile.write_text('name = "Watched"\npoints.position = { address = 0, type = "u16" }\n')
    keys = trust(*EVERYONE, switching_approvals_needed=2)
    return on_paper(yard(trust=keys, devices__coupler__profile=str(profile)))


def switching_draft():
    return Draft(NOW_MS).changed(SWITCHING | {GRANTED: SWITCHING[ASKED]})


@pytest.mark.parametrize(("answer", "changes"), CASES.values(), ids=CASES)
def test_an_order_with_steps(site, answer, changes):
    assert PaperGateway(site).order(switching_draft().changed(changes).order()) == answer


def test_an_envelope_never_covers_steps(site):
    draft = Draft(NOW_MS, envelope_id="e").changed(SWITCHING | {"grant.bounds": SWITCHING[ASKED]})
    assert PaperGateway(site).order(draft.order()) == "not_approved"
    assert PaperGateway(site).order(draft.changed({STEPS: None}).order()) == "accepted"


def test_a_plan_of_steps_alone_is_held_until_the_last_window_closes(site):
    gateway = PaperGateway(site)
    gateway.order(switching_draft().changed({"proposal.payload.start_ms": NOW_MS + HOUR_MS}).order())
    assert gateway.authority.drop_finished(NOW_MS + 59_999) == []
    assert len(gateway.authority.drop_finished(NOW_MS + 60_000)) == 1


def test_a_plan_is_live_from_its_grant_s_start_to_its_permit_s_expiry(site):
    gateway = PaperGateway(site)
    gateway.order(switching_draft().changed({"grant.validity.from_ms": NOW_MS}).order())
    (plan,) = gateway.authority.plans
    assert [plan.is_live(NOW_MS + ms) for ms in (-1, 0, 599_999, 600_000)] == [False, True, True, False]
    assert [plan.operations_permitted(name) for name in ("breaker", "da")] == [2, 0]


def test_the_plane_s_library_says_what_a_proposal_lacks():
    with pytest.raises(ValueError, match="Give step_s"):
        plane.propose("depot", {"battery": {"p_kw": [1]}}, agent="a")
    with pytest.raises(ValueError, match=r"write \['far'\]"):
        plane.propose("depot", steps=[plane.Step("breaker", "open", "far")], agent="a")
