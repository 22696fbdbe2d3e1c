"""Control goes on without its uplink, and replaces it."""

import os
import signal

import pytest

from hil.processes import is_running
from tests.wire.depot import wait_for, wall_ms
from tests.wire.messages import Draft, series


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "hung"])
def test_control_goes_on_and_replaces_the_uplink(depot, number):
    draft, before = depot.run(30), depot.status()
    with depot.unchanged():
        os.kill(before["uplink_pid"], number)
        depot.battery.setpoint_kw = 0
        wait_for(lambda: depot.battery.setpoint_kw == 30, "the setpoint to be written again")
        wait_for(lambda: depot.status()["link"]["restarts"] > before["link"]["restarts"], "a new uplink")
    assert not is_running(before["uplink_pid"])
    assert depot.sender.revoke(draft.revocation()) == "accepted"
    depot.settle(0)
    assert depot.status()["run"] == before["run"]
    assert any("uplink" in record["detail"] for record in depot.journal("fault"))


def test_a_flood_of_signed_orders_is_told_busy_and_a_revocation_passes_them(depot):
    draft, since = depot.run(30), len(depot.sender.heard())
    waiting = Draft(wall_ms()).changed({"proposal.payload.series": [series("battery", [None] * 10_000)]})

    def reasons():
        return {receipt.get("reason") for receipt in depot.sender.bodies("receipt", since)}

    with depot.store_locked():  # so that each order is slow, and the queue fills
        for after_ms in range(500):
            depot.sender.publish("order", waiting.reissued(after_ms).order())
        wait_for(lambda: "busy" in reasons(), "the queue to be full")
        depot.settle(30)
        assert depot.sender.revoke(draft.revocation()) == "accepted"
        depot.settle(0)
    wait_for(lambda: depot.sender.order(waiting.reissued(500).order()) == "accepted", "the queue to clear")
