"""One seed, from its site to its verdict."""

import gc
import logging
import os
import tempfile
import time
from collections import Counter
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

from edge.control.compiled import load_kernel
from hil.simulation.drafts import Drafts
from hil.simulation.faults import Faults
from hil.simulation.link import Link
from hil.simulation.machine import Machine
from hil.simulation.oracle.oracle import Oracle
from hil.simulation.plane import Plane
from hil.simulation.planner import Planner
from hil.simulation.sites import draw_setting
from hil.simulation.world import Failure, World

_CALM_BEATS = 250
_LAST_CALL_S = 5.0
_UNWINDING_S = 1e-5
_LAST_CALLS = 60
_MEMORY = "/dev/shm"  # each commit waits for a real disk


class Result(NamedTuple):
    seed: int
    cycle_s: float
    devices: int
    has_network: bool
    simulated_s: float
    cycles: int
    cpu_s: float
    digest: str
    faults: Counter[str]
    counts: Counter[tuple[str, str]]
    failure: Failure | None


def simulate(seed: int) -> Result:
    setting = draw_setting(Random(f"{seed} site"))
    has_network = setting.plant.feeder is not None
    _load_checker(has_network)
    world, started_s = World(seed, setting), time.process_time()
    logging.disable()  # the gateway would log each fault
    try:
        with tempfile.TemporaryDirectory(dir=_MEMORY if os.access(_MEMORY, os.W_OK) else None) as folder:
            cycles = _live(world, Path(folder))
    finally:
        logging.disable(logging.NOTSET)
    figures = world.loop.now_s, cycles, time.process_time() - started_s, world.trace.hexdigest()
    return Result(
        seed,
        setting.cycle_s,
        len(setting.devices),
        has_network,
        *figures,
        world.faults,
        +world.counts,
        world.failure,
    )


@cache
def _load_checker(has_network: bool) -> None:
    """Ahead of the stopwatch. As in the daemon, the collector is then spared all that Numba imported."""
    load_kernel(has_network)
    gc.collect()
    gc.freeze()


def _live(world: World, folder: Path) -> int:
    """Returns how many cycles were judged."""
    oracle, drafts, loop = Oracle(world), Drafts(world), world.loop
    link = Link(world, oracle)
    machine, plane = Machine(folder, world, link, oracle), Plane(world, link, oracle.records)
    Faults(world, machine, link, plane, drafts, oracle)
    machine.start()
    Planner(world, plane, drafts)
    loop.run_until(world.setting.length_s + _CALM_BEATS * world.setting.beat_s)
    _finish(world, oracle, plane)
    machine.on_down = lambda: None
    machine.life.end()
    loop.run_until(loop.now_s + _UNWINDING_S)  # its tasks unwind, and close the store
    loop.close()
    return oracle.cycles


def _finish(world: World, oracle: Oracle, plane: Plane) -> None:
    """The plane asks for what waits, until it has all that it is owed or gives up."""
    waiting = dict(plane.unanswered)
    oracle.records.owe_endings()
    for _ in range(_LAST_CALLS):
        waiting = {subject: message for subject, message in waiting.items() if subject in plane.unanswered}
        if world.failure or not (waiting or oracle.records.lacking(oracle.switching.spent_ids)):
            break
        plane.ask_for_backlog()
        world.loop.run_until(world.loop.now_s + max(_LAST_CALL_S, world.setting.beat_s))
    oracle.records.judge_end(oracle.switching.spent_ids)
    if waiting:
        world.fail("recovery", f"The {next(iter(waiting.values())).meaning} has had no final answer.")
    if world.loop.now_s > oracle.judged_s + 2 * world.setting.cycle_s or world.is_stopped is not False:
        world.fail("recovery", "The daemon is stopped, or runs no cycles.")
