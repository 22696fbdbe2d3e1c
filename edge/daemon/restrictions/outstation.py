"""The control process's hold on the outstation: feeds it values, judges its commands, and replaces it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack, suppress

from edge.daemon import child
from edge.daemon.recorder import Recorder
from edge.daemon.restrictions.points import Settings, changes_asked
from edge.daemon.restrictions.survey import Survey
from edge.protocol.codec import pack
from edge.site.restrictions import Dispatch

_MODULE = "edge.daemon.restrictions.outstation_process"
_STATES_EVERY_S = 0.2
_MEASUREMENTS_EVERY_S = 1.0

Obey = Callable[[Mapping[str, float | None]], Awaitable[str | None]]


class Outstation:
    def __init__(self, table: Dispatch, survey: Survey, obey: Obey, recorder: Recorder) -> None:
        self.pid: int | None = None
        self._survey, self._obey, self._recorder = survey, obey, recorder
        self._settings = Settings(
            table.listen.host,
            table.listen.port,
            [str(network) for network in table.allow_from],
            table.common_address,
            table.select_before_operate,
        )
        self._is_listening, self._connections, self._restarts = False, 0, 0
        self._problem: str | None = None
        self._commands: set[asyncio.Task[None]] = set()

    def status(self) -> dict[str, object]:
        return {
            "listening": self._is_listening,
            "connections": self._connections,
            "error": self._problem,
            "restarts": self._restarts,
        }

    async def run(self) -> None:
        try:
            await child.keep_running(self._run_once, self._note_lost)
        finally:
            await asyncio.gather(*self._commands)

    def _note_lost(self, why: str) -> None:
        self._problem = f"the outstation process was replaced: {why}"
        self.pid, self._is_listening, self._connections, self._restarts = None, False, 0, self._restarts + 1
        self._recorder.record_thinned("outstation", "fault", detail=self._problem)

    async def _run_once(self) -> None:
        with ExitStack() as cleanup:
            self.pid, (channel,) = await child.spawn(_MODULE, 1, cleanup)
            channel.offer(pack(self._settings))
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._feed(channel))
                tasks.create_task(self._listen(channel))

    async def _feed(self, channel: child.Channel) -> None:
        measure_at_s = 0.0
        while True:
            values = self._survey.states()
            if time.monotonic() >= measure_at_s:
                measure_at_s = time.monotonic() + _MEASUREMENTS_EVERY_S
                values |= self._survey.measurements()
            _send_values(channel, values)
            await asyncio.sleep(_STATES_EVERY_S)

    async def _listen(self, channel: child.Channel) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(child.STARTUP_S) as deadline:
                async for frame in channel.frames():
                    match frame:
                        case ["alive", connections]:
                            deadline.reschedule(asyncio.get_running_loop().time() + child.SILENCE_S)
                            self._note_alive(connections)
                        case ["command", serial, address, value]:
                            # On its way to disk it is seen through, even if the outstation is gone.
                            task = asyncio.create_task(self._answer(channel, serial, address, value))
                            self._commands.add(task)
                            task.add_done_callback(self._commands.discard)
                        case ["refused", detail]:
                            self._note_refusal(detail)
                        case ["failed", why]:
                            raise child.Lost(why)
        raise child.Lost("it stopped answering")

    def _note_alive(self, connections: int) -> None:
        if connections != self._connections:
            self._recorder.record_thinned("centres", "dispatch_link", connections=connections)
        self._is_listening, self._connections, self._problem = True, connections, None

    async def _answer(self, channel: child.Channel, serial: int, address: int, value: float) -> None:
        try:
            changes = changes_asked(address, value)
        except ValueError as error:
            problem: str | None = str(error)
        else:
            problem = await self._obey(changes)
        if problem:
            self._note_refusal(f"Command {address}: {problem}")
        _send_values(channel, self._survey.states())  # an interrogation after the answer finds the change
        channel.offer(pack(["answer", serial, problem is None]))

    def _note_refusal(self, detail: str) -> None:
        self._recorder.record_thinned("dispatch", "dispatch_refusal", detail=detail)


def _send_values(channel: child.Channel, values: Mapping[int, float]) -> None:
    channel.offer(pack(["values", [(int(address), round(value, 3)) for address, value in values.items()]]))
