"""docs/interface.md lists just what is offered, and nothing that was offered has gone."""

import re
from importlib import import_module
from pathlib import Path

import click
import pytest

from edge.cli import main

PAGE = (Path(__file__).parents[2] / "docs" / "interface.md").read_text()


def names_in_row(first_cell):
    return set(
        re.findall(
            r"`([\w-]+)`", re.search(rf"^\| `{re.escape(first_cell)}` \|(.*?)\|", PAGE, re.MULTILINE)[1]
        )
    )


def commands_of(group):
    context = click.Context(group)
    return {name: group.get_command(context, name) for name in group.list_commands(context)}


def walk(command=main, path="edge"):
    yield path, command
    for name, inner in commands_of(command).items() if isinstance(command, click.Group) else ():
        yield from walk(inner, f"{path} {name}")


def test_every_command_is_listed():
    for path, group in walk():
        if isinstance(group, click.Group):
            leaves = {name for name, each in commands_of(group).items() if not isinstance(each, click.Group)}
            assert names_in_row(path) == leaves


@pytest.mark.parametrize("package", ["edge.plane", "edge.advisors", "hil"])
def test_every_exported_name_is_listed(package):
    module = import_module(package)
    assert names_in_row(package) == {name for name in module.__all__ if getattr(module, name)}


def test_no_released_option_has_gone():
    """A line of the file is never shortened or removed."""
    offered = {path: {flag for each in command.params for flag in each.opts} for path, command in walk()}
    for line in Path(__file__).with_name("released_options.txt").read_text().splitlines():
        path, _, flags = line.partition(":")
        assert set(flags.split()) <= offered[path]
