"""One device behind an IEC 104 station."""

import time

from edge.field.driver import Command, Driver, Operation
from edge.field.iec104.asdu import switch_element
from edge.field.iec104.commands import Commander, Output
from edge.field.iec104.link import LinkDown
from edge.field.iec104.outstation import Outstation, RequestFailed
from edge.field.iec104.readings import Readings, Reports
from edge.site.device import Device
from edge.site.profiles.iec104 import Iec104Profile
from edge.site.profiles.profile import unit_of


class Iec104Driver(Driver):
    def __init__(self, device: Device, profile: Iec104Profile) -> None:
        super().__init__(device)
        self.addresses = {point.address for point in profile.monitored.values()}
        self._profile, self._readings = profile, Readings(profile)
        self._counted = [name for name, formula in profile.formulas.items() if formula.counter]
        self._reports: Reports = {}
        switch = profile.controls.position
        self._switch = Commander(switch, device.timeout_s) if switch else None
        self._operation: Operation | None = None  # the last to have gone out
        self._outputs = {
            quantity: Output(getattr(profile.controls, quantity), device.timeout_s, device.kind == "load")
            for quantity in device.written_quantities
            if quantity != "position"
        }
        self._failed: Command | None = None

    def details(self) -> dict[str, dict[str, object]]:
        details: dict[str, dict[str, object]] = {
            name: {"unit": unit_of(name) if point.unit is None else point.unit, "words": None, "text": None}
            for name, point in self._profile.points.items()
        }
        for name, point in self._profile.monitored.items():
            if point.address in self._reports:
                details[name]["text"] = ", ".join(self._reports[point.address][0].flaws) or None
        return details

    def read(self, station: Outstation) -> None:
        """A station reports each change by itself, so its values are as fresh as its last sign of life."""
        if fault := station.link.fault or station.fault:
            self.lose(fault)
        else:
            self._reports = station.reports
            values, error = self._readings.take(station.reports)
            shown = {name: values[name] for name in self.values}
            counted = [name for name in self._counted if name in shown]
            self._take_reading(shown, station.link.heard_at_s, error, counted)
        self._notice_late_refusals()

    def lose(self, fault: str) -> None:
        self._reports = {}
        self._lose_reading(fault)

    def doubt_setpoints(self) -> None:
        """The station may have restarted."""
        for output in self._outputs.values():
            output.doubt()

    @property
    def has_operation(self) -> bool:
        return self._offered is not None and time.monotonic() < self._offered.send_by_s

    @property
    def has_setpoint(self) -> bool:
        """One that has failed stays owed, but is not tried again: the next cycle brings its own."""
        if self._owed is None or self._owed is self._failed:
            return False
        unmet = (
            output.is_due(value) for output, value in self._setpoints(self._owed) if not output.holds(value)
        )
        return next(unmet, True)

    async def operate(self, station: Outstation) -> None:
        """Each cycle withdraws its offer and makes a new one, so the execute rests on the latest check."""
        assert self._offered is not None
        assert self._switch is not None
        closes, self._operation = self._offered.closes, None
        try:
            element = switch_element(self._switch.control, closes)
            await self._switch.carry_out(station, element, lambda: self._take_offer(closes))
            self.write_error = None
        except (RequestFailed, LinkDown) as error:
            # A failed selection spends the offer too, or each cycle would select again.
            if self._operation is None and self._offered and self._offered.closes == closes:
                self._spend(self._offered)
            self._note_failure(str(error))

    async def set(self, station: Outstation) -> None:
        command, is_change = self._owed, False
        assert command is not None
        try:
            for output, value in self._setpoints(command):
                if output.is_due(value):
                    is_change |= await output.send(station, value)
                elif not output.holds(value):  # it rests after a failure
                    self._failed = command
                    return
        except (RequestFailed, LinkDown) as error:
            self._failed = command
            self._note_failure(str(error))
            return
        self.write_error = None
        if self._owed is command:
            self._owed = None
        if is_change:
            command.on_written()

    def _setpoints(self, command: Command) -> list[tuple[Output, float]]:
        setpoints = [(self._outputs["p_kw"], command.p_kw)]
        if reactive := self._outputs.get("q_kvar"):
            shrinks = abs(command.q_kvar) < abs(reactive.value)  # so it goes first, for the kVA rating
            setpoints.insert(0 if shrinks else 1, (reactive, command.q_kvar))
        return setpoints

    def _take_offer(self, closes: bool) -> bool:
        if self._offered is None or not self.has_operation or self._offered.closes != closes:
            return False
        self._spend(self._offered)
        return True

    def _spend(self, operation: Operation) -> None:
        self._offered, self._operation, operation.sent_at_s = None, operation, time.monotonic()

    def _notice_late_refusals(self) -> None:
        if self._switch and (refusal := self._switch.take_late_refusal()):
            self._note_failure(refusal)
        for output in self._outputs.values():
            if refusal := output.take_late_refusal():
                output.rest()
                self._note_failure(refusal)

    def _note_failure(self, error: str) -> None:
        self.failed_requests += 1
        self.write_error = error
        if self._operation:
            self._operation.error = error
