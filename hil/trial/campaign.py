"""Several scenarios on one bench. All are checked before the first is run."""

import signal
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from edge.site.reading import BadFile, suggestion
from hil.trial.events import GATEWAY_ACTS
from hil.trial.rig_file import Bench
from hil.trial.scenario import Scenario
from hil.trial.trial import Trial


def prepare(paths: Sequence[Path], bench: Bench, say: Callable[[str], None]) -> list[Trial]:
    """Raises BadFile, also for a rig file that would silently go unused."""
    scenarios = [Scenario(path, bench) for path in paths]
    devices = {name for scenario in scenarios for name in scenario.site.devices}
    for name in sorted(bench.table.devices.keys() - devices):
        raise BadFile(f"{bench.path}: devices.{name} is in no scenario's site; {suggestion(name, devices)}.")
    for name in sorted(bench.table.hooks.keys() & {*GATEWAY_ACTS, "status"}) if not bench.is_remote else ():
        mend = "use `edge hil serve`, or remove it"
        raise BadFile(
            f"{bench.path}: hooks.{name} is for a gateway that the rig does not run itself; {mend}."
        )
    return [Trial(scenario, bench, say) for scenario in scenarios]


def in_turn(trials: Sequence[Trial], say: Callable[[str], None]) -> Iterator[Trial]:
    """Yields each trial for the caller to run, until a signal comes, which ends the one in hand.

    Nor does any follow one that left real equipment in doubt: someone may be on the way to it.
    """
    signals: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        signals.append(number)
        for trial in trials:
            trial.interrupt()

    before = {
        number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    }
    try:
        for number, trial in enumerate(trials, 1):
            if not signals and not any(each.leaves_bench_in_doubt for each in trials):
                say(f"[{number}/{len(trials)}] {trial.scenario.name}: {trial.scenario.title}")
                yield trial
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
