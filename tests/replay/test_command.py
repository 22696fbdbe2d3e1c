"""`edge journal replay`: differences, explanations, changed site files and damaged captures."""

import gzip
import shutil
from pathlib import Path

import msgpack
import pytest

from edge.control.checker import Checker
from tests.operating.support import edge
from tests.replay.support import open_gateway, plain_site, replay, triggers_of, yard_plant, yard_site

SAMPLE = Path(__file__).with_name("format-1")


def text_of(gateway, *options, exit_code=0):
    result = edge("journal", "replay", gateway.state_dir, *options)
    assert result.exit_code == exit_code, result.output
    return result.output


def test_a_capture_of_the_first_format_still_opens():
    """Never write the sample again. If the rules change what it decides, expect those differences here."""
    (report,) = replay(SAMPLE)
    assert (report["result"], report["format"], report["in_journal"]) == ("same", 1, False)
    assert {"correct", "switch_refused", "switch_cleared"} <= {kind for kind, *_ in triggers_of([report])}


def test_the_list_and_the_journal_say_what_was_caught(corrected):
    (report,) = replay(corrected.state_dir, "--list")
    (record,) = corrected.records("capture")
    expected = {"cycle": 31, "kind": "correct", "device": "east", "rule": "export_limit", "element": "pair"}
    for told in (report, record):
        assert (told["file"], told["cycles"], told["to_ms"] - told["from_ms"]) == (
            corrected.file.name,
            41,
            4000,
        )
        assert expected in told["triggers"]
    assert "cycle 31: east, correct (export_limit)" in text_of(corrected, "--list")


def test_a_checker_that_decides_otherwise_in_the_last_digit_is_found_out(corrected, monkeypatch):
    freeze = Checker.freeze

    def freeze_with_a_drift(checker, *inputs):
        checker.tables.nodes[0].max_kw = 120 - 1e-11
        freeze(checker, *inputs)

    monkeypatch.setattr(Checker, "freeze", freeze_with_a_drift)
    (report,) = replay(corrected.state_dir, exit_code=1)
    assert report["result"] == "different"
    assert min(difference["cycle"] for difference in report["differences"]) == 31
    assert {"setpoint", "verdict"} == {difference["aspect"] for difference in report["differences"]}
    assert all(each["recorded"] != each["replayed"] for each in report["differences"])


def test_a_cycle_is_explained(corrected):
    (report,) = replay(corrected.state_dir, "--capture", "1", "--cycle", "41")
    east = report["explanation"]["battery east"]
    assert "p_kw 60," in east["readings"]
    assert east["readings"].endswith("0.000 s old")
    assert east["plan"].endswith("approved by dispatcher")
    assert east["request"] == "p_kw 100"
    assert east["bounds"].startswith("the device -100 to 100 kW; the permit -100 to 100 kW")
    assert east["verdict"] == "correct, for pair: 200 kW against the export limit, 120 kW"
    assert east["written"] == "60 kW"
    assert report["explanation"]["pv roof"]["mode"] == "DEFAULT (no plan)"
    text = text_of(corrected, "--cycle", "30")
    assert "no rule is broken" in text
    assert "a\\x1b[2Jgent" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    "options", [["--cycle", "42"], ["--capture", "2"], ["--list", "--cycle", "1"], ["--site", "absent.toml"]]
)
def test_bad_input(corrected, options):
    assert "Error: " in text_of(corrected, *options, exit_code=2)


def test_a_tighter_limit_is_shared_evenly(corrected):
    """The devices are listed in another order, and one is gone, so only names can match them."""
    site = plain_site()
    site["groups"]["pair"] = {"members": ["west", "east"], "max_export_kw": 110}
    del site["devices"]["roof"]
    path = corrected.site_file(site)
    (report,) = replay(corrected.state_dir, "--site", path, exit_code=1)
    first = next(each for each in report["differences"] if each["subject"] == "east")
    assert (first["cycle"], first["recorded"], first["replayed"]) == (31, "60 kW", "55 kW")
    assert "recorded 60 kW; with the changed site 55 kW" in text_of(corrected, "--site", path, exit_code=1)


def test_state_follows_a_device_to_another_row(gateway):
    gateway.order({"east": [70], "west": [-20]})
    gateway.run(50)
    gateway.virtual.stopped = True
    gateway.run(9)
    gateway.flush()
    site = plain_site()
    site["groups"] = {"solo": {"members": ["roof"], "max_export_kw": 99}, **site["groups"]}
    site["groups"]["pair"]["members"].reverse()
    assert replay(gateway.state_dir, "--site", gateway.site_file(site))[-1]["result"] == "same"


@pytest.mark.parametrize(
    ("name", "device", "complaint"),
    [("north", "east", "it has no readings of north"), ("roof", "east", "roof was a pv then")],
)
def test_a_site_file_that_cannot_apply(corrected, name, device, complaint):
    site = plain_site()
    site["devices"][name] = site["devices"][device]
    assert complaint in text_of(corrected, "--site", corrected.site_file(site), exit_code=2).lower()


def test_changes_to_a_network(tmp_path):
    with open_gateway(tmp_path, yard_site(), yard_plant(yard_site())) as gateway:
        gateway.order({"battery": [-40]})
        gateway.run(90)
        gateway.run(1, question=("coupler", False, ["q", "B"]))
        gateway.flush()

    def tried(exit_code, *options, **changes):
        path = gateway.site_file(yard_site(**changes))
        return replay(gateway.state_dir, "--capture", "last", "--site", path, *options, exit_code=exit_code)[
            0
        ]

    tried(0)
    need = {"device": "vx", "point": "voltage_v", "max": 100}
    (difference,) = tried(1, devices__coupler__needs=[need])["differences"]
    assert (difference["subject"], difference["recorded"]) == ("coupler", "cleared")
    assert difference["replayed"].startswith("refused: the site needs voltage_v of vx to be at most 100")

    # 80 A at 0.4 kV are about 55 kW, of which the works take 30.
    battery = tried(1, "--cycle", "1", network__lines__feeder__max_current_a=80)["explanation"][
        "battery battery"
    ]
    assert "against the current limit, 80 A" in battery["verdict"]
    assert battery["request"] == "p_kw -40"
    assert float(battery["would write"].split()[0]) == pytest.approx(-24.5, abs=1.5)


def rewrite(path, change):
    unpacker = msgpack.Unpacker()
    unpacker.feed(gzip.decompress(path.read_bytes()))
    summary, body = unpacker
    change(summary, body)
    path.write_bytes(gzip.compress(msgpack.packb(summary) + msgpack.packb(body)))


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def shared_part(path):
    return next(path.with_name("shared").iterdir())


DAMAGE = {
    "a bit": (flip_a_bit, "is damaged"),
    "cut short": (lambda path: path.write_bytes(path.read_bytes()[:-9]), "is damaged"),
    "empty": (lambda path: path.write_bytes(b""), "is damaged"),
    "no readings": (lambda path: rewrite(path, lambda _, body: body.update(readings=b"x")), "is damaged"),
    "newer": (lambda path: rewrite(path, lambda summary, _: summary.update(format=2)), "newer vpp-edge"),
    "its part": (lambda path: flip_a_bit(shared_part(path)), "which is damaged"),
    "no part": (lambda path: shared_part(path).unlink(), "which cannot be read"),
}


@pytest.mark.parametrize(("damage", "complaint"), DAMAGE.values(), ids=DAMAGE)
def test_damage_shows_without_a_journal(corrected, tmp_path, damage, complaint):
    copy = shutil.copytree(corrected.state_dir / "captures", tmp_path / "copy" / "captures")
    assert replay(copy.parent)[0]["in_journal"] is False
    damage(copy / corrected.file.name)
    (report,) = replay(copy.parent, exit_code=1)
    assert complaint in report["problem"]


def test_the_journal_shows_a_capture_that_was_edited_or_removed(corrected):
    for _ in range(3):
        corrected.checker.hold([])
        corrected.run(1)
        corrected.checker.hold(corrected.virtual.authority.plans)
        corrected.run(1)
        files = corrected.flush()
    files[0].unlink()  # as the cap would have
    rewrite(files[1], lambda summary, _: summary.update(observing=True))
    files[2].unlink()
    problems = [report["problem"] for report in replay(corrected.state_dir, exit_code=1)]
    assert problems == ["is not the file that the journal recorded", "is missing", None]
