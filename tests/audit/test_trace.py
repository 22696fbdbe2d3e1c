"""From a decision back to who allowed it. The orders are made apart from the product."""

import json
import math

import msgpack
import pytest

from edge.store.journal import Entry
from tests.audit.support import alter, append, complaint, faults, new_site, trim
from tests.operating.support import edge, edge_json
from tests.wire.messages import ALICE, BOB, FALSE_ALICE, FALSE_PLANE, PLANE, STRANGER, After, Draft, digest

NOW_MS = 1_800_000_000_000
DRAFT, ENVELOPED = Draft(NOW_MS), Draft(NOW_MS, envelope_id="peak")
STEP = {"id": "s1", "at_ms": NOW_MS, "until_ms": NOW_MS + 9000, "target": "q1", "to": "open", "source": 0}


def keys(*signers):
    listing = [{"id": each.id, "role": each.role, "public_key": each.public_key} for each in signers]
    return Entry(NOW_MS, "keys", {"version": 0, "keys": listing})


KEYS = keys(ALICE, BOB, PLANE)


def digests(draft):
    grant_digest = digest(msgpack.unpackb(draft.order())["grant"]["body"])
    return {
        "proposal_digest": draft.digest,
        "permit_digest": draft.permit_digest,
        "grant_digest": grant_digest,
    }


def admission(draft, without=(), **changes):
    parts = msgpack.unpackb(draft.order(without))
    quoted = {name: part if name == "proposal" else msgpack.packb(part) for name, part in parts.items()}
    said = {"proposal_id": "p", "originator": "optimiser", "approvers": ["alice"], "permitted_by": ["plane"]}
    return Entry(NOW_MS, "admission", said | digests(draft) | quoted | changes)


def write(draft=None, after_ms=1000, **changes):
    fields = {"device": "battery", "p_kw": 30, "q_kvar": 0, "mode": "PLAN", "verdict": "passed"}
    return Entry(NOW_MS + after_ms, "write", fields | (digests(draft) if draft else {}) | changes)


def trace_last(site):
    """As JSON, and as text."""
    seq = edge_json("journal", "show", site, "--last", 1)[0]["seq"]
    as_json, text = edge("journal", "trace", site, seq, "--json"), edge("journal", "trace", site, seq)
    fields = json.loads(as_json.stdout)
    assert as_json.exit_code == text.exit_code == (0 if fields["ok"] else 1)
    return fields, text.output


@pytest.mark.parametrize(("draft", "kind"), [(DRAFT, "approval"), (ENVELOPED, "envelope")])
def test_a_write_under_a_renewal_leads_to_the_first_admission_and_the_keys_of_then(tmp_path, draft, kind):
    renewed = draft.reissued(500, max_kw=70)
    before = KEYS, admission(draft), admission(Draft(NOW_MS)), admission(renewed, ("grant", "proposal"))
    fields, text = trace_last(new_site(tmp_path, *before, keys(BOB, PLANE), write(renewed)))
    assert (fields["ok"], fields["complete"], fields["grant"]["type"]) == (True, True, kind)
    assert (fields["keys"]["seq"], fields["grant"]["seq"], fields["permit"]["seq"]) == (1, 2, 4)
    assert fields["grant"]["signers"] == [{"id": "alice", "public_key": ALICE.public_key.hex()}]
    assert fields["proposal"]["id"] == draft.parts["proposal"]["id"]
    for words in ("broke no rule", "signed by alice", "signed by plane", "max_kw 70", "p_kw 30"):
        assert words in text


def under(changes, draft=DRAFT):
    return [KEYS, admission(changed := draft.changed(changes)), write(changed)]


ENDED = Entry(NOW_MS, "ended", digests(DRAFT) | {"cause": "revoked"})
OTHER_PERMIT = admission(DRAFT.reissued(1)).fields["permit"]
FORGERIES = {
    "No signature on the edge.v1.permit": under({"permitters": [FALSE_PLANE]}),
    "No signature on the edge.v1.approval": under({"approvers": [FALSE_ALICE]}),
    "No trusted key is named on the edge.v1.permit": under({"permitters": [STRANGER]}),
    "No trusted key is named on the edge.v1.approval": under({"approvers": [PLANE]}),
    "did not sign it": under({"approvers": [BOB]}),
    "originator approved": under({"proposal.originator.agent": "alice"}),
    "approval is for another proposal": under({"grant.proposal_digest": bytes(32)}),
    "permit is for another proposal": under({"permit.proposal_digest": bytes(32)}),
    "permit is for another grant": under({"permit.grant_digest": bytes(32)}),
    "different sites": under({"grant.site": "elsewhere"}),
    "outside the grant's validity": under({"grant.validity.to_ms": After(5)}),
    "needs 2 signers": under({"grant.level": 2}, ENVELOPED),
    "does not name the envelope": under({"proposal.envelope_ref": "other"}, ENVELOPED),
    "proposal has another digest": [KEYS, admission(DRAFT, proposal=b"\x80"), write(DRAFT)],
    "permit has another digest": [KEYS, admission(DRAFT, permit=OTHER_PERMIT), write(DRAFT)],
    "had run out": [KEYS, admission(DRAFT), write(DRAFT, after_ms=1_300_000)],
    "had ended": [KEYS, admission(DRAFT), ENDED, write(DRAFT, after_ms=100_000)],
    "ended with record 3": [KEYS, admission(DRAFT), admission(DRAFT.reissued(1)), write(DRAFT, 100_000)],
    "no admission has the permit": [KEYS, write(DRAFT)],
    "no admission quotes the grant": [KEYS, admission(DRAFT, ["grant"]), write(DRAFT)],
    "no record lists the keys": [admission(DRAFT), write(DRAFT)],
    "names none": [write()],
}


@pytest.mark.parametrize("fault", FORGERIES)
def test_the_gateways_own_signature_does_not_make_evidence_hold(tmp_path, fault):
    fields, text = trace_last(new_site(tmp_path, *FORGERIES[fault]))
    assert (fields["ok"], fields["chain_fault"]) == (False, None)
    assert fault in text


def test_a_write_may_be_confirmed_just_after_its_plan_has_ended(tmp_path):
    fields, text = trace_last(new_site(tmp_path, KEYS, admission(DRAFT), ENDED, write(DRAFT)))
    assert (fields["ok"], "revoked" in text) == (True, True)


@pytest.mark.parametrize(("to", "holds"), [("open", True), ("closed", False)])
def test_a_step_must_be_one_that_was_proposed(tmp_path, to, holds):
    draft = DRAFT.changed({"proposal.payload.steps": [STEP | {"de_energises": []}]})
    step = Entry(NOW_MS, "step", {"step_id": "s1", "target": "q1", "to": to, **digests(draft)})
    assert trace_last(new_site(tmp_path, KEYS, admission(draft), step))[0]["ok"] == holds


def test_what_was_trimmed_is_named(tmp_path):
    trim(new_site(tmp_path, KEYS, admission(DRAFT), write(DRAFT)))
    assert "have been trimmed" in complaint("trace", tmp_path, 3)
    append(tmp_path, write(DRAFT))
    assert "Missing: the admission" in trace_last(tmp_path)[1]
    append(tmp_path, admission(renewed := DRAFT.reissued(1), ("grant", "proposal")), write(renewed))
    fields, text = trace_last(tmp_path)
    assert (fields["ok"], fields["complete"], len(fields["missing"])) == (True, False, 3)
    assert fields["permit"]["signers"] == [{"id": None, "public_key": PLANE.public_key.hex()}]
    assert "the proof is not complete" in text


def test_a_large_proposal_is_said_to_be_left_out(tmp_path):
    fields, _ = trace_last(new_site(tmp_path, KEYS, admission(DRAFT, ["proposal"]), write(DRAFT)))
    assert (fields["ok"], fields["missing"]) == (True, ["the proposal was left out for being over 128 KiB"])


def test_a_write_with_no_plan_gives_its_grounds_and_its_captures(tmp_path):
    captures = [
        Entry(NOW_MS, "capture", {"file": name, "from_ms": from_ms, "to_ms": from_ms and from_ms + 2000})
        for name, from_ms in (("early", NOW_MS - 5000), ("covering", NOW_MS), ("undated", None))
    ]
    lifted = [Entry(0, "restriction", {"source": "relay", "max_export_kw": kw}) for kw in (0, None)]
    stop = Entry(0, "stop", {"saved": True})
    fields, text = trace_last(
        new_site(tmp_path, *captures, *lifted, stop, write(mode="STOP", cause="stopped"))
    )
    assert "safe value, since the site was stopped" in text
    assert [each["kind"] for each in fields["context"]] == ["stop"]
    assert [each["file"] for each in fields["captures"]] == ["covering"]


def test_a_summary_of_writes_is_judged_by_when_they_began(tmp_path):
    modes = [Entry(0, "mode", write(DRAFT, mode=mode).fields) for mode in ("PLAN", "HOLD")]
    span = {"count": 9, "since_ms": NOW_MS, "min_kw": 1, "max_kw": 30, "rules": {"export_limit": 4}}
    summary = write(DRAFT, 100_000, **span)._replace(kind="writes")
    fields, text = trace_last(new_site(tmp_path, KEYS, admission(DRAFT), *modes, ENDED, summary))
    assert (fields["ok"], [each["mode"] for each in fields["context"]]) == (True, ["PLAN"])
    assert "export_limit 4 times" in text


def test_a_broken_chain_fails_a_trace(tmp_path):
    new_site(tmp_path, *faults(1), KEYS, admission(DRAFT), write(DRAFT))
    alter(tmp_path, "UPDATE journal SET record = '[' WHERE seq = 1")
    fields, _ = trace_last(tmp_path)
    assert (fields["chain_fault"], fields["faults"]) == ("record 1 has been changed or moved", [])


def test_a_senders_odd_values_do_no_harm(tmp_path):
    odd = [math.nan, msgpack.Timestamp(1), msgpack.ExtType(1, b"x")]
    changes = {"proposal.id": "\x1b[2J\n", "proposal.originator.task_id": odd, "grant.validity.to_ms": 2**62}
    fields, text = trace_last(new_site(tmp_path, *under(changes)))
    assert (fields["ok"], "\x1b" in text) == (True, False)


def test_only_a_decision_can_be_traced(site):
    assert "of the kind fault" in complaint("trace", site, 1)
    assert "the last is 8" in complaint("trace", site, 9)


def test_show_abbreviates_the_evidence(tmp_path):
    shown = edge("journal", "show", new_site(tmp_path, entry := admission(DRAFT))).stdout
    assert f" proposal=<{len(entry.fields['proposal'])} bytes>" in shown
    assert len(shown) < 400
