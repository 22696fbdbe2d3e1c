"""Options of the form `--option DEVICE=VALUE`."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import TypeVar

from edge.cli.common import BadInput, inert
from edge.site.reading import suggestion

T = TypeVar("T")


def parse_assignments(
    option: str,
    texts: Iterable[str],
    devices: Collection[str],
    parse: Callable[[str], T],
    *,
    bare: bool = False,
) -> dict[str, T]:
    """With `bare`, a value without a device is for all that have none of their own."""
    for_all: dict[str, T] = {}
    own: dict[str, T] = {}
    for text in texts:
        name, equals, value = text.rpartition("=")
        try:
            if not equals and bare:
                for_all = dict.fromkeys(devices, parse(value))
            elif not equals:
                raise ValueError("names no device; write it as DEVICE=VALUE")
            elif name not in devices:
                mend = suggestion(name, devices) if devices else "leave it out"
                raise ValueError(f"names no device that it applies to; {mend}")
            else:
                own[name] = parse(value)
        except ValueError as error:
            raise BadInput(inert(f"{option} {text} {error}.")) from error
    return for_all | own


def number_between(low: float, high: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with suppress(ValueError):
            if low <= float(text) <= high:
                return float(text)
        raise ValueError(
            f"has no usable value; give a number from {low:,.10g} to {high:,.10g}, without a unit"
        )

    return parse
