import pytest

from tests.switching.live import open_yard


@pytest.fixture(scope="package")
def _shared_yard(mosquitto, tmp_path_factory):
    with open_yard(tmp_path_factory.mktemp("yard")) as live:
        yield live


@pytest.fixture
def live(_shared_yard):
    """One daemon serves every test. Each ends its sequences, and finds the switches in their normal state."""
    _shared_yard.put_back()
    return _shared_yard
