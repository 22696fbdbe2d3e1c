"""Which cycles are kept, and what that may cost the disk."""

import errno
import random
import shutil
import threading
from itertools import pairwise

import pytest

from edge.replay import ration, shelf
from edge.replay.capture import Trigger
from edge.replay.tape import Tape
from tests.replay.support import open_gateway, replay, triggers_of, yard_plant, yard_site


def flap(gateway, **permit_keys):
    """From now on, a verdict begins in every fourth cycle."""
    gateway.order({"east": [90, 150] * 400}, step_s=0.2, **permit_keys)


def capture_each(gateway, count):
    for _ in range(count):
        gateway.run(4)
        files = gateway.flush()
    return files


def size_on_disk(gateway):
    files = (path for path in (gateway.state_dir / "captures").rglob("*") if path.is_file())
    return sum(-(-path.stat().st_size // 4096) * 4096 for path in files)


def dropped(gateway, cause):
    return sum(record["count"] for record in gateway.records("captures_dropped") if record["cause"] == cause)


def test_a_quiet_site_and_a_verdict_that_goes_on_leave_nothing(corrected):
    corrected.run(300)
    assert corrected.loop.outcomes["east"].verdict
    assert corrected.flush() == [corrected.file]


def test_windows_merge_up_to_a_length_and_leave_no_gap(gateway):
    flap(gateway)
    gateway.run(450)
    gateway.flush()
    reports = replay(gateway.state_dir)
    assert [report["cycles"] for report in reports] == [200, 200, 50]
    assert [later["from_ms"] - earlier["to_ms"] for earlier, later in pairwise(reports)] == [100, 100]


@pytest.mark.parametrize("policy", ["correct", "reject", "escalate", "fallback"])
def test_each_policy_is_a_trigger(gateway, policy):
    gateway.order({"east": [150]}, on_violation=policy)
    gateway.run(30)
    gateway.flush()
    assert (policy, "east", "rating_kw") in triggers_of(replay(gateway.state_dir))


def test_the_oldest_go_first_and_take_their_parts_along(tmp_path):
    draw = random.Random(0)
    with open_gateway(tmp_path, max_bytes=80_000) as gateway:
        for _ in range(8):
            for plan in gateway.virtual.authority.plans:
                gateway.virtual.authority.drop_finished(plan.permit.body.hold_until_ms)
            gateway.order({"east": [draw.uniform(101, 200) for _ in range(1000)]})
            files = capture_each(gateway, 1)
            assert gateway.captures.status()["bytes"] == size_on_disk(gateway) <= 80_000
        assert 1 < len(files) < 8
        assert [int(path.name[:6]) for path in files] == list(range(9 - len(files), 9))
        assert dropped(gateway, "cap") == gateway.captures.status()["removed"] == 8 - len(files)
        assert len(list(gateway.state_dir.glob("captures/shared/*"))) == len(files) + 1
        assert len(replay(gateway.state_dir)) == len(files)


def test_a_start_clears_up_and_mends_a_shared_part(corrected):
    folder = corrected.state_dir / "captures"
    remnants = [folder / "draft", folder / "shared" / ("0" * 64)]
    for path in remnants:
        path.write_bytes(b"from a power cut")
    (part,) = set(folder.glob("shared/*")) - set(remnants)
    part.write_bytes(b"worn")
    corrected.start_captures()
    corrected.run(1)
    assert len(corrected.flush()) == 2
    assert not any(path.exists() for path in remnants)
    assert len(replay(corrected.state_dir)) == 2


def test_noise_spends_only_its_own_allowance_even_over_a_restart(tmp_path, monkeypatch):
    monkeypatch.setitem(ration.BYTES_A_DAY, "correction", 600_000)
    with open_gateway(tmp_path, yard_site(), yard_plant(yard_site())) as gateway:
        gateway.order({"battery": [40, 60] * 400}, step_s=0.2)
        count = len(capture_each(gateway, 12))
        assert 1 < count < 6
        assert dropped(gateway, "allowance") == gateway.captures.status()["skipped"] >= 12 - count

        gateway.start_captures()
        assert len(capture_each(gateway, 6)) == count + 1  # the first is news to this run
        gateway.run(1, question=("breaker", False, ["y", "z", "far"]))
        gateway.run(30)
        gateway.virtual.stopped = True
        gateway.run(1)
        gateway.flush()
        assert [report["topic"] for report in replay(gateway.state_dir)[-2:]] == ["switching", "refusal"]


def test_no_day_of_noise_writes_more_than_25_mb():
    rations, written_s = ration.Ration(), []
    for now_s in range(0, 3 * 86_400, 20):
        for kind in ("correct", "reject", "switch_cleared"):
            if rations.allows(trigger := Trigger(kind, f"a new device {now_s}", "", ""), now_s):
                rations.note_captured(trigger, now_s)
                rations.charge(trigger.topic, 80_000, now_s)
                written_s.append(now_s)
    days_mb = [0.08 * sum(0 <= at_s - start_s < 86_400 for at_s in written_s) for start_s in written_s]
    assert 20 < max(days_mb) <= 25


def test_a_full_disk_loses_captures_and_nothing_else(gateway, monkeypatch):
    def no_space(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    flap(gateway)
    with monkeypatch.context() as full:
        full.setattr(shelf.os, "fsync", no_space)
        capture_each(gateway, 3)
    assert size_on_disk(gateway) == 0
    assert {
        "lost": 3,
        "bytes": 0,
        "error": "No space left on device",
    }.items() <= gateway.captures.status().items()
    assert dropped(gateway, "disk") == 3
    capture_each(gateway, 1)
    shutil.rmtree(gateway.state_dir / "captures")
    capture_each(gateway, 1)
    assert gateway.captures.status()["error"] is None
    assert [report["result"] for report in replay(gateway.state_dir)] == ["same"]


def test_the_loop_goes_on_while_the_disk_hangs(gateway, monkeypatch):
    is_back = threading.Event()
    monkeypatch.setattr(shelf.os, "fsync", lambda _descriptor: is_back.wait(90))
    flap(gateway)
    gateway.run(1200)
    assert {"saved": 0, "lost": 2}.items() <= gateway.captures.status().items()
    is_back.set()
    assert len(gateway.flush()) == 4


@pytest.mark.parametrize("method", ["before_step", "after_step"])
def test_a_fault_in_captures_does_not_end_control(gateway, monkeypatch, method):
    monkeypatch.setattr(Tape, method, lambda *_: 1 / 0)
    gateway.order({"east": [50]})
    gateway.run(10)
    gateway.flush()
    assert gateway.plant.units["east"].setpoint_kw == 50
    assert ["ZeroDivisionError" in record["detail"] for record in gateway.records("fault")] == [True]
