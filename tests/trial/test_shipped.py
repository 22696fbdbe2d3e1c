"""The quick scenarios, against the unmodified daemon. `make scenarios` runs them all."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from hil.scenarios import FOLDER, shipped_paths
from hil.trial.campaign import prepare
from hil.trial.events import SHAPES
from hil.trial.rig_file import load_bench
from tests.operating.support import edge_json
from tests.trial.support import Run

pytestmark = pytest.mark.lasts(130)

QUICK = [
    "load-rejection",
    "clock-steps",
    "full-disk",
    "reversion-after-kill",
    "battery-offline-before-execution",
    "link-cut",
    "feeder-maintenance",
    "repeated-and-reordered",
    "mixed-buses",
    "forged-orders",
]


@pytest.fixture(scope="module")
def runs(request, tmp_path_factory, mosquitto):
    """They mostly wait, so two run at a time."""
    chosen = [
        item.callspec.params["name"] for item in request.session.items if item.function is test_it_passes
    ]
    with ThreadPoolExecutor(2) as pool:
        folder = tmp_path_factory.mktemp("reports")
        yield {
            name: pool.submit(lambda name: Run(folder / name, "run", name).finish(), name) for name in chosen
        }


@pytest.mark.parametrize("name", QUICK)
def test_it_passes(runs, name):
    runs[name].result().assert_passed()


def test_all_are_sound_and_between_them_use_every_event():
    trials = prepare(list(shipped_paths().values()), load_bench(None), print)
    assert len(trials) >= 15
    assert {event.do for trial in trials for event in trial.scenario.timeline} == SHAPES.keys()
    assert edge_json("hil", "list").keys() == {trial.scenario.name for trial in trials}


def test_the_weak_feeder_holds_under_measured_sun(tmp_path, public_data, mosquitto):
    series = public_data / "timeseries" / "serf_east_1min_ac_power.csv"
    text = (FOLDER / "cloudy-weak-feeder.toml").read_text()
    # From 07:00 to 13:00 of its first day, with its 4.6 kW peak as the 80 kW rating.
    sun = f'sun_kw = {{ file = "{series}", scale = 0.0174, from_s = 8820, speed = 1200 }}'
    before, _, after = text.replace("end_s = 30", "end_s = 18").partition("sun_kw = ")
    (path := tmp_path / "measured.toml").write_text(before + sun + "\n" + after.partition("\n")[2])
    Run(tmp_path, "run", path).finish().assert_passed()
