"""The forms that a plan comes in, and what an order's permit adds."""

import json

import msgpack
import pytest
from pytest import approx

from edge import plane
from edge.plane import Limit
from hil.site_file import Signers
from tests.dry_run.support import START_MS, check_plan, dry_run, minutes, payload, rows
from tests.operating.support import edge
from tests.site.support import write_files

VALUES = [20, 120, 20]
PROPOSAL = plane.propose("yard", {"battery": {"p_kw": VALUES}}, agent="planner", step_s=600, now_ms=START_MS)
AS_JSON = json.dumps(msgpack.unpackb(PROPOSAL), indent=2)
SIGNERS = Signers()
WIDE = Limit(min_kw=-200, max_kw=200)


@pytest.fixture
def site_path(tmp_path):
    return write_files(tmp_path, {"trust.keys": SIGNERS.trusted_keys()})


def order(granted=WIDE, valid_s=86_400, signers=SIGNERS, **terms):
    grant = plane.approve(PROPOSAL, {"battery": granted}, signers.approver, valid_s=valid_s, now_ms=START_MS)
    return plane.permit(PROPOSAL, grant, signers.permit, run_s=60, now_ms=START_MS, **terms)


FORMS = {
    "order": order(),
    "proposal": PROPOSAL,
    "JSON": AS_JSON.encode(),
    "JSON from Notepad": AS_JSON.replace("\n", "\r\n").encode("utf-8-sig"),
    "JSON from PowerShell": AS_JSON.encode("utf-16"),
    "payload": payload({"battery": VALUES}, 600_000),
    "payload in MessagePack": msgpack.packb(msgpack.unpackb(PROPOSAL)["payload"]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same(site_path, form):
    assert rows(dry_run(site_path, FORMS[form])["corrections"]) == [
        (1, 1, "battery", 120, 100, "rating_kw", "battery")
    ]


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        (
            {"limits": {"battery": Limit(min_kw=25, max_kw=200)}},
            [(0, 25, "permit_kw"), (1, 100, "rating_kw"), (2, 25, "permit_kw")],
        ),
        ({"on_violation": "reject"}, [(1, 20, "rating_kw")]),
        ({"on_violation": "fallback"}, [(1, 0, "rating_kw")]),
        ({"limits": {}}, [(step, 0, "not_permitted") for step in range(3)]),
        ({"valid_s": 1200}, [(1, 100, "rating_kw"), (2, 0, "not_permitted")]),
    ],
)
def test_an_order_runs_under_its_own_terms(site_path, terms, expected):
    found = dry_run(site_path, order(**terms))["corrections"]
    assert [(change["first_step"], change["given"], change["rule"]) for change in found] == expected
    assert found[0]["action"] == terms.get("on_violation", "correct")


def test_an_energy_cap_ends_the_plan(site_path):
    found = dry_run(site_path, order(Limit(min_kw=0, max_kw=200, energy_kwh=20.9)))["corrections"]
    assert rows(found)[1:] == [(2, 2, "battery", 20, 0, "energy_cap", "battery")]
    assert minutes(found[1]["from_ms"]) == approx(20 + 2.7, abs=1)


@pytest.mark.parametrize(
    ("plan", "reason"),
    [
        (order(signers=Signers()), "unknown_key"),
        (order(Limit(min_kw=0, max_kw=50)), "outside_scope"),
        (AS_JSON.replace('"yard"', '"depot"').encode(), "wrong_site"),
        (payload({"batery": [1]}), "unknown_target"),
        (payload({"pv q_kvar": [1]}), "unsupported"),
    ],
)
def test_what_the_gateway_would_not_admit_fails_the_check(site_path, plan, reason):
    assert dry_run(site_path, plan)["refused"]["reason"] == reason
    result = check_plan(site_path, plan)
    assert (result.exit_code, f"would be refused ({reason})" in result.stdout) == (1, True)


@pytest.mark.parametrize(
    ("plan", "complaint"),
    [
        (b"", "is not valid JSON at line 1"),
        (b"time,battery\n0,5\n", "or its payload in JSON"),
        (b"[1, 2]", "is not a map"),
        (b'{"series": [], "series": []}', "'series' is repeated"),
        (b"[" * 100_000, "is not one whole plan"),
        (PROPOSAL[:-5], "is not one whole plan"),
        (msgpack.packb({"permit": msgpack.unpackb(order())["permit"]}), "is a renewal"),
        (payload({"battery": ["5 kW"]}), "values.0"),
        (payload({"battery": [float("nan")]}), "finite"),
        (payload({"battery": [1]}, step_s=60), "step_s"),
        (payload({"battery": []}), "has no values and no steps"),
        (payload({"battery": [1]}, start_ms=1000 * START_MS), "in milliseconds"),
        (payload({"battery": [1]}, start_ms=2**70), "is not one whole plan"),
    ],
    ids=range(13),
)
def test_what_is_no_plan_is_bad_input(site_path, plan, complaint):
    result = check_plan(site_path, plan)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith(f"Error: {site_path.with_name('plan')}: ")
    assert complaint in result.stderr


STEP = {"id": "a", "at_ms": START_MS, "until_ms": START_MS + 1, "target": "q1", "to": "open"}


@pytest.mark.parametrize(
    ("plan", "start"),
    [
        ({"steps": [STEP]}, "'steps.0.de_energises': Field required"),
        ({"steps": [STEP | {"de_energises": [True]}]}, "'steps.0.de_energises.0': Input should be"),
        ({"steps": [STEP | {"de_energises": []}] * 2}, "two steps have the id 'a'"),
        ({"steps": [STEP | {"de_energises": []}] * 257}, "steps has over 256"),
        (payload({"battery": [1]}, step_s=60), "This gateway does not know the key 'step_s'"),
        (AS_JSON.replace('"p_kw"', '"kw"').encode(), "'payload.series.0.quantity': "),
        (msgpack.packb({"permit": {}}), "'permit.type': Field required"),
    ],
    ids=range(7),
)
def test_a_fault_is_named_by_its_key_in_the_file(site_path, plan, start):
    assert check_plan(site_path, plan).stderr.startswith(f"Error: {site_path.with_name('plan')}: {start}")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (("--soc", "pv=50"), "use battery"),
        (("--soc", "101"), "from 0 to 100"),
        (("--sun-pct", "nan"), "from 0 to 100"),
        (("--load-pct", "50"), "--base-kw"),
        (("--position", "q1=open"), "leave it out"),
    ],
)
def test_a_wrong_option_is_bad_input(site_path, options, complaint):
    result = check_plan(site_path, PROPOSAL, *options)
    assert (result.exit_code, complaint in result.stderr) == (2, True)


def test_an_option_needs_a_plan_and_a_plan_its_file(site_path):
    assert "add --plan" in edge("check", site_path, "--sun-pct", "0").stderr
    assert "cannot be read" in edge("check", site_path, "--plan", site_path.with_name("none")).stderr
