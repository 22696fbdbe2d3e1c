import pytest

from hil.postgres import open_postgres, programs_folder
from tests.plane.support import Depot


@pytest.fixture(scope="session")
def postgres():
    if programs_folder() is None:
        pytest.skip("PostgreSQL is not installed")
    with open_postgres("fsync=off") as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    return "plane.db" if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.fixture
def depot(tmp_path):
    with Depot(tmp_path) as made:
        yield made


@pytest.fixture
def any_depot(tmp_path, database):
    """On each kind of database."""
    with Depot(tmp_path, database=database) as made:
        yield made
