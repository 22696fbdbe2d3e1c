"""The kernel that `edge compile` builds: the same answers as the JIT's, and never a stale one."""

import ast
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from edge.control import built, compiled, parcel
from edge.control.kernel import FUNCTIONS
from edge.control.network import flow
from edge.control.records import Record
from edge.site.site import load_site
from hil.reference import Reference
from hil.rig import open_rig
from hil.simulation.run import simulate
from hil.virtual import VirtualSite
from tests.operating.support import edge, edge_json
from tests.replay.support import yard_plant, yard_site

pytestmark = [pytest.mark.heavy, pytest.mark.lasts(60)]


@pytest.fixture(scope="module", autouse=True)
def _is_built():
    if not (built.find(False) and built.find(True)):
        pytest.skip("this needs `edge compile`")


def use_the_jit(monkeypatch):
    monkeypatch.setattr(
        compiled,
        "load_kernel",
        lambda network: compiled.Kernel(compiled.jit_step(network).entry_point, "jit"),
    )


def test_both_leave_every_table_the_same_to_the_bit_on_the_reference_site():
    reference = Reference()
    site = VirtualSite(reference.site(), reference.plant())
    site.admit(reference.order(site.signers, breaks_limits=True, step_s=0.1, now_ms=site.now_ms))
    arguments = site.checker.arguments
    tables = [*arguments[:-1], *arguments[-1]]
    by_jit = partial(compiled.jit_step(True).entry_point, parcel.wrap(arguments))
    assert compiled.load_kernel(True).origin == "built"
    for _ in range(60):
        site.measure()
        site.freeze()
        memories = [table.view("u1") for table in tables]
        before = [memory.copy() for memory in memories]
        by_jit()
        expected = [memory.tobytes() for memory in memories]
        for memory, saved in zip(memories, before, strict=True):
            memory[:] = saved
        site.checker.step()
        assert [memory.tobytes() for memory in memories] == expected
        site.write()
    assert any(outcome.verdict for outcome in site.outcomes.values())


@pytest.mark.parametrize("seed", [7, 10, 36])
def test_both_give_a_whole_simulated_run_the_same_digest(seed, monkeypatch):
    """The digest covers every write and message, under faults. The last two seeds have a network."""
    by_build = simulate(seed)
    use_the_jit(monkeypatch)
    assert simulate(seed).digest == by_build.digest


def test_a_daemon_with_a_build_imports_no_numba(example_site):
    script = (
        "import sys, pathlib, edge.daemon.lifetime as lifetime, edge.site.site as site\n"
        "lifetime.Checker(site.load_site(pathlib.Path(sys.argv[1]))).step()\n"
        "assert not {'numba', 'llvmlite'} & sys.modules.keys()"
    )
    assert subprocess.run([sys.executable, "-c", script, example_site], check=False).returncode == 0


def test_check_and_doctor_import_no_numba_for_a_site_with_a_network(tmp_path):
    script = (
        "import sys, edge.cli as cli, edge.deploy.latency as latency; latency.CYCLES = 5\n"
        "for command in ('check', 'doctor'): cli.main([command, sys.argv[1]], standalone_mode=False)\n"
        "assert not {'numba', 'llvmlite'} & sys.modules.keys()"
    )
    with open_rig(tmp_path, site := yard_site(), yard_plant(site)):
        result = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "over 5 cycles" in result.stdout


def test_both_give_the_same_power_flow(monkeypatch, tmp_path):
    with open_rig(tmp_path, site := yard_site(), yard_plant(site)):
        network = load_site(tmp_path).network.model
    by_build = flow.solve_network(network)
    assert compiled.load_flow().origin == "built"
    monkeypatch.setattr(flow, "load_flow", lambda: compiled.Kernel(compiled.jit_flow().entry_point, "jit"))
    assert flow.solve_network(network) == by_build


def test_numba_compiles_even_with_nowhere_to_cache(caplog):
    exec("def entry(values): values[0] = 7", scope := {})  # a function with no file has no such place
    values = np.zeros(1)
    compiled.compile_entry(scope["entry"], values).entry_point(values)
    assert (values[0], "NUMBA_CACHE_DIR" in caplog.text) == (7, True)


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(
        Path(built.__file__).parents[1], tmp_path / "edge", ignore=shutil.ignore_patterns("*.nb?")
    )
    return tmp_path / "edge"


def is_found(package):
    script = "from edge.control import built; print(built.find(False))"
    found = subprocess.run(
        [sys.executable, "-c", script], cwd=package.parent, capture_output=True, check=True
    )
    return str(package).encode() in found.stdout


def replace_in(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.parametrize(
    "change",
    [
        lambda package: replace_in(package / "control/kernel.py", b"1e-6", b"2e-6"),
        lambda package: (package / "control/network/new.py").touch(),
        lambda package: replace_in(package / "deploy/kernel_build.py", b"opt=3", b"opt=2"),
        lambda package: replace_in(package / "site/device.py", b"MAX_STAGES = ", b"MAX_STAGES = 1 + "),
        lambda package: [replace_in(each, b"failed", b"FAILED") for each in package.rglob("plain-*.so")],
        lambda package: [each.write_bytes(b"") for each in package.rglob("plain-*.so")],
        lambda package: [
            each.rename(each.with_name(each.name.replace(built.processor(), "riscv64")))
            for each in list(package.rglob("plain-*.so"))
        ],
    ],
    ids=[
        "a rule",
        "a new file",
        "the builder",
        "a size from elsewhere",
        "a changed byte",
        "emptied",
        "another processor",
    ],
)
def test_a_build_is_not_found_after_a_change(copy, change):
    assert is_found(copy)
    change(copy)
    assert not is_found(copy)


def test_the_kernel_takes_nothing_from_outside_its_folder_but_the_constants_in_its_digest():
    modules = {each.__module__ for each in (*FUNCTIONS, *Record.__subclasses__())}
    taken = {
        alias.name
        for module in modules
        if module.startswith("edge.")
        for node in ast.walk(ast.parse(Path(sys.modules[module].__file__).read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("edge")
        if not node.module.startswith("edge.control")
        for alias in node.names
    }
    assert tuple(getattr(built, name) for name in sorted(taken)) == built.OUTSIDE_CONSTANTS


def test_a_build_that_cannot_be_loaded_gives_way_to_the_jit(tmp_path, monkeypatch, caplog):
    (tmp_path / built.name_of(False, built.processor(), b"no library")).write_bytes(b"no library")
    monkeypatch.setattr(built, "FOLDER", tmp_path)
    assert compiled.load_kernel.__wrapped__(False).origin == "jit"
    assert "cannot be loaded" in caplog.text


def test_compile_replaces_only_its_own_kind(tmp_path):
    stale, other = f"plain-{built.processor()}-0-0.so", "plain-riscv64-0-0.so"
    for name in (stale, other):
        (tmp_path / name).touch()
    path = Path(edge_json("compile", "--only", "plain", "--output", tmp_path)["plain"])
    assert {each.name for each in tmp_path.iterdir()} == {other, path.name}
    assert built.load(path).__name__ == "step"


@pytest.mark.parametrize(
    ("linker", "complaint"), [("absent-ld", "install binutils"), ("false", "linker failed")]
)
def test_without_a_working_linker_it_says_so_and_leaves_nothing(tmp_path, monkeypatch, linker, complaint):
    monkeypatch.setenv("LD", linker)
    result = edge("compile", "--only", "plain", "--output", tmp_path)
    assert (result.exit_code, list(tmp_path.iterdir())) == (1, [])
    assert complaint in result.stderr
