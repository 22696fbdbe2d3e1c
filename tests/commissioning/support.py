"""A simulated site behind real sockets, with mistakes in its files, and `edge commission` as a process."""

import json
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from hil.plant import Battery, Load, Plant, Pv
from hil.rig import open_rig
from hil.site_file import write_site
from tests.operating.support import refusing_port

# A busy machine must not look like a lost device.
LINK = {"timeout_s": 5, "stale_after_s": 20, "settle_s": 0.1}
_POWER = {**LINK, "settle_s": 0.15, "ramp_kw_per_s": 1000}
DEVICES = {
    "meter": {"kind": "meter", **LINK},
    "battery": {"kind": "battery", "min_kw": -100, "max_kw": 100, "capacity_kwh": 2000, **_POWER},
    "pv": {"kind": "pv", "max_kw": 150, "default_kw": "free", **_POWER},
    "load": {"kind": "load", "min_kw": -40, "max_kw": -10, "default_kw": "free", **_POWER},
}
_PATIENCE_S = 600
# A test run that was started in the background would pass on its deafness to Ctrl-C.
EDGE = ("env", "--default-signal=INT", sys.executable, "-m", "edge")


def plant_of(*names, **battery):
    units = {
        "battery": Battery(capacity_kwh=2000, **battery),
        "pv": Pv(sun_kw=100),
        "load": Load(demand_kw=20, setpoint_kw=-40),
    }
    return Plant({name: units[name] for name in names}, base_load_kw=30)


@contextmanager
def installed(folder, plant, tables=None, **changes):
    """`changes` are keys of the devices. The keys that sign lie where `edge init` puts them."""
    devices = {name: DEVICES.get(name, {}) | changes.get(name, {}) for name in plant.devices}
    grid = {"meter": "meter", "max_export_kw": 120, "max_import_kw": 200}
    with refusing_port() as port:
        site = {"id": "yard", "cycle_s": 0.02, "mqtt": {"url": f"mqtt://127.0.0.1:{port}"}, "grid": grid}
        with open_rig(folder, site | {"devices": devices} | (tables or {}), plant) as rig:
            (folder / "keys").mkdir()
            for role in ("approver", "permit"):
                getattr(rig.signers, role).save(folder / "keys" / f"{role}.key")
            yield rig


def inverter_profile(path, reads=0.001, writes=0.001, **control):
    """The true scales are those of the defaults."""
    profile = tomllib.loads(files("firmware_profiles").joinpath("simulated-inverter.toml").read_text())
    profile["points"]["p_kw"]["scale"], profile["controls"]["p_kw"]["scale"] = reads, writes
    profile["controls"]["p_kw"] |= control
    write_site(path, profile)
    return {"profile": path.name}


@contextmanager
def commissioning(rig, *arguments):
    command = [*EDGE, "commission", rig.site_path, "--yes", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def result_of(process):
    output, errors = process.communicate(timeout=_PATIENCE_S)
    assert output, errors
    result = json.loads(output)
    assert process.returncode == (0 if result["ok"] else 1), errors
    return result


def commission(rig, *arguments):
    with commissioning(rig, "--json", *arguments) as process:
        return result_of(process)


def lines_of(mends):
    """A slow machine is slow to see a move, so `settle_s` is left out."""
    lines = {(Path(mend["file"]).name, mend["table"], mend["line"]) for mend in mends}
    return {line for line in lines if not line[2].startswith("settle_s")}


def make(mends):
    for mend in mends:
        path = Path(mend["file"])
        table = whole = tomllib.loads(path.read_text())
        for key in mend["table"].split("."):
            table = table[key]
        table.update(tomllib.loads(mend["line"]))
        write_site(path, whole)
