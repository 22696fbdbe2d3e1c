"""The fuzzer's targets under seeded changes, and what the plane makes of a faulty batch."""

import zlib
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.protocol.codec import pack
from edge.protocol.refusals import Refusal
from edge.protocol.upkeep import ExecutionReport, JournalBatch, TelemetryBatch
from tests.fuzz import targets
from tests.fuzz.reshaping import DEEP, reshaped
from tests.fuzz.targets import LINES, TARGETS, checkpoint_over, journal_of, sealed
from tests.wire.test_bad_bytes import mutations_of


@pytest.mark.parametrize("name", TARGETS)
def test_each_target_starts_from_a_message_that_is_accepted(name):
    assert TARGETS[name].take(TARGETS[name].good) == "accepted"


@pytest.mark.parametrize("name", [name for name in TARGETS if not name.startswith("order")])
@settings(max_examples=30)
@given(data=st.data())
def test_changed_bytes_raise_nothing_but_a_refusal(name, data):
    TARGETS[name].take(data.draw(mutations_of(TARGETS[name].good) | st.binary()))


@pytest.mark.parametrize("name", [name for name in TARGETS if "signed" in name])
@settings(max_examples=40)
@given(seed=st.integers(0), changes=st.integers(1, 3))
def test_changed_values_raise_nothing_but_a_refusal(name, seed, changes):
    body, random = TARGETS[name].good, Random(seed)
    for _ in range(changes):
        body = reshaped(body, random)
    TARGETS[name].take(body)


def opened(shape, body):
    return targets.opened_batch(shape, sealed(shape.NAME, body))


@given(mutations_of(LINES))
def test_any_change_to_the_records_is_a_fault(lines):
    batch = opened(JournalBatch, journal_of(lines, checkpoint_over(LINES)))
    assert (batch.fault is None) == (lines == LINES)


@pytest.mark.parametrize("change", [{"site": "other"}, {"journal": bytes(16)}, {"last_seq": 3}])
def test_a_checkpoint_of_something_else_is_a_fault(change):
    assert opened(JournalBatch, journal_of(LINES, checkpoint_over(LINES, **change))).fault


@pytest.mark.parametrize(
    "line", [b'{"seq":true}', b'{"seq":1.0}', b"[1]", b"[" * 100_000, b"\xff", b""], ids=len
)
def test_a_line_that_is_no_record_is_a_fault_and_spoils_no_other(line):
    batch = opened(TelemetryBatch, targets.telemetry_of(LINES + b"\n" + line))
    assert (batch.fault, len(batch.records)) == ("a record cannot be read", 2)


def test_a_report_keeps_keys_that_the_plane_does_not_know():
    (record,) = opened(ExecutionReport, targets.report_of(later=DEEP)).records
    assert (record["seq"], pack(record["later"])) == (1, pack(DEEP))


@pytest.mark.parametrize("lines", [bytes(17 * 2**20), b"\n" * 2**23], ids=["bytes", "lines"])
def test_records_that_inflate_too_far_are_refused(lines):
    assert len(zlib.compress(lines)) < 20_000
    with pytest.raises(Refusal) as refusal:
        opened(TelemetryBatch, targets.telemetry_of(lines))
    assert refusal.value.reason == "too_large"
