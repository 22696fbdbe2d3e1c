"""The test rig: a simulated site behind real sockets. These names are public, and its modules are not."""

import os
from pathlib import Path
from typing import NamedTuple

__all__ = ["ScenarioResult", "run_scenario"]


class ScenarioResult(NamedTuple):
    verdict: str  # PASS, FAIL or NOT RUN
    failures: list[str]  # a sentence for each check that did not pass, and for whatever broke it off
    html: str  # the report


def run_scenario(scenario: str | os.PathLike[str]) -> ScenarioResult:
    """Runs a scenario file, or a shipped one by name, on simulated devices. It needs the `hil` extra.

    Raises `edge.plane.BadFile` for a scenario that is missing or no good.
    """
    from hil.report.html import render_html
    from hil.scenarios import shipped_paths
    from hil.trial.campaign import prepare
    from hil.trial.result import Verdict
    from hil.trial.rig_file import load_bench

    path = Path(scenario) if Path(scenario).is_file() else shipped_paths().get(str(scenario), Path(scenario))
    (trial,) = prepare([path], load_bench(None), say=lambda _: None)
    trial.run()
    result = trial.result
    failures = [f"{each.says}: {each.found}" for each in result.checks if each.verdict is not Verdict.PASS]
    problems = [result.problem] if result.problem else []
    return ScenarioResult(result.verdict.value, failures + problems, render_html([result]))
