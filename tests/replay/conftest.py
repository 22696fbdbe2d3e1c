import pytest

from tests.replay.support import open_gateway


@pytest.fixture
def gateway(tmp_path):
    with open_gateway(tmp_path) as gateway:
        yield gateway


@pytest.fixture
def corrected(gateway):
    """One capture of 41 cycles. From the 31st, the batteries are asked for 100 kW each, after 50."""
    gateway.run(10)
    gateway.order({"east": [50] * 4 + [100] * 99, "west": [50] * 4 + [100] * 99}, step_s=1.025)
    gateway.run(80)
    (gateway.file,) = gateway.flush()
    return gateway
