"""What a real daemon writes in its journal over one eventful run."""

import re
from itertools import groupby
from pathlib import Path

import pytest

from edge.protocol.codec import digest
from tests.audit.by_the_manual import verified_records
from tests.operating.support import (
    PLAN_KW,
    battery_order,
    edge,
    edge_json,
    send,
    site_following_a_plan,
    wait_for,
)

MANUALS = [Path(__file__).parents[2] / "docs" / name for name in ("journal.md", "replay.md")]
NOT_AN_ORDER = b"\x93 cut short"


@pytest.fixture(scope="module")
def ended_rig(mosquitto, tmp_path_factory):
    with site_following_a_plan(tmp_path_factory.mktemp("site")) as rig:
        battery = rig.plant.units["battery"]
        assert send(rig, NOT_AN_ORDER).result == "refused"
        battery.soc_pct = 10
        wait_for(lambda: battery.setpoint_kw == 0, "the empty battery to be held back")
        battery.soc_pct = 50
        wait_for(lambda: battery.setpoint_kw == PLAN_KW, "the plan to resume")

        battery.gain = 0
        wait_for(lambda: not rig.daemon.status()["devices"]["battery"]["following"], "the fault")
        battery.gain = 1

        assert send(rig, battery_order(rig, -20, timescale="REALTIME")).result == "accepted"
        wait_for(lambda: battery.setpoint_kw < 0, "the second plan")
        rig.daemon.process.terminate()
        rig.daemon.process.wait(90)
        yield rig


@pytest.fixture(scope="module")
def records(ended_rig):
    return edge_json("journal", "show", ended_rig.site_path)


def select(records, **wanted):
    return [record for record in records if wanted.items() <= record.items()]


def test_the_chain_holds_from_start_to_exit(ended_rig, records):
    assert (records[0]["kind"], records[-1]["kind"]) == ("start", "exit")
    verification = edge_json("journal", "verify", ended_rig.site_path)
    assert (verification["ok"], verification["records"]) == (True, len(records))


def test_a_write_leads_back_to_who_approved_it(records):
    write = select(records, kind="write", device="battery", mode="PLAN")[0]
    (admission,) = select(records, kind="admission", permit_digest=write["permit_digest"])
    assert (admission["approvers"], admission["permitted_by"]) == (["dispatcher"], ["plane"])
    assert admission["originator"] == "optimiser"
    assert admission["seq"] < write["seq"]
    assert select(records, kind="mode", device="battery", mode="PLAN")[0]["seq"] < write["seq"]


def test_a_refusal_names_the_message_and_the_reason(records):
    (refusal,) = select(records, kind="refusal")
    assert (refusal["subject"], refusal["reason"]) == (digest(NOT_AN_ORDER).hex(), "malformed")


def test_every_mode_change_is_there_in_order(records):
    modes = [
        (record["mode"], record.get("cause")) for record in select(records, kind="mode", device="battery")
    ]
    assert modes == [("SAFE", "no_plan"), ("PLAN", None), ("PLAN", None), ("STOP", "stopped")]


def test_a_standing_verdict_is_recorded_once_with_its_rule_and_figures(records):
    (verdict,) = select(records, kind="verdict", rule="state_of_charge")
    assert (verdict["element"], verdict["limit"], verdict["value"]) == ("battery", 0, PLAN_KW)


def test_a_device_that_does_not_follow_is_a_fault(records):
    assert select(records, kind="fault", device="battery", detail="it is not following its setpoint")


def test_each_changed_write_is_recorded_or_counted(ended_rig, records):
    sent_kw = [write_kw for write_kw, _ in groupby(ended_rig.plant.units["pv"].writes_kw)]
    of_stop = select(records, device="pv", mode="STOP")
    single, summaries = select(of_stop, kind="write"), select(of_stop, kind="writes")
    assert len(single) + sum(summary["count"] for summary in summaries) == len(
        [kw for kw in sent_kw if kw < 150]
    )
    assert sent_kw[-1] == 0
    assert 0 <= of_stop[-1]["p_kw"] < 0.001  # under the register's step, which is rounded toward zero


def test_the_manual_explains_every_field(records):
    words = {word for record in records for word in (record["kind"], *record)}
    assert words - {word for page in MANUALS for word in re.findall(r"`(\w+)`", page.read_text())} == set()


def test_an_export_verifies_by_the_manual_alone(ended_rig, records):
    exported = edge("journal", "export", ended_rig.site_path).stdout_bytes
    key = bytes.fromhex((ended_rig.daemon.state_dir / "gateway.pub").read_text())
    assert verified_records(exported, key) == records


def test_every_kind_of_decision_is_traced_in_an_export(ended_rig, records, tmp_path):
    export, key = tmp_path / "yard.jsonl", ended_rig.daemon.state_dir / "gateway.pub"
    edge("journal", "export", ended_rig.site_path, "--output", export)
    decisions = {
        (each["kind"], each.get("mode"), each.get("rule"), each.get("permit_digest")): each
        for each in records
        if each["kind"] in ("write", "writes", "verdict")
    }
    for decision in decisions.values():
        traced = edge_json("journal", "trace", export, decision["seq"], "--key", key)
        assert traced["complete"]
        if "permit_digest" in decision:
            assert [signer["id"] for signer in traced["grant"]["signers"]] == ["dispatcher"]
            assert traced["proposal"]["originator"]["agent"] == "optimiser"


def test_a_verdict_leads_to_its_capture(ended_rig, records):
    (verdict,) = select(records, kind="verdict", rule="state_of_charge")
    (capture,) = edge_json("journal", "trace", ended_rig.site_path, verdict["seq"])["captures"]
    assert "state_of_charge" in [trigger["rule"] for trigger in capture["triggers"]]
