"""Suspensions, the cutoff of a lost store, and plans that have run their course."""

import math

import pytest

from edge.authority.authority import Authority
from edge.authority.keyring import Keyring
from edge.authority.revocations import Ban
from tests.wire.depot import NOW_MS
from tests.wire.messages import HOUR_MS, After, Draft

BRIEF = {"proposal.payload.step_ms": 1000}


def test_a_suspension_ends_its_proposal_or_envelope_and_no_other(gateway):
    named, enveloped, other = Draft(NOW_MS), Draft(NOW_MS, envelope_id="e"), Draft(NOW_MS, envelope_id="f")
    gateway.authority.revoke(Ban("suspended_proposal", named.digest))
    gateway.authority.revoke(Ban("suspended_envelope", "e"))
    assert [gateway.order(each.order()) for each in (named, enveloped, other)] == [
        "suspended",
        "suspended",
        "accepted",
    ]


@pytest.mark.parametrize(
    ("proposed_ms", "granted_ms", "answer"), [(0, 1, "revoked"), (1, 0, "revoked"), (1, 1, "accepted")]
)
def test_after_a_loss_of_the_store_both_proposal_and_grant_must_be_new(
    gateway, proposed_ms, granted_ms, answer
):
    gateway.authority.revoke(Ban("made_until_ms", NOW_MS))
    dates = {"proposal.created_at_ms": After(proposed_ms), "grant.issued_at_ms": After(granted_ms)}
    assert gateway.order(Draft(NOW_MS).changed(dates).order()) == answer


def test_a_plan_that_is_over_is_held_to_be_reported_once_and_never_again(gateway):
    draft, authority = Draft(NOW_MS).changed(BRIEF), gateway.authority
    gateway.now_ms += 2000
    assert (gateway.order(draft.order()), gateway.permits) == ("accepted", [draft.permit_digest])
    renewed = draft.reissued(1)
    assert (gateway.order(renewed.order()), gateway.permits) == ("accepted", [renewed.permit_digest])
    authority.drop_finished(gateway.now_ms)
    assert authority.judge(renewed.order(), gateway.now_ms) is None
    assert (gateway.order(draft.reissued(2).order()), gateway.permits) == ("accepted", [])
    assert gateway.order(renewed.order()) == "superseded"


def test_the_keys_that_it_is_given_overrule_the_site_files(site, gateway):
    gateway.authority = Authority(site, Keyring(site.id, []))
    assert gateway.order(Draft(NOW_MS).order()) == "unknown_key"


def test_until_a_reset_no_permit_is_void_whatever_its_date(gateway):
    gateway.now_ms = 0
    assert gateway.order(Draft(0).changed({"grant.validity.from_ms": 0}).order()) == "accepted"


def test_a_schedule_has_values_only_in_its_steps_and_series(gateway):
    gateway.order(Draft(NOW_MS).changed({"proposal.payload.series.0.values": [10, 20]}).order())
    schedule = gateway.authority.plans[0].schedule
    values = [schedule.value_at("battery", "p_kw", NOW_MS + ms) for ms in (-1, 0, HOUR_MS, 2 * HOUR_MS)]
    assert values == pytest.approx([math.nan, 10, 20, math.nan], nan_ok=True)
    assert math.isnan(schedule.value_at("battery", "q_kvar", NOW_MS))


def test_which_ids_are_kept_as_digests_never_changes_as_stored_bans_rest_on_it():
    assert [type(Ban.on_envelope("envelope", "e" * count).subject) for count in (200, 201)] == [str, bytes]
