"""Choosing a back end, and falling back. Each runs in a real worker."""

import json
import os
import re
import signal
from contextlib import closing
from pathlib import Path

import pytest

from edge.advisors.adviser import record_of
from edge.advisors.breaker import Breaker
from edge.advisors.dispatcher import Dispatcher
from edge.advisors.isolated import isolated_model, isolated_plugin
from edge.advisors.plugins import lack_of
from edge.advisors.worker import STARTUP_S, Fault
from hil.made_models import last_week_model, with_surge
from tests.advisors.support import task

PATIENT_S = 60
SCRIPTED = """
import ctypes, os, time
from edge.advisors import Action, Advice, Health

class Scripted:
    kind = "scripted"

    def fitness(self, task):
        return float(os.environ.get("FITNESS", 0.9))

    def health(self):
        return Health(not os.path.exists(os.environ["ILL"]), "No prices.")

    def advise(self, task):
        return eval(os.environ.get("ADVICE", "Advice(Action({'battery': 1.5}), 1.0, 'Because.', '7')"))
"""


def install(folder, monkeypatch, name, source, entry_point):
    """As pip would leave it."""
    (folder / f"{entry_point.partition(':')[0]}.py").write_text(source)
    (metadata := folder / f"{name}-1.dist-info").mkdir()
    (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[vpp_edge.advisors]\n{name} = {entry_point}\n")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, "scripted", SCRIPTED, "scripted:Scripted")
    monkeypatch.setenv("ILL", str(tmp_path / "ill"))


def attempts_of(backend, asked=None, prefer=None):
    with closing(Dispatcher(prefer)) as dispatcher:
        dispatcher.add(backend)
        backend.health(STARTUP_S)
        return dispatcher.advise(asked or task())


@pytest.mark.parametrize(
    ("fitness", "prefer", "chosen"),
    [
        ("0.9", None, "scripted"),
        ("0.5", None, "rules"),
        ("0.1", "scripted", "scripted"),
        ("0.9", "rules", "rules"),
        ("0", "scripted", "rules"),
        ("nan", "scripted", "rules"),
    ],
)
def test_the_preferred_back_end_is_asked_and_else_the_fittest(scripted, monkeypatch, fitness, prefer, chosen):
    monkeypatch.setenv("FITNESS", fitness)
    (attempt,) = attempts_of(isolated_plugin("scripted", PATIENT_S), prefer=prefer)
    assert (attempt.backend, attempt.verdict) == (chosen, None)


def test_one_that_is_not_healthy_is_passed_over(scripted, tmp_path):
    (tmp_path / "ill").touch()
    (attempt,) = attempts_of(isolated_plugin("scripted", PATIENT_S), prefer="scripted")
    assert attempt.backend == "rules"


def advice(action, confidence="1.0", rest=""):
    return f"Advice(Action({action}), {confidence}, 'Because.', '7', {rest})"


@pytest.mark.parametrize(
    ("answer", "verdict", "detail"),
    [
        (advice("{'battery': float('nan')}"), "refused", "p_kw of battery is nan"),
        (advice("{'battery': 5.01}"), "refused", "must be from -5 to 5"),
        (advice("{'battery': 1, 'pv': 0}"), "refused", "just these: battery"),
        (advice("{'battery': 1}, 2, 1"), "refused", "grid_max_kw is 1"),
        (advice("{'battery': 1}, None, float('inf')"), "refused", "grid_max_kw is inf"),
        (advice("{'battery': 1}", confidence="2"), "refused", "confidence is 2"),
        (advice("{'battery': 1}", rest="{'all': [0.1] * 9999}"), "failed", "over 32 KiB"),
        ("[1, 2]", "failed", "advise()"),
        ("1 / 0", "failed", "ZeroDivisionError"),
        ("ctypes.string_at(0)", "crashed", "by SIGSEGV"),
        ("os._exit(3)", "crashed", "with status 3"),
    ],
)
def test_the_rules_answer_for_one_that_fails(scripted, monkeypatch, answer, verdict, detail):
    monkeypatch.setenv("ADVICE", answer)
    failure, fallback = attempts_of(isolated_plugin("scripted", PATIENT_S))
    assert (failure.verdict, fallback.backend, fallback.verdict) == (verdict, "rules", None)
    assert detail in failure.detail
    json.dumps(record_of(failure), allow_nan=False)


@pytest.mark.parametrize(
    ("fault", "verdict", "detail"),
    [
        ("nan", "failed", "is not finite"),
        ("huge", "failed", "reaches 1e+30 kW"),
        ("shape", "failed", "[1, 3, 47], not [1, 3, 48]"),
        ("memory", "failed", "alloc"),
        ("hang", "timeout", "within 3 s"),
    ],
)
def test_the_rules_answer_for_a_model_that_goes_wrong(fault, verdict, detail):
    backend = isolated_model(last_week_model(fault), ["load"], deadline_s=3)
    failure, fallback = attempts_of(backend, task(history=with_surge(task().history)))
    assert (failure.verdict, fallback.backend, fallback.verdict) == (verdict, "rules", None)
    assert detail in failure.detail
    assert backend.pid is None


def test_a_model_is_asked_only_where_a_forecast_helps_and_the_last_week_is_known():
    with closing(Dispatcher("model")) as dispatcher:
        dispatcher.add(backend := isolated_model(last_week_model(), ["load"], PATIENT_S))
        backend.health(STARTUP_S)
        usual = task()
        after_outage = task(history=task(at_h=12 - 4 * 24).history.before(usual.at_ms))
        asked = usual, task("soc_balancing"), after_outage
        assert [dispatcher.advise(each)[-1].backend for each in asked] == ["model", "rules", "rules"]
        assert "Threads:\t1\n" in Path(f"/proc/{backend.pid}/status").read_text()


def test_after_three_failures_it_rests_and_is_then_tried_again(scripted):
    now_s = 0
    with closing(Dispatcher(None, lambda: now_s)) as dispatcher:
        dispatcher.add(backend := isolated_plugin("scripted", PATIENT_S))
        for _ in range(3):
            backend.health(STARTUP_S)
            os.kill(backend.pid, signal.SIGKILL)
            assert [each.verdict for each in dispatcher.advise(task())] == ["crashed", None]
        now_s = 899
        assert [each.backend for each in dispatcher.advise(task())] == ["rules"]
        assert (dispatcher.status()["scripted"]["resting"], backend.pid) == (True, None)
        now_s = 900
        backend.health(STARTUP_S)
        assert [each.backend for each in dispatcher.advise(task())] == ["scripted"]
        assert dispatcher.status()["scripted"]["failures"] == 0


def test_each_rest_is_twice_as_long_up_to_six_hours():
    breaker = Breaker()
    breaker.note_failure(0)
    breaker.note_failure(0)
    assert not breaker.is_open(0)
    for rest_s in (900, 1800, 3600, 7200, 14_400, 21_600, 21_600):
        breaker.note_failure(0)
        assert (breaker.is_open(rest_s - 1), breaker.is_open(rest_s)) == (True, False)


def test_one_that_is_not_installed_is_named(scripted):
    assert lack_of("scripted") is None
    with pytest.raises(Fault, match="absent is not an installed entry point"):
        isolated_plugin("absent", PATIENT_S).health(STARTUP_S)


def test_the_manuals_back_end_works(pytestconfig, tmp_path, monkeypatch):
    page = (pytestconfig.rootpath / "docs" / "advisors.md").read_text()
    source = re.search(r"```python\n(from edge.advisors .*?)```", page, re.DOTALL)[1]
    name, entry_point = re.search(r'"vpp_edge.advisors"\]\n(\w+) = "(.*)"', page).groups()
    install(tmp_path, monkeypatch, name, source, entry_point)
    (attempt,) = attempts_of(isolated_plugin(name, PATIENT_S))
    assert (attempt.backend, attempt.verdict) == (name, None)
