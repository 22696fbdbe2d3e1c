"""A plan's strategies in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from edge.plane.settings import Settings
from edge.protocol.messages import Limit, Strategy

_AIMS = {
    "self_consumption": "charge from surplus and discharge against import, keeping some for a foreseen peak",
    "peak_shaving": "keep the highest import in each window low, and recharge from the grid below that",
    "soc_balancing": "move charge between the batteries until their states of charge agree",
}


def describe_strategies(
    strategies: Sequence[Strategy], limits: Mapping[str, Limit], settings: Settings
) -> Iterator[str]:
    """Each paragraph starts with an empty line. No window is left out."""
    alike: dict[tuple[str, tuple[str, ...]], list[Strategy]] = {}
    for strategy in strategies:
        alike.setdefault((strategy.name, tuple(strategy.targets)), []).append(strategy)
    for (name, targets), windows in alike.items():
        yield from ("", f"{', '.join(targets)}: left to the strategy {name}.")
        yield f"  Its aim is to {_AIMS[name]}."
        for target in targets:
            if range_kw := limits.get(target, Limit()).range_kw:
                yield f"  The gateway may move {target} anywhere from {range_kw[0]:g} to {range_kw[1]:g} kW."
        for run in _daily_runs(windows, settings):
            yield f"  from {settings.when(run[0].from_ms)} to {settings.when(run[0].to_ms)}"
            if len(run) > 1:
                last = settings.when(run[-1].to_ms)
                yield f"    and daily at the same times until {last}, {len(run)} windows in all"


def _daily_runs(windows: Sequence[Strategy], settings: Settings) -> list[list[Strategy]]:
    """By the wall clock, so a run goes on when the clocks change. Several may be interleaved."""
    runs: list[list[Strategy]] = []
    awaited: dict[tuple[datetime, ...], list[Strategy]] = {}
    for window in windows:
        walls = tuple(settings.local(at_ms).replace(tzinfo=None) for at_ms in (window.from_ms, window.to_ms))
        if (run := awaited.pop(walls, None)) is None:
            runs.append(run := [])
        run.append(window)
        awaited[tuple(wall + timedelta(days=1) for wall in walls)] = run
    return runs
