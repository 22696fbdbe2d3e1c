"""One Modbus device: what is asked of it when its turn on the bus comes."""

import math
import time
from collections.abc import Awaitable, Callable

from edge.field.driver import Driver
from edge.field.gauges import Gauges
from edge.field.identity import WrongDevice, confirm
from edge.field.memory import Memory
from edge.field.modbus import DeviceError, ModbusLink, NoAnswer
from edge.field.registers import encode
from edge.field.station import Station
from edge.field.steering import Steering
from edge.field.sunspec.discovery import Discoverer
from edge.site.device import Device
from edge.site.profiles.modbus import ModbusProfile
from edge.site.profiles.profile import unit_of

_FIRST_REST_S = 0.1
_LONGEST_REST_S = 2.0
_OUTAGE_SILENCES = 2  # more than one lost reply: it may come back restarted, updated or replaced
_CONFIRM_EVERY_S = 60.0
_CONFIRM_RETRY_S = 2.0


class _Known:
    """A device whose register map has been confirmed."""

    def __init__(self, device: Device, profile: ModbusProfile, memory: Memory) -> None:
        self.profile = profile
        self.gauges = gauges = Gauges(profile, is_serial=device.url.scheme != "modbus-tcp")
        can_steer = device.takes_setpoint and profile.controls.p_kw
        self.steering = Steering(device, profile, lambda: gauges.values, memory) if can_steer else None
        self.discovered_by = profile.identity if device.profile.protocol == "sunspec" else {}
        self.numbers = profile.readings
        self.counters = [name for name in self.numbers if profile.points[name].counter]

    def note_poll(self, is_answered: bool) -> None:
        if self.steering:
            self.steering.answers_polls = is_answered


class ModbusDriver(Driver):
    def __init__(self, device: Device, memory: Memory) -> None:
        super().__init__(device)
        self.rests_until_s = -math.inf
        self._memory = memory
        self._known: _Known | None = None
        self._is_confirmed = False
        self._confirm_at_s = -math.inf
        self._hands_back: bool | None = None
        self._write_failure: str | None = None
        self._discoverer = Discoverer(device)
        self._shortfall: str | None = None
        self._silences = 0
        self._reads_first = False
        self._is_switchgear = device.is_switchgear
        if isinstance(device.profile, ModbusProfile):
            self._adopt(device.profile)
            self._is_confirmed = not device.profile.identity

    @property
    def is_silent(self) -> bool:
        return self._silences > 0

    @property
    def owes_write(self) -> bool:
        return self._owed is not None or self._hands_back is not None

    @property
    def keep_alive_due_s(self) -> float:
        steering = self._known and self._known.steering
        return steering.keep_alive_due_s if steering and self._owed and self._is_confirmed else math.inf

    def part(self, hands_back: bool) -> None:
        self._hands_back = hands_back

    def details(self) -> dict[str, dict[str, object]]:
        if self._known is None:
            return super().details()
        gauges = self._known.gauges
        return {
            name: {
                "unit": unit_of(name) if point.unit is None else point.unit,
                "words": gauges.words.get(name),
                "text": gauges.text_of(name),
                "value": self.values.get(name, gauges.values[name]),
            }
            | ({} if (age_s := gauges.age_s(name)) is None else {"age_s": round(age_s, 2)})
            for name, point in self._known.profile.points.items()
        }

    async def visit(self, link: ModbusLink, with_read: bool) -> None:
        """Writes what is owed, and reads. It ends at the first silence, so it costs one timeout at most."""
        station = Station(link, self.device.unit, self.device.timeout_s)
        write = self._operate if self._is_switchgear else self._write
        steps: list[Callable[[Station, _Known], Awaitable[None]]] = (
            [write, self._read] if with_read else [write]
        )
        step = None
        try:
            if time.monotonic() >= self._confirm_at_s:
                await self._confirm(station)
            if self._known and self._is_confirmed:
                for step in reversed(steps) if self._reads_first else steps:
                    if self._is_confirmed:
                        await step(station, self._known)
        except NoAnswer:
            # The other goes first next time: a device that ignores reads may still take its safe value.
            self._reads_first = step == write
            self._rest()
        else:
            self._silences, self._reads_first = 0, False

    async def _confirm(self, station: Station) -> None:
        profile = self.device.profile
        try:
            if isinstance(profile, ModbusProfile):
                self._adopt(await confirm(station, profile))
                self._confirm_at_s = time.monotonic() + _CONFIRM_EVERY_S if profile.identity else math.inf
            elif found := await self._discoverer.take_turn(station):
                self._adopt(found.profile)
                self._confirm_at_s = time.monotonic() + _CONFIRM_EVERY_S if found.shortfall else math.inf
                self._shortfall, self._reads_first = found.shortfall, True  # a write needs its scale
            else:
                return
            self._is_confirmed = True
        except DeviceError as error:
            self.failed_requests += 1
            self._is_confirmed &= not isinstance(error, WrongDevice)
            if isinstance(error, NoAnswer) or not self._is_confirmed:
                self._lose_reading(str(error))
            if isinstance(error, NoAnswer):
                raise
            self._confirm_at_s = time.monotonic() + _CONFIRM_RETRY_S

    def _adopt(self, profile: ModbusProfile) -> None:
        if self._known is None or self._known.profile != profile:
            self._known = _Known(self.device, profile, self._memory)
            self.values = dict.fromkeys(self._known.numbers)

    async def _read(self, station: Station, known: _Known) -> None:
        gauges = known.gauges
        try:
            await gauges.read(station)
        except NoAnswer as error:
            self.failed_requests += 1
            self._lose_reading(str(error))
            known.note_poll(is_answered=False)
            raise
        known.note_poll(is_answered=True)
        self.failed_requests += len(gauges.errors)
        if known.discovered_by and self._has_changed(known):
            self._doubt_identity()
            self._lose_reading("its SunSpec models are no longer as they were found")
            return
        was_asleep = self.is_asleep
        values = {name: gauges.values[name] for name in known.numbers}
        self._take_reading(
            values, time.monotonic(), gauges.errors[-1] if gauges.errors else None, known.counters
        )
        if known.discovered_by and was_asleep and not self.is_asleep:
            self._confirm_at_s = -math.inf  # at night it may have shown less than it has
        if known.steering:
            try:
                await known.steering.check(station)
            except DeviceError as error:
                self.failed_requests += 1
                if isinstance(error, NoAnswer):
                    raise
        self._show_write_error(known.steering)

    def _has_changed(self, known: _Known) -> bool:
        """A check that was refused proves nothing, so the device is kept while it is discovered anew."""
        read = {name: point for name, point in known.discovered_by.items() if name in known.gauges.words}
        if len(read) < len(known.discovered_by):
            self._confirm_at_s = min(self._confirm_at_s, time.monotonic() + _CONFIRM_RETRY_S)
        return known.gauges.unexpected(read) is not None

    async def _operate(self, station: Station, known: _Known) -> None:
        operation, now_s = self._offered, time.monotonic()
        # Connecting can take a whole timeout, which would outlast the check. The next read connects.
        if operation is None or now_s >= operation.send_by_s or not station.link.is_connected:
            return
        control = known.profile.controls.position
        assert control is not None
        self._offered, operation.sent_at_s = None, now_s
        try:
            await station.write(
                control, encode(control, control.closed if operation.closes else control.open)
            )
        except DeviceError as error:
            self.failed_requests += 1
            operation.error = str(error)
            if isinstance(error, NoAnswer):
                raise

    async def _write(self, station: Station, known: _Known) -> None:
        command, steering = self._owed, known.steering
        if steering is None or not self.owes_write:
            self._owed = self._hands_back = None
            return
        try:
            if command is None:
                await steering.part(station, bool(self._hands_back))
                self._hands_back = None
            elif await steering.serve(station, command):
                command.on_written()
            self._write_failure = None
            if self._owed is command:
                self._owed = None
        except DeviceError as error:
            self.failed_requests += 1
            self._write_failure = str(error)
            if isinstance(error, NoAnswer):
                raise
        finally:
            self._show_write_error(steering)

    def _show_write_error(self, steering: Steering | None) -> None:
        """Many inverters refuse or forget their limit at night."""
        complaint = self._write_failure or (steering and steering.complaint) or self._shortfall
        self.write_error = None if self.is_asleep else complaint

    def _rest(self) -> None:
        """A dead device is tried less and less often, as each try holds up its neighbours for a timeout."""
        rest_s = min(_FIRST_REST_S * 2 ** min(self._silences, 8), _LONGEST_REST_S) if self._silences else 0
        self.rests_until_s = time.monotonic() + rest_s
        self._silences += 1
        if self._silences >= _OUTAGE_SILENCES:
            self._doubt_identity()

    def _doubt_identity(self) -> None:
        self._is_confirmed, self._confirm_at_s = False, -math.inf
        if known := self._known:
            known.gauges.forget()
            if known.steering:
                known.steering.lose_hold()
