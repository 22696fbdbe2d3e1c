"""Site files as people and their editors save them, and what is filled in."""

import pytest

from edge.site.site import load_site
from tests.operating.support import edge_json
from tests.site.support import assert_refused, write_files


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_unix_and_windows_text_read_alike(tmp_path, encoding, newline):
    site_path = write_files(tmp_path, {"id": "Zoë's-yard"})
    for path in (site_path, tmp_path / "inverter.toml"):
        path.write_text(path.read_text(encoding="utf-8"), encoding=encoding, newline=newline)
    site = load_site(site_path)
    assert (site.id, site.devices["pv"].profile.points["p_kw"].scale) == ("Zoë's-yard", 0.001)


@pytest.mark.parametrize(
    ("content", "complaint", "mend"),
    [
        (b"", "id is missing", "add it"),
        ('id = "a"'.encode("utf-16"), "is not UTF-8 text", "save it as UTF-8"),
        (b'id = "a"\ncycle_s = 0,1\n', "is not valid TOML", "the line 'cycle_s = 0,1'"),
        (b'id = "a"\nid = "b"\n', "is not valid TOML", """the line 'id = "b"'"""),
        (b'state_dir = "C:\\state"\n', "is not valid TOML", "the line 'state_dir = "),
        ('id =\xa0"a"\n'.encode(), "is not valid TOML", r"the line 'id =\xa0"),
        (b"```toml\n", "is not valid TOML", "the line '```toml'"),
        (b"keys = [1,\n", "is not valid TOML", "is left open"),
        (b"#" * 2**21, "is larger than 1 MiB", "the right file"),
    ],
    ids=[
        "empty",
        "utf-16",
        "comma",
        "twice",
        "backslash",
        "pasted space",
        "pasted fence",
        "cut short",
        "huge",
    ],
)
def test_a_file_that_is_not_a_site_file(tmp_path, content, complaint, mend):
    (tmp_path / "site.toml").write_bytes(content)
    assert_refused(tmp_path, tmp_path / "site.toml", complaint, mend)


def test_a_missing_file(tmp_path):
    assert_refused(tmp_path, tmp_path / "site.toml", "cannot be read", "give the path")


def test_defaults_follow_from_the_other_keys(tmp_path):
    site = load_site(write_files(tmp_path, {"devices.load.timeout_s": 2}))
    pv, load = site.devices["pv"], site.devices["load"]
    assert (site.state_dir, site.mqtt.url.port) == (tmp_path / "state", 1883)
    assert (pv.ramp_kw_per_s, pv.safe_curve, pv.safe_kw, pv.stale_after_s) == (15, [(0, 1), (10, 0)], 0, 1.5)
    assert (load.safe_kw, load.stale_after_s) == (-40, pytest.approx(4.4))


def test_check_warns_of_what_is_valid_but_risky(tmp_path):
    risky = {"mqtt.url": "mqtt://broker.invalid", "mqtt.allow_plaintext": True, "clock.has_rtc": False}
    reversion, plaintext, clock = edge_json("check", write_files(tmp_path, risky))["warnings"]
    assert "No reversion timer is armed on battery, pv, load" in reversion
    assert "not encrypted" in plaintext
    assert "until NTP" in clock
