"""`python -m tests.mutation`, from the root of the checkout."""

import math
import sys
from functools import partial
from pathlib import Path

import click
import numpy as np
import pytest
from hypothesis import Phase, settings

from edge.control import built, checker, compiled, records
from edge.control.step import step
from tests.mutation.campaign import Campaign
from tests.mutation.mirror import as_if_compiled, interpreted
from tests.mutation.report import Report, read_explanations
from tests.mutation.source import units_of

TARGETS = ("edge/authority", "edge/control")
SUITES = (
    *("tests/authority", "tests/kernel", "tests/control", "tests/network", "tests/switching"),
    *("tests/wire/test_admission.py", "tests/wire/test_authority.py"),
)
EXPLANATIONS = Path("tests/mutation/survivors")
CACHE = Path(".mutants_cache/results.json")
# They drive Numba or load its work, which mutants run without.
_UNMUTATED = {"built.py", "compiled.py", "parcel.py", "parcel_type.py", "simd.py"}
_OWN_OUTPUT = "tests/control/test_compiled.py"  # it compares the kernel with itself
_EXPLAINED_BUDGET_S = 0.3


class _Plugin:
    def __init__(self, work):
        self._work = work

    def pytest_sessionstart(self):
        settings.register_profile("no shrinking", settings.default, phases=[Phase.explicit, Phase.generate])
        settings.load_profile("no shrinking")

    def pytest_runtestloop(self, session):
        if not session.testsfailed:
            session.testsfailed = self._work([t for t in session.items if "mosquitto" not in t.fixturenames])
        return True


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--slowest-s", default=2.0, show_default=True, help="Leave out tests that take longer.")
@click.option("--budget-s", default=math.inf, help="Give up on a mutant after this long. A rerun goes on.")
@click.option("--tests", "suites", multiple=True, help="Use only these test files or folders.")
def main(paths, slowest_s, budget_s, suites):
    """Tries every mutant of PATHS. Fails on a survivor with no explanation, and on a stale explanation."""
    files = sorted(path for target in TARGETS for path in Path(target).rglob("*.py"))
    units = [unit for path in files if path.name not in _UNMUTATED for unit in units_of(path)]
    chosen = [unit for unit in units if any(map(unit.path.is_relative_to, paths or TARGETS))]
    if not chosen:
        raise click.UsageError(f"Nothing there is mutated; name files or folders in {' or '.join(TARGETS)}.")
    built.find = lambda _with_network: None
    compiled.compile_entry = as_if_compiled
    checker.bound_step = lambda tables: partial(interpreted(step), *tables)
    np._core.multiarray._set_madvise_hugepage(False)  # or a fork clears megabytes to use a table's first rows

    def work(tests):
        records._dtypes.clear()  # each fork fills it afresh, with its mutant in place
        explanations = read_explanations(EXPLANATIONS)
        campaign, report = Campaign(units, tests, CACHE, slowest_s), Report(explanations)
        print(f"Using {len(campaign.usable)} of {len(tests)} tests.", flush=True)
        for name in campaign.failing:
            report.complain(f"fails with no mutant: {name}")
        try:
            for mutant in (mutant for unit in chosen for mutant in unit.mutants):
                if mutant.key in explanations:
                    killer = campaign.killer_of(mutant, _EXPLAINED_BUDGET_S, goes_on=False)
                else:
                    killer = campaign.killer_of(mutant, budget_s, goes_on=True)
                report.add(mutant, killer, 0 if killer else campaign.untried(mutant))
        finally:
            campaign.save()
        report.check_explanations(mutant for unit in units for mutant in unit.mutants)
        report.print_counts()
        return report.complaints

    options = [
        "-qq",
        "-s",
        "--assert=plain",
        "-p",
        "no:cacheprovider",
        "-W",
        "ignore",
        "--ignore",
        _OWN_OUTPUT,
    ]
    CACHE.parent.mkdir(exist_ok=True)
    options += ["--basetemp", str(CACHE.parent / "tmp")]
    suites = suites or [suite for suite in SUITES if Path(suite).exists()]
    sys.exit(pytest.main([*options, *suites], plugins=[_Plugin(work)]))


if __name__ == "__main__":
    main()
