import pytest

from tests.audit.support import faults, new_site


@pytest.fixture
def site(tmp_path):
    return new_site(tmp_path / "site", *faults(8))
