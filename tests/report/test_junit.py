from dataclasses import replace
from xml.etree.ElementTree import fromstring

import pytest

from hil.report.junit import render_junit
from hil.trial.result import Check, Verdict
from tests.report.results import GATEWAY, failed, named_throughout, never_began, passed


def parsed(*results):
    return fromstring(render_junit(results).encode())


def counts(element):
    return tuple(int(element.get(name)) for name in ("tests", "failures", "errors"))


def properties(suite):
    return {each.get("name"): each.get("value") for each in suite.iter("property")}


def test_each_scenario_is_a_suite_and_each_check_a_case():
    root = parsed(passed(), failed(), never_began())
    assert [(suite.get("name"), counts(suite)) for suite in root] == [
        ("load-rejection", (2, 0, 0)),
        ("too-slow", (3, 1, 0)),
        ("full-disk", (1, 0, 1)),
    ]
    assert counts(root) == (6, 1, 1)
    case = root.find(".//testcase[failure]")
    assert case.attrib == {"classname": "too-slow", "name": "C3: Export is at most 105 kW"}
    assert case.find("failure").get("message") == "170.4 kW at 10.6 s."
    assert root.find(".//error").attrib == {"type": "NOT RUN", "message": never_began().problem}
    assert root[0].get("timestamp") == "2027-01-01T00:00:00"


def test_properties_name_the_hardware_the_build_and_the_latency():
    known, unknown = map(properties, parsed(passed(), never_began()))
    assert known["gateway.machine"] == GATEWAY.machine
    assert known["gateway.code_digest"] == GATEWAY.code_digest
    assert (known["gateway.step_us.p99"], known["gateway.late_cycles"]) == ("88.0", "0")
    assert unknown["gateway.machine"] == unknown["gateway.step_us.p99"] == "not known"


@pytest.mark.parametrize(
    "results",
    [
        [],
        [never_began(problem=None)],
        [passed(verdict=Verdict.NOT_RUN)],
        [passed(problem="The plant stopped.")],
        [passed(checks=[Check("It holds", Verdict.NOT_RUN, "No hook.")])],
    ],
)
def test_what_was_not_run_is_an_error(results):
    root = parsed(*results)
    assert [error.get("type") for error in root.iter("error")] == ["NOT RUN"]
    assert counts(root)[1:] == (0, 1)


def test_a_trial_that_failed_has_a_failure_though_its_checks_passed():
    assert counts(parsed(passed(verdict=Verdict.FAIL))) == (3, 1, 0)


def test_a_problem_has_a_case_beside_the_check_that_failed():
    root = parsed(replace(failed(), problem="The gateway exited."))
    assert [each.text for each in root.iter("failure")] == ["170.4 kW at 10.6 s.", "The gateway exited."]


def test_any_text_leaves_the_xml_well_formed():
    suite = parsed(named_throughout('<a b="c">&]]>电池\x00\x1b\udc80\uffff'))[0]
    shown = r'<a b="c">&]]>电池\x00\x1b\udc80\uffff'
    assert suite.get("name") == suite.findtext("system-err") == suite.findtext(".//failure") == shown
