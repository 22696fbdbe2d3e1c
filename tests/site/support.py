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
    "console": {"listen": "127.0.0.1:0"},
    "trust": {"keys": [APPROVER, PERMIT]},
    "grid": {"meter": "meter", "max_export_kw": 120, "max_import_kw": 200},
    "devices": {
        "meter": _device("meter", 1),
        "battery": _device("battery", 2, min_kw=-100, max_kw=100, capacity_kwh=200),
        "pv": _device("pv", 3, max_kw=150),
        "load": _device("load", 4, min_kw=-40, max_kw=-10),
    },
}


_POINTS = (
    "p_kw",
    "q_kvar",
    "soc_pct",
    "voltage_v",
    "current_a",
    "frequency_hz",
    "position",
    "local",
    "sf6_bar",
)
FULL_PROFILE = "\n".join(
    [
        'name = "Anything"',
        *(f'points.{name} = {{ address = {2 * at}, type = "f32" }}' for at, name in enumerate(_POINTS)),
        'controls.p_kw = { address = 100, type = "f32" }',
        'controls.q_kvar = { address = 102, type = "f32" }',
        'controls.position = { address = 104, type = "u16", open = 1, closed = 2 }',
    ]
)
CABLE = {"length_km": 0.2, "r_ohm_per_km": 0.208, "x_ohm_per_km": 0.08, "max_current_a": 270}
HEAT = {"cooling": "distribution", "top_oil_rise_k": 55, "hot_spot_gradient_k": 23, "loss_ratio": 7}


def device(kind, port, **keys):
    return {**_device(kind, port, **keys), "profile": keys.get("profile", "full.toml")}


# mv -t1- lv -d1- a -q1- b -d2- c -cable- far, with an earthing switch and a door for b
_FEEDER = {
    **_SITE,
    "grid": {"meter": "meter"},
    "network": {
        "buses": {"mv": {"kv": 20}, **{name: {"kv": 0.4} for name in ("lv", "a", "b", "c", "far")}},
        "sources": {"utility": {"bus": "mv"}},
        "transformers": {
            "t1": {"buses": ["mv", "lv"], "rating_kva": 400, "impedance_pct": 4, "load_loss_kw": 4.6}
        },
        "lines": {"cable": {"buses": ["c", "far"], **CABLE}},
        "loads": {"office": {"bus": "lv", "p_kw": -60, "q_kvar": -15}},
    },
    "bays": {
        "feeder": {"buses": ["b"], "door": "door"},
        "busbar": {"buses": ["lv"], "entry_not_covered": True},
    },
    "devices": {
        "meter": device("meter", 1, bus="mv"),
        "vt": device("meter", 2, bus="b"),
        "battery": device("battery", 3, bus="lv", min_kw=-100, max_kw=100, capacity_kwh=200),
        "pv": device("pv", 4, bus="far", max_kw=150),
        "d1": device("disconnector", 5, buses=["lv", "a"]),
        "q1": device("breaker", 6, buses=["a", "b"]),
        "d2": device("disconnector", 7, buses=["b", "c"]),
        "e1": device("earthing_switch", 8, bus="b", voltage_meter="vt"),
        "door": device("door_lock", 9),
    },
}


def write_feeder(folder, changes=()):
    """A site with a network and switchgear."""
    return write_files(folder, changes, site=_FEEDER)


def write_files(folder, changes=(), profile=PROFILE, site=_SITE):
    site = deepcopy(site)
    for dotted, value in dict(changes).items():
        *path, key = dotted.split(".")
        table = site
        for name in path:
            table = table.setdefault(name, {})
        if value is REMOVED:
            del table[key]
        else:
            table[key] = deepcopy(value)
    (folder / "inverter.toml").write_text(profile)
    (folder / "full.toml").write_text(FULL_PROFILE)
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
