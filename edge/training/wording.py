"""A back-test in plain words, for the terminal and the plot."""

from collections.abc import Sequence
from datetime import date, tzinfo

from edge.advisors.forecast import Quantity
from edge.training.backtest import MODEL, RULE, Backtest

FORECASTS = {
    MODEL: "Model",
    RULE: "Seven-day mean (the rule)",
    "yesterday": "Yesterday",
    "last_week": "Same day last week",
}
_QUANTITIES: dict[Quantity, str] = {"load": "Load", "pv": "PV"}


def period_text(days: Sequence[date], zone: tzinfo) -> str:
    count = "1 day" if len(days) == 1 else f"{len(days)} days"
    return f"Day-ahead forecasts from midnight ({zone}): {count}, {days[0]} to {days[-1]}."


def verdict(quantity: Quantity, result: Backtest) -> str:
    name, gain_pct = _QUANTITIES[quantity], result.gain_pct
    if gain_pct is None:
        return f"{name}: the rule makes no error, and would stay in charge."
    side, outcome = ("below", "the model would be") if result.model_wins else ("above", "the rule would stay")
    return f"{name}: the model's error is {abs(gain_pct):.1f} % {side} the rule's, so {outcome} in charge."
