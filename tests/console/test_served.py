"""The routes and the log of one real daemon. The last tests restart it."""

import json
import os
import re
import signal
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families
from pytest import approx

from edge import plane
from edge.console.server import MAX_CONNECTIONS, MAX_HEAD_BYTES
from hil.processes import free_port
from tests.console.support import (
    BATTERY,
    BUS,
    EXPORT_LIMIT_KW,
    STEP_S,
    STEPS_KW,
    answered,
    console_url,
    fetch,
    order_for,
    snapshot,
    watched_site,
)
from tests.operating.support import edge, edge_json, send, site_without_broker, wait_for

pytestmark = pytest.mark.lasts(25)

MANUAL = Path(__file__).parents[2] / "docs" / "console.md"
ROUTES = ["/", "/static/main.js", "/snapshot.json", "/metrics", "/healthz"]


@pytest.fixture(scope="module")
def rig(mosquitto, tmp_path_factory):
    with watched_site(tmp_path_factory.mktemp("site"), "--log-format", "json") as rig:
        yield rig


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=30)


def metrics(url):
    return list(text_string_to_metric_families(answered(url, "/metrics").text))


def log_of(rig):
    """Whole lines alone, since the daemon may be writing one."""
    return [json.loads(line) for line in rig.daemon.log_path.read_text().split("\n")[:-1]]


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_the_status_gives_the_address(rig):
    assert edge_json("status", rig.site_path)["console"] == {"url": rig.url, "error": None}
    assert f"Console: {rig.url}\n" in edge("status", rig.site_path).stdout


@pytest.mark.parametrize("path", ROUTES)
def test_a_route_answers_to_our_names_alone_and_is_read_only(rig, path):
    ours = answered(rig.url, path)
    foreign = fetch(rig.url, path, host="elsewhere.example")
    posted = fetch(rig.url, path, "POST")
    assert (foreign.status, posted.status) == (403, 405)
    assert "yard" not in foreign.text
    for reply in (ours, foreign, posted):
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        assert "default-src 'none'; script-src 'self';" in reply.headers["Content-Security-Policy"]


def test_a_listed_name_is_answered(rig):
    assert fetch(rig.url, "/", host="gateway.example:443").status == 200


@pytest.mark.parametrize("path", ["/absent", "/static/", "/static/../routes.py", "/static/%2e%2e/routes.py"])
def test_only_the_pages_own_files_are_served(rig, path):
    assert fetch(rig.url, path).status == 404


@pytest.mark.parametrize(
    ("request_text", "status"),
    [
        ("GET / HTTP/1.0\r\n\r\n", 403),
        ("GET / HTTP/1.1\r\nHost: localhost\r\nHost: elsewhere.example\r\n\r\n", 403),
        ("<b>\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nHost: localhost\r\nCookie: ".ljust(MAX_HEAD_BYTES + 1, "x"), 431),
        ("HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n", 200),
    ],
    ids=["no host", "two hosts", "junk", "too large", "head"],
)
def test_an_unusual_request_gets_no_markup(rig, request_text, status):
    with connect(rig.url) as connection:
        connection.sendall(request_text.encode())
        reply = connection.makefile("rb").read()
    assert reply.startswith(b"HTTP/1.0 %d " % status)
    assert b"<" not in reply


def test_stuck_clients_hold_up_neither_the_health_check_nor_the_uplink(rig):
    def threads():
        return len(list(Path(f"/proc/{uplink_pid}/task").iterdir()))

    uplink_pid = rig.daemon.status()["uplink_pid"]
    threads_before = threads()
    with ExitStack() as cleanup:
        for _ in range(3 * MAX_CONNECTIONS):
            cleanup.enter_context(connect(rig.url)).sendall(b"GET / HT")
        assert fetch(rig.url, "/").status == 200
        assert threads() <= threads_before + MAX_CONNECTIONS + 2  # one or two may be ending
        assert answered(rig.url, "/healthz").text == "ok\n"
        assert send(rig, order_for(rig, rig.proposal)).result == "accepted"
    assert rig.daemon.status()["uplink_pid"] == uplink_pid


def test_the_uplink_has_not_loaded_numpy(rig):
    status = rig.daemon.status()
    maps = [Path(f"/proc/{status[key]}/maps").read_text() for key in ("pid", "uplink_pid")]
    assert ["numpy" in each for each in maps] == [True, False]


def test_the_chart_has_the_past_the_limits_and_the_steps_ahead(rig):
    chart = snapshot(rig.url, BATTERY)["chart"]
    assert (chart["planned_kw"][-1], chart["min_kw"][-1], chart["max_kw"][-1]) == (STEPS_KW[0], -95, 95)
    assert chart["actual_kw"][-1] == approx(EXPORT_LIMIT_KW + 30, abs=3)
    starts_s, values_kw = zip(*chart["ahead"], strict=True)
    assert values_kw == (*STEPS_KW, None)
    assert starts_s[2] - starts_s[1] == approx(STEP_S)


def test_the_metrics_are_in_base_units_and_leave_out_what_is_unknown(rig):
    values = {
        (sample.name, *sample.labels.values()): sample.value
        for family in metrics(rig.url)
        for sample in family.samples
    }
    assert (values["edge_mode", "PLAN"], values["edge_mode", "SAFE"], values["edge_link_up",]) == (1, 0, 1)
    assert values["edge_grid_power_watts",] == approx(1000 * EXPORT_LIMIT_KW, abs=3000)
    assert values["edge_device_state_of_charge_ratio", BATTERY] == approx(0.5, abs=0.01)
    assert 1 < values["edge_bus_voltage_ratio", BUS] < 1.02
    assert (values["edge_switch_closed", "main"], values["edge_switch_closed", "spare"]) == (1, 0)
    assert values["edge_verdicts_total", "export_limit", "correct"] >= 1
    assert values["edge_step_duration_seconds_count",] == values["edge_cycles_total",]
    expires_at_ms = rig.daemon.status()["plans"][0]["expires_at_ms"]
    assert values["edge_permit_expiry_timestamp_seconds", rig.proposal_digest] == approx(
        expires_at_ms / 1000, abs=0.01
    )
    assert {key[0]: value for key, value in values.items() if key[1:] == ("mute",)}.keys() == {
        "edge_device_up",
        "edge_device_setpoint_watts",
        "edge_device_failed_requests_total",
    }


def test_the_manual_lists_the_metrics_that_are_served(rig):
    served = {
        family.name + "_total" * (family.type == "counter"): (
            family.type,
            {label for sample in family.samples for label in sample.labels},
        )
        for family in metrics(rig.url)
    }
    rows = re.findall(r"^\| `(edge_\w+)` \| (\w+) \|(.*?)\|", MANUAL.read_text(), re.MULTILINE)
    assert {name: (kind, set(re.findall(r"\w+", labels))) for name, kind, labels in rows} == served


def test_health_fails_while_control_is_frozen_and_returns_with_it(rig):
    with frozen(rig.daemon.process.pid):
        reply = wait_for(lambda: (reply := fetch(rig.url, "/healthz")).status != 200 and reply, "ill health")
    assert (reply.status, reply.text) == (503, "control does not answer\n")
    assert answered(console_url(rig.daemon), "/healthz").text == "ok\n"


def test_each_line_about_a_plan_carries_its_digest(rig):
    order = order_for(rig, rig.proposal)
    revocation = plane.revoke(rig.site_id, rig.signers.permit, reason="two\nlines", proposal=rig.proposal)
    rig.daemon.wait_for_link()
    with rig.link() as link:
        assert link.send_revocation(revocation).result == "accepted"
    assert send(rig, order).reason == "revoked"

    def events():
        return {line["event"] for line in log_of(rig) if line.get("proposal_digest") == rig.proposal_digest}

    wait_for(lambda: "report" in events(), "the report")
    assert events() == {"admission", "mode", "revocation", "ended", "refusal", "report"}


def test_a_lost_broker_is_not_ill_health(rig):
    rig.broker.kill()
    url = console_url(rig.daemon)
    wait_for(lambda: not snapshot(url)["link"]["connected"], "the link to be missed")
    assert answered(url, "/healthz").text == "ok\n"


def test_after_a_restart_onto_a_taken_port_control_goes_on_and_logs_json_until_the_port_is_free(rig):
    def complaints():
        return [line for line in log_of(rig) if "cannot listen" in line["message"]]

    port = free_port()
    rig.site_path.write_text(rig.site_path.read_text().replace('"127.0.0.1:0"', f'"127.0.0.1:{port}"'))
    with socket.create_server(("127.0.0.1", port)):
        assert edge_json("restart", rig.site_path)["run"] == 2
        error = wait_for(lambda: rig.daemon.status()["console"]["error"], "the error")
        assert error == f"cannot listen at http://127.0.0.1:{port}: Address already in use"
        cycles = rig.daemon.status()["cycles"]
        wait_for(lambda: rig.daemon.status()["cycles"] > cycles + 25, "a second try")
    assert answered(console_url(rig.daemon), "/healthz").text == "ok\n"
    status = rig.daemon.status()
    assert status["console"] == {"url": f"http://127.0.0.1:{port}/", "error": None}
    assert [line["pid"] for line in complaints()] == [status["uplink_pid"]]
    assert [line["run"] for line in log_of(rig) if line.get("event") == "start"] == [1, 2]


def test_a_console_that_is_disabled_does_not_listen(tmp_path):
    port = free_port()
    with site_without_broker(tmp_path, console={"enabled": False, "listen": f"127.0.0.1:{port}"}) as rig:
        rig.daemon.start()
        wait_for(lambda: rig.daemon.status()["link"]["error"], "the uplink to have started")
        assert rig.daemon.status()["console"] is None
        with pytest.raises(ConnectionRefusedError):
            connect(f"http://127.0.0.1:{port}")
