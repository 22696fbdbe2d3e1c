"""Several scenarios on one bench. All are checked before the first is run."""

from collections.abc import Callable, Sequence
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
