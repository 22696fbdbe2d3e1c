from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from edge.cli.common import BadInput, echo_json, echo_table, inert, json_option
from edge.cli.profiles_import import import_
from edge.site.profiles.catalogue import find_profile, load_profile, shipped
from edge.site.profiles.description import details, summary
from edge.site.profiles.profile import unit_of
from edge.site.toml_text import Hex, inline, pairs

_MAX_MODELS_CHARS = 40


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def profiles(context: click.Context, as_json: bool) -> None:
    """List the shipped profiles, show one, or import a register list."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"as_json": as_json}}
        return
    summaries = {name: summary(profile) for name, profile in shipped().items()}
    if as_json:
        echo_json(summaries)
        return
    rows = [_listed(name, about) for name, about in summaries.items()]
    _echo_rows([("profile", "maker", "models", "kinds", "sets"), *rows])
    tried = ", ".join(name for name, about in summaries.items() if about["tried_on_hardware"]) or "none"
    click.echo(f"\nTried on hardware: {tried}. For one profile's registers: edge profiles show NAME")


profiles.add_command(import_)


@profiles.command()
@click.argument("name")
@json_option
def show(name: str, as_json: bool) -> None:
    """Show a profile's points, controls, sources and notes.

    NAME is a shipped profile or a file. Addresses are shown as on the wire, from 0.
    """
    try:
        path = find_profile(name, Path())
    except ValueError as error:
        raise BadInput(inert(f"{name} {error}.")) from error
    profile = load_profile(path)
    about, keys = summary(profile), details(profile)
    if as_json:
        echo_json({"file": str(path), **about, **keys})
        return
    click.echo(inert(profile.name))
    click.echo("Tried on hardware." if profile.tried_on_hardware else "Not tried on hardware.")
    facts = [("file", str(path)), ("protocol", profile.protocol), ("maker", profile.maker)]
    facts += [("models", ", ".join(profile.models)), ("kinds", ", ".join(profile.kinds) or "any")]
    _echo_part("About", (fact for fact in facts if fact[1]))
    _echo_part("Points", (_entry(name, point) for name, point in keys.pop("points").items()))
    controls = [row for name, control in keys.pop("controls").items() for row in _control(name, control)]
    _echo_part("Controls", controls or [["none: nothing is ever written"]])
    _echo_part("Other keys", (row for key, value in keys.items() for row in _other(key, value)))
    _echo_part("Sources", ([source] for source in profile.sources))
    _echo_part("Notes", ([line] for line in profile.notes.strip().splitlines()))


def _listed(name: str, about: Mapping[str, Any]) -> Sequence[str]:
    models = ", ".join(about["models"])
    if len(models) > _MAX_MODELS_CHARS:
        models = models[:_MAX_MODELS_CHARS].rpartition(", ")[0] + ", …"
    return name, about["maker"], models, ", ".join(about["kinds"]) or "any", ", ".join(about["sets"])


def _entry(name: str, keys: Any) -> Sequence[str]:
    """Its name, unit, place, type and the rest."""
    if not isinstance(keys, Mapping):
        return name, unit_of(name), "", "", keys if isinstance(keys, str) else ""
    rest = dict(keys)
    if "mask" in rest:
        rest["mask"] = Hex(rest["mask"])
    if "no_value" in rest:
        rest["no_value"] = [Hex(mark) if mark > 0 else mark for mark in rest["no_value"]]
    place = f"{rest.pop('table', '')} {rest.pop('address', '')}".strip()
    return name, rest.pop("unit", unit_of(name)), place, rest.pop("type", ""), pairs(rest)


def _control(name: str, keys: Any) -> Iterator[Sequence[str]]:
    """A row for each write, in the order in which they are sent."""
    keys = keys if isinstance(keys, dict) else {}
    before, after = keys.pop("before", []), keys.pop("after", [])
    yield from (_entry(f"{name}.before", write) for write in before)
    yield _entry(name, keys)
    yield from (_entry(f"{name}.after", write) for write in after)


def _other(key: str, value: Any) -> Iterator[Sequence[str]]:
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, Mapping) and any(isinstance(own, list | Mapping) for own in each.values()):
            yield from (row for inner, own in each.items() for row in _other(f"{key}.{inner}", own))
        else:
            yield key, pairs(each) if isinstance(each, Mapping) else inline(each)


def _echo_part(title: str, rows: Iterable[Sequence[str]]) -> None:
    if indented := [("", *row) for row in rows]:
        click.echo(f"\n{title}")
        _echo_rows(indented)


def _echo_rows(rows: Iterable[Sequence[str]]) -> None:
    echo_table(list(map(inert, row)) for row in rows)
