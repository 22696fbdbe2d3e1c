"""Select before operate, for switches and for setpoints."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from edge.field.iec104.asdu import Cause, command, setpoint_element
from edge.field.iec104.outstation import Exchange, Outstation, Refused, RequestFailed
from edge.field.registers import encode
from edge.site.profiles.iec104 import Setpoint, Switch
from edge.site.profiles.points import Register

_REST_AFTER_FAILURE_S = 1.0

C = TypeVar("C", Switch, Setpoint)


class Commander(Generic[C]):
    """For one control. Its methods raise RequestFailed or LinkDown, and send nothing twice."""

    def __init__(self, control: C, timeout_s: float) -> None:
        self.control: C = control
        self._timeout_s = timeout_s
        self._executed: Exchange | None = None

    def take_late_refusal(self) -> str | None:
        """Of a command that the station had confirmed. It is given once."""
        if self._executed is None or self._executed.refusal is None:
            return None
        refusal, self._executed = self._executed.refusal, None
        return refusal

    async def carry_out(
        self, station: Outstation, element: bytes, may_execute: Callable[[], bool] = lambda: True
    ) -> None:
        """`may_execute` has the last word: nothing else runs between its answer and the wire."""
        control, timeout_s, self._executed = self.control, self._timeout_s, None
        try:
            if control.select:
                selection = command(station.common_address, control, element, selects=True)
                await station.ask(selection, f"the selection of object {control.address}", timeout_s)
            await station.wait_for_room(timeout_s)
        except RequestFailed as error:
            if not isinstance(error, Refused):  # it may yet be selected
                await self._cancel(station, element)
            raise
        if not may_execute():
            await self._cancel(station, element)
            return
        execution = command(station.common_address, control, element, selects=False)
        exchange = station.send(execution, f"the command to object {control.address}")
        await station.confirmation(exchange, timeout_s)
        self._executed = exchange

    async def _cancel(self, station: Outstation, element: bytes) -> None:
        if self.control.select:
            selection = command(station.common_address, self.control, element, selects=True)
            with suppress(RequestFailed):  # a selection also lapses by itself
                await station.ask(selection._replace(cause=Cause.DEACTIVATION), "to cancel", self._timeout_s)


class Output(Commander[Setpoint]):
    """One setpoint, and when it is due."""

    def __init__(self, control: Setpoint, timeout_s: float, rounds_up: bool) -> None:
        super().__init__(control, timeout_s)
        self.value = 0.0  # as last confirmed
        self._rounds_up = rounds_up
        scale = math.copysign(control.step or control.scale, control.scale)
        self._number = Register(address=0, type="f32" if control.type == "float" else "i16", scale=scale)
        self._confirmed: bytes | None = None
        self._tried: bytes | None = None
        self._due_s = -math.inf  # for what was last tried
        self._is_held = False

    def holds(self, value: float) -> bool:
        return self._is_held and self._element(value) == self._confirmed

    def is_due(self, value: float) -> bool:
        return self._element(value) != self._tried or time.monotonic() >= self._due_s

    def doubt(self) -> None:
        """The station may not have what was last sent."""
        self._is_held, self._due_s = False, -math.inf

    def rest(self) -> None:
        """After a failure. Another value need not wait."""
        self._is_held, self._due_s = False, time.monotonic() + _REST_AFTER_FAILURE_S

    async def send(self, station: Outstation, value: float) -> bool:
        """Returns whether the station has confirmed a change."""
        element = self._tried = self._element(value)
        try:
            await self.carry_out(station, element)
        except RequestFailed:
            self.rest()
            raise
        is_change, self._confirmed, self.value = element != self._confirmed, element, value
        self._is_held, self._due_s = True, time.monotonic() + self.control.refresh_s
        return is_change

    def _element(self, value: float) -> bytes:
        return setpoint_element(encode(self._number, value, self._rounds_up))
