"""Inputs and what is saved of them, with no daemon."""

import time
from contextlib import asynccontextmanager

import pytest

from edge.daemon.clock import Clock
from edge.daemon.recorder import Recorder
from edge.daemon.restrictions.inputs import Inputs
from edge.daemon.restrictions.saved import saved_restriction
from edge.field.driver import Driver
from edge.site.restrictions import UNRESTRICTED, Restriction
from edge.site.site import load_site
from edge.store import latches
from tests.field.support import PATIENT_S, in_event_loop
from tests.iec104.support import write_profile
from tests.site.support import assert_refused, write_files
from tests.stores import open_writer

POINTS = {
    "k1": {"address": 1, "type": "single"},
    "k2": {"address": 2, "type": "single"},
    "double": {"address": 3, "type": "double"},
}
RTU = {"kind": "meter", "profile": "rtu.toml", "url": "iec104://127.0.0.1", "stale_after_s": PATIENT_S}


def site_file(folder, **keys):
    write_profile(folder / "rtu.toml", {"points": POINTS})
    (folder / "state").mkdir(exist_ok=True)
    table = {"device": "rtu", "point": "k1", "max_export_kw": 48} | keys
    return write_files(folder, {"devices.rtu": RTU, "restrictions.a": table})


@asynccontextmanager
async def one_run(site):
    """Gives a function that takes a cycle's readings, and returns what is asked and whether it is lost."""
    driver, clock = Driver(site.devices["rtu"]), Clock(has_rtc=True)

    def read(**values):
        driver.values, driver.read_at_s = values, time.monotonic()
        inputs.follow()
        return inputs.standings["a"].restriction, bool(inputs.lost)

    with open_writer(site.state_dir) as writer:
        saved = latches.load_restrictions(site.state_dir)
        inputs = Inputs(site, {"rtu": driver}, saved, Recorder(writer, clock), clock)
        yield read
        await inputs.flush()


@pytest.mark.parametrize(
    ("k1", "change", "held"),
    [
        (0, {}, UNRESTRICTED),
        (1, {}, Restriction(48)),
        (1, {"max_export_kw": 24}, Restriction(24)),
        (0, {"point": "k2"}, Restriction(48)),
        (0, {"when": 0}, Restriction(48)),
        (0, {"max_export_kw": "value"}, Restriction(0)),
    ],
)
@in_event_loop
async def test_an_input_holds_what_it_said_only_while_its_table_means_the_same(tmp_path, k1, change, held):
    async with one_run(load_site(site_file(tmp_path))) as read:
        read(k1=k1)
    site = load_site(site_file(tmp_path, if_lost="hold", **change))
    assert saved_restriction(site) == held
    async with one_run(site) as read:
        assert read() == (held, True)


def test_a_double_point_needs_its_when(tmp_path):
    path = site_file(tmp_path, point="double")
    assert_refused(path, path, "restrictions.a.when is missing", "the one that restricts")


@pytest.mark.parametrize("neither", [0, 3])
@in_event_loop
async def test_a_double_point_that_is_neither_on_nor_off_lifts_nothing(tmp_path, neither):
    async with one_run(load_site(site_file(tmp_path, point="double", when=2))) as read:
        assert read(double=neither) == (Restriction(48), True)
        assert read(double=2) == read(double=neither) == (Restriction(48), False)
        assert read(double=1) == read(double=neither) == (UNRESTRICTED, False)
