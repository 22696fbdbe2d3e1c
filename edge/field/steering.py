"""Taking a device over, keeping hold of it, and letting it go.

    arm its reversion timer ── enable ── heartbeat and setpoints, again and again ── release, or disarm

Nothing here runs without a command, so it is the control cycle itself that feeds the device's watchdog.
"""

import math
import time
from collections.abc import Callable

from edge.field.driver import Command
from edge.field.flash import FlashBudget
from edge.field.flash_output import FlashOutput
from edge.field.memory import Memory, key_of
from edge.field.outputs import Output
from edge.field.pen import Pen
from edge.field.registers import Values
from edge.field.station import Station
from edge.site.device import REFRESHES_PER_TIMEOUT, Device
from edge.site.profiles.controls import Control, Heartbeat, Write
from edge.site.profiles.modbus import ModbusProfile

_QUICKEST_REFRESH_S = 0.25
_LONGEST_COUNT = 0x7FFF


class Steering:
    def __init__(
        self, device: Device, profile: ModbusProfile, values: Callable[[], Values], memory: Memory
    ) -> None:
        self.answers_polls = True
        self._device, self._profile, self._memory = device, profile, memory
        reversion, controls, self._heartbeat = profile.reversion, profile.controls, profile.heartbeat
        self._timeout_s = (device.revert_after_s or reversion.timeout_s) if reversion else math.inf
        self._longest_pause_s = self._timeout_s / REFRESHES_PER_TIMEOUT
        self._pen = Pen(device, self._timeout_s, values)
        assert controls.p_kw is not None
        self._active = self._output(controls.p_kw, device.free_kw if device.kind == "load" else 0.0)
        writes_kvar = controls.q_kvar and "q_kvar" in device.written_quantities
        self._reactive = self._output(controls.q_kvar, 0.0) if controls.q_kvar and writes_kvar else None
        self._outputs = [output for output in (self._active, self._reactive) if output]
        self._taking_over = [*(reversion.arm if reversion else ()), *profile.enable]
        setting = [write for output in self._outputs for write in output.control.sequence]
        self._restored = [write for write in (*self._taking_over, *setting) if write.restore]
        self._is_engaged = self._has_written = False
        self._served_s = self._beat_s = -math.inf
        self._beats = 0

    def _output(self, control: Control, rest: float) -> Output:
        if control.flash is None:
            return Output(control, self._pen)
        key = key_of("flash", self._device, control)
        budget = FlashBudget(control.flash, self._device, rest, self._memory, key)
        return FlashOutput(control, self._pen, budget, lambda: self.answers_polls)

    @property
    def complaint(self) -> str | None:
        if any(output.is_spent for output in self._outputs):
            return "today's writes to its flash are spent, so only safety writes go out"
        return self._pen.read_back.complaint

    @property
    def keep_alive_due_s(self) -> float:
        """Infinite for a device with no watchdog."""
        due_s, heartbeat = math.inf, self._heartbeat
        if heartbeat:
            due_s = self._beat_s + min(heartbeat.every_s, self._longest_pause_s)
        if self._profile.reversion and not self._active.control.flash:
            due_s = min(due_s, self._active.written_at_s + self._refresh_s(self._active))
        return due_s

    def _refresh_s(self, output: Output) -> float:
        return min(output.refresh_s, self._longest_pause_s)

    def lose_hold(self) -> None:
        """The device may have restarted, or reverted."""
        self._is_engaged, self._beat_s = False, -math.inf
        for output in self._outputs:
            output.lose_hold()

    async def serve(self, station: Station, command: Command) -> bool:
        """Returns whether the device has confirmed a changed setpoint. Raises DeviceError."""
        if self._is_engaged and time.monotonic() > self._served_s + self._timeout_s:
            self.lose_hold()
        if not self._is_engaged:
            await self._engage(station)
        if self._heartbeat:
            await self._beat(station, self._heartbeat)
        setpoints = [(self._active, command.p_kw, command)]
        if reactive := self._reactive:
            # Whichever shrinks goes first, so that the pair never passes the kVA rating on the way.
            shrinks = abs(command.q_kvar) < abs(reactive.value or 0.0)
            of_kvar = command._replace(ends_curve=False)  # that tells of the kW alone
            setpoints.insert(0 if shrinks else 1, (reactive, command.q_kvar, of_kvar))
        is_change = False
        for output, value, grounds in setpoints:
            is_change |= await output.serve(station, value, grounds, self._refresh_s(output))
        self._served_s = time.monotonic()
        return is_change

    async def _engage(self, station: Station) -> None:
        for write in self._restored:
            if not self._memory.get(key := self._found_key(write)):
                self._memory[key] = list(await station.read_back(write))
        for write, words in self._pen.prepare(self._taking_over):
            if await self._pen.look_at(station, write) == words:  # such settings are often kept in flash
                self._pen.read_back.note(write, words)
            else:
                self._has_written = True
                await self._pen.send(station, [(write, words)])
        self._is_engaged = self._has_written = True
        self._served_s = time.monotonic()

    def _found_key(self, write: Write) -> str:
        return key_of("found", self._device, write)

    async def _beat(self, station: Station, heartbeat: Heartbeat) -> None:
        if time.monotonic() >= self._beat_s + min(heartbeat.every_s, self._longest_pause_s):
            self._beats = (self._beats + 1) % (
                heartbeat.wraps_at or min(int(heartbeat.raw_range[1]) + 1, _LONGEST_COUNT)
            )
            for write, words in self._pen.prepare([heartbeat], self._beats):
                await station.write(write, words)
            self._beat_s = time.monotonic()

    async def check(self, station: Station) -> None:
        """Reads back a register, if one is due. Raises DeviceError."""
        if (lapsed := await self._pen.read_back.check_one(station)) is None:
            return
        if lapsed.was_held:  # so the device's watchdog is quicker than its profile says
            lapsed.was_held = False
            lasted_s = time.monotonic() - self._active.written_at_s
            pause_s = max(lasted_s / REFRESHES_PER_TIMEOUT, _QUICKEST_REFRESH_S)
            self._longest_pause_s = min(self._longest_pause_s, pause_s)
        owners = [output for output in self._outputs if lapsed.write in output.control.sequence]
        for output in owners:
            output.doubt()
        if not owners:
            self.lose_hold()

    async def part(self, station: Station, hands_back: bool) -> None:
        """Raises DeviceError. A device that is to stay at its last setpoint has its timer disarmed."""
        profile, was_written = self._profile, self._has_written
        self._is_engaged = False
        self._pen.read_back.clear()
        if not was_written:
            return
        if hands_back:
            await self._hand_back(station)
        else:
            for write, words in self._pen.prepare(profile.reversion.disarm if profile.reversion else []):
                await station.write(write, words)
        self._has_written = False

    async def _hand_back(self, station: Station) -> None:
        for output in self._outputs:
            output.give_up()
        for write, words in self._pen.prepare(self._profile.release):
            await station.write(write, words)
        for write in reversed(self._restored):
            key = self._found_key(write)
            if found := [int(word) for word in self._memory.get(key, [])]:
                if await self._pen.look_at(station, write) != found:
                    await station.write(write, found)
                self._memory[key] = []
