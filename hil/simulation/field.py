"""The plant's devices behind the gateway's own drivers, with no bus between them."""

import asyncio
import math
from collections.abc import Mapping

from edge.daemon.clock import Clock
from edge.field.driver import Command, Driver, Operation
from edge.field.field import Field
from edge.site.device import Device
from edge.site.site import Site
from hil.plant import Unit
from hil.simulation.life import Life
from hil.simulation.oracle.oracle import Oracle
from hil.simulation.world import World


def _whole_steps(value: float) -> float:
    """The registers count watts."""
    return round(1000 * value) / 1000


class _Driver(Driver):
    def __init__(
        self, name: str, device: Device, world: World, life: Life, oracle: Oracle, clock: Clock
    ) -> None:
        super().__init__(device)
        self.terminal = world.plant.devices[name]
        self._name, self._world, self._life, self._oracle = name, world, life, oracle
        self._written: tuple[float, float] | None = None
        self._is_reading = self._is_writing = False
        self._monotonic_s = clock.monotonic_s

    @property
    def answers(self) -> bool:
        return self.terminal.online and self.terminal.reply_s <= self.device.timeout_s

    def poll(self) -> None:
        if self._is_reading:
            return
        readings = self.terminal.readings if self.answers else None
        if self.terminal.reply_s:
            self._is_reading = True
            self._world.loop.call_later(
                min(self.terminal.reply_s, self.device.timeout_s), self._take, readings
            )
        else:
            self._take(readings)

    def serve(self) -> None:
        """A slow device acts as it answers, and also if the gateway has stopped waiting."""
        if self._offered:
            self._operate(self._offered)
        if (command := self._owed) is None or self._is_writing or not self.terminal.online:
            return
        setpoints = _whole_steps(command.p_kw), _whole_steps(command.q_kvar)
        if setpoints == self._written:
            self._owed = None
        elif self._life.survives("write"):
            self._is_writing = True
            if self.terminal.reply_s:
                self._world.loop.call_later(self.terminal.reply_s, self._land, command, setpoints)
            else:
                self._land(command, setpoints)

    def _take(self, readings: Mapping[str, float] | None) -> None:
        self._is_reading = False
        if readings is None:
            self._written = None
            self._lose_reading("no answer")
            return
        values = {
            point: None if math.isnan(value := readings.get(point, math.nan)) else _whole_steps(value)
            for point in self.values
        }
        self._take_reading(values, self._monotonic_s())

    def _land(self, command: Command, setpoints: tuple[float, float]) -> None:
        unit, self._is_writing = self.terminal, False
        assert isinstance(unit, Unit)
        if self._life.is_over:
            return
        unit.setpoint_kw, unit.setpoint_kvar = setpoints
        self._world.trace.update(f"{self._name} {setpoints}".encode())
        self._written = setpoints if self.answers else None
        if self.answers:
            self._owed = None if self._owed is command else self._owed
            command.on_written()

    def _operate(self, operation: Operation) -> None:
        now_s, switch = self._monotonic_s(), self._world.plant.switchgear[self._name]
        if now_s < operation.send_by_s and self.answers and self._life.survives("operation"):
            self._offered, operation.sent_at_s = None, now_s
            self._world.trace.update(f"{self._name} {operation.closes}".encode())
            self._oracle.see_operation(self._name, "closed" if operation.closes else "open")
            switch.command("closed" if operation.closes else "open")


class VirtualField(Field):
    def __init__(self, site: Site, world: World, life: Life, oracle: Oracle, clock: Clock) -> None:
        super().__init__({})
        self._world, self._life, self._oracle = world, life, oracle
        self._own = {
            name: _Driver(name, device, world, life, oracle, clock) for name, device in site.devices.items()
        }
        self._writable = [driver for driver in self._own.values() if driver.device.kind != "meter"]
        self.drivers = self._own
        self._is_woken = self._has_setpoints = False

    async def poll(self, patience_s: float | None) -> None:
        if self._life.is_over:
            return
        self._world.advance_plant()
        slowest_s = 0.0
        for driver in self._own.values():
            driver.poll()
            slowest_s = max(slowest_s, min(driver.terminal.reply_s, driver.device.timeout_s))
        if slowest_s:
            await asyncio.sleep(slowest_s if patience_s is None else min(slowest_s, patience_s))

    def write(self, commands: Mapping[str, Command]) -> None:
        super().write(commands)
        self._has_setpoints |= bool(commands)
        if not self._is_woken:
            self._is_woken = True
            self._world.loop.call_soon(self._serve)

    def _serve(self) -> None:
        for driver in self._writable:
            driver.serve()
        if self._has_setpoints and not self._life.is_over:
            self._oracle.judge_cycle()
        self._is_woken = self._has_setpoints = False
