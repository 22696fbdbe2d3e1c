"""The fresh check, renewals, and what the gateway answers."""

import os
import time
from itertools import pairwise

import pytest

from edge.plane import Limit, NotAllowed
from edge.protocol.codec import decode
from edge.protocol.messages import Order
from tests.plane.support import Depot, at, plan

pytestmark = [pytest.mark.heavy, pytest.mark.lasts(25)]

AGAIN = "STALE RULE_CHECK SIMULATION ENVELOPE_CHECK"


def lose(depot, name="big"):
    depot.gateway.devices[name] |= {"cause": "reading_lost", "p_kw": None}
    depot.gateway.tell_status()


def test_approved_at_0830_a_10_mw_battery_drops_out_at_0900_and_gets_no_permit_at_0930(any_depot):
    depot = any_depot
    depot.propose()
    depot.jump_to("08:30")
    old_signature = depot.plane.approval_request(depot.id).sign(depot.keys["dispatcher"])
    depot.plane.approve(old_signature)
    depot.jump_to("09:00")
    lose(depot)
    depot.jump_to("09:30")
    assert depot.states.endswith(f"APPROVED FRESH_CHECK {AGAIN} PENDING_HUMAN")
    assert depot.grounds("STALE") == "big is out of service (reading_lost)."
    assert depot.gateway.offered == []
    with pytest.raises(NotAllowed, match="look at it again"):
        depot.plane.approve(old_signature)


def change_site(depot):
    depot.write_site(grid={"meter": "meter", "max_export_kw": 11_000})
    depot.add_site()


CHANGES = {
    "a device": (lose, "big is out of service"),
    "a stop": (lambda d: d.gateway.devices["big"].update(cause="stopped"), "(stopped)"),
    "a device that is gone": (lambda d: d.gateway.devices.pop("big"), "reports no device named big"),
    "its charge": (lambda d: d.gateway.devices["big"].update(soc=61), "big is at 61 % of charge"),
    "the policy": (
        lambda d: d.plane.set_evidence("policy_pack", "2"),
        "policy_pack has changed from version none to 2",
    ),
    "the ledger": (lambda d: d.plane.set_evidence("ledger", "2", site="depot"), "The ledger has changed"),
    "the site file": (change_site, "The site has changed"),
}


@pytest.mark.parametrize(("change", "said"), CHANGES.values(), ids=CHANGES)
def test_a_change_before_the_first_permit_withholds_it(depot, change, said):
    depot.propose()
    depot.approve()
    change(depot)
    depot.jump_to("09:30")
    assert said in depot.grounds("STALE")
    assert (depot.state, depot.gateway.offered) == ("PENDING_HUMAN", [])


@pytest.mark.parametrize("skew_s", [0, -29, 29])
@pytest.mark.parametrize(("change", "said"), CHANGES.values(), ids=CHANGES)
def test_a_change_under_a_running_plan_ends_it_at_once(depot, change, said, skew_s):
    depot.gateway.skew_ms = 1000 * skew_s
    depot.running()
    depot.run_to("09:32:40")  # a renewal, so the permit that ends it is not past by a slow clock
    change(depot)
    depot.gateway.tell_status()
    depot.work()
    assert depot.states.endswith(f"EXECUTING {AGAIN} PENDING_HUMAN")
    assert said in depot.grounds("STALE")
    assert (depot.gateway.held, depot.notices) == ([], [("review", "stale")])


UNHARMED = {
    "another device": lambda d: lose(d, "small"),
    "PV that sleeps": lambda d: d.gateway.devices["pv"].update(cause="asleep"),
    "a little charge": lambda d: d.gateway.devices["big"].update(soc=58),
    "data that it does not use": lambda d: d.plane.set_evidence("forecast", "9"),
    "the same site file": lambda d: d.add_site(),
    "the site's load": lambda d: d.gateway.extras.update(base_kw=-3000),
}


@pytest.mark.parametrize("change", UNHARMED.values(), ids=UNHARMED)
def test_other_changes_leave_it_running(depot, change):
    depot.running(plan(big=[8000], pv=[4000]))
    change(depot)
    depot.run_to("09:36")
    assert (depot.state, depot.notices) == ("EXECUTING", [])


def test_an_originator_who_loses_the_right_loses_the_plan_until_it_is_restored(depot):
    depot.running()
    path, running = depot.folder / "plane.toml", [depot.id]
    saved = {  # as it is being saved, with a mistake, cut short, misspelt, and mended
        "[originators.planne]": (-0.4, running),
        "[originators": (1, running),
        "": (2, running),
        "[originators.planer]": (3, []),
        "[originators.planner]": (4, []),
    }
    for text, (age_s, held) in saved.items():
        path.write_text(text)
        os.utime(path, (0, time.time() - age_s))
        depot.gateway.tell_status()
        depot.work()
        assert depot.gateway.held == held
    depot.approve()
    depot.work()
    assert depot.gateway.held == running


EMPTYING = plan(small=[4800] * 4)  # 48 of its points of charge, where it has 40
UNSEEN = {
    "a charge that was overstated": (EMPTYING, {"socs_pct": {"small": 59.9}}, {}, "state_of_charge"),
    "a charge that has sunk": (plan(small=[3400] * 4), {}, {"small": {"soc": 42}}, "state_of_charge"),
    "the sun": (plan(big=[10_000]), {}, {"pv": {"p_kw": 4000}}, "export_limit"),
    "the load": (plan(big=[-10_000]), {}, {"base_kw": -11_000}, "import_limit"),
    "a restriction": (plan(big=[1]), {}, {"restrictions": {"dispatch": {}}}, "restriction"),
}


@pytest.mark.parametrize(("output", "terms", "status", "warned"), UNSEEN.values(), ids=UNSEEN)
def test_a_warning_that_arises_only_by_the_start_still_goes_to_a_person(depot, output, terms, status, warned):
    depot.envelope(limits=dict.fromkeys(["big", "small"], Limit(min_kw=-1e4, max_kw=1e4)))
    assert depot.propose(output, **terms).state == "AUTO_APPROVED"
    depot.gateway.change(status)
    depot.jump_to("09:30")
    assert (depot.state, depot.gateway.offered) == ("PENDING_HUMAN", [])
    assert warned in depot.dossier.warnings[0]


def test_a_change_that_raises_none_is_simulated_and_needs_nobody(depot):
    depot.envelope()
    depot.propose()
    depot.gateway.change({"big": {"soc": 70}, "base_kw": -900})
    depot.jump_to("09:30")
    assert depot.states.endswith(f"{AGAIN} AUTO_APPROVED FRESH_CHECK AUTHORIZED RELEASED")


def test_a_plan_that_keeps_turning_stale_goes_to_a_person(depot):
    depot.envelope()
    depot.running()
    for version in range(5):
        assert depot.gateway.held == [depot.id]
        depot.plane.set_evidence("policy_pack", str(version))
        depot.work()
    assert (depot.grounds("PENDING_HUMAN"), depot.gateway.held) == ("It keeps turning stale.", [])


def test_a_late_approver_is_shown_what_is_left_of_the_plan(depot):
    assert depot.propose(plan(step_s=3600, small=[-3900, 3900, 3900])).warnings == []
    depot.jump_to("10:31")
    assert "state_of_charge" in " ".join(depot.plane.approval_request(depot.id).summary)


@pytest.mark.parametrize("is_approved", [False, True])
def test_a_change_of_evidence_is_met_at_once_and_not_a_minute_before_the_start(depot, is_approved):
    depot.propose(socs_pct={"big": 85})
    if is_approved:
        depot.approve()
    depot.plane.set_evidence("policy_pack", "winter")
    depot.work()
    assert depot.states.endswith(f"{AGAIN} PENDING_HUMAN")
    summary = " ".join(depot.plane.approval_request(depot.id).summary)
    assert ("policy_pack@winter" in summary, "starts at 85 %" in summary, "stale" in summary) == (
        True,
        True,
        False,
    )


def test_an_approval_by_fewer_than_are_now_needed_gets_no_permit(depot):
    depot.propose()
    depot.approve()
    depot.reopen(approvals={"needed": 2})
    depot.jump_to("09:30")
    assert (depot.state, depot.gateway.offered) == ("PENDING_HUMAN", [])


def test_an_ending_is_sent_even_once_a_new_permit_has_been_issued(depot):
    depot.envelope()
    depot.running()
    depot.gateway.hears = False
    depot.plane.set_evidence("policy_pack", "2")
    depot.work()
    depot.gateway.answer(depot.gateway.offered[-1][1], "too_long")
    depot.gateway.hears = True
    depot.run_to("09:32:10", step_s=10)
    assert (depot.state, depot.gateway.held) == ("ROLLED_BACK", [])


def test_a_permit_that_never_arrived_is_rolled_back_once_the_backlog_is_in(depot):
    offer(depot)
    depot.gateway.extras["waiting"] = 3
    depot.jump_to("12:00")
    assert depot.state == "AUTHORIZED"
    depot.gateway.change({"waiting": 0})
    assert (depot.state, depot.notices) == ("ROLLED_BACK", [("review", "not_reported")])


def test_the_load_can_be_made_part_of_the_check(depot):
    depot.reopen(freshness={"base_kw": 500})
    depot.propose()
    depot.approve()
    depot.gateway.extras["base_kw"] = -501
    depot.jump_to("09:30")
    assert depot.grounds("STALE") == "Uncontrolled power is -501.0 kW, and was taken to be 0.0."


def test_a_plan_may_count_on_the_charge_that_it_will_start_with(depot):
    depot.propose(socs_pct={"big": 85})
    depot.approve()
    depot.gateway.devices["big"]["soc"] = 80
    depot.jump_to("09:30")
    assert depot.state == "RELEASED"


def test_the_charge_must_keep_near_the_simulated_course(depot):
    """10 MW takes 25 % an hour. Its leeway is 10 points and 15 % of that, so it has 28 minutes."""
    depot.running(plan(big=[10_000] * 4))
    depot.gateway.follows = False
    depot.run_to("09:59", step_s=60)
    assert depot.state == "EXECUTING"
    depot.run_to("10:01", step_s=60)
    assert depot.grounds("STALE").startswith("big is at 50 % of charge, and should be near 3")


def test_a_stale_plan_runs_on_once_approved_again_and_its_first_report_does_not_end_it(any_depot):
    depot = any_depot
    depot.running()
    lose(depot)
    depot.work()
    del depot.gateway.devices["big"]["cause"]
    depot.gateway.tell_status()
    depot.approve()
    depot.work()
    assert depot.gateway.held == [depot.id]
    depot.run_to("10:02", step_s=60)
    assert depot.state == "COMPLETED"
    assert [(each["outcome"], each["cause"]) for each in depot.dossier.reports] == [
        ("ROLLED_BACK", "superseded"),
        ("COMPLETED", None),
    ]


def test_permits_are_renewed_halfway_within_the_sites_own_limits_and_without_their_proposal(tmp_path):
    with Depot(tmp_path, trust={"max_permit_s": 200, "max_hold_s": 500}) as depot:
        depot.running()
        depot.run_to("10:05")
        permits = depot.gateway.permits
    assert {later.issued_at_ms - earlier.issued_at_ms for earlier, later in pairwise(permits)} == {100_000}
    assert (permits[0].expires_at_ms, permits[0].hold_until_ms) == (at("09:33:20"), at("09:38:20"))
    assert permits[-2].expires_at_ms < at("10:01") <= permits[-1].expires_at_ms
    whole = [decode(Order, payload).proposal is not None for _, payload in depot.gateway.offered]
    assert whole == [True] + [False] * (len(permits) - 1)


def test_a_message_is_repeated_until_its_receipt_but_a_permit_never_near_its_expiry(depot):
    depot.propose()
    depot.approve()
    depot.gateway.hears = False
    depot.jump_to("09:30")
    depot.run_to("09:30:22", step_s=1)
    assert (len(depot.gateway.offered), len(set(depot.gateway.offered))) == (5, 1)  # at 0, 2, 6, 14 and 22 s
    depot.gateway.is_heard = False
    depot.run_to("09:33:45", step_s=5)
    count = len(depot.gateway.offered)
    depot.run_to("09:40")
    assert (len(depot.gateway.offered), depot.state) == (count, "AUTHORIZED")
    depot.gateway.link(is_up=True)
    depot.run_to("09:41")
    assert (depot.gateway.answers, depot.state) == (["accepted"], "EXECUTING")


def test_an_outage_leaves_a_running_plan_to_its_hold_and_renewals_go_on_after_it(depot):
    depot.running()
    depot.gateway.link(is_up=False)
    depot.run_to("09:50", step_s=60)
    assert (depot.state, depot.gateway.held, len(depot.gateway.permits)) == ("EXECUTING", [depot.id], 1)
    depot.gateway.link(is_up=True)
    depot.run_to("10:02", step_s=60)
    assert ("STALE" in depot.states, depot.state, depot.notices) == (False, "COMPLETED", [])


def test_a_plan_that_lapsed_in_an_outage_is_not_brought_back(depot):
    depot.reopen(permits={"hold_s": 60})
    depot.running()
    depot.gateway.link(is_up=False)
    depot.run_to("09:40", step_s=60)
    depot.gateway.link(is_up=True)
    depot.run_to("09:45")
    assert (depot.state, depot.gateway.held, depot.notices) == ("ROLLED_BACK", [], [("review", "lapsed")])


def test_an_ending_waits_out_an_outage(depot):
    depot.running()
    depot.gateway.link(is_up=False)
    depot.plane.set_evidence("ledger", "2")
    depot.run_to("09:45", step_s=60)
    assert depot.gateway.held == [depot.id]
    depot.gateway.link(is_up=True)
    depot.run_to("09:45:10", step_s=10)
    assert depot.gateway.held == []


def test_a_silent_gateway_gets_no_first_permit_and_is_stale_only_once_it_could_have_been_heard(depot):
    depot.propose()
    depot.approve()
    depot.gateway.link(is_up=False)
    for clock, depot.listened_s in (("09:30", 900), ("09:30:29", 929), ("09:30:40", 29)):
        depot.jump_to(clock)
        assert depot.state == "FRESH_CHECK"
    depot.listened_s = 30
    depot.jump_to("09:30:41")
    assert (depot.state, depot.gateway.offered) == ("PENDING_HUMAN", [])


def test_a_status_that_was_retained_or_replayed_does_not_pass_for_a_present_one(depot):
    depot.gateway.is_heard = False
    older, retained = depot.gateway.tell_status(), depot.gateway.tell_status()
    depot.jump_to("08:01:01")
    depot.gateway.deliver(retained)
    assert not depot.plane.site("depot").is_online
    depot.gateway.is_heard = True
    lose(depot)
    depot.gateway.deliver(older)
    assert depot.plane.site("depot").status["devices"]["big"]["cause"] == "reading_lost"


def test_a_restart_of_the_gateway_is_no_staleness(depot):
    depot.running()
    depot.gateway.extras["exiting"], depot.gateway.devices["big"]["cause"] = True, "stopped"
    depot.run_to("09:34")
    assert (depot.state, len(depot.gateway.permits)) == ("EXECUTING", 1)


def test_a_plan_whose_time_passed_while_the_plane_was_down_gets_no_permit(depot):
    depot.propose()
    depot.approve()
    depot.jump_to("10:01")
    assert depot.states.endswith("FRESH_CHECK STALE RULE_CHECK REJECTED")
    assert depot.gateway.offered == []


def offer(depot):
    depot.propose()
    depot.approve()
    depot.gateway.hears = False
    depot.jump_to("09:30")
    return depot.gateway.offered[-1][1]


def test_a_final_refusal_rolls_the_plan_back(any_depot):
    any_depot.gateway.answer(offer(any_depot), "outside_scope", "Text that is \0 odd.")
    assert any_depot.states.endswith("AUTHORIZED ROLLED_BACK")
    assert any_depot.grounds("ROLLED_BACK").endswith(r"outside_scope: Text that is \x00 odd.")
    assert any_depot.notices == [("review", "outside_scope")]


def test_a_refusal_that_may_pass_is_tried_again_and_raises_an_alarm_if_it_lasts(depot):
    order = offer(depot)
    depot.gateway.answer(order, "unknown_key")
    assert depot.notices == []
    depot.run_to("09:30:30", step_s=2)
    depot.gateway.answer(order, "unknown_key")
    depot.gateway.hears = True
    depot.run_to("09:30:40", step_s=2)
    assert (depot.state, depot.notices) == ("RELEASED", [("alarm", "not_accepted")])


def test_a_report_vouches_for_the_receipt_and_statuses_that_were_lost(depot):
    order = offer(depot)
    depot.gateway.hears, depot.gateway.is_heard = True, False
    depot.gateway.receive("edge/v1/depot/down/order", order)
    depot.jump_to("10:10:59")
    assert depot.notices == []
    depot.jump_to("10:11")
    assert (depot.state, depot.notices) == ("AUTHORIZED", [("alarm", "no_report")])
    depot.gateway.link(is_up=True)
    depot.gateway.deliver_kept()
    assert depot.states.endswith("AUTHORIZED RELEASED EXECUTING COMPLETED")
    assert depot.notices == []


def test_a_report_that_comes_twice_counts_once(any_depot):
    depot = any_depot
    depot.running()
    depot.gateway.report(depot.gateway.authority.plans[0], "deviation", review=True)
    for _ in range(2):
        depot.gateway.deliver(depot.gateway.unheard[0])
    assert (depot.state, len(depot.dossier.reports)) == ("ROLLED_BACK", 1)
    assert depot.notices == [("review", "deviation")]


def test_a_gateway_that_lost_its_store_has_lost_the_plan(depot):
    depot.running()
    depot.now_ms += 1000
    depot.gateway.authority.drop_all()
    depot.gateway.seq, depot.gateway.extras["store_lost_at_ms"] = 0, depot.now_ms
    depot.gateway.tell_status()
    assert (depot.state, depot.notices) == ("ROLLED_BACK", [("review", "store_lost")])


def test_a_revoked_plan_counts_as_running_until_the_gateway_confirms_or_its_hold_is_over(depot):
    depot.running()
    depot.gateway.hears = False
    depot.plane.revoke(depot.id, actor="engineer", reason="Prices fell.")
    depot.run_to("09:45", step_s=60)
    assert (depot.state, depot.dossier.is_being_revoked, len(depot.gateway.permits)) == ("EXECUTING", True, 1)
    depot.gateway.link(is_up=False)
    depot.jump_to("10:03")
    assert depot.state == "ROLLED_BACK"


def test_revoking_everything_ends_all_plans_and_bars_new_ones_for_30_s(any_depot):
    depot = any_depot
    waiting = depot.propose(plan("12:00", big=[1])).id
    depot.running()
    numbers = depot.plane.revoke_all(None, actor="engineer", reason="A key is lost.")
    depot.work()
    assert [(each.site, each.answer) for each in depot.plane.deliveries(numbers)] == [("depot", "accepted")]
    assert (depot.state, depot.plane.dossier(waiting).state, depot.gateway.held) == (
        "ROLLED_BACK",
        "REJECTED",
        [],
    )
    depot.jump_to("09:32:30")
    assert depot.propose().state == "REJECTED"
    depot.jump_to("09:32:31")
    depot.propose()
    depot.approve()
    depot.work()
    assert depot.gateway.held == [depot.id]


def test_an_approver_is_told_the_time_of_the_status_that_was_simulated(depot):
    depot.jump_to("08:30")
    depot.now_ms += 7000
    depot.propose()
    summary = " ".join(depot.plane.approval_request(depot.id).summary)
    assert "stands as it did at 2027-01-05 08:30:00 UTC" in summary
