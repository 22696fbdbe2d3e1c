import json
import re
from hashlib import sha256

import pytest

from edge.daemon import admin
from edge.store.journal import Entry
from tests.audit.support import alter, append, new_site
from tests.operating.support import edge, edge_json

OUTSIDE_TEXT = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e\r\n    6 a forged line\x7f"


@pytest.fixture
def site(tmp_path):
    """A folder with a journal of five records."""
    return new_site(tmp_path, *(Entry(n * 1000, "write", {"p_kw": n * 10}) for n in range(1, 6)))


def test_the_head_is_the_hash_that_the_manual_describes(site):
    head = bytes(32)
    for n in range(1, 6):
        head = sha256(
            head + b'{"seq": %d, "at_ms": %d000, "kind": "write", "p_kw": %d0}' % (n, n, n)
        ).digest()
    expected = {"ok": True, "records": 5, "head": head.hex(), "fault": None, "signed": True, "site": "depot"}
    assert expected.items() <= edge_json("journal", "verify", site).items()


DAMAGE = {
    "edited": ("UPDATE journal SET record = replace(record, '30}', '31}')", "3 has been changed or moved"),
    "hash edited": ("UPDATE journal SET hash = 'x' WHERE seq = 4", "4 has been changed or moved"),
    "first removed": ("DELETE FROM journal WHERE seq = 1", "1 is missing"),
    "middle removed": ("DELETE FROM journal WHERE seq = 3", "3 is missing"),
    "last removed": ("DELETE FROM journal WHERE seq = 5", "5 is missing"),
    "all removed": ("DELETE FROM journal", "1 to 5 are missing"),
    "removed and renumbered": (
        "DELETE FROM journal WHERE seq = 3; UPDATE journal SET seq = seq - 1 WHERE seq > 3",
        "3 has been changed or moved",
    ),
    "swapped": (
        "UPDATE journal SET seq = -seq WHERE seq IN (2, 3); UPDATE journal SET seq = 5 + seq WHERE seq < 0",
        "2 has been changed or moved",
    ),
}


@pytest.mark.parametrize(("script", "fault"), DAMAGE.values(), ids=DAMAGE)
def test_verify_finds_damage_even_after_more_is_written(site, script, fault):
    alter(site, script)
    for _ in range(2):
        result = edge("journal", "verify", site, "--json")
        assert (result.exit_code, json.loads(result.stdout)["ok"]) == (1, False)
        assert re.match(f"Error: The chain is broken: records? {fault}", result.stderr)
        append(site, Entry(9000, "start", {}))


def test_show_gives_the_last_records_oldest_first(site):
    assert [record["p_kw"] for record in edge_json("journal", "show", site, "--last", 2)] == [40, 50]
    line = edge("journal", "show", site, "--last", 1).stdout
    assert line.split() == ["5", "1970-01-01T00:00:05.000+00:00", "write", "p_kw=50"]


@pytest.mark.parametrize("options", [[], ["--json"]], ids=["text", "json"])
def test_show_keeps_outside_text_inert(site, options):
    append(site, Entry(0, OUTSIDE_TEXT, {"detail": OUTSIDE_TEXT, OUTSIDE_TEXT: [OUTSIDE_TEXT], "subject": 1}))
    shown = edge("journal", "show", site, "--last", 1, *options).stdout
    assert "a forged line" in shown
    assert shown.removesuffix("\n").isprintable()


def test_json_keeps_outside_text_whole(site):
    append(site, Entry(0, "refusal", {"detail": OUTSIDE_TEXT}))
    assert edge_json("journal", "show", site)[-1]["detail"] == OUTSIDE_TEXT


@pytest.mark.parametrize(
    "text", ["{cut", "[1]", '{"seq": 2}', '{"seq": 2, "at_ms": 0, "kind": "", "x": NaN}']
)
def test_show_reports_a_record_that_is_not_one(site, text):
    alter(site, f"UPDATE journal SET record = '{text}' WHERE seq = 2")
    result = edge("journal", "show", site)
    assert result.exit_code == 1
    assert "store.db: is damaged" in result.stderr


def test_a_store_from_a_newer_version_is_left_alone(site):
    alter(site, "PRAGMA user_version = 999")
    result = edge("journal", "verify", site)
    assert result.exit_code == 1
    assert "written by a newer vpp-edge" in result.stderr


def test_each_command_first_has_a_daemon_commit_what_waits(site, monkeypatch):
    asked = []
    monkeypatch.setattr(admin, "ask", lambda state_dir, command: asked.append((state_dir, command)))
    for command, *rest in (["verify"], ["show"], ["export"], ["checkpoint"], ["replay"], ["trace", 1]):
        edge("journal", command, site, *rest)
    assert asked == [(site, "flush")] * 6
