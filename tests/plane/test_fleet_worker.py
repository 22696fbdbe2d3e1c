"""What lets one worker serve many sites."""

import pytest
from sqlalchemy import select

from edge.plane.enrolment import enrol
from edge.plane.keys import Key, sign_body
from edge.plane.orders import or_now
from edge.plane.serving import worker
from edge.plane.serving.sending import find_due, repeat_now, take_for_sending
from edge.plane.serving.switchboard import Heard, Inbox, Switchboard
from edge.plane.settings import LiveSettings
from edge.plane.status import Status
from edge.plane.storage import outbox
from edge.plane.storage.books import Books
from edge.plane.storage.schema import notices, sites
from edge.protocol import topics
from edge.protocol.codec import digest, encode
from edge.protocol.messages import Receipt, Revocation
from edge.site.connection import Mqtt
from hil.bench import bare_mqtt
from hil.fleet.sites import make_site
from hil.processes import Broker, wait_for
from hil.site_file import Signers

NOW_MS = 1_800_000_000_000
URL = "mqtt://127.0.0.1"  # nothing connects to it


@pytest.fixture
def books(tmp_path):
    (tmp_path / "plane.toml").write_text("")
    books = Books(LiveSettings(tmp_path), lambda: NOW_MS)
    for path in (tmp_path / f"{site}.toml" for site in "abc"):
        enrol(books, path, make_site(path, Signers(), URL))
    yield books
    books.database.close()


def test_a_fault_at_one_site_undoes_only_its_own_part_of_a_turn(books):
    def work(desk):
        desk.update_site(heard_at_ms=1)
        assert desk.site_id != "b"

    one = worker.Worker(books, Mqtt(url=URL), Key())
    assert one._do([worker._Job(site, work) for site in "abc"]) == [True, False, True]
    with books.database.reading() as db:
        assert db.scalars(select(sites.c.heard_at_ms).order_by(sites.c.id)).all() == [1, None, 1]
        assert db.execute(select(notices.c.site, notices.c.cause)).all() == [("b", "fault")]


def test_what_waits_for_a_receipt_is_repeated_at_once_when_its_site_changes_hands(books):
    with books.desks(None) as (db, desks):
        revocations = [
            Revocation(site=desk.site_id, issued_at_ms=0, reason="No.", all=True) for desk in desks
        ]
        ids = outbox.post_revocations(list(zip(desks, revocations, strict=True)), "me")
        take_for_sending(db, ids, Key(), NOW_MS)
        outbox.update_message(desks[0], ids[0], answer="accepted", send_at_ms=None)
        assert find_due(db, NOW_MS, 0, 9) == []
        repeat_now(db, {"a", "b"}, NOW_MS)
        assert find_due(db, NOW_MS, 0, 9) == [ids[1]]
        assert find_due(db, NOW_MS, 1, 9) == [], "its receipt may be waiting unread"


def test_a_new_share_keeps_the_connection_and_brings_the_statuses_of_only_the_new_sites(mosquitto, tmp_path):
    broker, key = Broker(tmp_path), Key()
    board, public = (
        Switchboard(Mqtt(url=broker.url), Key(), lambda: or_now(None)),
        bytes.fromhex(key.public_hex),
    )
    try:
        broker.start()
        gateways = bare_mqtt.connect(broker.port)
        for site in "ab":
            gateways.publish(
                topics.up(site, "status"), encode(sign_body(status(site, 1).report, key)), retain=True
            )
        for share, new in (("a", "a"), ("ab", "b"), ("b", ""), ("ab", "a")):
            board.listen_to(dict.fromkeys(share, public))
            for site in new:
                assert wait_for(lambda: board.live.take(9), "a status")[0].report.site == site
        assert broker.log_path.read_text().count("New client connected") == 2
    finally:
        board.close()
        broker.kill()


def status(site, seq):
    return Heard(Status(site=site, run=1, seq=seq, at_ms=0, mode="SAFE", devices={}, permits=[]), b"", b"")


def receipt(seq, subject):
    return Heard(
        Receipt(site="a", run=1, seq=seq, at_ms=0, subject=digest(subject), result="accepted"), b"", b""
    )


def test_a_later_status_takes_the_place_of_one_that_waits_even_in_a_full_inbox():
    inbox = Inbox(capacity=2)
    for heard in (status("a", 1), status("b", 1), status("c", 1), status("a", 2)):
        inbox.put(heard)
    assert inbox.take(1) == [status("a", 2)]
    assert inbox.take(9) == [status("b", 1)]


def test_a_replay_does_not():
    inbox = Inbox(capacity=2)
    for heard in (status("a", 2), status("a", 1)):
        inbox.put(heard)
    assert inbox.take(9) == [status("a", 2)]


def test_only_a_receipt_for_the_same_message_takes_the_place_of_another():
    inbox = Inbox(capacity=9)
    for heard in (receipt(1, b"permit"), receipt(2, b"revocation"), receipt(3, b"permit")):
        inbox.put(heard)
    assert inbox.take(9) == [receipt(3, b"permit"), receipt(2, b"revocation")]
