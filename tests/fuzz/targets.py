"""Each way in which bytes reach a decoder. A target returns the answer, and raises only for a fault."""

import json
import sqlite3
import zlib
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial, reduce
from typing import NamedTuple

import msgpack

from edge.advisors.models import shelf
from edge.advisors.models.delivery import Delivery
from edge.advisors.models.library import Library
from edge.authority.authority import Authority
from edge.authority.roots import Roots
from edge.daemon.clock import Clock
from edge.plane.backlog import open_batch
from edge.protocol.chain import open_checkpoint
from edge.protocol.codec import decode, pack
from edge.protocol.messages import Signed
from edge.protocol.models import MODEL_MESSAGES
from edge.protocol.refusals import Refusal
from edge.protocol.signing import verified_keys
from edge.protocol.upkeep import ROOT_UPDATES, UPKEEP, ExecutionReport, JournalBatch, TelemetryBatch
from edge.uplink.screen import Screen
from tests.switching.yard import on_paper, yard
from tests.wire.depot import EVERYONE, NOW_MS, SITE, trust
from tests.wire.messages import ALICE, HOUR_MS, PLANE, ROOT, SITE_ID, Signer, digest, signed
from tests.wire.test_bad_bytes import rich_draft

GATEWAY = Signer("gateway", "gateway")
JOURNAL_ID = bytes(range(16))
_DRAFTS = {"approval": rich_draft(NOW_MS, None), "envelope": rich_draft(NOW_MS, "e")}
_STEP = {"id": "s", "at_ms": NOW_MS, "until_ms": NOW_MS + HOUR_MS, "target": "breaker", "to": "open"}
_DRAFTS["steps"] = _DRAFTS["approval"].changed(
    {
        "proposal.payload.steps": [_STEP | {"de_energises": ["y", "z", "far"], "source": 0}],
        "grant.scope.limits.breaker": {"operations": 1},
        "permit.effect_limits.breaker": {"operations": 1},
    }
)
_WINDOW = {"from_ms": NOW_MS, "to_ms": NOW_MS + 2 * HOUR_MS}
_DRAFTS["strategy"] = _DRAFTS["approval"].changed(
    {
        "proposal.payload.series": [],
        "proposal.payload.strategies": [
            _WINDOW | {"name": "peak_shaving", "targets": ["battery"], "source": 0}
        ],
    }
)
_MANIFEST = {
    "inputs": [{"name": "week_step", "shape": [1, 1], "test": bytes(4)}],
    "outputs": [{"name": "pv_quantiles_kw", "shape": [1, 3, 48], "test": bytes(576)}],
}
_HELD = _DRAFTS["envelope"].reissued(-1000).order()


class Target(NamedTuple):
    take: Callable[[bytes], str]
    good: bytes  # what it accepts


@cache
def _site():
    spare = SITE["devices"]["spare"] | {"bus": "in"}
    reactive = {"devices__battery__min_kvar": -50, "devices__battery__max_kvar": 50}
    return on_paper(yard(trust=trust(*EVERYONE), devices__spare=spare, advisors={"every_s": 60}, **reactive))


@cache
def _held_ruling():
    return Authority(_site()).judge(_HELD, NOW_MS)


def _answer(take, *arguments):
    try:
        take(*arguments)
    except Refusal as refusal:
        pack(refusal.detail)  # it goes into a receipt
        return refusal.reason.value
    return "accepted"


def _apply(name, payload):
    """As the desk does, on a gateway that holds one plan."""
    site = _site()
    roots, authority = Roots(site, {}), Authority(site)
    authority.apply(_held_ruling())
    clock = Clock(True, lambda: NOW_MS * 10**6, lambda: 0)
    if name == "order":
        if (ruling := authority.judge(payload, NOW_MS)) and (refusal := authority.apply(ruling)):
            raise refusal
    elif name == "revocation":
        body = authority.keyring.verify_revocation(payload).body
        authority.revoke(authority.revocations.ban_for(body, NOW_MS))
    elif name not in ROOT_UPDATES:
        body = authority.keyring.verify_upkeep(UPKEEP[name], payload).body
        if name == "time":
            clock.hear_plane(body.now_ms)
    elif update := roots.judge(ROOT_UPDATES[name], payload):
        roots.apply(name, payload)
        assert Roots(site, {name: payload}).version(ROOT_UPDATES[name]) == update.body.version
        authority.trust(roots.keyring)
        if name == "time_reset":
            clock.resume(clock.after_reset(update.body.issued_at_ms))
            authority.void_permits(clock.saved().reset_at_ms)
    authority.drop_finished(clock.stamp_ms())


def _deliver(name, payload):
    """As the advisors do, on a gateway that is receiving a model of two pieces."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("".join(shelf._FORMATS))
        delivery = Delivery(Library(database, pack), Authority(_site()).keyring, approvals_needed=1)
        delivery.take("model", _first_offer(), NOW_MS)
        pack(delivery.take(name, payload, NOW_MS))


@cache
def _first_offer():
    offer = {"site": SITE_ID, "issued_at_ms": NOW_MS - 1, "digest": bytes(32), "size": 65_540}
    return sealed("model", pack(offer | {"manifest": _MANIFEST}), ALICE)


def _down(name, payload):
    screened = Screen(Authority(_site()).keyring).sort(name, payload, 0)
    answer = _answer(_deliver if name in MODEL_MESSAGES else _apply, name, payload)
    assert not isinstance(screened, Refusal) or screened.reason == answer, "the screen and the desk disagree"
    return answer


def sealed(name, body, signer=GATEWAY):
    return pack(signed(name, body, [signer]))


def _order_with(kind, part, data):
    """The parts that follow the changed one are made to fit it, and all are signed."""
    parts = _DRAFTS[kind].parts
    proposal = data if part == "proposal" else pack(parts["proposal"])
    link = {"proposal_digest": digest(proposal)}
    grant = data if part == "grant" else pack(({} if kind == "envelope" else link) | parts["grant"])
    permit = data if part == "permit" else pack(link | {"grant_digest": digest(grant)} | parts["permit"])
    grant = signed("envelope" if kind == "envelope" else "approval", grant, [ALICE])
    order = {"proposal": proposal, "grant": grant, "permit": signed("permit", permit, [PLANE])}
    return _down("order", pack(order))


def opened_batch(shape, payload):
    message = decode(Signed, payload)
    verified_keys(message, {GATEWAY.public_key})
    batch = open_batch(decode(shape, message.body), payload, GATEWAY.public_key)
    assert all(type(record["seq"]) is int for record in batch.records)
    return batch


_UP = {"site": SITE_ID, "run": 1, "seq": 1, "at_ms": NOW_MS, "journal": JOURNAL_ID}
LINES = b"\n".join(json.dumps({"seq": seq, "at_ms": NOW_MS, "kind": "start"}).encode() for seq in (1, 2))


def checkpoint_over(lines, **changes):
    head = reduce(lambda previous, line: digest(previous + line), lines.split(b"\n"), bytes(32))
    return pack({"site": SITE_ID, "journal": JOURNAL_ID, "last_seq": 2, "head": head} | changes)


def journal_of(lines, checkpoint=None):
    checkpoint = sealed("checkpoint", checkpoint_over(lines) if checkpoint is None else checkpoint)
    return pack(_UP | {"previous": bytes(32), "records": zlib.compress(lines), "checkpoint": checkpoint})


def telemetry_of(lines):
    return pack(_UP | {"records": zlib.compress(lines)})


def report_of(**fields):
    return pack(_UP | {"number": 1, "proposal_digest": bytes(32), "outcome": "COMPLETED"} | fields)


def _up(shape, body):
    return _answer(opened_batch, shape, sealed(shape.NAME, body))


def _raw_and_signed(name, label, take, body, signer):
    yield f"{label}, raw", Target(take, sealed(name, body, signer))
    yield f"{label}, signed", Target(lambda data: take(sealed(name, data, signer)), body)


def _targets():
    for kind, draft in _DRAFTS.items():
        yield f"order under {kind}, raw", Target(partial(_down, "order"), draft.order())
        order = msgpack.unpackb(draft.order())
        for part, value in order.items():
            good = value if part == "proposal" else value["body"]
            yield f"order under {kind}, signed {part}", Target(partial(_order_with, kind, part), good)
    yield "renewal, raw", Target(partial(_down, "order"), _DRAFTS["envelope"].renewal())

    issued = {"site": SITE_ID, "issued_at_ms": NOW_MS}
    keys = [{"id": each.id, "role": each.role, "public_key": each.public_key} for each in EVERYONE]
    update = issued | {"version": 1}
    for name, label, signer, body in (
        ("revocation", "of a proposal", PLANE, issued | {"reason": "r", "proposal_digest": bytes(32)}),
        ("revocation", "of an envelope", ALICE, issued | {"reason": "r", "envelope_id": "e"}),
        ("revocation", "of all", PLANE, issued | {"reason": "r", "all": True}),
        ("ack", "", PLANE, issued | {"subject": bytes(32)}),
        ("time", "", PLANE, {"site": SITE_ID, "nonce": bytes(16), "now_ms": NOW_MS}),
        ("keys", "", ROOT, update | {"keys": keys, "root_threshold": 1, "lower_cutoff": True}),
        ("curves", "", ROOT, update | {"curves": {"battery": [[0, 1.0], [2, 0.5], [5.5, 0]]}}),
        ("time_reset", "", ROOT, update),
        ("model", "", ALICE, issued | {"digest": digest(b"onnx"), "size": 5, "manifest": _MANIFEST}),
        ("model_piece", "", PLANE, {"site": SITE_ID, "digest": bytes(32), "index": 1, "data": b"onnx"}),
        ("model_rollback", "", PLANE, issued | {"digest": bytes(32)}),
    ):
        yield from _raw_and_signed(name, f"{name} {label}".strip(), partial(_down, name), pack(body), signer)

    for shape, body in (
        (JournalBatch, journal_of(LINES)),
        (TelemetryBatch, telemetry_of(LINES)),
        (ExecutionReport, report_of(metered_kwh={"battery": [1.5, None]})),
    ):
        take = partial(_answer, opened_batch, shape)
        yield from _raw_and_signed(shape.NAME, shape.NAME, take, body, GATEWAY)
    yield "journal, lines", Target(lambda data: _up(JournalBatch, journal_of(data)), LINES)
    yield "telemetry, lines", Target(lambda data: _up(TelemetryBatch, telemetry_of(data)), LINES)
    checkpoint = checkpoint_over(LINES)
    yield "journal, checkpoint", Target(lambda data: _up(JournalBatch, journal_of(LINES, data)), checkpoint)
    take = partial(_answer, partial(open_checkpoint, public_key=GATEWAY.public_key))
    yield from _raw_and_signed("checkpoint", "checkpoint", take, checkpoint, GATEWAY)


TARGETS = dict(_targets())
