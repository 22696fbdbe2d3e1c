import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
pytest.register_assert_rewrite(
    "tests.endurance.collector",
    "tests.endurance.evidence",
    "tests.endurance.traffic",
    "tests.fuzz.targets",
    "tests.iec104.script",
    "tests.replay.support",
    "tests.switching.live",
    "tests.trial.support",
    "tests.upkeep.small_disk",
    "tests.wire.depot",
    "tests.wire.messages",
    "tests.wire.sender",
)


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="Fail the run if any test is skipped.")
    parser.addoption("--long", action="store_true", help="Run the long forms of the endurance tests.")
    parser.addoption("--kills", type=int, default=200, help="How often the long form kills the daemon.")
    parser.addoption("--seed", type=int, default=1, help="For the endurance tests' random choices.")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """A long file that started last would keep one worker busy alone."""
    if hasattr(config, "workerinput"):
        lasts_s = {item.path: mark.args[0] for item in items if (mark := item.get_closest_marker("lasts"))}
        items.sort(key=lambda item: -lasts_s.get(item.path, 0))


def pytest_collection_finish(session):
    """On a busy machine, a full collection of all that the tests import outlasts their shortest timeouts."""
    if hasattr(session.config, "workerinput"):  # the mutation runner could not find frozen functions
        gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    if not item.get_closest_marker("heavy") or not _may_raise_priority():
        return (yield)
    niceness = os.getpriority(os.PRIO_PROCESS, 0)
    os.nice(5)
    try:
        return (yield)
    finally:
        os.setpriority(os.PRIO_PROCESS, 0, niceness)


def _may_raise_priority():
    """If not, a worker that yielded once would stay slow for the real-time tests that follow."""
    try:
        os.nice(-1)
    except PermissionError:
        return False
    os.nice(1)
    return True


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and session.config.getoption("--fail-on-skip"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def mosquitto():
    """For tests that the embedded stand-in must not serve."""
    return shutil.which("mosquitto") or pytest.skip("Mosquitto is not on PATH")


@pytest.fixture(scope="session")
def example_site():
    return _beside_the_checkout("example")


@pytest.fixture(scope="session")
def public_data():
    """Device dumps and register lists, which the project may not carry."""
    return _beside_the_checkout("data")


def _beside_the_checkout(name):
    folder = Path(__file__).parents[2] / "shared" / name
    return folder if folder.is_dir() else pytest.skip(f"../shared/{name} is not beside this checkout")
