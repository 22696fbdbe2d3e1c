"""JUnit XML: a suite for each scenario, and a case for each check."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hil.report.summary import verdict_of
from hil.report.words import NOT_KNOWN, STEP_FIGURES, printable, utc
from hil.trial.result import Check, Result, Verdict, worst

# CI servers stay green over <skipped>, so what was not run is an <error>.
_TAGS = {Verdict.FAIL: "failure", Verdict.NOT_RUN: "error"}
_NOTE = '<!-- What was not run is an error of type "NOT RUN": a skipped case would read as a pass. -->'


def render_junit(results: Sequence[Result]) -> str:
    root = Element("testsuites", name="edge hil", time=f"{sum(each.duration_s for each in results):.3f}")
    for result in results:
        _add_suite(root, result)
    if not results:
        suite = _add(root, "testsuite", name="edge hil")
        _add_case(suite, "edge hil", Check("A scenario is run", Verdict.NOT_RUN, "There were no scenarios."))
        _count(suite)
    _count(root)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{_NOTE}\n{tostring(root, encoding="unicode")}\n'


def _add_suite(root: Element, result: Result) -> None:
    began = f"{utc(result.started_at_ms):%Y-%m-%dT%H:%M:%S}"  # the schema allows no zone
    suite = _add(root, "testsuite", name=result.name, timestamp=began, time=f"{result.duration_s:.3f}")
    properties = _add(suite, "properties")
    for name, value in _properties(result).items():
        _add(properties, "property", name=name, value=NOT_KNOWN if value in (None, "") else str(value))
    for place, check in enumerate(result.checks, 1):
        _add_case(suite, result.name, check._replace(says=f"C{place}: {check.says}"))
    verdict = verdict_of(result)
    checks_tell_it = result.checks and verdict == worst(check.verdict for check in result.checks)
    if result.problem is not None or not checks_tell_it:
        found = result.problem or f"The trial's verdict is {verdict}."
        _add_case(suite, result.name, Check("The trial runs to its end", verdict, found))
    if result.log:
        _add(suite, "system-err", result.log)
    _count(suite)


def _properties(result: Result) -> dict[str, object]:
    gateway = result.gateway
    return {
        "title": result.title,
        "verdict": verdict_of(result),
        "scenario_digest": result.scenario_digest,
        "given_site_digest": result.given_site and result.given_site[1],
        "site_digest": result.site_digest,
        "rig.machine": result.rig_machine,
        "rig.real_devices": ", ".join(wire.device for wire in result.wiring if wire.is_real) or "none",
        "gateway.machine": gateway.machine,
        "gateway.is_remote": str(gateway.is_remote).lower(),
        "gateway.version": gateway.version,
        "gateway.code_digest": gateway.code_digest,
        "gateway.site_digest": gateway.site_digest,
        **{f"gateway.step_us.{figure}": (gateway.step_us or {}).get(figure) for figure in STEP_FIGURES},
        "gateway.cycles": gateway.cycles,
        "gateway.late_cycles": gateway.late_cycles,
    }


def _add_case(suite: Element, scenario: str, check: Check) -> None:
    case = _add(suite, "testcase", classname=scenario, name=check.says)
    if check.verdict in _TAGS:
        _add(case, _TAGS[check.verdict], check.found, type=check.verdict, message=check.found)
    else:
        _add(case, "system-out", check.found)


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    child = SubElement(parent, tag, {name: printable(str(value)) for name, value in attributes.items()})
    child.text = printable(text)
    return child


def _count(element: Element) -> None:
    for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
        element.set(name, str(len(list(element.iter(tag)))))
