"""What `verify` finds in a store, by its own checkpoint and by those kept elsewhere."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from nacl.signing import SigningKey

from edge.store import formats
from edge.store.journal import Entry
from tests.audit.by_the_manual import verified_records
from tests.audit.support import (
    PUBLIC_KEY,
    alter,
    append,
    complaint,
    faults,
    new_site,
    rehash,
    saved,
    trim,
    verdict,
)
from tests.operating.support import edge

OTHER_KEY = SigningKey(bytes(range(32)))
EDIT = "UPDATE journal SET record = replace(record, 'fault 2', 'fault 9')"


def test_recomputed_hashes_are_found_even_after_more_is_written(site):
    alter(site, EDIT)
    rehash(site)
    assert "recomputed" in verdict(site)["fault"]
    append(site, *faults(1))
    assert verdict(site)["fault"] == "record 9 has been changed or moved"


def test_a_row_after_the_checkpoint_is_a_fault_even_after_more_is_written(site):
    alter(site, """INSERT INTO journal VALUES (9, '{"seq": 9, "at_ms": 0, "kind": "stop"}', x'')""")
    rehash(site)
    assert verdict(site)["fault"].startswith("record 9 is after the checkpoint")
    append(site, *faults(1))
    assert verdict(site)["fault"].startswith("the records up to 9 had no valid checkpoint")


@pytest.mark.parametrize("value", ["NULL", "x''", "x'00'"])
def test_a_checkpoint_cannot_be_stripped(site, value):
    append(site, Entry(0, "keys", {}))
    alter(site, f"{EDIT}; UPDATE seal SET checkpoint = {value}")
    rehash(site)
    assert "checkpoint has been" in verdict(site)["fault"]
    append(site, *faults(1))
    assert "had no valid checkpoint" in verdict(site)["fault"]


def test_another_key_does_not_pass(site):
    assert "another key" in verdict(site, "--key", bytes(OTHER_KEY.verify_key).hex())["fault"]


@pytest.mark.parametrize("command", ["checkpoint", "export"])
def test_an_older_copy_and_a_fork_are_found_by_what_was_kept(site, tmp_path, command):
    copy, early = shutil.copytree(site, tmp_path / "copy"), saved(command, site, tmp_path / "early")
    append(site, *faults(2))
    kept = "--checkpoint", early, "--checkpoint", saved(command, site, tmp_path / "late")
    compared = verdict(site, *kept)["checkpoints"]
    assert [(each["last_seq"], each["result"]) for each in compared] == [(8, "agrees"), (10, "agrees")]
    assert verdict(copy)["ok"]
    assert verdict(copy, *kept)["fault"].startswith("records 9 to 10 are missing from the end")
    append(copy, *faults(3, "another history"))
    assert "forked" in verdict(copy, *kept)["fault"]


def test_a_checkpoint_of_another_journal_or_key_is_a_fault(site, tmp_path):
    other = new_site(tmp_path / "other", *faults(8))
    kept = saved("checkpoint", other, tmp_path / "kept")
    assert "of another journal" in verdict(site, "--checkpoint", kept)["fault"]
    append(other, *faults(1), key=OTHER_KEY)
    assert "another key" in verdict(site, "--checkpoint", saved("checkpoint", other, kept))["fault"]


def test_trimming_passes_and_an_older_checkpoint_is_said_to_prove_nothing(site, tmp_path):
    kept = saved("checkpoint", site, tmp_path / "kept")
    trim(site)
    export = saved("export", site, tmp_path / "export")
    first = verified_records(export.read_bytes(), PUBLIC_KEY)[0]
    for source in (site, export):
        options = "--key", PUBLIC_KEY.hex(), "--checkpoint", kept
        result = verdict(source, *options)
        assert (result["ok"], result["trimmed_through_seq"]) == (True, first["seq"] - 1)
        assert result["checkpoints"][0]["result"] == "trimmed"
        assert "older than what was trimmed" in edge("journal", "verify", source, *options).stdout


@pytest.mark.parametrize("was_trimmed", [False, True])
def test_removing_the_first_records_does_not_pass_for_trimming(site, was_trimmed):
    if was_trimmed:
        trim(site)
    alter(
        site,
        """UPDATE seal SET (base_seq, base_hash) = (SELECT seq, hash FROM journal ORDER BY seq LIMIT 1);
        DELETE FROM journal WHERE seq = (SELECT base_seq FROM seal)""",
    )
    assert "did not record trimming" in verdict(site)["fault"]


@pytest.fixture
def old_site(site):
    """In format 1, which had no checkpoints."""
    (site / "store.db").rename(site / "new.db")
    with closing(sqlite3.connect(site / "store.db")) as database:
        database.executescript(f"{formats.STORE[0]} PRAGMA user_version = 1")
    alter(site, f"ATTACH '{site / 'new.db'}' AS new; INSERT INTO journal SELECT * FROM new.journal")
    return site


def test_a_journal_from_before_checkpoints_is_unsigned_and_then_migrated(old_site):
    assert {"ok": True, "signed": False, "records": 8}.items() <= verdict(old_site).items()
    assert "unsigned" in edge("journal", "verify", old_site).stdout
    assert edge("journal", "checkpoint", old_site).exit_code == 1
    assert "no checkpoint" in verdict(old_site, "--key", PUBLIC_KEY.hex())["fault"]
    append(old_site, *faults(1))
    assert {"ok": True, "signed": True, "migrated_through_seq": 8}.items() <= verdict(old_site).items()
    assert "from before checkpoints" in edge("journal", "verify", old_site).stdout


def test_an_unsigned_journal_still_shows_a_cut_end(old_site):
    alter(old_site, "DELETE FROM journal WHERE seq = 8")
    assert verdict(old_site)["fault"] == "record 8 is missing from the end"


def test_keys_and_checkpoints_may_have_been_through_mail_and_windows(site, tmp_path):
    text = edge("journal", "checkpoint", site).stdout.upper()
    (kept := tmp_path / "kept").write_text(f"\ufeff{text[:75]}\r\n{text[75:]}")
    (key := tmp_path / "key").write_text(f"\ufeff{PUBLIC_KEY.hex().upper()}\r\n")
    assert verdict(site, "--key", key, "--checkpoint", kept)["ok"]


@pytest.mark.parametrize("option", ["--key", "--checkpoint"])
@pytest.mark.parametrize("content", [None, b"", b"abcd", b"\x83\xa4type", b"{}"])
def test_a_bad_key_or_checkpoint_file_is_bad_input(site, tmp_path, option, content):
    if content is not None:
        (tmp_path / "given").write_bytes(content)
    assert "given: " in complaint("verify", site, option, tmp_path / "given")
