"""The systemd unit's figures, against the limits in the code."""

from configparser import ConfigParser
from pathlib import Path
from types import SimpleNamespace

from edge.authority import roots
from edge.daemon import service
from edge.site.link import Link
from edge.site.site import Site

UNIT = ConfigParser(strict=False, interpolation=None)
UNIT.read(Path(__file__).parents[2] / "deploy/vpp-edge.service")


def largest(model, key):
    (bound,) = (each.le for each in model.model_fields[key].metadata if hasattr(each, "le"))
    return bound


def test_the_stop_timeout_outlasts_the_slowest_stop_that_root_keys_can_set():
    slowest = SimpleNamespace(
        longest_curve_s=roots._LONGEST_CURVE_S,
        cycle_s=largest(Site, "cycle_s"),
        longest_timeout_s=largest(Link, "timeout_s"),
    )
    assert UNIT.getint("Service", "TimeoutStopSec") > service.longest_stop_s(slowest)


def test_the_slowest_cycle_feeds_the_watchdog_in_time():
    watchdog_s = UNIT.getint("Service", "WatchdogSec")
    assert watchdog_s / service._FEEDS_A_TIMEOUT + 2 * largest(Site, "cycle_s") < watchdog_s
