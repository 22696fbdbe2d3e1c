import pytest

from hil.fleet import bursts
from hil.fleet.audit import find_losses
from hil.fleet.fleet import open_fleet
from hil.fleet.planning import plan_fleet
from hil.postgres import open_postgres, programs_folder

pytestmark = [
    pytest.mark.lasts(12),
    pytest.mark.skipif(programs_folder() is None, reason="PostgreSQL is not installed"),
]


def test_the_workers_go_on_after_the_database_crashes_as_the_permits_go_out(mosquitto, tmp_path):
    with open_postgres() as postgres, open_fleet(tmp_path, postgres.new_database(), 6, run_s=300) as fleet:
        plans = plan_fleet(fleet)
        fleet.swarm.await_holders(range(1, 7))
        postgres.kill()
        postgres.start()

        bursts.await_execution(fleet)
        bursts.revoke_fleet(fleet, plans)  # by a `Plane` whose connection is from before the crash
        fleet.await_backlog()

        with fleet.database.reading() as db:
            assert find_losses(db, plans.ids, fleet.swarm.testimonies()) == []
        for worker in fleet.workers:
            assert worker.is_running
            assert "Traceback" not in worker.log_path.read_text()
