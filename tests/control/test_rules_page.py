"""docs/rules.md lists every rule, and its settings are real ones."""

import json
import re
from pathlib import Path

import pytest

from edge.control.image import Cause, Rule
from edge.control.switching.image import Interlock
from edge.protocol.messages import Envelope, Limit, Step
from edge.site.section import Section
from edge.site.site import Site

PAGE = (Path(__file__).parents[2] / "docs" / "rules.md").read_text()
HEADINGS = {
    Rule: ["Limits on setpoints", "Waits and other verdicts"],
    Cause: ["Why a device follows no plan"],
    Interlock: ["Interlocks"],
}


def column(headings, title=None):
    """The cells under that title in each heading's table; by default, the first of each row."""
    cells = []
    for heading in headings:
        section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
        titles, _, *rows = (line.split("|")[1:] for line in section.splitlines() if line.startswith("|"))
        cells += [row[titles.index(f" {title} ") if title else 0] for row in rows]
    return " ".join(cells)


def site_file_defaults():
    """By key: its defaults, in all the tables that have it."""
    defaults, shapes = {}, [Site, Section]
    for shape in shapes:
        shapes += shape.__subclasses__()
        for key, field in shape.model_fields.items():
            defaults.setdefault(key, []).append(field.default)
    return defaults


SETTINGS = column([heading for headings in HEADINGS.values() for heading in headings], "Settings")


@pytest.mark.parametrize("names", HEADINGS, ids=lambda names: names.__name__)
def test_each_name_has_one_row_and_each_row_a_name(names):
    listed = re.findall(r"`(\w+)`", column(HEADINGS[names]))
    assert sorted(listed) == sorted(member.name.lower() for member in names if member is not names.NONE)


def test_each_setting_is_a_key_of_the_site_file_or_the_protocol():
    keys = {*site_file_defaults(), *(key for shape in (Envelope, Limit, Step) for key in shape.model_fields)}
    named = set(re.findall(r"`(\w+)`", SETTINGS))
    assert named
    assert named - keys == set()


def test_the_defaults_are_the_site_file_s():
    stated, defaults = re.findall(r"`(\w+)` \(([\d.]+|true|false)\)", SETTINGS), site_file_defaults()
    assert stated
    assert [(key, text) for key, text in stated if json.loads(text) not in defaults[key]] == []
