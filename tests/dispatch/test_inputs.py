"""The manual's ripple-control receiver, read by a running daemon."""

import pytest

from tests.dispatch.support import (
    FREE_KW,
    IMPORT_PCT,
    K2,
    K3,
    RUN,
    records,
    site_with_receiver,
    standing,
    wait_for_grid,
)
from tests.operating.support import (
    SAFE_KW,
    edge,
    forget_writes,
    setpoints_kw,
    wait_for,
    wait_for_setpoints,
    wait_for_writes,
)

AT_REST = {"import_cap": (None, 200, False)}
ALL_ON = {"sixty_pct": (48, None, False), "thirty_pct": (24, None, False), "trip": (None, None, True)}


def rest(receiver):
    receiver.discretes.update({K2: 0, K3: 0, RUN: 1})
    receiver.words[IMPORT_PCT] = 100
    receiver.misbehave = lambda request: None


def unplug(receiver):
    receiver.misbehave = lambda request: request.exception(11)


def wait_until_standing(rig, expected):
    wait_for(lambda: standing(rig) == expected, expected)


@pytest.fixture(scope="module")
def _shared_rig(tmp_path_factory):
    with site_with_receiver(tmp_path_factory.mktemp("site")) as rig:
        rest(rig.receiver)
        rig.daemon.start()
        yield rig


@pytest.fixture
def rig(_shared_rig):
    rest(_shared_rig.receiver)
    wait_until_standing(_shared_rig, AT_REST)
    return _shared_rig


def test_the_tightest_closed_contact_governs(rig):
    for k2, k3, grid_kw in (1, 0, 48), (1, 1, 24), (1, 0, 48), (0, 0, FREE_KW):
        rig.receiver.discretes.update({K2: k2, K3: k3})
        wait_for_grid(rig, grid_kw)
    wait_for(lambda: records(rig, "restriction", source="sixty_pct", max_export_kw=None), "the last record")
    assert [it["max_export_kw"] for it in records(rig, "restriction", source="thirty_pct")][-2:] == [24, None]


def test_an_open_contact_stops_the_site_and_no_command_lifts_that(rig):
    rig.receiver.discretes[RUN] = 0
    wait_for_setpoints(rig.plant, SAFE_KW)
    for flags in [], ["--dispatch"]:
        assert "Still restricted by trip" in edge("release", rig.site_path, *flags).stdout
    assert rig.daemon.status()["mode"] == "STOP"
    rig.receiver.discretes[RUN] = 1
    wait_for_grid(rig, FREE_KW)


def test_one_lost_reply_changes_nothing(rig):
    def failures():
        return rig.daemon.status()["meters"]["receiver"]["failed_requests"]

    before, failed = records(rig, "restriction", source="trip", stop=True), failures()
    rig.receiver.misbehave_once(
        lambda request: request.exception(11), on=lambda request: request.function == 2
    )
    wait_for(lambda: failures() > failed, "the failure")
    rig.receiver.words[IMPORT_PCT] = 99
    wait_for(lambda: records(rig, "restriction", max_import_kw=198), "a later record")
    assert records(rig, "restriction", source="trip", stop=True) == before


def test_a_restless_register_is_followed_but_not_recorded_each_time(rig):
    for pct in range(60, 20, -1):
        rig.receiver.words[IMPORT_PCT] = pct
        wait_until_standing(rig, {"import_cap": (None, 2 * pct, False)})
    assert len(records(rig, "restriction", source="import_cap")) < 30


def test_a_lost_input_restricts_or_holds_and_does_so_after_a_kill(rig):
    rig.receiver.words[IMPORT_PCT] = 15
    held = {"import_cap": (None, 30, False)}
    wait_until_standing(rig, held)
    unplug(rig.receiver)
    wait_until_standing(rig, ALL_ON | held)
    assert "import at most 30 kW (its input cannot be read)" in edge("status", rig.site_path).stdout
    wait_for(lambda: records(rig, "restriction", source="trip", input_lost=True), "the record")
    wait_for_setpoints(rig.plant, SAFE_KW)

    rig.daemon.kill()
    forget_writes(rig.plant)
    rig.daemon.start()
    wait_for_writes(rig.plant)
    assert standing(rig) == ALL_ON | held
    assert setpoints_kw(rig.plant) == SAFE_KW
    assert set(rig.plant.units["pv"].writes_kw.copy()) == {0}
    rest(rig.receiver)
    wait_for_grid(rig, FREE_KW)
