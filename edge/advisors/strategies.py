"""From a task and a forecast to an action. The rules and the models differ only in the forecast."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from edge.advisors.forecast import Forecast
from edge.advisors.interface import Action, Task
from edge.advisors.outlook import Outlook

_SURE_AFTER_DAYS = 7
_TRIAL_OF_CAPACITY = 0.1
_WORTH_KEEPING_KW_PER_KWH = 0.15  # less would mean a peak over six hours long, which is none
_BALANCING_H, _BALANCING_PIECES = 0.5, 3
_BALANCED_WITHIN = 0.01
_HOURS_PER_MS = 1 / 3_600_000


class Decision(NamedTuple):
    action: Action
    confidence: float
    explanation: str


def _peak_shaving(task: Task, forecast: Forecast) -> Decision:
    outlook = Outlook(task, forecast)
    hold = outlook.best_hold(outlook.battery.stored_kwh, charges_from_grid=True)
    action = _band(task, -hold.threshold_kw, -hold.threshold_kw)
    return Decision(
        action,
        hold.chance * _experience(task),
        f"Discharging above an import of {hold.threshold_kw:.3g} kW, and charging below it. "
        f"The peak is {task.peak_kw:.3g} kW so far, and {hold.peak_kw:.3g} kW is expected.",
    )


def _self_consumption(task: Task, forecast: Forecast) -> Decision:
    outlook = Outlook(task, forecast)
    stored_kwh = outlook.battery.stored_kwh
    trial_kwh = min(stored_kwh, _TRIAL_OF_CAPACITY * outlook.battery.capacity_kwh)
    kept, spent = (
        outlook.best_hold(kwh, charges_from_grid=False) for kwh in (stored_kwh, stored_kwh - trial_kwh)
    )
    if spent.peak_kw - kept.peak_kw <= _WORTH_KEEPING_KW_PER_KWH * trial_kwh:
        explanation = "Storing any surplus and covering any import: no peak ahead needs the charge."
        return Decision(_band(task, 0.0, 0.0), _experience(task), explanation)
    return Decision(
        _band(task, -kept.threshold_kw, 0.0),
        kept.chance * _experience(task),
        f"Storing any surplus, and keeping {stored_kwh:.3g} kWh back "
        f"for import above {kept.threshold_kw:.3g} kW.",
    )


def _soc_balancing(task: Task, _forecast: Forecast) -> Decision:
    """All move in proportion, so their sum stays zero when one meets its limit."""
    rows = [
        (each.stored_kwh, each.capacity_kwh, each.min_kw, each.max_kw) for each in task.batteries.values()
    ]
    stored_kwh, capacities_kwh, lows_kw, highs_kw = np.array(rows).T
    share = stored_kwh.sum() / capacities_kwh.sum()
    apart = float(np.ptp(stored_kwh / capacities_kwh))
    span_h = max(_BALANCING_H, _BALANCING_PIECES * (task.next_at_ms - task.at_ms) * _HOURS_PER_MS)
    powers_kw = (stored_kwh - share * capacities_kwh) / span_h * (apart > _BALANCED_WITHIN)
    moving = powers_kw != 0
    scale = (powers_kw.clip(lows_kw, highs_kw)[moving] / powers_kw[moving]).min(initial=1.0)
    powers_kw = (max(scale, 0.0) * powers_kw).clip(lows_kw, highs_kw)
    action = Action(dict(zip(task.batteries, powers_kw.tolist(), strict=True)))
    return Decision(
        action, 1.0, f"The batteries are {apart:.0%} apart, around {share:.0%} of their usable charge."
    )


def _band(task: Task, low_kw: float, high_kw: float) -> Action:
    """The checker closes the loop on the meter, so no forecast is needed to follow the load."""
    at_rest_kw = {name: min(max(0.0, each.min_kw), each.max_kw) for name, each in task.batteries.items()}
    return Action(at_rest_kw, *np.clip([low_kw, high_kw], task.grid_min_kw, task.grid_max_kw).tolist())


def _experience(task: Task) -> float:
    return min(task.history.known_days / _SURE_AFTER_DAYS, 1.0)


DECIDERS: dict[str, Callable[[Task, Forecast], Decision]] = {
    "peak_shaving": _peak_shaving,
    "self_consumption": _self_consumption,
    "soc_balancing": _soc_balancing,
}
FORECASTING = ("peak_shaving", "self_consumption")
