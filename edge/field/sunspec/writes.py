"""From the levers that a device has to a profile's writes.

take over:      the values to revert to ── the timer ── the modes
each setpoint:  the timer ── the setpoint ── the switch, last, so that it never acts on an old setpoint
hand back:      the switch off ── the modes and the timer as they were found
"""

import math
from typing import Any

from edge.field.sunspec.draft import KILO, SETTINGS_EVERY_S, Draft
from edge.field.sunspec.equipment import Equipment
from edge.field.sunspec.levers import STORAGE_RATES, Lever
from edge.field.sunspec.models import Model
from edge.site.profiles.controls import RATING, Control, Heartbeat, Reversion, Write
from edge.site.profiles.profile import Fallback, Quantity
from edge.site.profiles.sunspec import RateWindow

_LONGEST_TIMER_S = 0xFFFE  # in one register
_HEARTBEAT_EVERY_S = 1.0


class Writes:
    def __init__(self, draft: Draft, equipment: Equipment, timeout_s: float) -> None:
        self._draft, self._equipment = draft, equipment
        self._timeout_s = min(math.ceil(timeout_s), _LONGEST_TIMER_S)
        self._controls: dict[Quantity, Control] = {}
        self._arm: list[Write] = []
        self._timers: list[Write] = []
        self._settings: list[Write] = []
        self._release: list[Write] = []
        self._disarm: list[Write] = []
        self._heartbeat: Heartbeat | None = None

    def profile_keys(self) -> dict[str, Any]:
        reversion = Reversion(timeout_s=self._timeout_s, arm=self._arm, disarm=self._disarm)
        return {
            "controls": self._controls,
            "enable": [*self._timers, *self._settings],
            "release": self._release,
            "heartbeat": self._heartbeat,
            "reversion": reversion if self._timers else None,
        }

    def add(self, quantity: Quantity, lever: Lever) -> None:
        function, model = lever.function, lever.model
        has_timer = lever.fallback is not Fallback.KEEPS_SETPOINT
        self._draft.expect_in_place(model)
        self._settings += [
            _fixed(model, name, value, restore=True) for name, value in function.settings if lever.has(name)
        ]
        before, after = [], []
        # Devices differ in which write restarts the timer, and some act on a new value only when switched
        # on again. But with no timer, and at SMA, the switch may be a stored setting, which wears out.
        if has_timer and not self._equipment.is_made_by("SMA"):
            before = [_fixed(model, function.timer, self._timeout_s)]
            after = [_fixed(model, function.switch, function.on)]
            self._release.append(_fixed(model, function.switch, 0))
        else:
            self._switch_on_once(lever)
        if has_timer:
            self._add_timer(quantity, lever)
        if lever.is_limit:
            self._disarm += after
        shape = Control
        if function is STORAGE_RATES:
            shape = RateWindow
            self._release += [_full(model, "OutWRte"), _full(model, "InWRte")]
        self._controls[quantity] = shape(**self._scaled(lever, function.setpoint), before=before, after=after)

    def _switch_on_once(self, lever: Lever) -> None:
        """An old limit can only hold power back, but an old setpoint must be cleared first."""
        function, model = lever.function, lever.model
        if lever.is_limit:
            self._settings.append(_fixed(model, function.switch, function.on, restore=True))
            self._release.append(_full(model, function.setpoint))
            return
        place = _place(model, function.setpoint)
        if function is STORAGE_RATES:
            place["type"] = "u32"  # both rates at once
        self._settings += [Write(**place, value=0), _fixed(model, function.switch, function.on)]
        self._release.append(_fixed(model, function.switch, 0))

    def _add_timer(self, quantity: Quantity, lever: Lever) -> None:
        function, model = lever.function, lever.model
        self._timers.append(_fixed(model, function.timer, self._timeout_s, restore=True))
        self._disarm.append(_fixed(model, function.timer, 0))
        reverts_on = lever.fallback is Fallback.SAFE_KW
        if reverts_on and quantity == "p_kw":
            self._arm.append(Write(**self._scaled(lever, function.reverts_to), carries="safe_kw"))
        elif reverts_on:
            self._arm.append(_fixed(model, function.reverts_to, 0))
        if lever.has(function.reverts_switch_to):
            self._arm.append(_fixed(model, function.reverts_switch_to, int(reverts_on)))
            # Or a timer that is still running would switch the function on again.
            self._release.append(_fixed(model, function.reverts_switch_to, 0))

    def add_heartbeat(self) -> None:
        for source in self._equipment.given((802, "CtrlHb")):
            self._draft.expect_in_place(source.model)
            place = _place(source.model, source.name)
            self._heartbeat = Heartbeat(**place, carries="counter", every_s=_HEARTBEAT_EVERY_S)

    def _scaled(self, lever: Lever, name: str) -> dict[str, Any]:
        model, draft = lever.model, self._draft
        factor = model.points[model.key(name)].scale_factor
        assert factor is not None
        draft.read_factor(model, factor, SETTINGS_EVERY_S)
        keys = _place(model, name) | {"scale_factor": factor}
        if not lever.function.per_cent_of:
            return keys | {"scale": KILO}
        whole = lever.whole and draft.read(lever.whole, scale=KILO, every_s=SETTINGS_EVERY_S)
        return keys | {"percent_of": whole or RATING}


def _place(model: Model, name: str) -> dict[str, Any]:
    point = model.points[model.key(name)]
    return {"address": point.address, "type": point.type}


def _fixed(model: Model, name: str, value: int, restore: bool = False) -> Write:
    return Write(**_place(model, name), value=value, restore=restore)


def _full(model: Model, name: str) -> Write:
    """100 %, as far as the register holds it."""
    point = model.points[model.key(name)]
    raw = round(100 / 10 ** (model.exponent(point) or 0))
    return _fixed(model, name, min(raw, int(point.raw_range[1]) - 1))
