import pytest

from tests.wire.depot import PaperGateway, open_depot, paper_site


@pytest.fixture(scope="session")
def site():
    return paper_site()


@pytest.fixture
def gateway(site):
    return PaperGateway(site)


@pytest.fixture(scope="module")
def shared_depot(mosquitto, tmp_path_factory):
    with open_depot(tmp_path_factory.mktemp("depot")) as depot:
        yield depot


@pytest.fixture
def depot(shared_depot):
    """One daemon serves a whole file. Each test leaves it with no plan."""
    yield shared_depot
    shared_depot.revoke_held_plans()
