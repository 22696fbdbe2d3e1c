"""An export in JSON Lines, on its way to an auditor."""

import json
import os
import tracemalloc

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from edge.audit.export import MAX_LINE_BYTES
from edge.store.journal import Entry
from tests.audit.by_the_manual import verified_records
from tests.audit.support import PUBLIC_KEY, alter, append, complaint, faults, new_site, saved, verdict
from tests.operating.support import edge, edge_json

KEY = "--key", PUBLIC_KEY.hex()


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    site = new_site(folder / "site", *faults(8, 'é\u2028\n", "chain": "}'))
    return saved("export", site, folder / "depot.jsonl")


def copy_of(export, content):
    (path := export.with_name("copy.jsonl")).write_bytes(content)
    return path


def test_it_verifies_and_shows_as_the_site_does(export):
    site = export.with_name("site")
    assert verdict(export, *KEY) == verdict(site)
    assert edge_json("journal", "show", export) == verified_records(export.read_bytes(), PUBLIC_KEY)
    shown = [edge("journal", "show", source, "--last", 2).stdout for source in (site, export)]
    assert shown[0] == shown[1] != ""


def test_it_survives_windows(export):
    content = b"\xef\xbb\xbf" + export.read_bytes().rstrip().replace(b"\n", b"\r\n")
    assert verdict(copy_of(export, content), *KEY) == verdict(export, *KEY)


@settings(max_examples=150)
@given(st.data())
def test_any_changed_byte_or_cut_is_found(export, data):
    whole = export.read_bytes().rstrip()
    place = data.draw(st.integers(0, len(whole) - 1))
    byte = bytes([data.draw(st.integers(33, 255))])
    before, after = whole[:place], whole[place + 1 :]
    changed = data.draw(st.sampled_from([before + byte + after, before + b"0" + whole[place:], before]))
    assume(changed != whole)
    assert edge("journal", "verify", copy_of(export, changed), *KEY).exit_code in (1, 2)


@settings(max_examples=100)
@given(st.permutations(range(8)) | st.lists(st.integers(0, 7), max_size=10).map(sorted))
def test_any_other_choice_or_order_of_records_is_found(export, order):
    heading, *lines = export.read_bytes().splitlines(keepends=True)
    copy = copy_of(export, b"".join([heading, *(lines[index] for index in order)]))
    assert verdict(copy, *KEY)["ok"] == (order == list(range(8)))


@pytest.mark.parametrize("checkpoint", [None, ""])
def test_an_export_without_its_checkpoint_does_not_pass(export, checkpoint):
    heading, rest = export.read_bytes().split(b"\n", 1)
    heading = json.dumps(json.loads(heading) | {"checkpoint": checkpoint}).encode()
    assert "no checkpoint" in verdict(copy_of(export, heading + b"\n" + rest), *KEY)["fault"]


def test_what_cannot_be_verified_is_bad_input(export, tmp_path):
    assert "needs --key" in complaint("verify", export)
    assert "is an export" in complaint("checkpoint", export)
    table = edge("journal", "export", export.with_name("site"), "--format", "csv").stdout_bytes
    assert "is CSV" in complaint("verify", copy_of(export, table), *KEY)
    assert "heading" in complaint("verify", copy_of(export, export.read_text().encode("utf-16")), *KEY)
    os.truncate(copy_of(export, export.read_bytes()), 8 * MAX_LINE_BYTES)
    assert "line 10 is over 32 MiB" in complaint("verify", export.with_name("copy.jsonl"), *KEY)


def test_a_failed_export_leaves_what_was_there(site, tmp_path):
    (output := tmp_path / "out").write_text("an earlier export")
    alter(site, "UPDATE journal SET record = '{cut' WHERE seq = 7")
    for form in ("jsonl", "csv"):
        assert edge("journal", "export", site, "--format", form, "--output", output).exit_code == 1
    assert (output.read_text(), sorted(tmp_path.iterdir())) == ("an earlier export", [output, site])


@pytest.mark.parametrize("name", ["store.db", "gateway.key", "site.toml", ".", "absent/out"])
def test_an_export_goes_to_no_unfit_place(site, name):
    complaint("export", site, "--output", site / name)
    assert verdict(site)["ok"]


def test_a_broken_journal_is_exported_as_it_stands_and_said_to_be_broken(site, tmp_path):
    alter(site, "DELETE FROM journal WHERE seq = 3")
    result = edge("journal", "export", site, "--output", tmp_path / "out")
    assert (result.exit_code, "record 3 is missing" in result.stderr) == (1, True)
    assert verdict(tmp_path / "out", *KEY) == verdict(site)


def test_a_large_journal_is_never_held_in_memory(site, tmp_path):
    append(site, *[Entry(0, "fault", {"detail": "x" * 20_000})] * 500)
    verdict(site)  # imports are not to be counted
    tracemalloc.start()
    try:
        edge("journal", "export", site, "--output", tmp_path / "out")
        assert verdict(tmp_path / "out", *KEY)["records"] == 508
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
