"""One page that needs nothing but a browser: no script, and no asset from outside."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from hil.report import summary, words
from hil.report.axes import TimeAxis
from hil.report.drawing import Plot
from hil.report.modes import Bar, mode_bars, mode_keys
from hil.report.panels import choose_panels
from hil.report.plots import Plotter
from hil.trial.result import Result, Verdict, worst


class _Section(NamedTuple):
    place: int
    result: Result
    verdict: Verdict
    time: TimeAxis
    plots: list[Plot]
    bars: list[Bar]


def render_html(results: Sequence[Result]) -> str:
    sections = [_section(place, result) for place, result in enumerate(results, 1)]
    templates = files(__package__) / "templates"
    style = "".join((templates / name).read_text(encoding="utf-8") for name in ("page.css", "plots.css"))
    page = _environment().get_template("page.html")
    return page.render(
        results=results,
        sections=sections,
        verdict=worst(section.verdict for section in sections),
        scenario_counts=summary.tally(section.verdict for section in sections),
        check_counts=summary.tally(check.verdict for result in results for check in result.checks),
        began_ms=min((result.started_at_ms for result in results), default=None),
        style=Markup(style),
        style_digest=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )


def _section(place: int, result: Result) -> _Section:
    time = TimeAxis(result)
    plotter = Plotter(result, time)
    plots = [plotter.plot(panel) for panel in choose_panels(result)]
    bars = mode_bars(result, time) if plots or any(result.modes.values()) else []
    return _Section(place, result, summary.verdict_of(result), time, plots, bars)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(summary=summary, words=words, mode_keys=mode_keys, Verdict=Verdict)
    return environment


def _shown(value: object) -> object:
    """Every value on the page comes through here, before it is escaped."""
    if value is None:
        return words.NOT_KNOWN
    return words.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
