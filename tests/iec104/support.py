import asyncio
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from edge.field.driver import Command
from edge.field.field import Field
from edge.site.device import Device
from edge.site.reading import validate
from hil.site_file import write_site
from tests.field.support import PATIENT_S

BREAKER = {
    "points": {"position": {"address": 1, "type": "double"}, "local": {"address": 2, "type": "single"}},
    "controls": {"position": {"address": 0x6001, "type": "double"}},
}
PLANT = {
    "points": {"p_kw": {"address": 0x4001, "type": "float"}},
    "controls": {"p_kw": {"address": 0x6201, "type": "float", "refresh_s": 3600}},
}


def write_profile(path, tables):
    write_site(path, {"name": "A test", "protocol": "iec104", **tables})
    return str(path)


def device(port, tables, kind="meter", **keys):
    link = {"url": f"iec104://127.0.0.1:{port}", "timeout_s": PATIENT_S, "stale_after_s": PATIENT_S}
    with tempfile.TemporaryDirectory() as folder:
        profile = write_profile(Path(folder, "profile.toml"), tables)
        return validate(Device, {"kind": kind, "profile": profile, **link, **keys}, Path(folder, "site.toml"))


def breaker(port, tables=BREAKER, **keys):
    return device(port, tables, "breaker", buses=["a", "b"], **keys)


def pv(port, tables=PLANT, **keys):
    return device(port, tables, "pv", max_kw=100, **keys)


def with_control(tables, name, **keys):
    return tables | {"controls": tables["controls"] | {name: tables["controls"].get(name, {}) | keys}}


@asynccontextmanager
async def field_of(observes=False, **devices):
    field = Field(devices, observes)
    try:
        yield field
    finally:
        await field.close()


async def poll_until(field, condition):
    while True:
        await field.poll(patience_s=0.01)
        if condition():
            return
        await asyncio.sleep(0.005)


def order(field, name, p_kw, q_kvar=0.0):
    """Returns a list that gains an entry when the change is confirmed."""
    written = []
    field.write({name: Command(p_kw, q_kvar, lambda: written.append(p_kw))})
    return written
