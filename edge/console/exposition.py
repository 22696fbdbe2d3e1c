"""Prometheus's text format, version 0.0.4."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class Sample(NamedTuple):
    value: float | None  # one that is unknown is left out
    labels: Mapping[str, str] = {}
    suffix: str = ""


class Family(NamedTuple):
    name: str
    kind: Literal["counter", "gauge", "summary"]
    meaning: str
    samples: Iterable[Sample]


def exposition(families: Iterable[Family]) -> str:
    return "".join(f"{line}\n" for family in families for line in _lines(family))


def _lines(family: Family) -> Iterator[str]:
    yield f"# HELP {family.name} {family.meaning}"
    yield f"# TYPE {family.name} {family.kind}"
    for value, labels, suffix in family.samples:
        if value is not None and math.isfinite(value):
            pairs = ",".join(f'{name}="{text.translate(_ESCAPES)}"' for name, text in labels.items())
            yield f"{family.name}{suffix}{f'{{{pairs}}}' if pairs else ''} {value:.14g}"
