"""The public `edge.plane`: what it builds, how `Link` sends it, and the example in its page."""

import json
import re
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgpack
import paho.mqtt.client as paho
import pytest
from click.testing import CliRunner

from edge import plane
from edge.cli import main
from hil.processes import Broker
from tests.wire.depot import NOW_MS, PaperGateway, open_depot, paper_site, trust, wait_for
from tests.wire.messages import SITE_ID, STRANGER, Signer, digest, opened, signed
from tests.wire.sender import PATIENCE_S

APPROVER, PERMITTER = plane.Key(), plane.Key()
TRUST = trust() | {
    "keys": [
        {"id": "dispatcher", "role": "approver", "public_key": APPROVER.public_hex},
        {"id": "plane", "role": "permit", "public_key": PERMITTER.public_hex},
    ]
}
LIMITS = {"battery": plane.Limit(min_kw=-50, max_kw=50)}
GATEWAY = Signer("gateway", "gateway")


@pytest.fixture
def gateway():
    return PaperGateway(paper_site(trust=TRUST))


def proposal_of(p_kw, **options):
    values = {"battery": {"p_kw": [p_kw, None]}}
    return plane.propose(SITE_ID, values, agent="optimiser", step_s=900, now_ms=NOW_MS, **options)


def test_a_saved_key_is_private_and_never_replaced(tmp_path):
    path = tmp_path / "permit.key"
    PERMITTER.save(path)
    with pytest.raises(FileExistsError):
        plane.Key().save(path)
    assert plane.Key.load(path).public_hex == PERMITTER.public_hex
    assert path.stat().st_mode & 0o077 == 0
    assert path.read_text().strip() not in repr(PERMITTER)


def test_an_order_reads_as_the_protocol_says_and_ends_with_its_grant(gateway):
    proposal = proposal_of(30)
    grant = plane.approve(proposal, LIMITS, APPROVER, valid_s=100, now_ms=NOW_MS)
    narrower = {"battery": plane.Limit(min_kw=0, max_kw=5)}
    payload = plane.permit(
        proposal,
        grant,
        PERMITTER,
        run_s=60,
        hold_s=600,
        limits=narrower,
        on_violation="reject",
        now_ms=NOW_MS,
    )
    order = msgpack.unpackb(payload)
    assert opened("permit", msgpack.packb(order["permit"]), bytes.fromhex(PERMITTER.public_hex)) == {
        "site": SITE_ID,
        "proposal_digest": digest(order["proposal"]),
        "grant_digest": digest(order["grant"]["body"]),
        "issued_at_ms": NOW_MS,
        "expires_at_ms": NOW_MS + 60_000,
        "hold_until_ms": NOW_MS + 100_000,
        "effect_limits": {"battery": {"min_kw": 0, "max_kw": 5}},
        "on_violation": "reject",
    }
    assert msgpack.unpackb(proposal)["payload"] == {
        "start_ms": NOW_MS,
        "step_ms": 900_000,
        "series": [{"target": "battery", "quantity": "p_kw", "values": [30, None], "source": 0}],
    }
    assert gateway.order(payload) == "accepted"


@pytest.mark.parametrize("what", ["proposal", "envelope_id", "everything"])
def test_an_envelope_lets_the_permit_key_act_alone_until_it_is_revoked(gateway, what):
    envelope = plane.grant_envelope(
        SITE_ID, "e", LIMITS, APPROVER, timescales=["INTRADAY"], valid_s=3600, total_kw=40, now_ms=NOW_MS
    )
    inside, outside = proposal_of(40, envelope_id="e"), proposal_of(41, envelope_id="e")
    orders = [plane.permit(each, envelope, PERMITTER, run_s=60, now_ms=NOW_MS) for each in (inside, outside)]
    assert list(map(gateway.order, orders)) == ["accepted", "outside_scope"]
    subject = {what: {"proposal": inside, "envelope_id": "e", "everything": True}[what]}
    assert gateway.revoke(plane.revoke(SITE_ID, APPROVER, reason="", now_ms=NOW_MS, **subject)) == "accepted"
    assert gateway.order(orders[0]) == "revoked"


def test_what_a_gateway_would_find_malformed_is_not_built():
    with pytest.raises(ValueError, match="finite"):
        proposal_of(float("nan"))
    with pytest.raises(ValueError, match="exactly one"):
        plane.revoke(SITE_ID, PERMITTER, reason="")
    with pytest.raises(ValueError, match="TLS"):
        plane.Link("mqtts://127.0.0.1", SITE_ID, GATEWAY.public_key.hex())


def receipt(seq, reason=None, signer=GATEWAY, name="receipt", **fields):
    body = {"site": SITE_ID, "run": 1, "seq": seq, "at_ms": NOW_MS, "subject": digest(b"order")}
    body |= {"result": "refused", "reason": reason} if reason else {"result": "accepted"}
    return msgpack.packb(signed(name, msgpack.packb(body | fields), [signer]))


@pytest.fixture(scope="module")
def broker(mosquitto, tmp_path_factory):
    broker = Broker(tmp_path_factory.mktemp("broker"))
    broker.start()
    yield broker
    broker.kill()


@contextmanager
def scripted_link(broker, *answers):
    """A link to a stand-in gateway, which meets each sending with the next list of payloads."""
    script, subscribed = iter(answers), threading.Event()

    def answer(*_):
        for payload in next(script, []):
            client.publish(f"edge/v1/{SITE_ID}/up/receipt", payload, qos=1)

    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_message, client.on_subscribe = answer, lambda *_: subscribed.set()
    client.connect("127.0.0.1", broker.port)
    client.subscribe(f"edge/v1/{SITE_ID}/down/order", qos=1)
    client.loop_start()
    try:
        assert subscribed.wait(PATIENCE_S)
        with plane.Link(broker.url, SITE_ID, GATEWAY.public_key.hex()) as link:
            yield link
    finally:
        client.disconnect()
        client.loop_stop()


def test_a_link_repeats_until_the_answer_is_final(broker):
    with scripted_link(broker, [], [receipt(1, "busy")], [receipt(2, later_key=1)]) as link:
        assert link.send_order(b"order", PATIENCE_S).seq == 2


def test_a_link_believes_only_its_gateways_receipt_for_this_message(broker):
    false_answers = [
        b"junk",
        receipt(1, signer=STRANGER),
        receipt(2, signer=Signer("gateway", "gateway", forged=True)),
        receipt(3, name="status"),
        receipt(4, site="elsewhere"),
        receipt(5, subject=bytes(32)),
    ]
    with scripted_link(broker, [*false_answers, receipt(6, "revoked")]) as link:
        assert link.send_order(b"order", PATIENCE_S).reason == "revoked"


def test_a_link_ignores_a_replayed_receipt(broker):
    with scripted_link(broker, [receipt(7)], [receipt(7), receipt(1, "revoked", run=2)]) as link:
        link.send_order(b"order", PATIENCE_S)
        assert link.send_order(b"order", PATIENCE_S).reason == "revoked"


def test_a_link_that_runs_out_of_time_returns_the_last_answer(broker):
    def send():
        with suppress(TimeoutError):  # a busy machine may bring no answer in so short a time
            return link.send_order(b"order", timeout_s=0.3)

    with scripted_link(broker, *([receipt(seq, "busy")] for seq in range(1, 200))) as link:
        assert wait_for(send, "an answer").reason == "busy"


def test_a_link_with_no_answer_times_out(broker):
    with scripted_link(broker) as link, pytest.raises(TimeoutError, match=SITE_ID):
        link.send_order(b"order", timeout_s=0.2)


def test_the_example_in_the_docs_moves_the_battery_and_lets_it_go(mosquitto, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "plane.md").read_text()
    send, revoke, _switch, collect, *_ = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    public_keys = json.loads(CliRunner().invoke(main, ["init", "depot", "--json"]).stdout)["public_keys"]
    keys = [{"id": role, "role": role, "public_key": key} for role, key in public_keys.items()]
    names = {}
    with open_depot(tmp_path / "depot", trust=trust() | {"keys": keys}) as depot:
        exec(send.replace("mqtt://127.0.0.1:1883", depot.broker.url), names)
        depot.settle(40)
        exec(revoke, names)
        depot.settle(0)
        exec(collect, names)
    with closing(names["archive"]) as archive:
        (report,) = archive.execute("SELECT record FROM records WHERE stream = 'report'").fetchone()
    assert json.loads(report)["cause"] == "revoked"
