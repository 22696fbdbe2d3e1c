import pytest

from tests.wire.depot import PaperGateway, paper_site


@pytest.fixture(scope="session")
def site():
    return paper_site()


@pytest.fixture
def gateway(site):
    return PaperGateway(site)
