"""What a plan leaves to the gateway's advisors, and what a dry run assumes of them."""

from collections.abc import Iterator

from edge.protocol.messages import Payload
from edge.site.reading import listed

STRATEGY = "strategy"  # the quantity of a correction that keeps a battery from its advice


def advised_batteries(payload: Payload) -> list[str]:
    return list(dict.fromkeys(name for strategy in payload.strategies or () for name in strategy.targets))


def is_exposed_to_advice(payload: Payload) -> bool:
    """Whether it asks for anything else once its first strategy has begun."""
    if not payload.strategies:
        return False
    first = payload.strategies[0]
    first_step = payload.steps_of(first).start
    values = (value for series in payload.series for value in series.values[first_step:])
    has_step = any(step.until_ms > first.from_ms for step in payload.steps or ())
    return has_step or any(value is not None for value in values)


def assumed_of_advice(payload: Payload) -> Iterator[str]:
    if batteries := advised_batteries(payload):
        yield f"no advice comes for {listed(batteries)}: it, and the charge that it leaves, are unknown"
    if is_exposed_to_advice(payload):
        yield "in two more runs, advice discharges all that it may, and charges all that it may"
