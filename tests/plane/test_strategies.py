"""A strategy through the plane's chain, its summary and its command."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from edge import plane
from edge.plane import Limit
from edge.protocol.codec import decode
from edge.protocol.messages import Proposal
from tests.operating.support import edge, edge_json
from tests.plane.support import SITE, Depot, at, plan

pytestmark = [pytest.mark.heavy, pytest.mark.lasts(10)]

ADVISED = SITE | {"advisors": {"every_s": 60}}
FULL = Limit(min_kw=-10_000, max_kw=10_000)
HOUR_MS = 3_600_000


@pytest.fixture
def depot(tmp_path):
    with Depot(tmp_path, site=ADVISED) as made:
        yield made


def strategy(start="09:31", end="10:31", name="peak_shaving", targets=("big",)):
    return {"name": name, "targets": list(targets), "from_ms": at(start), "to_ms": at(end)}


def advised(*strategies, **values):
    """Steps of a quarter-hour from 09:31."""
    return plan(**values) | {"strategies": list(strategies or [strategy()])}


def after_it(*values):
    return [None] * 4 + list(values)


# The library


def test_the_library_counts_a_window_from_the_plans_start():
    evening = plane.Strategy("peak_shaving", ["big"], for_s=1800, after_s=900)
    body = plane.propose("depot", agent="a", step_s=900, strategies=[evening], start_ms=at("09:16"))
    (made,) = decode(Proposal, body).payload.strategies
    assert made.model_dump() == strategy("09:31", "10:01") | {"source": 0}


@pytest.mark.parametrize(
    ("targets", "step_s", "said"),
    [(["big"], None, "Give step_s"), ("big", 60, r"write \['big'\]"), (["big"], 7, "whole number of steps")],
)
def test_the_library_says_what_is_wrong(targets, step_s, said):
    with pytest.raises(ValueError, match=said):
        plane.propose(
            "depot", agent="a", step_s=step_s, strategies=[plane.Strategy("peak_shaving", targets, 60)]
        )


# The chain


def test_it_runs_to_its_end_whatever_becomes_of_the_charge(depot):
    dossier = depot.propose(advised())
    assert (dossier.state, dossier.warnings, dossier.limits) == ("PENDING_HUMAN", [], {"big": FULL})
    depot.approve()
    depot.gateway.change({"big": {"soc": 85.0}})
    depot.jump_to("09:30")
    depot.run_to("09:32")
    assert depot.gateway.held == [depot.id]
    depot.gateway.change({"big": {"soc": 12.0}})
    depot.run_to("10:32", step_s=120)
    assert (depot.state, "STALE" in depot.states, depot.notices) == ("COMPLETED", False, [])
    assert set(depot.gateway.answers) == {"accepted"}


def test_a_value_on_the_same_battery_still_rests_on_its_charge(depot):
    depot.propose(advised(strategy("09:46"), big=[8000]))
    depot.approve()
    depot.gateway.change({"big": {"soc": 85.0}})
    depot.jump_to("09:30")
    assert depot.grounds("STALE") == "big is at 85 % of charge, and should be near 50 %."


def test_once_permitted_only_a_battery_with_values_throughout_is_held_to_its_course(depot):
    depot.running(advised(strategy("09:46"), big=[1000], small=[0] * 4))
    depot.gateway.change({"big": {"soc": 85.0}})
    assert depot.state == "EXECUTING"
    depot.gateway.change({"small": {"soc": 85.0}})
    assert depot.grounds("STALE").startswith("small is at 85 %")


def test_it_turns_stale_when_its_battery_is_lost(depot):
    depot.running(advised())
    depot.gateway.change({"big": {"cause": "reading_lost"}})
    depot.work()
    assert (depot.grounds("STALE"), depot.gateway.held) == ("big is out of service (reading_lost).", [])


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"name": "arbitrage"}, "is none of self_consumption"),
        ({"targets": ["pv"]}, "steers only batteries"),
        ({"targets": ["ghost"]}, "takes a setpoint as 'ghost'"),
        ({"name": "soc_balancing"}, "needs two batteries"),
    ],
)
def test_what_the_gateway_would_refuse_is_rejected(depot, changes, said):
    depot.propose(advised(strategy(**changes)))
    assert said in depot.grounds("REJECTED")


def test_a_site_without_advisors_is_not_sent_one(tmp_path):
    with Depot(tmp_path) as depot:
        depot.propose(advised())
        assert "needs an [advisors] table" in depot.grounds("REJECTED")


@pytest.mark.parametrize(
    "changes",
    [{"name": "self_consumption"}, {"targets": ["big", "small"]}, {"start": "09:46"}, {"end": "10:46"}],
)
def test_a_strategy_must_be_as_the_cited_call_gave_it(depot, changes):
    depot.propose(advised(), plan=advised(strategy(**changes)))
    assert depot.grounds("REJECTED").endswith("is not as the cited call gave it.")


def test_a_strategy_may_be_left_out_but_not_added(depot):
    later = strategy("11:31", "12:31")
    assert depot.propose(advised(strategy(), later), plan=advised(later)).state == "PENDING_HUMAN"
    assert depot.propose(plan(small=[5]), plan=advised(small=[5])).state == "REJECTED"


def test_a_grid_series_elsewhere_in_the_plan_does_not_pin_the_advice_to_its_values(depot):
    assert depot.propose(plan(grid=[500])).limits["grid"] == Limit(min_kw=500, max_kw=500)
    limits = depot.propose(advised(strategy("09:46"), grid=[500]), using=["small"]).limits
    assert limits["grid"] == Limit(min_kw=-20_000, max_kw=12_000)
    assert any("it is served by small, big" in line for line in depot.plane.describe(depot.id))
    assert "grid" not in depot.propose(advised()).limits


# Envelopes


def test_an_envelope_covers_it_and_cuts_its_range(depot):
    depot.envelope(limits={"big": Limit(min_kw=-2000, max_kw=3000, energy_kwh=100)}, total_kw=500)
    depot.running(advised())
    assert "AUTO_APPROVED" in depot.states
    assert depot.gateway.permits[-1].effect_limits == {"big": Limit(min_kw=-2000, max_kw=3000)}
    assert "  The gateway may move big anywhere from -2000 to 3000 kW." in depot.plane.describe(depot.id)


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ({"limits": {"small": FULL}}, "does not give both bounds for p_kw of big"),
        ({"windows_ms": [(at("09:00"), at("10:30"))]}, "outside the envelope's windows"),
        ({"valid_s": 2 * 3600}, "not valid for all of the plan's time"),
    ],
)
def test_an_envelope_that_falls_short_sends_it_to_a_person(depot, terms, said):
    depot.envelope(**terms)
    depot.propose(advised())
    assert said in depot.grounds("PENDING_HUMAN")


def test_a_value_that_advice_could_spoil_goes_to_a_person(depot):
    """An hour at full power takes a quarter of the charge, and leaves 6,000 kWh."""
    depot.envelope()
    assert depot.propose(advised(big=after_it(8000, 8000))).state == "AUTO_APPROVED"
    dossier = depot.propose(advised(big=after_it(8000, 8000, 8000, 8000)))
    assert dossier.state == "PENDING_HUMAN"
    assert dossier.warnings[0].startswith("From 2027-01-05 11:16:00 UTC big may get 0")


@pytest.mark.parametrize(
    ("terms", "values", "rule"),
    [
        ({"total_kw": 1500}, {"small": [1000]}, "envelope_total"),
        (
            {"limits": {"big": FULL.model_copy(update={"energy_kwh": 900})}},
            {"big": after_it(400)},
            "energy_cap",
        ),
    ],
)
def test_advice_could_take_an_envelopes_total_or_energy_from_a_value(depot, terms, values, rule):
    depot.envelope(**{"limits": {"big": FULL, "small": FULL}} | terms)
    assert depot.propose(advised(**values)).warnings == []
    assert "would cut it" in depot.grounds("PENDING_HUMAN")
    assert rule in depot.grounds("PENDING_HUMAN")


# What an approver reads


def test_the_summary_says_what_is_left_to_the_gateway(depot):
    depot.propose(advised(strategy(name="soc_balancing", targets=["big", "small"])))
    summary = depot.plane.approval_request(depot.id).summary
    assert summary[3:8] == [
        "big, small: left to the strategy soc_balancing.",
        "  Its aim is to move charge between the batteries until their states of charge agree.",
        "  The gateway may move big anywhere from -10000 to 10000 kW.",
        "  The gateway may move small anywhere from -5000 to 5000 kW.",
        "  from 2027-01-05 09:31:00 UTC to 2027-01-05 10:31:00 UTC",
    ]
    assert any("no advice comes for big, small" in line for line in summary)


def test_daily_windows_fold_across_a_change_of_the_clocks_and_an_odd_one_shows(depot):
    depot.reopen(zone="Europe/Berlin")
    first = datetime(2027, 3, 27, tzinfo=ZoneInfo("Europe/Berlin"))
    spans_h = [(6, 8), (17, 21), (30, 32), (41, 45), (54, 56), (65, 70)]
    windows_ms = [[1000 * int((first + timedelta(hours=h)).timestamp()) for h in each] for each in spans_h]
    strategies = [strategy() | {"from_ms": from_ms, "to_ms": to_ms} for from_ms, to_ms in windows_ms]
    depot.propose({"start_ms": windows_ms[0][0], "step_ms": HOUR_MS, "strategies": strategies})
    assert depot.plane.describe(depot.id)[6:12] == [
        "  from 2027-03-27 06:00:00 CET to 2027-03-27 08:00:00 CET",
        "    and daily at the same times until 2027-03-29 08:00:00 CEST, 3 windows in all",
        "  from 2027-03-27 17:00:00 CET to 2027-03-27 21:00:00 CET",
        "    and daily at the same times until 2027-03-28 21:00:00 CEST, 2 windows in all",
        "  from 2027-03-29 17:00:00 CEST to 2027-03-29 22:00:00 CEST",
        "",
    ]


# The command. It reads the real clock, so its plans are far ahead: in 2060 Berlin's clocks change on
# 28 March and 31 October.

PROPOSE = ("plane", "propose", "--as", "planner")
SHAVING = (*PROPOSE, "--strategy", "peak_shaving", "--zone", "Europe/Berlin")


@pytest.fixture
def _in_its_folder(depot, monkeypatch):
    monkeypatch.chdir(depot.folder)


def utc(time_ms):
    return f"{datetime.fromtimestamp(time_ms / 1000, UTC):%d %H:%M}"


def utc_windows(dossier):
    strategies = dossier["proposal"]["payload"]["strategies"]
    return [f"{utc(each['from_ms'])} to {utc(each['to_ms'])}" for each in strategies]


@pytest.mark.usefixtures("_in_its_folder")
class TestTheCommand:
    @pytest.mark.parametrize(
        ("start", "end", "windows"),
        [
            ("03-27T17:00", "03-28T21:00", ["27 16:00 to 27 20:00", "28 15:00 to 28 19:00"]),
            ("10-30T22:00", "11-01T06:00", ["30 20:00 to 31 05:00", "31 21:00 to 01 05:00"]),
            ("03-27T00:00", "03-29T00:00", ["26 23:00 to 27 23:00", "27 23:00 to 28 22:00"]),
            ("03-27T01:00", "03-28T02:30", ["27 00:00 to 27 01:30", "28 00:00 to 28 01:00"]),
            ("03-27T02:10", "03-28T02:50", ["27 01:10 to 27 01:50"]),
            ("10-31T02:30", "10-31T04:00", ["31 00:30 to 31 03:00"]),
        ],
        ids=["evenings", "nights", "whole days", "a skipped end", "a skipped window", "a repeated start"],
    )
    def test_daily_windows_follow_the_wall_clock(self, start, end, windows):
        dossier = edge_json(*SHAVING, "--from", f"2060-{start}", "--until", f"2060-{end}", "--daily")
        assert (dossier["state"], utc_windows(dossier)) == ("PENDING_HUMAN", windows)

    def test_it_takes_all_batteries_or_those_named(self):
        times = ("--from", "2060-01-05T17:00", "--until", "2060-01-06T21:00")
        dossier = edge_json(*SHAVING, *times)
        assert (list(dossier["limits"]), utc_windows(dossier)) == (["big", "small"], ["05 16:00 to 06 20:00"])
        assert dossier["proposal"]["payload"]["step_ms"] == 900_000
        dossier = edge_json(*SHAVING, *times, "--using", "small")
        assert (dossier["state"], list(dossier["limits"])) == ("PENDING_HUMAN", ["small"])
        assert "small: left to the strategy peak_shaving." in edge("plane", "show", dossier["id"]).stdout

    def test_it_starts_now_unless_told(self):
        now = datetime.now(ZoneInfo("Europe/Berlin"))
        dossier = edge_json(*SHAVING, "--until", f"{now + timedelta(hours=3):%Y-%m-%dT%H:%M}")
        assert dossier["proposal"]["payload"]["start_ms"] / 1000 == pytest.approx(now.timestamp(), abs=61)

    def test_a_json_file_may_hold_strategies(self):
        window = {"from_ms": 2_840_140_800_000, "to_ms": 2_840_140_800_000 + HOUR_MS}
        payload = {"start_ms": window["from_ms"], "step_ms": HOUR_MS, "strategies": [strategy() | window]}
        Path("plan.json").write_text(json.dumps(payload))
        dossier = edge_json(*PROPOSE, "plan.json")
        assert (dossier["state"], utc_windows(dossier)) == ("PENDING_HUMAN", ["01 00:00 to 01 01:00"])

    @pytest.mark.parametrize(
        ("arguments", "said"),
        [
            (PROPOSE, "either FILE or --strategy"),
            ((*SHAVING, "plan.csv"), "either FILE or --strategy"),
            (SHAVING, "needs --until"),
            ((*PROPOSE, "plan.csv", "--daily"), "--daily is for --strategy"),
            ((*SHAVING, "--until", "2060-01-01", "--unit", "MW"), "--unit is for a table"),
            ((*SHAVING[:-2], "--until", "2060-01-01"), "give --zone"),
            ((*SHAVING[:-1], "Mars/Olympus", "--until", "2060-01-01"), "is not a time zone"),
            ((*SHAVING, "--until", "2020-01-01"), "not after --from"),
            ((*SHAVING, "--until", "9999-12-31"), "in the years"),
            ((*SHAVING, "--until", "2060-01-01", "--daily"), "from --from"),
            ((*SHAVING, "--from", "2060-01-01", "--until", "2062-01-01", "--daily"), "731 windows"),
            ((*SHAVING, "--from", "2060-01-01T17:01", "--until", "2060-02-01", "--daily"), "holds 6 days"),
        ],
    )
    def test_bad_options_get_a_sentence(self, arguments, said):
        result = edge(*arguments)
        assert (result.exit_code, said in result.stderr) == (2, True), result.stderr
