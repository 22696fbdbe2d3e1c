"""Answers a question: adds the history, asks the dispatcher, and writes down what each back end said."""

import math
import sqlite3
from collections.abc import Mapping
from dataclasses import asdict

from edge.advisors import history_store
from edge.advisors.dispatcher import Attempt, Dispatcher
from edge.advisors.history import RECENT_STEPS
from edge.advisors.interface import Task
from edge.advisors.questions import Answer, Question
from edge.protocol.codec import digest, pack

_MAX_TEXT_CHARS = 400


def answer(question: Question, database: sqlite3.Connection, dispatcher: Dispatcher) -> Answer:
    history = history_store.load(database, question.at_ms, RECENT_STEPS)
    peak_kw = history_store.peak_kw(database, question.window_from_ms, question.at_ms)
    fields = {name: value for name, value in vars(question).items() if name != "window_from_ms"}
    attempts = dispatcher.advise(Task(**fields, peak_kw=peak_kw, history=history))
    inputs_digest = digest(
        pack([asdict(question), peak_kw, history.load_kw.tobytes(), history.pv_kw.tobytes()])
    )
    last = attempts[-1]
    return Answer(
        [{"inputs_digest": inputs_digest, **record_of(attempt)} for attempt in attempts],
        last.advice.action if last.advice and last.verdict is None else None,
    )


def record_of(attempt: Attempt) -> dict[str, object]:
    record = attempt._asdict()
    if advice := record.pop("advice"):
        output = asdict(advice)
        record |= {"version": output.pop("version"), "output": output}
    return {key: _for_json(value) for key, value in record.items() if value is not None}


def _for_json(value: object) -> object:
    """NaN is just what an auditor would want to see, and JSON has no such number."""
    if isinstance(value, Mapping):
        return {_for_json(key): _for_json(each) for key, each in value.items() if each not in (None, {})}
    if isinstance(value, list | tuple):
        return [_for_json(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value[:_MAX_TEXT_CHARS] if isinstance(value, str) else value
