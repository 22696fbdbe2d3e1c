"""Collecting what a gateway has kept."""

import json
import zlib

import pytest

from edge.plane import NotAllowed, Unknown
from tests.operating.support import edge
from tests.plane.support import JOURNAL, at

pytestmark = pytest.mark.lasts(5)

HISTORY = [{"kind": "stop", "saved": True}, {"kind": "release", "saved": True}] * 5


def numbers(depot, **query):
    return [record["seq"] for record in depot.plane.records("depot", "journal", **query)]


def verify(depot):
    with (depot.folder / "journal.jsonl").open("wb") as file:
        depot.plane.export_journal("depot", file)
    return edge("journal", "verify", file.name, "--key", bytes(depot.gateway.key.verify_key).hex())


def test_batches_that_repeat_and_overlap_make_one_journal_that_verifies(any_depot):
    for first, last in ((1, 3), (1, 3), (2, 6), (7, 10), (4, 5)):
        any_depot.gateway.tell_journal(HISTORY, first, last)
    assert (numbers(any_depot), any_depot.notices) == (list(range(1, 11)), [])
    assert "The chain of 10 records holds" in verify(any_depot).stdout
    assert numbers(any_depot, kinds=["stop"], count=2) == [7, 9]
    assert numbers(any_depot, from_ms=at("08:00") + 2, to_ms=at("08:00") + 4) == [2, 3]


@pytest.mark.parametrize(("batches", "missing"), [([(1, 3), (6, 8)], "4 to 5"), ([(3, 8)], "1 to 2")])
def test_a_gap_raises_one_alarm_and_the_rest_is_kept(any_depot, batches, missing):
    for first, last in (*batches, batches[-1], (9, 10)):
        any_depot.gateway.tell_journal(HISTORY, first, last)
    (alarm,) = any_depot.plane.notices()
    assert (alarm.cause, alarm.detail) == (
        "journal_gap",
        f"Records {missing} of its journal 00010203 never came.",
    )
    assert (len(numbers(any_depot)), verify(any_depot).exit_code) == (8, 1)


@pytest.mark.parametrize(("first", "last", "seq"), [(3, 5, 4), (6, 7, 5), (1, 10, 4)])
def test_a_fork_raises_an_alarm_that_keeps_the_proof_and_the_first_history_stands(
    any_depot, first, last, seq
):
    any_depot.gateway.tell_journal(HISTORY, 1, 5)
    second = [*HISTORY[:3], {"kind": "stop", "saved": False}, *HISTORY[4:]]
    for _ in range(2):
        any_depot.gateway.deliver(proof := any_depot.gateway.tell_journal(second, first, last))
    (alarm,) = any_depot.plane.notices()
    assert (alarm.cause, f"record {seq} is not the one" in alarm.detail) == ("journal_fork", True)
    assert proof.report.records in alarm.payload
    assert any_depot.plane.records("depot", "journal")[3]["kind"] == "release"


def test_a_batch_that_does_not_lead_to_its_checkpoint_is_not_kept(depot):
    depot.gateway.tell_journal(HISTORY, 1, 5, head=bytes(32))
    depot.gateway.tell_journal([{"seq": 2**63}], 1, 1)
    depot.gateway.tell_journal([{}, {"seq": 1}, {}], 1, 3)
    depot.gateway.tell("telemetry", journal=JOURNAL, records=b"not zlib")
    assert (numbers(depot), depot.notices) == ([], [("alarm", "bad_batch")] * 4)
    with pytest.raises(Unknown, match="No journal has come"):
        verify(depot)


def test_a_new_journal_raises_an_alarm(depot):
    depot.gateway.tell_journal(HISTORY, 1, 5)
    depot.now_ms += 1
    depot.gateway.tell_journal(HISTORY, 1, 2, journal=bytes(16))
    depot.gateway.tell_journal(HISTORY, 1, 5)
    assert depot.notices == [("alarm", "new_journal")]
    assert "The chain of 2 records holds" in verify(depot).stdout


def test_telemetry_is_kept_once(any_depot):
    intervals = [{"seq": seq, "from_ms": seq, "to_ms": seq + 1} for seq in (1, 2, 7)]
    for part in (intervals[:2], intervals[1:]):
        packed = zlib.compress("\n".join(map(json.dumps, part)).encode())
        any_depot.gateway.tell("telemetry", journal=JOURNAL, records=packed)
    assert (any_depot.plane.records("depot", "telemetry"), any_depot.notices) == (intervals, [])


def test_a_gateway_that_started_on_another_site_file_raises_an_alarm(depot):
    depot.gateway.tell_journal([{"kind": "start", "site_digest": "00"}], 1, 1)
    depot.write_site(cycle_s=1)
    depot.add_site()
    assert depot.notices == [("alarm", "site_differs")] * 2


def test_an_envelope_that_the_gateway_has_suspended_is_used_no_more(depot):
    depot.envelope()
    depot.gateway.tell_journal([{"kind": "suspension", "envelope_id": "daily"}], 1, 1)
    assert (depot.plane.envelope("depot", "daily").state, depot.propose().state) == (
        "suspended",
        "PENDING_HUMAN",
    )
    assert depot.dossier.proposal.envelope_ref is None


def test_an_escalation_that_repeats_is_one_notice_which_is_closed_once(any_depot):
    depot = any_depot
    for _ in range(3):
        depot.gateway.tell(
            "escalation", proposal_digest=bytes(32), device="big", rule="export_limit", detail="No."
        )
    (notice,) = depot.plane.notices(site="depot")
    with pytest.raises(Unknown):
        depot.plane.close_notices([notice.id, 2**70], actor="engineer", conclusion="Seen.")
    depot.plane.close_notices([notice.id], actor="engineer", conclusion="Seen.")
    with pytest.raises(NotAllowed, match="engineer has closed"):
        depot.plane.close_notices([notice.id], actor="dispatcher", conclusion="Again.")
    assert (depot.notices, depot.plane.notices(closed_too=True)[0].conclusion) == ([], "Seen.")
