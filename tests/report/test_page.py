from dataclasses import replace

import pytest

from hil.report.html import render_html
from hil.trial.result import Check, Gateway, Verdict, Wiring
from tests.report.page import facts_of, page_of, text_of
from tests.report.results import GATEWAY, crowded, failed, named_throughout, never_began, passed


@pytest.mark.parametrize(
    ("results", "verdict"),
    [
        ([passed()], "✓ PASS"),
        ([], "○ NOT RUN"),
        ([passed(), never_began()], "○ NOT RUN"),
        ([passed(problem="The plant stopped.")], "○ NOT RUN"),
        ([passed(checks=[Check("It holds", Verdict.NOT_RUN, "No hook.")])], "○ NOT RUN"),
        ([never_began(), failed(), passed()], "✕ FAIL"),
        ([replace(failed(), verdict=Verdict.PASS)], "✕ FAIL"),
    ],
)
def test_the_overall_verdict_is_the_worst(results, verdict):
    assert text_of(page_of(*results).find(".//*[@id='verdict']")) == verdict


def test_a_trial_that_never_began_says_why_and_leaves_nothing_blank():
    page = page_of(never_began())
    assert f"The trial was not run. {never_began().problem}" in text_of(page)
    assert "PASS" not in text_of(page.find("body"))
    assert page.find(".//figure") is None
    facts = facts_of(page)
    for name in ("Gateway hardware", "Version", "Code digest", "Step latency", "Control cycles"):
        assert facts[name] == "not known"
    assert all(facts.values())


def test_the_summary_gives_the_worst_latency_and_all_the_cycles():
    slower = GATEWAY._replace(step_us={"p50": 20, "p99": 90, "max": 1500}, late_cycles=2)
    facts = facts_of(page_of(passed(), passed(gateway=slower), never_began()).find(".//header"))
    assert facts["Step latency"].startswith("p50 21.5 µs · p99 90 µs · max 1,500 µs")
    assert facts["Control cycles"] == "600; late: 2"
    assert facts["Code digest"] == GATEWAY.code_digest


def test_each_build_is_named_with_its_scenarios():
    page = page_of(passed(), passed(gateway=Gateway(is_remote=True)), passed())
    builds = [facts_of(each) for each in page.findall(".//header/dl")[:-1]]
    assert [(each["In scenarios"], each["Version"]) for each in builds] == [
        ("1, 3", "0.1.0"),
        ("2", "not known"),
    ]


@pytest.mark.parametrize(("loaded", "flags"), [(GATEWAY.site_digest, 0), (None, 0), ("ab" * 32, 2)])
def test_a_different_site_file_is_flagged_in_the_summary_and_in_the_section(loaded, flags):
    page = page_of(passed(gateway=GATEWAY._replace(site_digest=loaded)))
    assert text_of(page).count("loaded a different site file") == flags


def test_real_devices_are_named():
    assert "Every device was simulated" in text_of(page_of(passed()))
    wiring = [*passed().wiring, Wiring("bess", "battery", "sunspec", "tcp://192.0.2.7", True)]
    assert "Real devices: bess. Simulated: battery, meter." in text_of(page_of(passed(wiring=wiring)))


def test_a_users_text_stays_text():
    text = """_电池 $x^2$ "'></pre></svg><script>{{ 1 }}&amp;"""
    odd, plain = page_of(named_throughout(text + "\x00\x1b\u202e\udc80")), page_of(named_throughout("W" * 64))
    assert [(each.tag, *each.attrib) for each in odd.iter()] == [
        (each.tag, *each.attrib) for each in plain.iter()
    ]
    assert text_of(odd) == text_of(plain).replace("W" * 64, text + r"\x00\x1b\u202e\udc80")


def test_ids_are_unique_and_every_link_stays_on_the_page():
    page = page_of(passed(), passed(), never_began())
    ids = [each.get("id") for each in page.iterfind(".//*[@id]")]
    assert len(ids) == len(set(ids))
    links = {each.get("href") for each in page.iterfind(".//*[@href]")}
    assert links == {"#top", "#s1", "#s2", "#s3"}
    assert links <= {f"#{each}" for each in ids}


def test_twenty_scenarios_make_a_small_page():
    assert len(render_html([*[passed(60)] * 18, passed(3600), crowded()]).encode()) < 1_500_000
