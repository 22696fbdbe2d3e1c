"""70,000 records piled up, on the real daemon and broker. The tests share one drain, in this order."""

import asyncio
import json
from contextlib import closing
from itertools import pairwise
from random import Random
from uuid import uuid4

import pytest
from nacl.signing import SigningKey

from edge import plane
from edge.daemon import admin
from edge.site.keyfile import write_key
from tests.endurance import evidence
from tests.endurance.collector import Collector, ack
from tests.endurance.offline import Offline, settle
from tests.wire.depot import open_depot_rig, wall_ms
from tests.wire.messages import ALICE, FALSE_PLANE, PLANE, ROOT, STRANGER, Draft, digest, upkeep
from tests.wire.sender import PATIENCE_S

pytestmark = pytest.mark.lasts(25)

RECORDS = 70_000


@pytest.fixture(scope="module")
def kb_per_s(is_long):
    return 32 if is_long else 800


@pytest.fixture(scope="module")
def piled_up(mosquitto, tmp_path_factory, kb_per_s):
    async def pile_up(gateway):
        with gateway.running():
            for _ in range(RECORDS // 5000):
                gateway.pile_up(5000)
                settle(gateway.parts.disk.writer)

    sync = {"drain_kb_per_s": kb_per_s, "send_every_s": 1}
    with open_depot_rig(tmp_path_factory.mktemp("backlog"), sync=sync) as rig:
        asyncio.run(pile_up(Offline(rig.site_path, 1, Random(1))))
        rig.broker.start()
        with closing(Collector(rig)) as collector:
            collector.acknowledges = lambda _arrival: False
            rig.daemon.start()
            yield rig, collector


def answer_to(collector, name, payload):
    def receipts():
        return [each.body for each in collector.arrivals if each.body.get("subject") == digest(payload)]

    collector.publish(name, payload)
    return collector.until(receipts, "the receipt", asks=False)[0].get("reason", "accepted")


def journal_batches(collector):
    return [batch for batch in collector.batches if batch.name == "journal"]


def test_only_a_permit_key_acknowledges_and_only_what_was_sent(piled_up):
    rig, collector = piled_up

    def acknowledged():
        """Acks have no receipt, but are taken in turn with messages that have."""
        unasked = upkeep("time", [PLANE], nonce=uuid4().bytes, now_ms=wall_ms())
        assert answer_to(collector, "time", unasked) == "expired"
        admin.ask(rig.daemon.state_dir, "flush", timeout_s=PATIENCE_S)
        position = "SELECT acknowledged FROM streams WHERE name = 'journal'"
        return evidence.query(rig.daemon.state_dir / "store.db", position)[0][0]

    first = collector.until(lambda: journal_batches(collector), "a batch")[0]
    for signer, reason in (
        (FALSE_PLANE, "bad_signature"),
        (STRANGER, "unknown_key"),
        (ALICE, "not_approved"),
        (ROOT, "not_approved"),
    ):
        assert answer_to(collector, "ack", ack(first.subject, signer)) == reason
    assert answer_to(collector, "ack", ack(first.subject, site="other")) == "wrong_site"
    collector.publish("ack", ack(digest(b"never sent")))
    assert acknowledged() == 0
    assert len(collector.archive.records["journal"]) == 500

    for payload in [ack(first.subject)] * 3 + [ack(first.subject, issued_at_ms=wall_ms() + 1)]:
        collector.publish("ack", payload)
    assert acknowledged() == 500


def test_all_arrive_paced_with_live_status_ahead(piled_up, kb_per_s):
    _, collector = piled_up
    kept, draft = collector.archive.records["journal"], Draft(wall_ms())

    def status_with_the_plan():
        return next(
            (each.body for each in collector.arrivals if draft.permit_digest in each.body.get("permits", ())),
            None,
        )

    # On a busy machine the drain might otherwise be over first.
    collector.acknowledges = lambda _arrival: len(kept) < RECORDS / 2 or status_with_the_plan()
    collector.until(lambda: len(kept) > RECORDS / 10, "a tenth")
    before = len(collector.batches)
    assert answer_to(collector, "order", draft.order()) == "accepted"
    collector.drain()

    assert sorted(kept) == list(range(1, len(kept) + 1))
    assert len(evidence.of_kind(kept, "refusal")) >= RECORDS
    batches = sorted(collector.batches, key=lambda batch: batch.body["seq"])
    for batch, following in pairwise(batches):
        pause_ms = following.body["at_ms"] - batch.body["at_ms"] + 2  # each stamp is rounded
        assert pause_ms >= batch.size / kb_per_s
    statuses = [each.body for each in collector.arrivals if each.name == "status"]
    told = status_with_the_plan()
    ahead = [sum(batch.body["seq"] < status["seq"] for batch in batches) for status in (statuses[0], told)]
    assert statuses[0]["waiting"] >= RECORDS
    assert told["waiting"] >= RECORDS / 2
    size, span_s = (
        sum(each.size for each in batches[before:]),
        (batches[-1].body["at_ms"] - told["at_ms"]) / 1000,
    )
    print(
        f"\n{len(kept)} records in {len(batches)} batches of {sum(each.size for each in batches)} bytes, the",
        f"largest {max(each.size for each in batches)}; {size / span_s / 1000:.1f} kB/s over {span_s:.0f} s;",
        f"batches ahead of the first status: {ahead[0]}, and of an order's status: {ahead[1] - before}",
    )


def test_the_library_collects_the_same_as_the_store_holds(piled_up):
    rig, collector = piled_up
    collector.acknowledges = lambda _arrival: False
    draft = Draft(wall_ms())
    assert answer_to(collector, "order", draft.order()) == "accepted"
    assert answer_to(collector, "revocation", draft.revocation()) == "accepted"

    write_key(key_path := rig.site_path.with_name("plane.key"), SigningKey(digest(PLANE.id.encode())))
    records, reports = {}, []
    with rig.link() as link:
        for batch in link.collect(plane.Key.load(key_path), PATIENCE_S):
            assert batch.fault is None
            records |= {each["seq"]: each for each in batch.records if batch.stream == "journal"}
            reports += batch.records if batch.stream == "report" else []
            is_whole = reports and any(each["kind"] == "report" for each in records.values())
            if is_whole and not rig.daemon.status()["queue"]["report"]["waiting"]:
                break
            answer_to(collector, "order", Draft(wall_ms()).order())  # so that another batch follows
    rig.daemon.kill()

    assert {(each["proposal_digest"], each["cause"]) for each in reports} == {(draft.digest, "revoked")}
    assert sorted(records) == list(range(min(records), max(records) + 1))
    lines = evidence.verified_lines(rig.daemon.state_dir)
    assert all(json.loads(lines[seq]) == record for seq, record in records.items())
    assert collector.archive.records["journal"].items() <= lines.items()
