import pytest

from tests.operating.support import edge, site_following_a_plan, site_without_broker, wait_for_plan


@pytest.fixture(scope="package")
def _shared_rig(mosquitto, tmp_path_factory):
    with site_following_a_plan(tmp_path_factory.mktemp("site")) as rig:
        yield rig


@pytest.fixture
def rig(_shared_rig):
    """A site that follows a plan, whatever state the last test left it in."""
    site_text = _shared_rig.site_path.read_text()
    if _shared_rig.daemon.process.poll() is not None:
        _shared_rig.daemon.start()
    if _shared_rig.daemon.status()["mode"] == "STOP":
        edge("release", _shared_rig.site_path)
    wait_for_plan(_shared_rig)
    yield _shared_rig
    _shared_rig.site_path.write_text(site_text)


@pytest.fixture
def idle_rig(tmp_path):
    """A plant and its site file, with no daemon and no broker."""
    with site_without_broker(tmp_path) as rig:
        yield rig
