import re
from pathlib import Path

import pytest

from hil.trial import conditions, events, rig_file, scenario
from hil.trial.expectations import Expectation
from hil.trial.signals import QUANTITIES
from tests.trial.support import Run

DOCS = Path(__file__).parents[2] / "docs"


def examples(page):
    return re.findall(r"```toml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def keys_of(*shapes):
    return {key for shape in shapes for key in shape.model_fields}


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("scenarios.md", keys_of(scenario._File, Expectation, conditions.PlantTable) - {"devices"}),
        ("scenarios.md", keys_of(conditions._SeriesTable, events.StepTable, events.LimitTable)),
        ("scenarios.md", {*events.SHAPES, *keys_of(*events.SHAPES.values()), *QUANTITIES}),
        ("rig.md", {*rig_file.HOOKS, *keys_of(rig_file.RigTable, rig_file.RealDevice)} - {"devices"}),
    ],
    ids=["file", "tables", "events", "rig"],
)
def test_every_key_is_documented(page, words):
    assert words - set(re.findall(r"[`.](\w+)`", (DOCS / page).read_text())) == set()


def test_the_first_scenario_passes(tmp_path):
    (path := tmp_path / "example.toml").write_text(examples("scenarios.md")[0])
    Run(tmp_path, "run", path).finish().assert_passed()


def test_the_rig_files_load(tmp_path):
    (path := tmp_path / "rig.toml").write_text("".join(examples("rig.md")))
    bench = rig_file.load_bench(path)
    assert bench.witnesses["battery"].reversed
    assert "status" in bench.table.hooks
