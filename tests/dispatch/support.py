"""A site with a centre's port and the manual's receiver. Left alone it exports 50 kW: 100 of PV, less 50."""

import asyncio
import tomllib
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

from pytest import approx

from hil.processes import free_port
from hil.site_file import write_site
from tests.dispatch.centre import COMMON_ADDRESS
from tests.field.server import open_server
from tests.operating.support import edge_json, site_without_broker, wait_for
from tests.site.test_manual import examples

MANUAL = Path(__file__).parents[2] / "docs" / "dispatch.md"
DISPATCH_TEXT, RECEIVER_TEXT, INPUTS_TEXT = examples(MANUAL)
K2, K3, RUN, IMPORT_PCT = (1, 1), (1, 2), (1, 3), (1, 0)
FREE_KW = 50
_BRISK = {"timeout_s": 3, "stale_after_s": 3.5}  # a test waits this out


@contextmanager
def change_of_site(rig):
    site = tomllib.loads(rig.site_path.read_text())
    yield site
    write_site(rig.site_path, site)


@contextmanager
def site_with_dispatch(folder, **keys):
    """The daemon is not started."""
    port = free_port()
    dispatch = {"listen": f"127.0.0.1:{port}", "common_address": COMMON_ADDRESS, **keys}
    with site_without_broker(folder, dispatch=dispatch, grid={"meter": "meter", "max_export_kw": 60}) as rig:
        with change_of_site(rig) as site:
            site["devices"]["meter"] |= {"profile": "simulated-grid-meter"}
        _quicken(rig)
        rig.port = port
        yield rig


@contextmanager
def site_with_receiver(folder):
    """The daemon is not started."""
    with site_without_broker(folder) as rig, _server_in_thread() as rig.receiver:
        (folder / "receiver.toml").write_text(RECEIVER_TEXT)
        inputs = tomllib.loads(INPUTS_TEXT)
        with change_of_site(rig) as site:
            site["devices"]["receiver"] = inputs["devices"]["receiver"] | {"url": rig.receiver.url, **_BRISK}
            site["restrictions"] = inputs["restrictions"]
        _quicken(rig)
        yield rig


def _quicken(rig):
    with change_of_site(rig) as site:
        for name in rig.plant.units:
            site["devices"][name]["safe_curve"] = [[0, 1.0], [0.3, 0.0]]


@contextmanager
def _server_in_thread():
    started = Future()

    async def serve():
        async with open_server() as server:
            stopping = asyncio.Event()
            started.set_result((server, asyncio.get_running_loop(), stopping))
            await stopping.wait()

    thread = Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    server, loop, stopping = started.result(60)
    try:
        yield server
    finally:
        loop.call_soon_threadsafe(stopping.set)
        thread.join()


def wait_for_grid(rig, p_kw):
    wait_for(lambda: rig.plant.grid_kw == approx(p_kw, abs=0.5), f"{p_kw} kW at the meter")


def standing(rig):
    """By source: the export and import restrictions, and the stop."""
    restrictions = rig.daemon.status()["restrictions"]
    return {name: (it["max_export_kw"], it["max_import_kw"], it["stop"]) for name, it in restrictions.items()}


def records(rig, kind, **fields):
    wanted = {"kind": kind, **fields}.items()
    return [record for record in edge_json("journal", "show", rig.site_path) if wanted <= record.items()]


@contextmanager
def damaged(path):
    intact = path.read_bytes()
    path.write_bytes(b"not a database" * 100)
    try:
        yield
    finally:
        path.write_bytes(intact)
