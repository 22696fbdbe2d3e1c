import asyncio
from functools import wraps

from edge.site.site import load_site
from tests.site.support import REMOVED, write_files

POWER, SETPOINT_KW, SETPOINT_KVAR = 0, 10, 11
PATIENT_S = 60  # a timeout that no busy machine reaches
BRIEF_S = 1  # a timeout that a test waits out

_PROFILE = f"""\
name = "Whole kilowatts"
points.p_kw = {{ address = {POWER}, type = "i16" }}
controls.p_kw = {{ address = {SETPOINT_KW}, type = "i16" }}
controls.q_kvar = {{ address = {SETPOINT_KVAR}, type = "i16" }}
"""


def in_event_loop(test):
    @wraps(test)
    def run(*arguments, **keywords):
        asyncio.run(asyncio.wait_for(test(*arguments, **keywords), 2 * PATIENT_S))

    return run


def meter(server, **keys):
    return {"kind": "meter", "profile": "inverter.toml", "url": server.url, "timeout_s": PATIENT_S, **keys}


def pv(server, **keys):
    return meter(server, kind="pv", max_kw=100, default_kw="free", ramp_kw_per_s=1000) | keys


def site_of(folder, grid=REMOVED, **devices):
    return load_site(write_files(folder, {"cycle_s": 0.02, "grid": grid, "devices": devices}, _PROFILE))
