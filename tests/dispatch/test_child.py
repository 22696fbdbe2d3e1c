import asyncio

import pytest

from edge.daemon import child
from tests.field.support import PATIENT_S, in_event_loop


@pytest.mark.parametrize("turns", range(8))
@in_event_loop
async def test_a_child_that_is_lost_as_the_daemon_exits_is_not_replaced(turns):
    events = []

    async def listen():
        await asyncio.sleep(0 if len(events) == 1 else 3600)
        raise child.Lost("it ended")

    async def run_once():
        events.append("started")
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(listen())
        finally:
            events.append("cleared up")

    keeping = asyncio.create_task(child.keep_running(run_once, lambda _why: None))
    for _ in range(turns):
        await asyncio.sleep(0)
    keeping.cancel()
    await asyncio.wait([keeping], timeout=PATIENT_S)
    assert keeping.cancelled()
    assert events in ([], ["started", "cleared up"])
