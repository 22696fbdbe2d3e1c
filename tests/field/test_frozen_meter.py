"""A frozen grid meter over real sockets, through the real control loop."""

from edge.control.checker import Checker
from edge.control.compiled import load_kernel
from edge.control.image import Cause, Mode
from edge.daemon.control_loop import ControlLoop
from edge.field.field import open_field
from edge.site.site import load_site
from tests.field.server import open_server
from tests.field.support import BRIEF_S, POWER, SETPOINT_KW, in_event_loop, meter
from tests.site.support import write_files

CHARGE = 1
PROFILE = f"""\
name = "Watts"
points.p_kw = {{ address = {POWER}, type = "i16", scale = 0.001 }}
points.soc_pct = {{ address = {CHARGE}, type = "i16" }}
controls.p_kw = {{ address = {SETPOINT_KW}, type = "i16", scale = 0.001 }}
"""
PROMPT = {"settle_s": 0.1, "timeout_s": BRIEF_S, "stale_after_s": 1.1}
BATTERY = {"kind": "battery", "min_kw": -10, "max_kw": 10, "capacity_kwh": 100, "ramp_kw_per_s": 100}


def test_case_17_a_meter_that_keeps_answering_800_w_makes_the_site_safe_until_it_moves(tmp_path):
    load_kernel(False)  # outside the time limit
    in_event_loop(freeze_and_thaw)(tmp_path)


async def freeze_and_thaw(folder):
    """The battery wants to give 10 kW. Under the export limit there is room for 2.2."""
    async with open_server() as grid, open_server() as store:
        battery = meter(store, **BATTERY, **PROMPT, default_kw=10)
        tables = {"cycle_s": 0.02, "grid": {"meter": "meter", "max_export_kw": 3}}
        tables["devices"] = {"meter": meter(grid, **PROMPT), "battery": battery}
        site = load_site(write_files(folder, tables, PROFILE))
        grid.words[1, POWER], store.words[1, CHARGE] = 800, 50

        async def cycle_until(condition, meter_works):
            while True:
                await loop.read()
                loop.decide(now_ms=1, stopped=False)
                store.words[1, POWER] = store.words[1, SETPOINT_KW]
                if meter_works:
                    grid.words[1, POWER] = 500 + store.words[1, POWER]
                if condition(loop.outcomes["battery"], store.words[1, POWER]):
                    return loop.outcomes["battery"]

        async with open_field(site) as field:
            loop = ControlLoop(site, Checker(site), field)
            outcome = await cycle_until(
                lambda now, watts: now.cause is Cause.METER_FROZEN and not watts, False
            )
            assert outcome.mode is Mode.SAFE
            most_w = max(words[0] for address, *words in store.writes() if words[0] < 0x8000)
            assert 2200 <= most_w <= 2200 + 1000  # the leeway is a tenth of the rating

            outcome = await cycle_until(lambda now, watts: watts == 2500, True)
            assert outcome.mode is Mode.DEFAULT
