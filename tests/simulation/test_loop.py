import asyncio
from contextlib import suppress

from hil.simulation.loop import VirtualLoop


def test_a_wait_too_short_for_the_clock_to_show_still_ends():
    errors = []
    loop = VirtualLoop(errors.append)
    loop.now_s = 50_000.0

    async def wait_out_a_rounding_error():
        for _ in range(20_000):
            with suppress(TimeoutError):
                async with asyncio.timeout(1e-12):
                    await asyncio.Event().wait()
            if loop.now_s > 50_000:
                return True
        return False

    waiting = loop.create_task(wait_out_a_rounding_error())
    loop.run_until(50_001)
    assert (waiting.result(), errors) == (True, [])
