"""The drills of `edge plane bench`. Each has a new fleet: a revocation bars new plans for 30 s."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hil.fleet import bursts
from hil.fleet.audit import find_losses
from hil.fleet.fleet import Fleet, open_fleet
from hil.fleet.peer import time_peer
from hil.fleet.planning import Plans, plan_fleet
from hil.postgres import Postgres
from hil.processes import RigError

_LONG_RUN_S = 900
_LEAST_SHORT_RUN_S, _SHORT_RUN_S_A_SITE = 20.0, 0.06  # one worker must renew them all in half of it


@dataclass(frozen=True)
class Drill:
    seconds: dict[str, float]
    losses: list[str]
    fell_due_together: bool


def measure(postgres: Postgres, size: int) -> Drill:
    with _new_fleet(postgres, size, _LONG_RUN_S) as fleet:
        steady = drill_steadily(fleet, plan_fleet(fleet))
    with _new_fleet(postgres, size, max(_LEAST_SHORT_RUN_S, _SHORT_RUN_S_A_SITE * size)) as fleet:
        killed = drill_with_kills(fleet, plan_fleet(fleet))
    return Drill(
        steady.seconds | killed.seconds,
        steady.losses + killed.losses,
        steady.fell_due_together and killed.fell_due_together,
    )


def drill_steadily(fleet: Fleet, plans: Plans) -> Drill:
    """Then the workers end, and the bare client has its turn."""
    bursts.await_due(plans)
    before_s = fleet.workers_cpu_s()
    seconds = {"vet": plans.vetting_s, "permit": bursts.permit_fleet(fleet, plans)}
    bursts.await_execution(fleet)
    fleet.await_backlog()
    between_s = fleet.workers_cpu_s()
    seconds["revoke"], seconds["confirm"], seconds["revoke_all"] = bursts.revoke_fleet(fleet, plans)
    losses = _losses(fleet, plans)
    seconds |= {"permit_cpu": between_s - before_s, "revoke_cpu": fleet.workers_cpu_s() - between_s}
    for worker in fleet.workers:
        worker.kill()
    seconds["bare_permit"], (seconds["bare_revoke"], seconds["bare_confirm"], _) = time_peer(fleet)
    return Drill(seconds, losses, plans.were_in_time)


def drill_with_kills(fleet: Fleet, plans: Plans) -> Drill:
    """One worker dies among the permits, and the other renews them all. Then that one dies, as it revokes."""
    first, second = fleet.workers
    bursts.await_due(plans)
    seconds = {"killed_permit": bursts.permit_fleet(fleet, plans, victim=first)}
    bursts.await_renewals(fleet)
    fleet.start_workers()
    bursts.await_execution(fleet)
    seconds["killed_revoke"], seconds["killed_confirm"], _ = bursts.revoke_fleet(fleet, plans, victim=second)
    return Drill(seconds, _losses(fleet, plans), plans.were_in_time)


def _losses(fleet: Fleet, plans: Plans) -> list[str]:
    with suppress(RigError):  # the audit says what never came
        fleet.await_backlog()
    testimonies = fleet.swarm.testimonies()
    with fleet.database.reading() as db:
        return find_losses(db, plans.ids, testimonies)


@contextmanager
def _new_fleet(postgres: Postgres, size: int, run_s: float) -> Iterator[Fleet]:
    with (
        tempfile.TemporaryDirectory(prefix="edge-fleet-") as folder,
        open_fleet(Path(folder), postgres.new_database(), size, run_s) as fleet,
    ):
        yield fleet
