"""Whatever arrives, signed or not, is answered. Nothing may raise anything but a Refusal."""

import math
import tracemalloc
from contextlib import closing

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.authority.authority import Authority
from edge.authority.keyring import Keyring
from edge.authority.revocations import Ban
from edge.control.checker import Checker, Measurement
from edge.daemon.holdings import describe
from edge.daemon.reports.execution import Execution
from edge.protocol.refusals import Refusal
from edge.store import journal, outbox, tables
from edge.uplink.screen import Screen, Sort
from tests.stores import KEY
from tests.wire.depot import NOW_MS, PaperGateway, wait_for, wall_ms
from tests.wire.messages import ABSENT, HOUR_MS, PLANE, Draft, revocation, series, signed

MIB = 1024 * 1024
NUMBERS = [
    0,
    1,
    -1,
    2**31,
    2**63 - 1,
    2**63,
    2**64 - 1,
    -(2**63),
    5e-324,
    1.7e308,
    -1.7e308,
    math.inf,
    math.nan,
]
TEXTS = ["", "\0", "a\0b", "7", "'; --", "%s{0}", "\n\x1b", "\U0001f50b\u202e", "grid", "battery", "x" * 5000]
OTHERS = [None, True, b"", bytes(32), [], [None], {}, {"": {}}, msgpack.ExtType(1, b""), ABSENT]


def rich_draft(now_ms, envelope_id):
    """It uses every key that a gateway acts on."""
    limits = {
        "battery": {"min_kw": -80, "max_kw": 80, "min_kvar": -9, "max_kvar": 9, "energy_kwh": 5},
        "spare": {"min_kw": -80, "max_kw": 80, "operations": 0},
        "grid": {"min_kw": -1.7e308, "max_kw": 1.7e308},
    }
    all_series = [series("battery", [30]), series("battery", [5], "q_kvar")]
    all_series += [series("grid", [0], quantity) for quantity in ("p_kw", "min_kw", "max_kw")]
    changes = {"proposal.payload.series": all_series, "permit.effect_limits": limits}
    if envelope_id is None:
        changes["grant.scope.limits"] = limits
    else:
        changes |= {"grant.bounds": limits, "grant.total_kw": 100}
        changes["grant.windows"] = [{"from_ms": now_ms, "to_ms": now_ms + HOUR_MS}]
    return Draft(now_ms, envelope_id=envelope_id).changed(changes | {"proposal.id": "rich"})


def paths_in(value, path):
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, each in inner:
        yield f"{path}.{key}"
        yield from paths_in(each, f"{path}.{key}")


@st.composite
def mutations_of(draw, payload):
    data = bytearray(payload)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 3))] = draw(st.binary(max_size=3))
    return bytes(data)


GOOD = rich_draft(NOW_MS, "e")


@settings(max_examples=600)
@given(mutations_of(GOOD.order()) | st.binary())
def test_a_mutated_order_is_refused_or_means_the_same(site, payload):
    gateway = PaperGateway(site)
    answer = gateway.order(payload)
    assert gateway.permits == ([GOOD.permit_digest] if answer == "accepted" else [])
    screened = Screen(Keyring(site.id, site.trust.keys)).sort("order", payload, 0)
    assert screened is Sort.NEW or screened.reason == answer


@settings(max_examples=300)
@given(mutations_of(GOOD.revocation()))
def test_a_mutated_revocation_is_refused_or_means_the_same(site, payload):
    gateway = PaperGateway(site)
    gateway.order(GOOD.order())
    answer = gateway.revoke(payload)
    assert gateway.permits == ([] if answer == "accepted" else [GOOD.permit_digest])
    screened = Screen(Keyring(site.id, site.trust.keys)).sort("revocation", payload, 0)
    assert screened is Sort.NEW or screened.reason == answer


@pytest.fixture
def database(tmp_path):
    with closing(tables.open_store(tmp_path)) as database:
        yield database


def execute(database, statements):
    for statement in statements:
        database.execute(*statement)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("envelope_id", [None, "e"])
def test_any_odd_value_that_is_admitted_can_be_stored_journalled_and_followed(site, database, envelope_id):
    draft, admitted = rich_draft(NOW_MS, envelope_id), 0
    paths = [path for part in ("proposal", "grant", "permit") for path in paths_in(draft.parts[part], part)]
    for changes in ({path: value} for path in paths for value in NUMBERS + TEXTS + OTHERS):
        try:
            ruling = Authority(site).judge(draft.changed(changes).order(), NOW_MS)
        except Refusal:
            continue
        admitted += 1
        checker = Checker(site)
        checker.hold([ruling.plan])
        for now_s in (1, 2):
            checker.freeze(dict.fromkeys(site.devices, Measurement(now_s, 5, 50)), now_s, NOW_MS, False)
            checker.step()
        outcomes = checker.outcomes().values()
        assert all(abs(each.p_kw) <= 100 and abs(each.q_kvar) <= 50 for each in outcomes), changes
        findings = [
            found.as_fields() for each in outcomes for found in (each.verdict, each.fallback) if found
        ]

        execute(database, tables.save_ruling(ruling) + tables.save_ledger(checker.ledger(NOW_MS), NOW_MS))
        entry = journal.Entry(NOW_MS, "test", describe(ruling.plan) | {"x": findings})
        journal.Scribe(KEY).append(database, [entry])
        execution = Execution(ruling.plan.schedule, ["battery", "grid"], NOW_MS, {})
        execution.meter(NOW_MS - 100, NOW_MS + 100, np.ones(2))
        execute(database, tables.save_execution(ruling.plan.digest, execution.take_unsaved()))
        execute(database, outbox.save_report(execution.as_fields()))
        restored = Authority(site)
        assert restored.restore(tables.load_memory(database)) == {}, changes
        assert [plan.digest for plan in restored.plans] == ([] if ruling.late else [ruling.plan.digest])
        database.rollback()
    assert admitted > 200


@pytest.mark.parametrize(
    "fields",
    [{"envelope_id": text} for text in TEXTS] + [{"all": True, "issued_at_ms": ms} for ms in (0, 2**63 - 1)],
)
def test_an_odd_revocation_comes_back_from_the_store_unchanged(gateway, database, fields):
    ban = Ban.of(gateway.authority.keyring.verify_revocation(revocation(NOW_MS, **fields)).body)
    execute(database, tables.save_ban(ban))
    assert tables.load_memory(database).bans == [ban]


def array_of(count, item):
    return b"\xdd" + count.to_bytes(4, "big") + item * count


COSTLY = {
    "a byte too many": ("too_large", lambda: bytes(4 * MIB + 1)),
    "millions of maps": ("too_large", lambda: array_of(4 * MIB - 5, b"\x80")),
    "a million extensions": ("too_large", lambda: array_of(139, array_of(10_000, b"\xd4\x01\0"))),
    "a tree of short arrays": ("too_large", lambda: array_of(50, array_of(50, array_of(50, b"\x90")))),
    "arrays that claim much": ("too_large", lambda: (b"\xdd\0\x3f\0\0" * 500).ljust(4 * MIB, b"\xc1")),
    "endless nesting": ("malformed", lambda: b"\x91" * (4 * MIB)),
    "an unsigned proposal": (
        "digest_mismatch",
        lambda: GOOD.changed({"order.proposal": b"\x81\xa1x" + array_of(MIB, b"\x80")}).order(),
    ),
}


@pytest.mark.parametrize(("reason", "build"), COSTLY.values(), ids=COSTLY)
def test_costly_input_is_refused_before_it_is_built_in_memory(gateway, reason, build):
    """Memory stands in for time, which a busy machine would blur."""
    payload = build()
    tracemalloc.start()
    try:
        answer = gateway.order(payload)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert answer == reason
    assert peak_bytes < 6 * MIB


@pytest.mark.parametrize(
    "body",
    [b"", b"\x90", b"\x80\x80", b"\x81\x01\x01", b"\x81\xc4\x01a\x01", b"\x81\xa1\xff\x01", b"\xdc\xff\xff"],
    ids=["empty", "no map", "trailing", "integer key", "binary key", "not UTF-8", "cut short"],
)
def test_what_is_not_one_map_with_string_keys_is_malformed(gateway, body):
    assert gateway.order(body) == "malformed"
    assert gateway.revoke(msgpack.packb(signed("revocation", body, [PLANE]))) == "malformed"


def test_a_repeated_key_is_malformed(gateway):
    order = msgpack.unpackb(GOOD.order())
    pairs = [*order.items(), ("permit", order["permit"])]
    assert gateway.order(msgpack.Packer().pack_map_pairs(pairs)) == "malformed"


def test_huge_and_odd_names_choke_neither_the_status_nor_the_link(depot):
    odd = "".join(TEXTS)
    for p_kw in (10, 20, 30):
        names = {"proposal.id": odd + "i" * 2 * MIB, "proposal.originator.agent": odd + "a" * MIB}
        draft = depot.run(p_kw, names, envelope_id=f"{odd}{p_kw}")
    wait_for(
        lambda: any(draft.permit_digest in status["permits"] for status in depot.sender.bodies("status")),
        "a status with all three",
    )
    assert depot.sender.revoke(revocation(wall_ms(), envelope_id=f"{odd}30", reason=odd * 200)) == "accepted"
    depot.settle(20)
    assert depot.status()["link"]["restarts"] == 0
    assert len(depot.journal("revocation")[0]["reason"]) == 200
