import pytest

from tests.operating.support import edge, edge_json
from tests.switching.live import CLOSE_FEEDER, OPEN_FEEDER


def test_a_tag_hung_mid_sequence_halts_it_and_lifting_it_revives_nothing(live):
    site = live.rig.site_path
    sent = live.hold_mid_travel("breaker", OPEN_FEEDER, CLOSE_FEEDER)
    assert edge_json("tag", site, "breaker", "--reason", "Li: cable work")["daemon_running"]
    live.gear["breaker"].jams = False
    live.assert_halted(sent, rule="tagged", element="breaker", steps_done=1)
    assert "Li: cable work" in edge("status", site).stdout

    hung = live.status()["tags"]["breaker"]
    assert edge_json("untag", site, "breaker") == {
        "device": "breaker",
        "tagged": False,
        "lifted": hung,
        "daemon_running": True,
    }
    live.pass_cycles()
    assert (live.status()["tags"], live.commands) == ({}, {"breaker": ["open"]})
    assert [(each["kind"], each["saved"]) for each in live.journal("tag", "untag")[-2:]] == [
        ("tag", True),
        ("untag", True),
    ]
    live.assert_done(live.send(CLOSE_FEEDER))


def test_a_tag_that_is_replaced_or_lifted_is_printed(live):
    site = live.rig.site_path
    assert edge_json("tag", site, "breaker", "--reason", "Li")["replaced"] is None
    first = live.status()["tags"]["breaker"]
    assert edge_json("tag", site, "breaker", "--reason", "Bo")["replaced"] == first
    assert " UTC: Bo\nTagged" in edge("tag", site, "breaker", "--reason", "Al").stdout
    assert edge("untag", site, "breaker").stdout.endswith(" UTC: Al\n")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("tag", "braker", "--reason", "work"), "write breaker"),
        (("tag", "battery", "--reason", "work"), "tag its breaker"),
        (("tag", "breaker", "--reason", " "), "--reason"),
        (("tag", "breaker", "--reason", "x" * 201), "--reason"),
        (("tag", "breaker"), "--reason"),
        (("untag", "breaker"), "has no tag"),
    ],
)
def test_a_slip_is_refused_and_tags_nothing(live, arguments, words):
    result = edge(arguments[0], live.rig.site_path, *arguments[1:])
    assert result.exit_code == 2
    assert words in result.stderr
    assert live.status()["tags"] == {}


def test_with_a_failing_disk_a_tag_holds_and_cannot_be_lifted(live):
    site, latches = live.rig.site_path, live.daemon.state_dir / "latches.db"
    intact = latches.read_bytes()
    latches.write_bytes(b"not a database" * 100)
    try:
        tag, untag = edge("tag", site, "breaker", "--reason", "work"), edge("untag", site, "breaker")
        second = edge("tag", site, "breaker", "--reason", "more work", "--json")
    finally:
        latches.write_bytes(intact)
    assert (tag.exit_code, untag.exit_code) == (1, 1)
    assert "Tagged, but only until the next start" in tag.stderr
    assert (second.stdout, " UTC: work\n" in second.stderr) == ("", True)
    assert "Still tagged" in untag.stderr
    live.assert_halted(live.send(OPEN_FEEDER), rule="tagged")
    assert edge("untag", site, "breaker").exit_code == 0
