"""One device: its latest values, and the setpoint that it is owed or the operation that it is offered."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from edge.field.modbus import DeviceError, ModbusLink, NoAnswer
from edge.field.registers import encode, plan_reads
from edge.site.device import Device

_REWRITE_S = 1.0  # a device that has restarted has forgotten its setpoint
_FIRST_REST_S = 0.1
_LONGEST_REST_S = 2.0


class Command(NamedTuple):
    p_kw: float
    q_kvar: float
    on_written: Callable[[], None]  # called once the device has confirmed a changed value


@dataclass
class Operation:
    """A switch's command. It is written once at most, whatever the answer, and never after `send_by_s`."""

    closes: bool
    send_by_s: float
    sent_at_s: float | None = None
    error: str | None = None


class Driver:
    def __init__(self, device: Device) -> None:
        self.values: dict[str, float | None] = dict.fromkeys(device.profile.points)
        self.read_at_s = -math.inf
        self.read_error: str | None = None
        self.write_error: str | None = None
        self.rests_until_s = -math.inf
        self._device = device
        self._blocks = plan_reads(device.profile.points)
        self._owed: Command | None = None
        self._offered: Operation | None = None
        self._written: dict[int, list[int]] = {}
        self._written_kvar = 0.0
        self._written_at_s = -math.inf
        self._silences = 0
        self._failed_requests = 0
        self._reads_first = False

    @property
    def is_silent(self) -> bool:
        return self._silences > 0

    @property
    def owes_write(self) -> bool:
        return self._owed is not None

    def status(self) -> dict[str, object]:
        age_s = time.monotonic() - self.read_at_s
        return {
            "reading": self.values,
            "age_s": round(age_s, 2) if math.isfinite(age_s) else None,
            "read_error": self.read_error,
            "write_error": self.write_error,
            "failed_requests": self._failed_requests,
        }

    def command(self, command: Command) -> None:
        """Replaces any setpoint that has not gone out yet."""
        self._owed = command

    def offer(self, operation: Operation) -> None:
        self._offered = operation

    def withdraw(self) -> None:
        self._offered = None

    async def visit(self, link: ModbusLink, with_read: bool) -> None:
        """Writes what is owed, and reads. It ends at the first silence, so it costs one timeout at most."""
        write = self._operate if self._device.is_switchgear else self._write
        steps = [write, self._read] if with_read else [write]
        for step in reversed(steps) if self._reads_first else steps:
            try:
                await step(link)
            except NoAnswer:
                # The other goes first next time: a device that ignores reads may still take its safe value.
                self._reads_first = step == write
                self._rest()
                return
        self._silences, self._reads_first = 0, False

    async def _read(self, link: ModbusLink) -> None:
        device = self._device
        values: dict[str, float | None] = dict.fromkeys(self.values)
        error_text = None
        for block in self._blocks:
            try:
                words = await link.read(device.unit, device.timeout_s, block.table, block.addresses)
                values |= block.decode(words)
            except DeviceError as error:
                self._failed_requests += 1
                error_text = str(error)
                if isinstance(error, NoAnswer):
                    self.values, self.read_error = dict.fromkeys(values), error_text
                    raise
        self.values, self.read_at_s, self.read_error = values, time.monotonic(), error_text

    async def _operate(self, link: ModbusLink) -> None:
        operation, device, now_s = self._offered, self._device, time.monotonic()
        # Connecting can take a whole timeout, which would outlast the check. The next read connects.
        if operation is None or now_s >= operation.send_by_s or not link.is_connected:
            return
        control = device.profile.controls.position
        assert control is not None
        self._offered, operation.sent_at_s = None, now_s
        words = encode(control, control.closed if operation.closes else control.open)
        try:
            await link.write(device.unit, device.timeout_s, control.address, words)
        except DeviceError as error:
            self._failed_requests += 1
            operation.error = str(error)
            if isinstance(error, NoAnswer):
                raise

    async def _write(self, link: ModbusLink) -> None:
        command, now_s = self._owed, time.monotonic()
        if command is None:
            return
        writes = self._words_for(command)
        changed = writes != self._written
        if changed or self.write_error or now_s >= self._written_at_s + _REWRITE_S:
            try:
                for address, words in writes.items():
                    await link.write(self._device.unit, self._device.timeout_s, address, words)
            except DeviceError as error:
                self._failed_requests += 1
                self.write_error = str(error)
                if isinstance(error, NoAnswer):
                    raise
                return
            self._written, self._written_at_s, self.write_error = writes, now_s, None
            self._written_kvar = command.q_kvar
            if changed:
                command.on_written()
        if self._owed is command:
            self._owed = None

    def _words_for(self, command: Command) -> dict[int, list[int]]:
        device, controls = self._device, self._device.profile.controls
        assert controls.p_kw is not None
        # Toward zero, a load would be shed further than was checked.
        writes = [(controls.p_kw.address, encode(controls.p_kw, command.p_kw, device.kind == "load"))]
        if controls.q_kvar and device.min_kvar < device.max_kvar:
            writes.append((controls.q_kvar.address, encode(controls.q_kvar, command.q_kvar)))
            # Whichever shrinks goes first, so that the pair never passes the kVA rating on the way.
            if abs(command.q_kvar) < abs(self._written_kvar):
                writes.reverse()
        return dict(writes)

    def _rest(self) -> None:
        """A dead device is tried less and less often, as each try holds up its neighbours for a timeout."""
        rest_s = min(_FIRST_REST_S * 2 ** min(self._silences, 8), _LONGEST_REST_S) if self._silences else 0
        self.rests_until_s = time.monotonic() + rest_s
        self._silences += 1
