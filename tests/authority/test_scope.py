"""The edges of what a grant covers, beyond those in tests/wire/test_admission.py."""

import pytest

from edge.authority.checks import check_parts_agree
from edge.protocol.refusals import Refusal
from tests.wire.depot import NOW_MS, SITE, PaperGateway, paper_site
from tests.wire.messages import HOUR_MS, After, Draft, digest, series

SERIES, BOUNDS, ASKED = "proposal.payload.series", "grant.bounds", "permit.effect_limits"
RANGE = {"min_kw": -80, "max_kw": 80}


def windows(*spans_h):
    spans_ms = [[NOW_MS + round(hours * HOUR_MS) for hours in span] for span in spans_h]
    return {"grant.windows": [{"from_ms": from_ms, "to_ms": to_ms} for from_ms, to_ms in spans_ms]}


def values(*values_kw):
    return {f"{SERIES}.0.values": list(values_kw)}


ROWS = {
    "only nil for a target that is not granted": ("accepted", {SERIES: [series("spare", [None])]}),
    "a permit for no energy": ("accepted", {f"{ASKED}.battery.energy_kwh": 0}),
    "a permit for no operations": ("accepted", {f"{ASKED}.battery.operations": 0}),
    "a permit for the operations that are granted": (
        "accepted",
        {f"{BOUNDS}.battery.operations": 2, f"{ASKED}.battery.operations": 2},
    ),
    "a window inside another": ("accepted", windows((0, 1.5), (0.25, 0.5), (1.5, 2))),
    "a window that opens with the second step": ("accepted", windows((1, 2)) | values(None, 30)),
    "a window that opened before the plan": ("accepted", windows((-1, 2))),
    "a window that shut before the plan": ("outside_scope", windows((-2, -1)) | values(30, None)),
    "a step at time 0, a window from 1": (
        "outside_scope",
        {"proposal.payload.start_ms": 0, "grant.windows": [{"from_ms": 1, "to_ms": NOW_MS}]},
    ),
    "a step at time 0, a window from 0": (
        "accepted",
        {"proposal.payload.start_ms": 0, "grant.windows": [{"from_ms": 0, "to_ms": NOW_MS}]},
    ),
    "kvar is no part of the total": (
        "accepted",
        {
            SERIES: [series("battery", [40], "q_kvar")],
            f"{BOUNDS}.battery": RANGE | {"min_kvar": 0, "max_kvar": 40},
            "grant.total_kw": 1,
        },
    ),
    "a grid value is no part of the total": (
        "accepted",
        {SERIES: [series("grid", [40])], f"{BOUNDS}.grid": RANGE, "grant.total_kw": 1},
    ),
    "0.1 and 0.2 make 0.3": (
        "accepted",
        {
            SERIES: [series("battery", [0.1]), series("spare", [0.2])],
            f"{BOUNDS}.spare": RANGE,
            "grant.total_kw": 0.3,
        },
    ),
}


@pytest.mark.parametrize(("answer", "changes"), ROWS.values(), ids=ROWS)
def test_an_order_under_an_envelope(gateway, answer, changes):
    assert gateway.order(Draft(NOW_MS, envelope_id="e").changed(changes).order()) == answer


@pytest.mark.parametrize(("p_kw", "answer"), [(30, "accepted"), (31, "outside_scope"), (9, "outside_scope")])
def test_a_move_counts_from_the_devices_default(p_kw, answer):
    devices = SITE["devices"] | {"battery": SITE["devices"]["battery"] | {"default_kw": 20}}
    draft = Draft(NOW_MS, p_kw, envelope_id="e").changed({"grant.total_kw": 10})
    assert PaperGateway(paper_site(devices=devices)).order(draft.order()) == answer


def test_a_site_with_no_meter_has_no_grid_target(site):
    draft = Draft(NOW_MS, envelope_id="e").changed({SERIES: [series("grid", [1])], f"{BOUNDS}.grid": RANGE})
    assert PaperGateway(site.model_copy(update={"grid": None})).order(draft.order()) == "unknown_target"


def test_the_decoded_proposals_site_is_checked_without_relying_on_the_keyring(gateway, site):
    plan = gateway.authority.judge(Draft(NOW_MS).order(), NOW_MS).plan
    with pytest.raises(Refusal, match="for the site 'depot'") as refused:
        check_parts_agree(plan, site.model_copy(update={"id": "elsewhere"}))
    assert refused.value.reason == "wrong_site"


def test_a_sender_is_told_how_far_ahead_its_clock_is(gateway):
    draft = Draft(NOW_MS).changed({"proposal.created_at_ms": After(HOUR_MS)})
    with pytest.raises(Refusal, match="dated 3600 s ahead"):
        gateway.authority.judge(draft.order(), NOW_MS)


def test_a_plan_keeps_its_proposal_as_it_was_sent(gateway):
    draft = Draft(NOW_MS)
    gateway.order(draft.order())
    assert digest(gateway.authority.plans[0].schedule.proposal_bytes) == draft.digest
