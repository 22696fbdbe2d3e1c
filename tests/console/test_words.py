import json
import re
from pathlib import Path
from typing import get_args

import pytest

from edge import console
from edge.control.image import Cause, Mode, Policy, Rule
from edge.control.switching.image import Position
from edge.protocol.messages import STRATEGIES
from edge.site.profiles.profile import Kind

STATIC = Path(console.__file__).with_name("static")


def words_in(language):
    groups = json.loads((STATIC / "words" / f"{language}.json").read_text(encoding="utf-8"))
    return {f"{group}.{name}": words for group, entries in groups.items() for name, words in entries.items()}


ENGLISH, CHINESE = words_in("en"), words_in("zh")


@pytest.mark.parametrize("book", [ENGLISH, CHINESE], ids=["en", "zh"])
def test_all_that_the_checker_can_say_has_words(book):
    named = {"rule": Rule, "cause": Cause, "action": Policy, "position": Position}
    keys = {f"{group}.{member.name.lower()}" for group, members in named.items() for member in members}
    keys |= {f"{group}.{mode.name}" for group in ("mode", "mode_meaning") for mode in Mode}
    keys |= {f"kind.{kind}" for kind in get_args(Kind)} | {f"strategy.{name}" for name in STRATEGIES}
    assert keys - book.keys() == set()


def test_the_languages_have_the_same_keys_and_fields():
    def fields(book):
        return {key: set(re.findall(r"\{(\w+)\}", words)) for key, words in book.items()}

    assert fields(ENGLISH) == fields(CHINESE)


def test_the_chinese_is_chinese():
    untranslated = {key for key, words in CHINESE.items() if not re.search(r"[\u4e00-\u9fff]", words)}
    assert untranslated == {"page.comma", "page.other_language"}


def test_each_key_that_the_page_names_has_words():
    source = "".join(
        path.read_text(encoding="utf-8") for path in [*STATIC.glob("*.js"), STATIC / "index.html"]
    )
    keys = set(re.findall(r'"([a-z_]+\.[a-z_]+)"', source))
    assert len(keys) > 50
    assert keys - ENGLISH.keys() == set()
