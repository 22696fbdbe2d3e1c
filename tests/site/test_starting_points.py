"""The example site, and what `edge init` writes."""

import shutil
import stat
import tomllib
from contextlib import contextmanager

import pytest

from edge.plane import Key
from hil.processes import Daemon
from hil.servers import serve_plant
from tests.operating.support import (
    edge,
    edge_json,
    new_plant,
    refusing_port,
    wait_for,
)


@contextmanager
def running(site_path, plant):
    """Changes nothing in the file but its ports."""
    with serve_plant(plant) as ports, refusing_port() as broker_port:
        text = site_path.read_text()
        site = tomllib.loads(text)
        moves = {device["url"]: ports[name] for name, device in site["devices"].items()}
        for url, port in (moves | {site["mqtt"]["url"]: broker_port}).items():
            text = text.replace(f'"{url}"', f'"{url.rpartition(":")[0]}:{port}"')
        text += "" if "console" in site else '\n[console]\nlisten = "127.0.0.1:8480"\n'
        site_path.write_text(text.replace(':8480"', ':0"'))
        daemon = Daemon(site_path)
        try:
            daemon.start()
            yield daemon
        finally:
            daemon.kill()


def test_the_example_passes_the_check_as_it_is(example_site):
    assert edge_json("check", example_site / "site.toml")["devices"] == ["meter", "battery", "pv"]


def test_the_example_runs_its_pv_inside_the_export_limit(example_site, tmp_path):
    folder = shutil.copytree(example_site, tmp_path / "example", copy_function=shutil.copyfile)
    for path in (folder, folder / "profiles"):
        path.chmod(0o700)
    plant = new_plant()
    del plant.units["load"]
    plant.base_load_kw, plant.units["pv"].sun_kw, plant.units["battery"].setpoint_kw = 10, 150, 30
    with running(folder / "site.toml", plant) as daemon:
        wait_for(
            lambda: plant.units["battery"].p_kw == 0 and 110 < plant.grid_kw <= 120.01,
            "an idle battery, and export just inside the limit",
        )
        wait_for(lambda: daemon.status()["mode"] == "DEFAULT", "the default")


def test_a_new_site_checks_and_runs_with_pv_and_load_free(tmp_path):
    assert edge("init", tmp_path / "new").exit_code == 0
    assert edge_json("check", tmp_path / "new")["ok"]
    plant = new_plant()
    plant.units["pv"].sun_kw, plant.units["pv"].setpoint_kw, plant.units["load"].setpoint_kw = 80, 0, -10
    with running(tmp_path / "new" / "site.toml", plant):
        wait_for(lambda: (plant.units["pv"].p_kw, plant.units["load"].p_kw) == (80, -20), "free running")


def test_the_keys_are_private_and_are_those_that_the_site_trusts(tmp_path):
    edge("init", tmp_path)
    trusted = tomllib.loads((tmp_path / "site.toml").read_text())["trust"]["keys"]
    assert len({key["public_key"] for key in trusted}) == 3
    for key in trusted:
        path = tmp_path / "keys" / f"{key['role']}.key"
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert Key.load(path).public_hex == key["public_key"]


@pytest.mark.parametrize(
    ("folder", "site_id"), [('My "yard" #2', "My-yard-2"), ("grid", "site"), ("Zoë", "Zoë")]
)
def test_any_folder_name_gives_a_usable_id(tmp_path, folder, site_id):
    edge("init", tmp_path / folder)
    assert edge_json("check", tmp_path / folder)["site"] == site_id


@pytest.mark.parametrize("name", ["site.toml", "keys/root.key", "profiles/meter.toml", "profiles"])
def test_init_replaces_nothing_and_then_writes_nothing(tmp_path, name):
    mine = tmp_path / name
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    result = edge("init", tmp_path)
    assert result.exit_code == 2
    assert f"{mine}: " in result.stderr
    assert {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == {mine: "mine"}


def test_init_does_not_write_through_a_dangling_link(tmp_path):
    (tmp_path / "site.toml").symlink_to(tmp_path / "elsewhere")
    assert edge("init", tmp_path).exit_code == 2
    assert not (tmp_path / "elsewhere").exists()
