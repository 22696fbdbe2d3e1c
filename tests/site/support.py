"""A valid site file, and changes to it by dotted key. Nothing here is ever run, so no address is used."""

from copy import deepcopy

from hil.site_file import write_site
from tests.operating.support import edge

REMOVED = object()
APPROVER = {"id": "dispatcher", "role": "approver", "public_key": "aa" * 32}
PERMIT = {"id": "plane", "role": "permit", "public_key": "bb" * 32}
PROFILE = """\
name = "Inverter"
[points.p_kw]
address = 0
type = "i32"
scale = 0.001
[points.soc_pct]
address = 2
type = "u16"
[controls.p_kw]
address = 10
type = "i16"
scale = 0.01
"""


def _device(kind, port, **keys):
    return {"kind": kind, "profile": "inverter.toml", "url": f"modbus-tcp://127.0.0.1:{port}", **keys}


_SITE = {
    "id": "yard",
    "mqtt": {"url": "mqtt://127.0.0.1"},
    "trust": {"keys": [APPROVER, PERMIT]},
    "grid": {"meter": "meter", "max_export_kw": 120, "max_import_kw": 200},
    "devices": {
        "meter": _device("meter", 1),
        "battery": _device("battery", 2, min_kw=-100, max_kw=100, capacity_kwh=200),
        "pv": _device("pv", 3, max_kw=150),
        "load": _device("load", 4, min_kw=-40, max_kw=-10),
    },
}


def write_files(folder, changes=(), profile=PROFILE):
    site = deepcopy(_SITE)
    for dotted, value in dict(changes).items():
        *path, key = dotted.split(".")
        table = site
        for name in path:
            table = table.setdefault(name, {})
        if value is REMOVED:
            del table[key]
        else:
            table[key] = value
    (folder / "inverter.toml").write_text(profile)
    write_site(folder / "site.toml", site)
    return folder / "site.toml"


def assert_refused(site_path, faulty_file, complaint, mend):
    """One sentence: the file, the key with what is wrong, and after a semicolon the mend."""
    result = edge("check", site_path)
    assert (result.exit_code, result.stdout) == (2, "")
    (sentence,) = result.stderr.splitlines()
    assert sentence.startswith(f"Error: {faulty_file}: {complaint}")
    assert mend in sentence.partition("; ")[2]
    assert sentence.endswith(".")
    assert ". " not in sentence
