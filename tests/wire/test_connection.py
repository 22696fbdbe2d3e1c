"""Mutual TLS, and coming back after a failure."""

import socket
from contextlib import contextmanager

import pytest
import trustme

from edge import plane
from edge.site.reading import BadFile
from edge.site.section import Address
from edge.uplink import mqtt
from edge.uplink.tls import client_context
from hil.processes import Broker
from tests.wire.depot import LiveDepot, open_depot_rig, wait_for, wall_ms
from tests.wire.messages import SITE_ID, Draft
from tests.wire.sender import PATIENCE_S

OUR_CA, OTHER_CA = trustme.CA(), trustme.CA()


def pem_files(folder, name, trusts, issuer):
    """The authority, the certificate and the key."""
    paths = [folder / f"{name}.{suffix}" for suffix in ("ca", "crt", "key")]
    certificate = issuer.issue_cert(name)
    for pem, path in zip(
        (trusts.cert_pem, certificate.cert_chain_pems[0], certificate.private_key_pem), paths, strict=True
    ):
        pem.write_to_path(path)
    return paths


def tls_broker(folder, name="127.0.0.1"):
    ca, certificate, key = pem_files(folder, name, OUR_CA, OUR_CA)
    return Broker(folder, f"cafile {ca}\ncertfile {certificate}\nkeyfile {key}\nrequire_certificate true\n")


@contextmanager
def running(broker):
    try:
        broker.start()
        yield broker
    finally:
        broker.kill()


@contextmanager
def connection_to(port, tls=None, on_message=lambda _topic, _payload: None):
    connection = mqtt.MqttConnection(Address("mqtt", "127.0.0.1", port), tls, "", ["echo"], on_message)
    connection.start()
    try:
        yield connection
    finally:
        connection.stop()


def test_an_order_reaches_the_battery_over_mutual_tls(mosquitto, tmp_path):
    broker = tls_broker(tmp_path)
    url = f"mqtts://127.0.0.1:{broker.port}"
    files = map(str, pem_files(tmp_path, "gateway", OUR_CA, OUR_CA))
    settings = {"url": url, **dict(zip(("ca_file", "cert_file", "key_file"), files, strict=True))}
    with open_depot_rig(tmp_path, broker, mqtt=settings) as rig:
        rig.daemon.start()
        broker.start()
        tls = client_context(*pem_files(tmp_path, "plane", OUR_CA, OUR_CA))
        with plane.Link(url, SITE_ID, rig.daemon.status()["gateway_key"], tls) as link:
            assert link.send_order(Draft(wall_ms(), 30).order(), PATIENCE_S).result == "accepted"
        LiveDepot(rig, sender=None).settle(30)


@pytest.mark.parametrize(
    ("broker_name", "trusts", "issuer", "complaint"),
    [
        ("127.0.0.1", OTHER_CA, OUR_CA, "CERTIFICATE_VERIFY_FAILED"),
        ("broker.invalid", OUR_CA, OUR_CA, "mismatch"),
        ("127.0.0.1", OUR_CA, OTHER_CA, ""),  # the wording depends on when the broker's alert is read
    ],
    ids=["a broker of another authority", "a broker with another name", "a client of another authority"],
)
def test_there_is_no_link_with(mosquitto, tmp_path, broker_name, trusts, issuer, complaint):
    tls = client_context(*pem_files(tmp_path, "gateway", trusts, issuer))
    with running(tls_broker(tmp_path, broker_name)) as broker, connection_to(broker.port, tls) as connection:
        assert complaint in wait_for(lambda: connection.problem, "the attempt to fail")
        assert not connection.subscribed.is_set()
    assert "New client connected" not in broker.log_path.read_text()


def test_a_key_that_does_not_fit_its_certificate_is_named(tmp_path):
    ca, certificate, _ = pem_files(tmp_path, "gateway", OUR_CA, OUR_CA)
    with pytest.raises(BadFile, match=r"gateway\.crt: does not load .*other\.key"):
        client_context(ca, certificate, pem_files(tmp_path, "other", OUR_CA, OUR_CA)[2])


@pytest.mark.parametrize(("failures", "longest_s"), [(0, 0.5), (1, 1), (5, 16), (6, 30), (10**6, 30)])
def test_the_delay_doubles_up_to_30_s_with_jitter(failures, longest_s):
    delays_s = [mqtt.retry_delay_s(failures) for _ in range(1000)]
    assert 0.5 * longest_s <= min(delays_s) < 0.6 * longest_s
    assert 0.9 * longest_s < max(delays_s) <= longest_s


@pytest.fixture
def failure_counts(monkeypatch):
    """What each delay was asked for. The delays themselves are cut short."""
    counts = []
    monkeypatch.setattr(mqtt, "retry_delay_s", lambda failures: counts.append(failures) or 0.02)
    return counts


def test_it_backs_off_until_a_connection_has_been_steady(mosquitto, tmp_path, monkeypatch, failure_counts):
    monkeypatch.setattr(mqtt, "_STEADY_AFTER_S", 3600)
    broker = Broker(tmp_path)
    with connection_to(broker.port) as connection:
        wait_for(lambda: len(failure_counts) >= 3, "three attempts")
        for steady_after_s in (3600, 0):
            counts = list(failure_counts)
            assert counts == list(range(1, len(counts) + 1))
            with running(broker):
                assert connection.subscribed.wait(PATIENCE_S)
                monkeypatch.setattr(mqtt, "_STEADY_AFTER_S", steady_after_s)
                lost_at = len(failure_counts)
            wait_for(lambda seen=lost_at: len(failure_counts) > seen, "the loss to be noticed")
    assert failure_counts[lost_at] == 0


def test_it_gives_up_on_a_broker_that_never_confirms_a_subscription(monkeypatch, failure_counts):
    monkeypatch.setattr(mqtt, "_SUBSCRIBE_PATIENCE_S", 0.1)
    connack = b"\x20\x02\0\0"
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        connection_to(server.getsockname()[1]) as connection,
        server.accept()[0] as client,
    ):
        client.sendall(connack)
        assert "did not confirm" in wait_for(lambda: connection.problem, "it to give up")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_it_comes_back_after_a_callback_has_raised(mosquitto, tmp_path, failure_counts):
    payloads = []

    def take(_topic, payload):
        payloads.append(payload)
        if len(payloads) == 1:
            raise RuntimeError

    with running(Broker(tmp_path)) as broker, connection_to(broker.port, on_message=take) as connection:
        wait_for(lambda: connection.publish("echo", b"x") or len(payloads) > 1, "a second message")
    assert failure_counts[0] <= 1
