"""Which strategies a gateway admits. The orders are written from the protocol alone."""

import pytest

from tests.wire.depot import NOW_MS, SITE, PaperGateway, paper_site
from tests.wire.messages import ABSENT, HOUR_MS, Draft, series

PAYLOAD, BOUNDS, ASKED = "proposal.payload", "grant.bounds", "permit.effect_limits"
FIRST = f"{PAYLOAD}.strategies.0"
RANGE = {"min_kw": -80, "max_kw": 80}


def span(from_h, to_h):
    return {"from_ms": NOW_MS + round(from_h * HOUR_MS), "to_ms": NOW_MS + round(to_h * HOUR_MS)}


def strategy(from_h=0, to_h=2, name="peak_shaving", targets=("battery",)):
    return {"name": name, "targets": list(targets), **span(from_h, to_h), "source": 0}


def strategies(*each):
    return {f"{PAYLOAD}.strategies": list(each)}


def beside(*each):
    return {f"{PAYLOAD}.series": list(each)}


def windows(*spans_h):
    return {"grant.windows": [span(*each) for each in spans_h]}


def granted(target):
    return {f"{BOUNDS}.{target}": RANGE, f"{ASKED}.{target}": RANGE}


def hourly(count):
    return strategies(*(strategy(hour, hour + 1) for hour in range(count)))


BALANCING = strategies(strategy(name="soc_balancing", targets=["battery", "spare"]))
ROWS = {
    "accepted": {
        "peak shaving alone": {},
        "self-consumption": {f"{FIRST}.name": "self_consumption"},
        "balancing two batteries": BALANCING | granted("spare"),
        "windows that touch": strategies(strategy(0, 1), strategy(1, 2, "self_consumption")),
        "values around its window": strategies(strategy(1, 2)) | beside(series("battery", [5, None, 5])),
        "another battery's values in its window": beside(series("spare", [5, 5])) | granted("spare"),
        "the last step that a plan can have": strategies(strategy(9999, 10_000)),
        "as many as there may be": hourly(400),
        "a permit narrower than the grant": {f"{ASKED}.battery.max_kw": 10},
        "a permit that leaves the battery out": {ASKED: {}},
        "an envelope's windows that touch inside a step": windows((0, 0.5), (0.5, 2)),
        "a pause where the envelope has one": strategies(strategy(0, 1), strategy(2, 3))
        | windows((0, 1), (2, 3)),
        "a total below the range, which the checker holds": {"grant.total_kw": 1},
    },
    "malformed": {
        "no target": {f"{FIRST}.targets": []},
        "a target twice": {f"{FIRST}.targets": ["battery", "battery"]},
        "no source": {f"{FIRST}.source": ABSENT},
        "an empty window": strategies(strategy(1, 1)),
        "a window that runs backwards": strategies(strategy(2, 1)),
        "a window before the plan": strategies(strategy(-1, 1)),
        "a start inside a step": strategies(strategy(0.5, 2)),
        "an end inside a step": strategies(strategy(0, 1.5)),
        "an end after the last step that a plan can have": strategies(strategy(0, 10_001)),
        "an overlap, even on other batteries": strategies(strategy(0, 2), strategy(1, 3, targets=["spare"])),
        "windows out of order": strategies(strategy(1, 2), strategy(0, 1)),
        "its battery's power in its window": beside(series("battery", [None, 5])),
        "its battery's reactive power in its window": beside(series("battery", [5], "q_kvar")),
        "a grid value in its window": beside(series("grid", [-5], "min_kw")),
    },
    "unsupported": {
        "an unknown name": {f"{FIRST}.name": "arbitrage"},
        "an unknown key": {f"{FIRST}.reserve_pct": 20},
        "the grid as its target": {f"{FIRST}.targets": ["grid"]} | granted("grid"),
        "balancing one battery": {f"{FIRST}.name": "soc_balancing"},
    },
    "unknown_target": {
        "a device that the site lacks": {f"{FIRST}.targets": ["battery", "ghost"]},
        "a meter": {f"{FIRST}.targets": ["meter"]},
    },
    "no_lineage": {
        "a source after the last call": {f"{FIRST}.source": 1},
        "a negative source": {f"{FIRST}.source": -1},
    },
    "too_large": {"one too many": hourly(401)},
    "outside_scope": {
        "a second battery that is not granted": BALANCING,
        "a grant with one bound": {f"{BOUNDS}.battery.min_kw": ABSENT, ASKED: {}},
        "a permit wider than the grant": {f"{ASKED}.battery.max_kw": 81},
        "an envelope's window that opens late": windows((0.01, 2)),
        "an envelope's window that shuts early": windows((0, 1.99)),
        "a later window outside the envelope's": strategies(strategy(0, 1), strategy(2, 3)) | windows((0, 2)),
    },
}


@pytest.fixture(scope="module")
def site():
    return paper_site(advisors={"every_s": 60})


def order(changes, envelope_id="evenings"):
    return (
        Draft(NOW_MS, envelope_id=envelope_id)
        .changed(beside() | strategies(strategy()))
        .changed(changes)
        .order()
    )


@pytest.mark.parametrize(
    ("answer", "changes"),
    [
        pytest.param(answer, changes, id=name)
        for answer, rows in ROWS.items()
        for name, changes in rows.items()
    ],
)
def test_under_an_envelope(site, answer, changes):
    gateway = PaperGateway(site)
    assert gateway.order(order(changes)) == answer
    assert len(gateway.permits) == (answer == "accepted")


def test_an_approval_must_name_each_battery_too(site):
    assert PaperGateway(site).order(order({}, envelope_id=None)) == "accepted"
    assert PaperGateway(site).order(order(BALANCING, envelope_id=None)) == "outside_scope"


def test_a_site_without_advisors_takes_no_strategy():
    assert PaperGateway(paper_site()).order(order({})) == "unsupported"


def test_a_strategy_steers_only_batteries():
    site = paper_site(
        advisors={"every_s": 60}, devices=SITE["devices"] | {"spare": {"kind": "pv", "max_kw": 80}}
    )
    assert (
        PaperGateway(site).order(order({f"{FIRST}.targets": ["spare"]} | granted("spare"))) == "unsupported"
    )


def test_a_plan_is_held_until_its_last_window_ends(site):
    gateway, minutes = PaperGateway(site), {f"{PAYLOAD}.step_ms": 60_000}
    assert gateway.order(order(minutes | strategies(strategy(0, 0.05), strategy(0.1, 0.15)))) == "accepted"
    assert not gateway.authority.drop_finished(NOW_MS + 9 * 60_000 - 1)
    assert gateway.authority.drop_finished(NOW_MS + 9 * 60_000)
