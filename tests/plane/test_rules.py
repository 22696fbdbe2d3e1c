"""The rule check, and the simulation's warnings."""

import msgpack
import pytest

from edge import plane
from edge.plane import Limit, Unknown
from edge.protocol.codec import encode
from tests.plane.support import at, plan

pytestmark = [pytest.mark.heavy, pytest.mark.lasts(10)]

BROKEN = {
    "over a rating": (
        plan(big=[0, 10_001]),
        {},
        "p_kw of big is 10001 in step 1; it is rated -10000 to 10000.",
    ),
    "under one": (plan(pv=[-1]), {}, "p_kw of pv is -1 in step 0; it is rated 0 to 4000."),
    "reactive": (plan(small__q_kvar=[3001]), {}, "q_kvar of small is 3001"),
    "apparent": (plan(small=[4001], small__q_kvar=[3000]), {}, "The kVA of small is 5000.8 in step 0"),
    "absurd at the grid": (plan(grid=[1e300]), {}, "p_kw of grid is 1e+300"),
    "an unknown device": (plan(other=[1]), {}, "Nothing on this site takes a setpoint as 'other'."),
    "a quantity that it lacks": (plan(big__q_kvar=[1]), {}, "big cannot follow a q_kvar series."),
    "over": (plan("07:00", big=[1]), {}, "The plan ended at 2027-01-05 07:15:00 UTC."),
    "empty": (plan(), {}, "has no values and no steps"),
    "all nil": (plan(big=[None]), {}, "has no values and no steps"),
    "in the far future": (plan(big=[1]) | {"start_ms": 2**62}, {}, "ends after 9998"),
    "nobody's": (plan(big=[1]), {"agent": "nobody"}, "'nobody' is not among the plane's originators."),
    "another type": (plan(big=[1]), {"type": "DISPATCH_PLAN"}, "planner may not propose a DISPATCH_PLAN."),
    "another site": (plan(big=[1]), {"agent": "stranger"}, "stranger may not propose for depot."),
    "no device for the grid": (plan(grid=[0]), {"using": []}, "No device would serve the grid series"),
    "a meter for the grid": (plan(grid=[0]), {"using": ["meter"]}, "takes a setpoint as 'meter'"),
    "no grid for the device": (plan(big=[0]), {"using": ["pv"]}, "but the plan has none"),
    "the charge of PV": (plan(big=[0]), {"socs_pct": {"pv": 50}}, "A state of charge is for a battery"),
}


@pytest.mark.parametrize(("output", "terms", "said"), BROKEN.values(), ids=BROKEN)
def test_a_proposal_that_breaks_a_rule_is_rejected_even_inside_an_envelope(depot, output, terms, said):
    depot.envelope()
    depot.propose(output, **terms)
    assert depot.states == "DRAFT RULE_CHECK REJECTED"
    assert said in depot.grounds("REJECTED")
    assert [each.state for each in depot.plane.proposals()] == ["REJECTED"]


GIVEN = plan(big=[100, 200.5, None], small=[1, 2, 3])
RESTATED = {
    "all of it": (GIVEN, None),
    "one series": (plan(small=[1, 2, 3]), None),
    "a later part": (plan("09:46", big=[200.5]), None),
    "with a gap": (plan(big=[None, 200.5]), None),
    "a digit changed": (
        plan(big=[100, 200.50000001]),
        "p_kw of big is 200.50000001 in step 1, but the cited call gave 200.5",
    ),
    "a gap filled": (plan(big=[100, 200.5, 0]), "is 0.0 in step 2, but the cited call gave none"),
    "longer": (plan(small=[1, 2, 3, 3]), "in step 3, but the cited call gave none"),
    "earlier": (plan("09:16", small=[3, 1]), "in step 0, but the cited call gave none"),
    "shifted by a step": (plan("09:46", small=[1, 2]), "is 1.0 in step 0, but the cited call gave 2.0"),
    "shifted by a minute": (plan("09:32", small=[1]), "has other times"),
    "stretched": (plan(step_s=1800, small=[1]), "has other times"),
    "for another device": (plan(pv=[1, 2, 3]), "p_kw of pv is not in the output"),
    "as another quantity": (plan(small__q_kvar=[1, 2, 3]), "q_kvar of small is not in the output"),
}


@pytest.mark.parametrize(("restated", "said"), RESTATED.values(), ids=RESTATED)
def test_every_number_must_be_as_the_cited_call_gave_it(depot, restated, said):
    dossier = depot.plane.propose("depot", depot.call(GIVEN).id, agent="planner", plan=restated)
    assert dossier.state == ("REJECTED" if said else "PENDING_HUMAN")
    assert (said or "") in dossier.history[-1].grounds


def edited(depot, edit):
    fields = msgpack.unpackb(encode(depot.propose().proposal))
    edit(fields)
    return depot.plane.submit(msgpack.packb(fields))


EDITS = {
    "a call that was never made": (
        lambda p: p["lineage"]["tool_calls"][0].update(outputs_ref=7),
        "No call '7'",
    ),
    "another tool's name": (lambda p: p["lineage"]["tool_calls"][0].update(tool="x"), "was of optimiser 1"),
    "no such source": (lambda p: p["payload"]["series"][0].update(source=1), "is not among the tool calls"),
    "a number": (lambda p: p["payload"]["series"][0].update(values=[8000, 8001]), "is 8001.0 in step 1"),
    "a date ahead": (lambda p: p.update(created_at_ms=at("08:01")), "is dated ahead"),
    "an envelope": (lambda p: p.update(envelope_ref="made-up"), "The envelope 'made-up' is unknown."),
}


@pytest.mark.parametrize(("edit", "said"), EDITS.values(), ids=EDITS)
def test_a_proposal_that_is_changed_is_a_new_one_and_is_checked_anew(depot, edit, said):
    dossier = edited(depot, edit)
    assert (dossier.state, depot.state) == ("REJECTED", "PENDING_HUMAN")
    assert said in dossier.history[-1].grounds


def test_the_same_bytes_again_are_the_same_proposal(depot):
    assert depot.plane.submit(encode(depot.propose().proposal)) == depot.dossier


def test_an_originator_may_be_kept_to_certain_tools(depot):
    for tool, state in (("optimiser", "PENDING_HUMAN"), ("guess", "REJECTED")):
        assert depot.plane.propose("depot", depot.call(GIVEN, tool).id, agent="agent").state == state


def test_a_call_for_another_site_or_one_that_failed_gives_no_numbers(depot):
    elsewhere = depot.plane.record_call(
        "t", "1", agent="a", inputs=0, output={"site": "other", "plan": GIVEN}
    )
    failed = depot.plane.record_call(
        "t", "1", agent="a", inputs=0, output={"site": "depot", "plan": GIVEN}, error=""
    )
    for call, said in ((elsewhere, "for another site"), (failed, "gave no plan")):
        assert said in depot.plane.propose("depot", call.id, agent="planner", plan=GIVEN).history[-1].grounds


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (b"\xc1", ValueError),
        (bytes(4 * 1024 * 1024), ValueError),
        (plane.propose("other", {"big": {"p_kw": [1]}}, agent="planner", step_s=1), Unknown),
        (plane.propose("depot", {"big": {"p_kw": [1]}}, agent="a\0b", step_s=1), ValueError),
    ],
    ids=["not a proposal", "too large", "an unknown site", "no name"],
)
def test_what_cannot_even_be_filed_leaves_nothing_behind(depot, body, error):
    with pytest.raises(error):
        depot.plane.submit(body)
    assert depot.plane.proposals() == []


WIDE = {name: Limit(min_kw=-20_000, max_kw=20_000) for name in ("big", "small", "pv", "grid")}
WARNED = {
    # 15 MW, and 20 kW in case the sun comes out, against a limit of 12 MW: cut by rating
    "a site limit": (
        plan(big=[10_000], small=[5000]),
        {},
        "big gets 7986.67 for a p_kw of 10000 (export_limit",
    ),
    # 40 % of 10 MWh lasts 48 minutes at 5 MW
    "an empty battery": (plan(small=[5000] * 4), {}, "From 2027-01-05 10:19:00 UTC small gets 0"),
    "a grid value out of reach": (plan(grid=[-16_000]), {}, "grid gets -15000"),
    "a device that is lost": (plan(big=[1]), {"big": {"cause": "reading_lost"}}, "big is out of service"),
    "a tag": (plan(big=[1]), {"tags": {"big": {}}}, "big is tagged out."),
    "a restriction": (plan(big=[1]), {"restrictions": {"dispatch": {}}}, "restriction stands"),
    "a gateway that observes": (plan(big=[1]), {"observing": True}, "only observes"),
    "a gateway that is exiting": (plan(big=[1]), {"exiting": True}, "has not reported lately"),
    "the site's own load": (plan(big=[-10_000]), {"base_kw": -11_000}, "big gets -9000"),
    "PV that may be in full sun": (plan(big=[10_000]), {"pv": {"mode": "PLAN"}}, "pv is moved from 4000"),
    "the sun": (plan(big=[10_000]), {"pv": {"p_kw": 4000}, "grid_kw": 4000}, "pv is moved from 4000"),
}


@pytest.mark.parametrize(("output", "status", "said"), WARNED.values(), ids=WARNED)
def test_any_warning_goes_to_a_person_whatever_the_envelope(depot, output, status, said):
    depot.envelope(limits=WIDE)
    depot.gateway.change(status)
    dossier = depot.propose(output)
    assert (dossier.state, dossier.proposal.envelope_ref) == ("PENDING_HUMAN", "daily")
    assert said in " ".join(dossier.warnings)


def test_a_day_of_96_points_that_fits_raises_none(depot):
    depot.envelope(limits=WIDE)
    day = plan("08:00", big=[4000] * 12 + [-4000] * 24 + [0] * 48 + [4000] * 12)
    assert (depot.propose(day).state, depot.dossier.warnings) == ("AUTO_APPROVED", [])
    assert "its charge goes from 50 to 50 %" in " ".join(depot.plane.describe(depot.id))


def test_a_plan_that_was_made_on_older_data_is_warned_of(depot):
    depot.plane.set_evidence("forecast", "7")
    proposal = depot.propose(uses=["forecast"]).proposal
    assert proposal.lineage.data_refs == ["forecast@7"]
    depot.plane.set_evidence("forecast", "8", site="depot")
    late = depot.plane.submit(encode(proposal.model_copy(update={"id": "late"})))
    assert late.warnings == ["The plan was made on version 7 of the forecast, which is now 8."]
