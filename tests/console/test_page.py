"""The page of one real daemon, in one Chromium. The last test ends the daemon."""

import json
import re
import shutil
import signal

import pytest

from hil.reference import Reference
from tests.console.browser import DESKTOP_PX, PHONE_PX, open_browser
from tests.console.support import APPROVER, BATTERY, BUS, PROPOSAL_ID, hostile, snapshot, watched_site
from tests.console.views import feeder_view
from tests.switching.yard import RING, yard

pytestmark = pytest.mark.lasts(25)

OVERFLOW_PX = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@pytest.fixture(scope="module")
def rig(mosquitto, tmp_path_factory):
    with watched_site(tmp_path_factory.mktemp("site")) as rig:
        yield rig


@pytest.fixture(scope="module")
def _browser(tmp_path_factory):
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser")))
    chromium = next(found, None) or pytest.skip("Chromium is not on PATH")
    with open_browser(chromium, tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def browser(_browser, rig):
    """Whatever a test does, no script may fail, break the policy or reach for another origin."""
    yield _browser
    assert _browser.seen("Runtime.exceptionThrown") == []
    assert [each for each in _browser.seen("Log.entryAdded") if each["entry"]["source"] != "network"] == []
    urls = [each["request"]["url"] for each in _browser.seen("Network.requestWillBeSent")]
    assert [url for url in urls if not url.startswith((rig.url, "data:"))] == []
    assert len(urls) > 5


def show_instead(browser, seen):
    """For states that are slow to bring about in the daemon."""
    browser.run(f"window.fetch = async () => Response.json({json.dumps(seen | {'site': 'doctored'})})")
    browser.wait_for_text("#site", "doctored")


def test_it_shows_the_site_in_english(browser, rig):
    browser.visit(rig.url)
    assert "Following an approved plan" in browser.text("#mode")
    assert "Its bus is cut off from the grid" in browser.text("#mode")
    assert re.search(r"Permit lapses\s+.*\d\d:\d\d.*\s+in 1\d min", browser.text("#plans"))
    verdicts = browser.text("#verdicts")
    assert re.search(r"Grid connection would export [\d.]+ kW, against a limit of 40 kW\.", verdicts)
    assert re.search(r"Plan90\.0 kW.*Upper limit95\.0 kW", browser.text(".u-legend"))
    assert "50 %" in browser.text("#devices")
    assert re.search(r"Connected.*Journal\s+\d+ waiting", browser.text("#link"), re.DOTALL)
    assert re.search(r"\d+ µs p99", browser.text("#latency"))
    assert browser.texts("#feeder .switch.open ~ .state") == ["Open"]
    assert sorted(browser.texts("#feeder .voltage"))[::2] == ["1.000", "dead"]

    browser.choose("#target", "grid")
    browser.wait_for_text(".u-legend", "Upper limit40.0 kW")


def test_it_follows_the_browsers_language_until_it_is_switched(browser, rig):
    browser.visit(rig.url, language="zh-CN")
    assert browser.run("document.documentElement.lang") == "zh-CN"
    assert "正在执行已批准的计划" in browser.text("#mode")
    assert "限值为 40 kW" in browser.text("#verdicts")
    assert not re.search(
        "[A-Za-z]", "".join(browser.texts("h2, #devices th, .u-label, .key")).replace("pu", "")
    )

    browser.run("document.querySelector('#language').click()")
    assert "Following an approved plan" in browser.text("#mode")
    browser.call("Page.navigate", url=f"{rig.url}?again")
    browser.wait_until("location.search && document.querySelector('h2')?.textContent === 'Mode'")


@pytest.mark.parametrize(("language", "scheme", "card"), [("en", "light", "#fff"), ("zh", "dark", "#19202b")])
def test_it_fits_a_phone(browser, rig, language, scheme, card):
    browser.visit(rig.url, language, PHONE_PX, scheme)
    assert browser.run(OVERFLOW_PX) == 0
    assert browser.run("getComputedStyle(document.body).getPropertyValue('--card')") == card


@pytest.mark.parametrize("width_px", [PHONE_PX, 500, 780])
def test_on_a_narrow_screen_a_devices_figures_share_the_row_under_its_name(browser, rig, width_px):
    browser.visit(rig.url, width_px=width_px)
    script = """[...document.querySelectorAll('#devices tbody tr')].every((row) =>
        row.querySelector('.amount').offsetTop > row.querySelector('.name').offsetTop)"""
    assert browser.run(script) is True


def test_outside_text_stays_text(browser, rig):
    browser.visit(rig.url, width_px=PHONE_PX)
    assert {APPROVER, PROPOSAL_ID, BATTERY} <= set(browser.texts("#plans strong, h3 span, option"))
    assert f"{BATTERY}: corrected" in browser.texts("#verdicts h3 span")
    assert any(title.startswith(BUS) for title in browser.texts("#feeder title"))

    seen = snapshot(rig.url)
    texts = {key: hostile(key + "W" * 99) for key in ("store", "link", "device", "tag", "advice", "source")}
    seen["store_error"], seen["restrictions"] = texts["store"], {texts["source"]: {"stop": True}}
    seen["link"] |= {"connected": False, "error": texts["link"]}
    seen["devices"][0]["error"], seen["devices"][-1]["tag"] = texts["device"], texts["tag"]
    seen["advice"] = [
        {"strategy": "peak_shaving", "backend": "rules", "until_ms": 2**62, "explanation": texts["advice"]}
    ]
    show_instead(browser, seen)
    page = browser.text("main")
    assert [text for text in texts.values() if text not in page] == []
    assert browser.texts("img") == []
    assert browser.run(OVERFLOW_PX) == 0


def test_an_unknown_value_is_not_shown_as_zero(browser, rig):
    browser.visit(rig.url)
    name, _mode, power, _setpoint, charge, age, _notes = browser.texts("#devices tr:nth-child(3) td")
    assert (name, power, charge, age) == ("mute battery", "—", "—", "Never answered")


@pytest.mark.parametrize(
    ("tables", "bus_count", "switch_count"),
    [(Reference().site(), 34, 32), (yard(**RING), 9, 11)],
    ids=["33-bus feeder", "double busbar with a tie"],
)
def test_a_feeder_is_drawn_whole_with_nothing_on_top_of_another(
    browser, rig, tables, bus_count, switch_count
):
    browser.visit(rig.url)
    show_instead(browser, snapshot(rig.url) | {"feeder": feeder_view(tables)})
    for width_px in (DESKTOP_PX, PHONE_PX):
        browser.resize(width_px)
        browser.wait_until(f"document.querySelector('.scroller svg').width.baseVal.value < {width_px}")
        assert (len(browser.texts(".scroller .voltage")), len(browser.texts(".scroller .switch"))) == (
            bus_count,
            switch_count,
        )
        assert browser.run(OVERFLOW_PX) == 0
        assert not browser.run("""{
            const boxes = [...document.querySelectorAll(".scroller :is(.switch, .voltage, .bar)")]
                .map(each => each.getBoundingClientRect());
            const meet = (a, b) =>
                a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
            boxes.some((a, at) => boxes.slice(0, at).some(b => meet(a, b)));
        }""")


def test_it_says_when_control_is_silent_and_when_the_daemon_is_gone(browser, rig):
    browser.visit(rig.url)
    rig.daemon.process.send_signal(signal.SIGSTOP)
    try:
        browser.wait_for_text("#stale", "control process does not answer. What is shown below is out of date")
    finally:
        rig.daemon.process.send_signal(signal.SIGCONT)
        rig.daemon.kill()
    browser.wait_for_text("#stale", "The gateway cannot be reached.")
    assert re.fullmatch(r"\d+ s old", browser.text("#pulse"))
    assert browser.run("getComputedStyle(document.querySelector('main')).filter") == "grayscale(1)"
