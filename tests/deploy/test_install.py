"""The bundle's installer, with a real daemon. The bundles hold this checkout, and borrow its dependencies."""

import platform
import shutil
import signal
import sqlite3
import subprocess
import sys
import sysconfig
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import pytest

from deploy.bundle import seal
from edge.control import built
from hil.processes import Daemon
from tests.operating import support

pytestmark = pytest.mark.lasts(45)

ROOT = Path(__file__).parents[2]
FREE_PV_KW = support.FREE_KW["pv"]  # its safe curve ends at 0
PYTHON = ".".join(platform.python_version_tuple()[:2])


@pytest.fixture(scope="module", autouse=True)
def _sees_only_the_release():
    if not (built.find(False) and built.find(True)):
        pytest.skip("this needs `edge compile`")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        yield


def make_bundle(folder, additions=(), python=PYTHON):
    """`additions` has text to put at the end of files."""
    sources = {
        str(path.relative_to(ROOT)): path.read_text()
        for pattern in ("edge/**/*.py", "firmware_profiles/**/*.py", "firmware_profiles/**/*.toml")
        for path in ROOT.glob(pattern)
    }
    sources["borrowed.pth"] = f"{sysconfig.get_path('purelib')}\n"
    for name, text in dict(additions).items():
        sources[name] += text
    (folder / "wheels").mkdir(parents=True)
    with ZipFile(folder / "wheels/ours.whl", "w") as wheel:
        for name, text in sources.items():
            wheel.writestr(name, text)
    shutil.copytree(built.FOLDER, folder / "kernels")
    seal(folder, python, platform.machine())
    return folder


@pytest.fixture(scope="module")
def first_install(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    result = install(make_bundle(folder / "bundle"), folder / "opt", folder / "no-site-yet.toml")
    assert result.returncode == 0, result.stderr
    return folder / "opt"


@pytest.fixture
def prefix(first_install):
    """Each test must leave the first release current."""
    first = (first_install / "current").resolve()
    yield first_install
    assert (first_install / "current").resolve() == first


@pytest.fixture
def rig(tmp_path):
    with support.site_without_broker(tmp_path) as rig:
        yield rig


def install(folder, prefix, site, *flags):
    command = [sys.executable, folder / "install.py", "--prefix", prefix, "--site", site, *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def releases(prefix):
    return set((prefix / "releases").iterdir())


def test_an_upgrade_and_its_rollback_change_the_running_code_and_hold_the_setpoints(prefix, rig, tmp_path):
    daemon = Daemon(rig.site_path, edge=[str(prefix / "current/bin/edge")])
    try:
        daemon.start()
        support.wait_for(lambda: daemon.status()["devices"]["pv"]["setpoint_kw"] == FREE_PV_KW, "its ramp")
        support.wait_for_setpoints(rig.plant, support.FREE_KW)
        support.forget_writes(rig.plant)
        first = daemon.status()
        bundle = make_bundle(tmp_path / "second", {"edge/__init__.py": "# changed\n"})

        site_text = rig.site_path.read_text()
        rig.site_path.write_text(site_text.replace("[devices.pv]", "[devices.renamed]"))
        before = (prefix / "current").resolve()
        assert "no longer has devices.pv" in install(bundle, prefix, rig.site_path).stderr
        assert (prefix / "current").resolve() == before
        rig.site_path.write_text(site_text)

        assert install(bundle, prefix, rig.site_path).returncode == 0
        second = daemon.status()
        assert second["code_digest"] != first["code_digest"]
        assert install(prefix / "current", prefix, rig.site_path, "--rollback").returncode == 0
        third = daemon.status()
        assert third["code_digest"] == first["code_digest"]

        assert {(each["pid"], each["kernel"]) for each in (first, second, third)} == {(first["pid"], "built")}
        assert set(rig.plant.units["pv"].writes_kw.copy()) == {FREE_PV_KW}
    finally:
        daemon.kill()


@pytest.fixture
def own_prefix(rig, tmp_path):
    assert install(make_bundle(tmp_path / "first"), tmp_path / "opt", rig.site_path).returncode == 0
    return tmp_path / "opt"


def test_a_release_that_migrates_and_then_fails_is_not_replaced_by_one_that_cannot_start(
    own_prefix, rig, tmp_path
):
    rig.site_path.write_text(rig.site_path.read_text().replace("restart_hold_s = 120", "restart_hold_s = 15"))
    additions = {
        "edge/store/formats.py": 'LATCHES += ("CREATE TABLE later (x INTEGER);",)\n',
        "edge/daemon/gateway.py": "Gateway.run = None\n",
        "edge/cli/restart.py": "_HANDOVER_PATIENCE_S = 0\n",
    }
    first = (own_prefix / "current").resolve()
    daemon = Daemon(rig.site_path, edge=[str(own_prefix / "current/bin/edge")])
    try:
        daemon.start()
        result = install(make_bundle(tmp_path / "second", additions), own_prefix, rig.site_path)
    finally:
        daemon.kill()
    assert "stays current all the same" in result.stderr
    assert "written by a newer vpp-edge" in result.stderr
    assert (own_prefix / "current").resolve() != first == (own_prefix / "current/previous").resolve()


def test_a_daemon_that_does_not_follow_the_link_is_not_called_upgraded(prefix, rig):
    daemon = Daemon(rig.site_path, edge=[sys.executable, "-m", "edge"])
    (prefix / "current/packages/edge/marker.py").touch()  # the checkout's code is then another
    try:
        daemon.start()
        result = install(prefix.with_name("bundle"), prefix, rig.site_path)
    finally:
        daemon.kill()
        (prefix / "current/packages/edge/marker.py").unlink()
    assert "the daemon does not run it" in result.stderr


def test_a_process_imports_from_its_own_release_wherever_the_link_then_points(prefix):
    command = [prefix / "current/bin/python", "-P", "-c", "import edge; print(edge.__path__[0])"]
    assert subprocess.check_output(command, text=True).startswith(f"{(prefix / 'current').resolve()}/")


@pytest.mark.parametrize("name", ["wheels/ours.whl", "wheels/stray.whl"])
def test_a_changed_or_added_file_is_refused(prefix, tmp_path, name):
    (make_bundle(tmp_path) / name).write_text("other")
    assert f"SHA256SUMS does not match {name}" in install(tmp_path, prefix, tmp_path).stderr


def test_a_bundle_for_another_python_is_refused(prefix, tmp_path):
    assert "is for Python 3.99" in install(make_bundle(tmp_path, python="3.99"), prefix, tmp_path).stderr


def test_a_release_with_a_stale_kernel_is_refused_and_removed(prefix, rig, tmp_path):
    bundle = make_bundle(tmp_path / "stale", {"edge/control/kernel.py": "# changed\n"})
    assert "fits other code" in install(bundle, prefix, rig.site_path).stderr
    assert releases(prefix) == {(prefix / "current").resolve()}


def test_a_release_that_cannot_read_the_state_is_refused(prefix, rig):
    rig.daemon.state_dir.mkdir()
    with closing(sqlite3.connect(rig.daemon.state_dir / "latches.db")) as latches:
        latches.execute("PRAGMA user_version = 999")
    assert "written by a newer vpp-edge" in install(prefix.with_name("bundle"), prefix, rig.site_path).stderr


def test_what_a_killed_install_left_is_never_taken_for_a_release(prefix, tmp_path):
    fuse = tmp_path / "fuse"
    fuse.touch()
    kill = f"import os; os.path.exists({str(fuse)!r}) and (os.kill(os.getppid(), 9), os._exit(1))\n"
    bundle, no_site = make_bundle(tmp_path / "bundle", {"borrowed.pth": kill}), tmp_path / "site.toml"
    assert install(bundle, prefix, no_site).returncode == -signal.SIGKILL
    (leftover,) = releases(prefix) - {(prefix / "current").resolve()}

    fuse.unlink()
    again = install(bundle, prefix, no_site)
    assert f"Unpacking {leftover.name}" in again.stdout
    assert str(no_site) in again.stderr  # an upgrade needs its site file


def test_a_first_release_has_no_rollback(prefix, tmp_path):
    assert "no earlier release" in install(prefix / "current", prefix, tmp_path, "--rollback").stderr
