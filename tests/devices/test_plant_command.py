"""`edge hil plant` on the site file that `edge init` writes, moved to free ports."""

import json
import re
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest
from click.testing import CliRunner
from pytest import approx

from edge.cli import main
from edge.site.site import load_site
from hil import stand_in
from hil.processes import EDGE, free_port, wait_for

pytestmark = pytest.mark.lasts(10)


def edge(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments])


@pytest.fixture
def site(tmp_path):
    assert edge("init", tmp_path).exit_code == 0
    path = tmp_path / "site.toml"
    path.write_text(re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda _: str(free_port()), path.read_text()))
    return path


@pytest.fixture
def without_sockets(monkeypatch):
    """Should a refusal fail, the address in the file is still never used."""
    for name in ("serve_buses", "socket", "Broker"):
        monkeypatch.setattr(stand_in, name, None)


def change(site, old, new):
    assert str(old) in site.read_text()
    site.write_text(site.read_text().replace(str(old), new))


@contextmanager
def plant(site, *options):
    log = site.with_name("plant.log")
    with log.open("w") as printed:
        process = subprocess.Popen([*EDGE, "hil", "plant", site, *options], stdout=printed, stderr=printed)
    try:
        wait_for(lambda: process.poll() is not None or " kW" in log.read_text(), "the plant", 60)
        assert process.poll() is None, log.read_text()
        yield process, log
    finally:
        process.kill()
        process.wait()


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex((url.host, url.port)) == 0


def test_the_gateway_reads_the_conditions_that_the_options_set(site):
    urls = {name: device.url for name, device in load_site(site).devices.items()}
    change(site, urls["load"], f"modbus-rtu-tcp://localhost:{urls['load'].port}")
    change(site, "safe_kw = 0  # on a stop", "safe_kw = 100  # on a stop")
    with plant(site, "--soc", "battery=73", "--sun-pct", "20", "--base-kw", "-15") as (_, log):
        result = edge("read", site, "--json")
    assert result.exit_code == 0, result.output
    read = json.loads(result.stdout)
    powers_kw = {name: points["p_kw"] for name, points in read.items()}
    assert powers_kw == approx({"meter": 30 - 40 - 15, "battery": 0, "pv": 30, "load": -40})
    assert read["battery"]["soc_pct"] == approx(73)
    assert log.read_text().endswith("battery    0.0  pv   30.0  load  -40.0  grid  -25.0 kW\n")
    assert log.read_text().count(" kW") == 1, "nothing changed, so nothing more is printed"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_plant_and_its_broker(site, number):
    loaded = load_site(site)
    urls = [loaded.mqtt.url, *(device.url for device in loaded.devices.values())]
    with plant(site, "--broker") as (process, _):
        assert all(map(is_listening, urls))
        process.send_signal(number)
        assert process.wait(15) == 0
    assert not any(map(is_listening, urls))


@pytest.mark.parametrize(
    "url",
    [
        "modbus-tcp://192.0.2.1:502",
        "modbus-tcp://0.0.0.0:502",
        "modbus-tcp://pv.invalid:502",
        "modbus-rtu://{tty}",
    ],
)
@pytest.mark.usefixtures("without_sockets")
def test_a_device_that_is_not_on_loopback_is_refused(site, url):
    change(site, load_site(site).devices["pv"].url, url := url.format(tty=site.with_name("tty")))
    result = edge("hil", "plant", site)
    assert result.exit_code == 2
    assert f"devices.pv.url is {url}" in result.stderr
    assert "served only on loopback" in result.stderr
    assert not result.stdout


@pytest.mark.usefixtures("without_sockets")
def test_no_broker_is_started_for_another_host(site):
    change(site, f'"{load_site(site).mqtt.url}"', '"mqtt://broker.invalid:1883"\nallow_plaintext = true')
    result = edge("hil", "plant", site, "--broker")
    assert result.exit_code == 2
    assert "mqtt.url is mqtt://broker.invalid:1883" in result.stderr


def test_a_port_that_is_taken_is_named(site):
    loaded = load_site(site)
    for url, said in (
        (loaded.mqtt.url, f"No broker can be started at {loaded.mqtt.url}"),
        (loaded.devices["pv"].url, f"pv cannot be served on 127.0.0.1, port {loaded.devices['pv'].url.port}"),
    ):
        with socket.create_server((url.host, url.port)):
            result = edge("hil", "plant", site, "--broker")
        assert result.exit_code == 1
        assert said in result.stderr


@pytest.mark.parametrize(
    "option", [("--soc", "101"), ("--soc", "pv=50"), ("--sun-pct", "-1"), ("--base-kw", "nan")]
)
def test_a_condition_that_cannot_be_is_refused(site, option):
    result = edge("hil", "plant", site, *option)
    assert result.exit_code == 2
    assert option[0] in result.stderr


def test_its_meter_shows_the_truth_from_the_first_moment(site):
    settled = stand_in.StandIn(site).plant({}, sun_pct=40, base_kw=-30)
    assert settled.grid_kw != approx(-30, abs=5)  # so the units' powers must have come through
    assert settled.meters[settled.grid_meter].readings["p_kw"] == approx(settled.grid_kw, abs=0.5)
