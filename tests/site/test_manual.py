import re
from pathlib import Path

import pytest

from edge.site import (
    advisors,
    connection,
    console,
    device,
    heat,
    network_tables,
    realtime,
    record_keeping,
    restrictions,
    site,
    switchgear,
)
from edge.site.section import Section
from tests.operating.support import edge_json

MANUAL = Path(__file__).parents[2] / "docs" / "site-file.md"
TABLES = {
    "Top level": [site.Site],
    "[clock]": [site.Clock],
    "[console]": [console.Console],
    "[realtime]": [realtime.Realtime],
    "[mqtt]": [connection.Mqtt],
    "[trust]": [connection.Trust, connection.TrustedKey],
    "[store]": [record_keeping.Store],
    "[sync]": [record_keeping.Sync],
    "[deviation]": [record_keeping.Deviation],
    "[advisors]": [advisors.Advisors],
    "[grid]": [site.Grid],
    "[groups.ID]": [site.Group],
    "[dispatch]": [restrictions.Dispatch],
    "[restrictions.ID]": [restrictions.RestrictionInput],
    "[frequency]": [site.Frequency],
    "[network]": [
        heat.HeatTable,
        *(shape for shape in Section.__subclasses__() if shape.__module__ == network_tables.__name__),
    ],
    "[bays.ID]": [switchgear.Bay],
    "[devices.ID]": [device.Device, switchgear.Condition],
}


@pytest.mark.parametrize(("heading", "shapes"), TABLES.items(), ids=TABLES)
def test_every_key_has_a_row_under_its_heading(heading, shapes):
    section = MANUAL.read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\|(.*?)\|", section, re.MULTILINE))
    keys = {key for shape in shapes for key in shape.model_fields}
    assert keys - set(re.findall(r"`(\w+)`", first_cells)) == set()


def test_no_table_is_left_out_of_that_check():
    listed = [shape for shapes in TABLES.values() for shape in shapes]
    for shape in Section.__subclasses__():
        is_elsewhere = shape.__name__.startswith("_") or shape.__module__.startswith(
            ("edge.site.profiles", "edge.plane", "hil.trial")
        )
        assert is_elsewhere or any(issubclass(known, shape) for known in listed)


def examples(page):
    return re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_examples_on_the_page_are_valid(tmp_path):
    site_text, network_text, switchgear_text = examples(MANUAL)
    profile_text, *_, switch_profile_text = examples(MANUAL.with_name("profiles.md"))
    (tmp_path / "site.toml").write_text(site_text)
    (tmp_path / "battery.toml").write_text(profile_text)
    assert edge_json("check", tmp_path)["devices"] == ["meter", "battery"]

    site_text = site_text.replace('"battery.toml"', '"battery.toml"\nbus = "yard"')
    (tmp_path / "site.toml").write_text(site_text + network_text + switchgear_text)
    (tmp_path / "breaker.toml").write_text(switch_profile_text)
    assert edge_json("check", tmp_path)["devices"] == ["meter", "battery", "q1"]
