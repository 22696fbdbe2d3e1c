"""A device's url, and the devices that share one."""

from types import SimpleNamespace

import pytest

from edge.site.bus import SerialAddress, check_buses, parse_device_url
from edge.site.section import Address, Contradiction

BY_PATH = "/dev/serial/by-path/pci-0000:00:14.0-usb-0:2:1.0-port0"
URLS = {
    "modbus-tcp://Meter.invalid": Address("modbus-tcp", "meter.invalid", 502),
    " MODBUS-TCP://[::1]:1502/ ": Address("modbus-tcp", "::1", 1502),
    "modbus-rtu-tcp://127.0.0.1:8899": Address("modbus-rtu-tcp", "127.0.0.1", 8899),
    "iec104://127.0.0.1": Address("iec104", "127.0.0.1", 2404),
    "modbus-rtu:///dev/ttyUSB0": SerialAddress("/dev/ttyUSB0", 9600, "N", 1),
    "Modbus-RTU:///dev/ttyS1?stop_bits=2&Parity=even&baud=19200": SerialAddress("/dev/ttyS1", 19200, "E", 2),
    f"modbus-rtu://{BY_PATH}?parity=o": SerialAddress(BY_PATH, 9600, "O", 1),
    "modbus-rtu:///dev/a b%3F": SerialAddress("/dev/a b?"),
}


@pytest.mark.parametrize(("url", "address"), URLS.items())
def test_a_url_gives_its_address_and_the_address_a_url_that_gives_it_again(url, address):
    assert parse_device_url(url) == address
    assert parse_device_url(str(address)) == address


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("/dev/ttyUSB0", "modbus-rtu:///dev/ttyUSB0"),
        ("modbus-rtu://dev/ttyUSB0", "with three slashes"),
        ("modbus-rtu://127.0.0.1:502", "modbus-rtu-tcp://HOST:PORT"),
        ("modbus-rtu://[", "with three slashes"),
        ("modbus-rtu:///dev/tty%00", "does not name a serial port"),
        ("modbus-rtu-tcp://127.0.0.1", "modbus-rtu-tcp://HOST:PORT"),
        ("modbus-tcp://127.0.0.1:0", "is not an address"),
        ("modbus-tcp://127.0.0.1?baud=9600", "is not an address"),
        ("modbus-rtu:///dev/ttyS0?baud=96", "from 300 to 1000000"),
        ("modbus-rtu:///dev/ttyS0?baud=9,600", "a whole number"),
        ("modbus-rtu:///dev/ttyS0?parity=", "N, E or O"),
        ("modbus-rtu:///dev/ttyS0?stop_bits=1.5", "1 or 2"),
        ("modbus-rtu:///dev/ttyS0?baudrate=9600", "unknown setting 'baudrate'; use baud"),
        ("modbus-rtu:///dev/ttyS0?baud=9600&baud=19200", "gives baud twice"),
        (502, "is not an address"),
    ],
)
def test_a_bad_url_is_told_the_mend(url, complaint):
    with pytest.raises(ValueError, match=complaint):
        parse_device_url(url)


def check(first_url, second_url, unit=2):
    first = SimpleNamespace(url=parse_device_url(first_url), unit=1)
    check_buses({"a": first, "b": SimpleNamespace(url=parse_device_url(second_url), unit=unit)})


@pytest.mark.parametrize(
    ("first", "second", "complaint"),
    [
        ("modbus-rtu://{}/tty", "modbus-rtu://{}/tty?baud=19200", "with other line settings"),
        ("modbus-rtu://{}/tty", "modbus-rtu://{}/by-id", "by another path"),
        ("modbus-tcp://127.0.0.1", "modbus-rtu-tcp://127.0.0.1:502", "with another protocol"),
    ],
)
def test_one_bus_has_one_url(tmp_path, first, second, complaint):
    (tmp_path / "by-id").symlink_to("tty")
    check(first.format(tmp_path), first.format(tmp_path))
    with pytest.raises(Contradiction, match=f"of devices.a {complaint}; give both one url") as refusal:
        check(first.format(tmp_path), second.format(tmp_path))
    assert refusal.value.key == "devices.b.url"


@pytest.mark.parametrize("url", ["modbus-rtu:///dev/ttyS0", "modbus-rtu-tcp://127.0.0.1:8899"])
def test_unit_0_is_refused_only_where_it_is_a_broadcast(url):
    check(url, "modbus-tcp://127.0.0.1", unit=0)
    with pytest.raises(Contradiction, match="every device at once") as refusal:
        check(url, url, unit=0)
    assert refusal.value.key == "devices.b.unit"
