"""People's approvals, and envelopes."""

from hashlib import sha256

import msgpack
import pytest

from edge import plane
from edge.plane import Key, Limit, NotAllowed
from edge.plane.keys import cosign
from edge.plane.plot import plot
from edge.protocol.codec import encode
from tests.plane.support import Depot, at, plan

pytestmark = [pytest.mark.heavy, pytest.mark.lasts(10)]


def test_an_approval_binds_the_digest_a_scope_a_window_and_the_evidence(depot):
    for name, version in {"policy_pack": "winter", "ledger": "41", "forecast": "7", "unused": "1"}.items():
        depot.plane.set_evidence(name, version)
    dossier = depot.propose(plan(big=[4000, 2000], pv=[1000], small__q_kvar=[-50]), uses=["forecast"])
    site_version = depot.plane.site("depot").evidence["site"]
    assert msgpack.unpackb(msgpack.unpackb(depot.plane.approval_request(depot.id).approval)["body"]) == {
        "site": "depot",
        "issued_at_ms": at("08:00"),
        "proposal_digest": sha256(encode(dossier.proposal)).digest(),
        "scope": {
            "effect_type": "CONTROL_PLAN",
            "limits": {
                "big": {"min_kw": 0, "max_kw": 4000},
                "pv": {"min_kw": 0, "max_kw": 4000},
                "small": {"min_kvar": -50, "max_kvar": 0},
            },
        },
        "validity": {"from_ms": at("08:00"), "to_ms": at("10:02")},
        "evidence_versions": {
            "policy_pack": "winter",
            "ledger_version": "41",
            "data_snapshot_refs": [f"site@{site_version}", "forecast@7"],
        },
    }


def test_a_grid_series_is_served_by_the_batteries_unless_others_are_named(depot):
    assert depot.propose(plan(grid=[-500])).limits.keys() == {"grid", "big", "small"}
    assert depot.propose(plan(grid__max_kw=[500]), using=["pv"]).limits.keys() == {"grid", "pv"}


def test_the_summary_says_what_changes_in_the_planes_own_time_zone(depot):
    depot.reopen(zone="Asia/Shanghai")
    depot.propose(plan(big=[1]), timescale="DAY_AHEAD")
    first = depot.approve().id
    depot.propose(plan(big=[8000, 8000, -2000]))
    summary = "\n".join(depot.plane.approval_request(depot.id).summary)
    for said in (
        "from 2027-01-05 17:31:00 CST to 2027-01-05 18:16:00 CST",
        "big: -2000 to 8000 kW; it discharges 4,000 kWh; it charges 500 kWh",
        "its charge goes from 50 to 41 %",
        "from 2027-01-05 18:01:00 CST  -2000 kW",
        f"{first[:12]}, which is APPROVED: it takes over from that plan at big",
        "allows big -2000 to 8000 kW",
        "████",
    ):
        assert said in summary


def test_a_plot_hides_no_spike_and_marks_steps_with_no_value():
    values = [None] * 200 + [1.0] * 9800
    values[5000], values[5001] = 700.0, -100.0
    top, *_, axis, bottom, _ = plot(values, "first", "last")
    assert (top.split("│")[1].index("█"), bottom.split("│")[1].index("█")) == (48, 48)
    assert (top.split()[0], bottom.split()[0], axis.split("│")[1]) == ("700", "-100", "·" + "─" * 95)
    assert len(plot([0.0], "first", "last")) == 2


def test_nobody_approves_what_they_proposed(depot):
    depot.propose()
    with pytest.raises(NotAllowed, match="planner proposed this plan"):
        depot.approve("planner")
    assert (depot.state, depot.dossier.approvers) == ("PENDING_HUMAN", [])


@pytest.mark.parametrize("demand", [{"trust": {"approvals_needed": 2}}, {"approvals": {"needed": 2}}])
def test_the_site_or_the_plane_can_require_several_approvers(tmp_path, database, demand):
    with Depot(tmp_path, database, **demand) as depot:
        depot.propose()
        seen_by_both = depot.plane.approval_request(depot.id)
        depot.approve()
        assert (depot.approve().state, depot.dossier.approvers) == ("PENDING_HUMAN", ["dispatcher"])
        with pytest.raises(NotAllowed, match="not signed by a key that depot trusts"):
            depot.plane.approve(depot.plane.approval_request(depot.id).sign(Key()))
        approved = depot.plane.approve(seen_by_both.sign(depot.keys["engineer"]))
        assert (approved.state, approved.history[-1].actor) == ("APPROVED", "dispatcher, engineer")
        depot.jump_to("09:30")
        assert depot.gateway.held == [depot.id]


def test_only_a_trusted_approvers_signature_on_the_very_request_counts(depot):
    proposal = encode(depot.propose().proposal)
    request, key = depot.plane.approval_request(depot.id), depot.keys["dispatcher"]
    forged = msgpack.unpackb(request.sign(Key()))
    forged["sigs"][0]["key"] = bytes.fromhex(key.public_hex)
    wider = plane.approve(proposal, {"big": Limit(min_kw=-1e4, max_kw=1e4)}, key, valid_s=1e6)
    for signed in (
        request.approval,
        request.sign(Key()),
        request.sign(depot.permit_key),
        msgpack.packb(forged),
        wider,
    ):
        with pytest.raises(NotAllowed):
            depot.plane.approve(signed)
    for junk in (b"", proposal, depot.envelope().grant):
        with pytest.raises(ValueError, match=r"signed|not an approval"):
            depot.plane.approve(junk)
    assert depot.state == "PENDING_HUMAN"


def test_the_plane_never_holds_an_approvers_key(depot, tmp_path):
    depot.keys["dispatcher"].save(tmp_path / "own.key")
    secret = (tmp_path / "own.key").read_text().strip()
    depot.running()
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("plane.db*"))
    assert bytes.fromhex(depot.keys["dispatcher"].public_hex) in stored
    assert bytes.fromhex(secret) not in stored
    assert secret.encode() not in stored


def test_a_deadline_escalates_once_and_silence_never_approves(depot):
    depot.reopen(approvals={"escalate_to": "the control room"})
    assert depot.propose().deadline_ms == at("08:30")
    depot.jump_to("08:29:59")
    assert depot.notices == []
    depot.jump_to("08:30")
    (notice,) = depot.plane.notices()
    assert (notice.kind, notice.proposal) == ("escalation", depot.id)
    assert notice.detail == "For the control room: no decision came by 2027-01-05 08:30:00 UTC."
    depot.plane.close_notices([notice.id], actor="engineer", conclusion="Seen.")
    depot.jump_to("10:00")
    assert depot.state == "PENDING_HUMAN"
    depot.jump_to("10:01")
    assert (depot.state, depot.notices, depot.gateway.offered) == ("REJECTED", [], [])


def test_the_deadline_comes_no_later_than_the_plans_start(depot):
    assert depot.propose(plan("08:10", big=[1])).deadline_ms == at("08:10")


def test_inside_an_envelope_a_plan_runs_with_no_person(any_depot):
    any_depot.envelope("narrow", limits={"big": Limit(min_kw=0, max_kw=1)})
    any_depot.envelope("scant", limits={"big": Limit(min_kw=0, max_kw=9000, energy_kwh=1)})
    any_depot.envelope("wide")
    any_depot.running()
    assert "PENDING_HUMAN" not in any_depot.states
    assert any_depot.grounds("AUTO_APPROVED") == "Inside the envelope 'wide', signed by dispatcher."
    assert any_depot.gateway.permits[0].effect_limits == {"big": Limit(min_kw=0, max_kw=8000)}


UNCOVERED = {
    "its bounds": ({"limits": {"big": Limit(min_kw=0, max_kw=7999)}}, "the grant allows 0 to 7999"),
    "its devices": ({"limits": {"small": Limit(min_kw=0, max_kw=1)}}, "does not give both bounds"),
    "its timescales": ({"timescales": ["REALTIME"]}, "does not cover the timescale"),
    "its type": ({"proposal_type": "DISPATCH_PLAN"}, "not a CONTROL_PLAN"),
    "its total": ({"total_kw": 7000}, "the envelope allows 7000"),
    "its windows": ({"windows_ms": [(at("09:00"), at("10:00"))]}, "outside the envelope's windows"),
    "its end": ({"valid_s": 7200}, "is not valid for all of the plan's time"),
    "its energy": ({"limits": {"big": Limit(min_kw=0, max_kw=9000, energy_kwh=3000)}}, "would cut it"),
    "its level": ({"level": 2}, "is pending"),
    "its signer": ({"signers": ["planner"]}, "planner both proposed and approved"),
}


@pytest.mark.parametrize(("terms", "said"), UNCOVERED.values(), ids=UNCOVERED)
def test_what_an_envelope_does_not_cover_goes_to_a_person(depot, terms, said):
    depot.envelope(**terms)
    assert depot.propose().state == "PENDING_HUMAN"
    assert depot.propose(envelope_id="daily").state == "PENDING_HUMAN"
    assert said in depot.grounds("PENDING_HUMAN")


def test_an_envelope_gathers_signatures_and_its_id_is_never_used_again(any_depot):
    depot = any_depot
    pending = depot.envelope(level=2)
    assert depot.plane.add_envelope(pending.grant).state == "pending"
    active = depot.plane.add_envelope(cosign(pending.grant, depot.keys["engineer"]))
    assert (active.state, active.approvers) == ("active", ["dispatcher", "engineer"])
    assert depot.plane.envelopes() == depot.plane.envelopes("depot") == [active]
    with pytest.raises(NotAllowed, match="never used again"):
        depot.envelope(level=1)
    depot.plane.suspend_envelope("depot", "daily", actor="engineer", reason="A storm.")
    with pytest.raises(NotAllowed, match="suspended for good"):
        depot.plane.add_envelope(active.grant)


def test_an_envelope_needs_a_trusted_signer_and_real_devices(depot):
    with pytest.raises(NotAllowed, match="not signed by a key that depot trusts"):
        depot.envelope(signers=())
    with pytest.raises(ValueError, match="write big"):
        depot.envelope(limits={"bigg": Limit(min_kw=0, max_kw=1)})
    assert depot.plane.envelopes() == []


def test_a_suspended_envelopes_plans_end_at_once_and_a_person_can_let_them_go_on(depot):
    depot.envelope()
    waiting = depot.propose(plan("12:00", big=[1])).id
    depot.running()
    depot.plane.suspend_envelope("depot", "daily", actor="engineer", reason="A storm.")
    depot.work()
    assert (depot.state, depot.gateway.held) == ("PENDING_HUMAN", [])
    depot.approve()
    depot.run_to("10:02")
    assert depot.state == "COMPLETED"
    depot.jump_to("11:59")
    assert depot.plane.dossier(waiting).state == "PENDING_HUMAN"


def test_a_revoked_envelope_ends_all_that_names_it_for_good(depot):
    depot.envelope()
    waiting = depot.propose(plan("12:00", big=[1])).id
    other = depot.propose(plan("12:00", small=[1])).id
    depot.running()
    number = depot.plane.revoke_envelope("depot", "daily", actor="engineer", reason="Withdrawn.")
    depot.work()
    assert [each.answer for each in depot.plane.deliveries([number])] == ["accepted"]
    assert (depot.state, depot.gateway.held) == ("ROLLED_BACK", [])
    assert [depot.plane.dossier(each).state for each in (waiting, other)] == ["REJECTED", "PENDING_HUMAN"]
    assert depot.propose(envelope_id="daily").state == "REJECTED"
