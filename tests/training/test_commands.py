import csv
import json
import subprocess
import sys
from contextlib import closing
from statistics import mean
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from pytest import approx

from edge.advisors.history import STEP_MS
from edge.advisors.history_store import HalfHour, open_history, save
from edge.cli import main
from edge.site.site import state_dir_of
from edge.training.fitting import train
from tests.training.support import office, write_csv, yesterday_times

pytestmark = pytest.mark.heavy

ZONE = ("--zone", "Europe/Berlin")


def edge(*words):
    return CliRunner().invoke(main, [*map(str, words)], catch_exceptions=False)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("source") / "office.csv", office(49))


@pytest.fixture(scope="module")
def model(source):
    path = source.with_name("model.onnx")
    result = edge("model", "train", source, "-o", path, "--until", "2027-02-08", *ZONE)
    assert "35.0 days of values, from 2027-01-04 00:00 to 2027-02-08 00:00" in result.stdout
    return path


@pytest.fixture
def evaluate_file(tmp_path, source):
    def evaluate(content, *options):
        (tmp_path / "other.onnx").write_bytes(content)
        return edge("model", "evaluate", tmp_path / "other.onnx", source, *ZONE, *options)

    return evaluate


def test_a_model_is_judged_on_the_days_after_its_training(model, source, tmp_path):
    result = edge("model", "evaluate", model, source, *ZONE, "--plot", tmp_path / "plot.svg")
    assert (result.exit_code, result.stderr) == (0, "")
    period, _, verdict, *_ = result.stdout.splitlines()
    assert period.endswith("14 days, 2027-02-08 to 2027-02-21.")
    assert verdict.endswith("below the rule's, so the model would be in charge.")
    assert verdict in ElementTree.parse(tmp_path / "plot.svg").getroot().itertext()


def test_the_figures_are_those_that_plain_code_gets_from_the_file(evaluate_file, source):
    load = [float(row[1]) for row in list(csv.reader(source.read_text().splitlines()))[1:]]
    steps = range(14 * 48, 21 * 48)

    def mae(*days_back):
        return mean(abs(load[at] - mean(load[at - 48 * back] for back in days_back)) for at in steps)

    def loss(truth, forecast, share):
        return share * (truth - forecast) if truth > forecast else (1 - share) * (forecast - truth)

    factors = {0.1: 0.75, 0.5: 1.0, 0.9: 1.25}
    period = ("--from", "2027-01-18", "--until", "2027-01-25")
    found = json.loads(evaluate_file(yesterday_times([*factors.values()]), *period, "--json").stdout)
    assert (found["days"], list(found["quantities"])) == (7, ["load"])
    assert found["quantities"]["load"]["gain_pct"] == approx(100 - 100 * mae(1) / mae(*range(1, 8)), abs=1e-3)
    scores = found["quantities"]["load"]["scores"]
    assert {name: score["mae_kw"] for name, score in scores.items()} == approx(
        {"model": mae(1), "seven_day_mean": mae(*range(1, 8)), "yesterday": mae(1), "last_week": mae(7)}
    )
    losses = [loss(load[at], load[at - 48] * by, share) for at in steps for share, by in factors.items()]
    assert scores["model"]["pinball_kw"] == approx(mean(losses))
    assert scores["model"]["coverage_pct"] == approx(
        100 * mean(0.75 <= load[at] / load[at - 48] <= 1.25 for at in steps)
    )


def test_days_that_it_was_trained_on_are_refused_unless_allowed(model, source):
    words = ("model", "evaluate", model, source, *ZONE, "--from", "2027-02-07")
    refused, allowed = edge(*words), edge(*words, "--allow-overlap")
    assert (refused.exit_code, allowed.exit_code) == (2, 0)
    assert "Error: The model was trained on 1 of these 15 days" in refused.stderr
    assert "Warning: The model was trained on 1 of these 15 days" in allowed.stderr


@pytest.mark.parametrize("metadata", [{}, {"trained_from_ms": "0", "trained_to_ms": "9" * 30}])
def test_a_foreign_model_that_loses_leaves_the_rule_in_charge(evaluate_file, metadata):
    result = evaluate_file(yesterday_times([2, 3, 4], **metadata), "--from", "2027-02-15")
    assert result.exit_code == 1
    assert "above the rule's, so the rule would stay in charge" in result.stdout
    assert "does not say what it was trained on" in result.stderr


@pytest.mark.parametrize(
    ("content", "status", "message"),
    [
        (b"time,load", 2, "It is not an ONNX file."),
        (yesterday_times([1, float("nan"), 1]), 1, "Its output load_quantiles_kw is not finite."),
        (yesterday_times([1, 1]), 1, "Its output load_quantiles_kw has the shape [1, 2, 48]"),
    ],
    ids=["text", "NaN", "shape"],
)
def test_a_bad_model_is_named_with_its_fault(evaluate_file, content, status, message):
    result = evaluate_file(content)
    assert result.exit_code == status
    assert f"other.onnx: {message}" in result.stderr


def test_a_site_is_trained_on_its_own_history_and_always_to_the_same_bytes(tmp_path):
    site, output = tmp_path / "site", tmp_path / "model.onnx"
    edge("init", site)
    missing = edge("model", "train", site, "-o", output)
    assert (missing.exit_code, "history.db: does not exist" in missing.stderr) == (2, True)

    history = office(28, start="2026-01-05")
    starts_ms = range(history.start_ms, history.end_ms, STEP_MS)
    state_dir_of(site).mkdir(exist_ok=True)
    with closing(open_history(state_dir_of(site) / "history.db")) as database:
        save(database, map(HalfHour, starts_ms, history.load_kw, history.pv_kw, history.load_kw))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("edge.cli.model.source.time.time_ns", lambda: history.end_ms * 1_000_000)
        assert edge("model", "train", site / "site.toml", "-o", output).exit_code == 0
    assert output.read_bytes() == train(history)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train {source} -o {new} --until 2027-01-14", "holds 10 days of values; training needs 28"),
        ("train {source} -o {new} --from 2030-01-01", "holds 0 days of values"),
        ("train {source} -o {new} --from 2027-02-01 --until 2027-02-01", "must come after --from"),
        ("train {source} -o {new} --until 0001-01-01", "give a day from 2000"),
        ("train {source} -o {new} --zone Mars", "'Mars' is not a time zone"),
        ("train {source} -o {source}", "would be written over"),
        ("train {source} -o {new}/model.onnx --until 2027-02-01", "cannot be written"),
        ("train {source.parent} -o {new} --unit kW", "is a site; leave out the options"),
        ("train {new} -o {new}", "cannot be read"),
        ("evaluate {new} {source}", "cannot be read"),
        ("evaluate {model} {source} --from 2027-03-01", "No day of the period can be judged"),
        ("evaluate {model} {source} --until 2027-02-08", "trained on 28 of these 28 days"),
        ("evaluate {model} {source} --plot {new}.png", "end its name with .svg"),
    ],
)
def test_bad_input_is_explained(model, source, tmp_path, words, message):
    command, *rest = (word.format(source=source, model=model, new=tmp_path / "new") for word in words.split())
    result = edge("model", command, *ZONE, *rest)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("words", ["train a.csv -o a.onnx", "evaluate a.onnx a.csv"])
def test_without_the_extra_the_commands_name_it(words):
    absent = "dict.fromkeys(['onnx', 'onnxruntime', 'sqlalchemy', 'openpyxl'])"
    script = f"import sys; sys.modules.update({absent}); from edge.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", script, "model", *words.split()], capture_output=True, text=True
    )
    assert result.stderr == 'Error: This needs an extra; in a clone, run: pip install ".[train]"\n'
