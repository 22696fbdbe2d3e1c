from random import Random

import pytest


@pytest.fixture(scope="session")
def is_long(pytestconfig):
    return pytestconfig.getoption("--long")


@pytest.fixture
def random(pytestconfig):
    return Random(pytestconfig.getoption("--seed"))


def pytest_generate_tests(metafunc):
    """With many devices, even thinned telemetry outgrows its share of a small store."""
    if "batteries" in metafunc.fixturenames:
        metafunc.parametrize("batteries", [2, 40] if metafunc.config.getoption("--long") else [40])
